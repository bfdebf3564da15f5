"""What the well-known ports are used for."""

from collections.abc import Iterable

import numpy as np

from fogward_core.arrays import Mask

DNS, HTTPS, DNS_OVER_TLS = 53, 443, 853
FTP = 21
RTSP = 554  # which asks for a password as HTTP does


def _table(*ports: Iterable[int]) -> Mask:
    """A look-up table, which a port or a column of ports can index."""
    table = np.zeros(65_536, bool)
    table[[port for each in ports for port in each]] = True
    return table


_FTP_AND_TELNET, _SSH_AND_DESKTOPS = (FTP, 23, 2323), (22, 2222, 3389, 5900)
_MAILBOXES, _MAIL, MQTT = (110, 143, 993, 995), (25, 465, 587), (1883, 8883)
_DATABASES = 1433, 3306, 5432, 6379
_PLAIN_WEB = 80, 81, 8000, 8080
_UPKEEP = DNS, 67, 68, 123, 546, 547, DNS_OVER_TLS

# People log in to these, and programs seldom do.
SHELL_LOGIN = _table(_FTP_AND_TELNET, _SSH_AND_DESKTOPS)
# Programs log in to the rest all day: mailboxes, brokers, file shares, cameras and databases.
LOGIN = SHELL_LOGIN | _table(_MAILBOXES, MQTT, (139, 445, 554), _DATABASES)
DATABASE = _table(_DATABASES)
# These take one password after another over a single connection.
REPEATED_LOGIN = _table(_FTP_AND_TELNET, (110, 143))
PLAIN_WEB = _table(_PLAIN_WEB)
MAIL = _table(_MAIL)
# Names, addresses and time, whose servers change without the device having changed.
UPKEEP = _table(_UPKEEP)
# What devices commonly call on the internet: the above, and push services, STUN, CoAP and VPNs.
COMMON = _table(
    (0, 22, 80, 443, 8443), _MAILBOXES, _MAIL, MQTT, _UPKEEP,
    (5222, 5223, 5228, 5671, 3478, 19_302, 5683, 5684, 500, 1194, 4500, 51_820),
)  # fmt: skip
