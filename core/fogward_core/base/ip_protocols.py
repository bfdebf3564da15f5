"""The names of IP protocols. It imports nothing, so that a command can use it and start quickly."""

_NAMES = {1: "ICMP", 6: "TCP", 17: "UDP", 58: "ICMPv6"}


def protocol_name(number: int) -> str:
    return _NAMES.get(number, f"protocol {number}")
