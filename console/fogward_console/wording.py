"""Services and sentences, in the words of the console and the replay report."""

import re

from fogward_core.base.ip_protocols import protocol_name

_SERVICES = {
    21: "FTP", 22: "SSH", 23: "Telnet", 25: "mail", 53: "DNS", 67: "DHCP", 80: "HTTP", 123: "NTP",
    443: "HTTPS", 445: "file sharing", 554: "video", 853: "DNS", 1883: "MQTT", 8883: "MQTT",
}  # fmt: skip


def service(protocol: int, port: int | None) -> str:
    """Names a protocol and a port, with what the port is known for.

    >>> service(6, 23), service(17, 4000), service(1, 0)
    ('TCP 23 (Telnet)', 'UDP 4000', 'ICMP')
    """
    name = protocol_name(protocol)
    if name not in ("TCP", "UDP") or port is None:
        return name
    return f"{name} {port}" + (f" ({_SERVICES[port]})" if port in _SERVICES else "")


def sentence(text: str) -> str:
    """A message of the agent's, with a full stop, and a capital unless it starts with an address.

    >>> sentence("it's down"), sentence("barn@barn.lan is down"), sentence("fd00::1 is down.")
    ("It's down.", 'barn@barn.lan is down.', 'fd00::1 is down.')
    """
    if not re.match(r"\w*[_@:.]\w|\w*::", text):
        text = text[:1].upper() + text[1:]
    return text + "." * (not text.endswith("."))
