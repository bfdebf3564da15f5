"""Amounts and terms, in the words of the console and the replay report."""

PROTOCOLS = {1: "ICMP", 6: "TCP", 17: "UDP", 58: "ICMPv6"}
_SERVICES = {
    21: "FTP", 22: "SSH", 23: "Telnet", 25: "mail", 53: "DNS", 67: "DHCP", 80: "HTTP", 123: "NTP",
    443: "HTTPS", 445: "file sharing", 554: "video", 853: "DNS", 1883: "MQTT", 8883: "MQTT",
}  # fmt: skip


def size(count: float) -> str:
    """
    >>> size(0), size(1234), size(56_700_000)
    ('0 B', '1.2 kB', '57 MB')
    """
    for unit, name in ((1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB")):
        if count >= 0.9995 * unit:
            return f"{count / unit:,.{int(count < 9.95 * unit)}f} {name}"
    return f"{count:.0f} B"


def service(protocol: int, port: int) -> str:
    """
    >>> service(6, 23), service(17, 4000), service(1, 0)
    ('TCP 23 (Telnet)', 'UDP 4000', 'ICMP')
    """
    name = PROTOCOLS.get(protocol, f"protocol {protocol}")
    if name not in ("TCP", "UDP"):
        return name
    return f"{name} {port}" + (f" ({_SERVICES[port]})" if port in _SERVICES else "")


def sentence(text: str) -> str:
    """A message of the agent's, with a capital and a full stop."""
    return text[:1].upper() + text[1:] + "." * (not text.endswith("."))
