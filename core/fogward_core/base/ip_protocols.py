"""The names of IP protocols. It imports nothing, so that a command can use it and start quickly."""

_NAMES = {1: "ICMP", 6: "TCP", 17: "UDP", 58: "ICMPv6"}
PORT_PROTOCOLS = {"tcp": 6, "udp": 17}


def protocol_name(number: int) -> str:
    return _NAMES.get(number, f"protocol {number}")


def service_name(protocol: int | None, port: int | None, last_port: int | None = None) -> str:
    """Words a service, in which None stands for any.

    >>> service_name(6, 443), service_name(17, 5000, 5009), service_name(None, None)
    ('TCP 443', 'UDP 5000-5009', 'any service')
    """
    if port is None:
        return "any service" if protocol is None else protocol_name(protocol)
    ports = str(port) if last_port in (None, port) else f"{port}-{last_port}"
    return f"{'port' if protocol is None else protocol_name(protocol)} {ports}"
