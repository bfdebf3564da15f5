"""What a port says about which end of a flow is the server."""

import numpy as np

SERVICE, REGISTERED, EPHEMERAL = range(3)

_FIRST_REGISTERED, _FIRST_EPHEMERAL = 1024, 32_768  # the latter is where Linux starts to pick
# MQTT, CoAP, RDP, the usual second ports of HTTP and HTTPS, SSDP, WS-Discovery, mDNS and LLMNR.
_HIGH_SERVICES = [1883, 8883, 5683, 5684, 3389, 8080, 8443, 1900, 3702, 5353, 5355]

CLIENT_RANKS = np.full(2**16, REGISTERED, np.uint8)
"""For each port: the higher its rank, the likelier that it is a client's."""
CLIENT_RANKS[1:_FIRST_REGISTERED] = CLIENT_RANKS[_HIGH_SERVICES] = SERVICE
CLIENT_RANKS[_FIRST_EPHEMERAL:] = EPHEMERAL


def client_rank(port: int) -> int:
    return CLIENT_RANKS.item(port)
