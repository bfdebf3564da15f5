"""Small Zeek logs, and what the real `fogward replay` makes of them."""

import json

from tests.command import fogward

NOW = 1.7e9
_FIELDS = "ts uid id.orig_h id.orig_p id.resp_h id.resp_p proto duration conn_state history"
_HEADER = f"#fields {_FIELDS} orig_pkts orig_ip_bytes resp_pkts resp_ip_bytes label"


def probes(count, src="192.168.1.9", at=NOW, gap=0.02, label="Malicious"):
    """A port scan that gets no answer."""
    return [
        f"{at + n * gap} C{n} {src} 40000 192.168.1.2 {n + 1} tcp 0 S0 S 1 44 0 0 {label}"
        for n in range(count)
    ]


def lookups(count, src="192.168.1.20", at=NOW, gap=60):
    return [
        f"{at + n * gap} D{n} {src} 40000 192.168.1.1 53 udp 0 SF Dd 1 70 1 120 Benign"
        for n in range(count)
    ]


def calls(count, src="192.168.1.20", at=NOW, dst="203.0.113.9"):
    """A beacon, to a bare address on an odd port."""
    return [
        f"{at + n * 240} B{n} {src} 40000 {dst} 6667 tcp 1 SF ShADadFf 8 900 7 4000 Malicious"
        for n in range(count)
    ]


def write_log(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join([_HEADER, *rows, ""]).replace(" ", "\t"))
    return path


def replay(*arguments):
    result = fogward("replay", "--json", *arguments)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)
