"""Writes the conn.log that Zeek makes of a capture of IPv4, as neither Debian nor conda has Zeek.

It reads tcpdump's text, so it shares no code with Fogward's reading of captures.
"""

import re
import subprocess
from dataclasses import dataclass, field

from tests.zeek_logs import log

_PACKET = re.compile(
    r"^(?P<at>[\d.]+) IP \(.*proto (?P<proto>TCP|UDP) .*length (?P<size>\d+)\)\n"
    r" +(?P<src>[\d.]+) > (?P<dst>[\d.]+):(?: Flags \[(?P<flags>.*?)\].*length (?P<data>\d+))?",
    re.M,
)


@dataclass
class _Connection:
    first: re.Match
    end: float = 0.0
    history: str = ""
    sizes: tuple = field(default_factory=lambda: ([], []))

    def add(self, packet):
        from_responder = packet["src"] != self.first["src"]
        letter = _letter(packet).lower() if from_responder else _letter(packet)
        self.history += "" if letter in self.history else letter
        self.sizes[from_responder].append(int(packet["size"]))
        self.end = float(packet["at"])

    @property
    def state(self):
        by_history = {"S": "S0", "D": "S0", "Dd": "SF", "Sr": "REJ"}
        by_ending = (
            ("R", "RSTO"),
            ("r", "RSTR"),
            ("Ff", "SF"),
            ("F", "S2"),
            ("f", "S3"),
            ("", "S1"),
        )
        ended = (state for letters, state in by_ending if set(letters) <= set(self.history))
        return by_history.get(self.history) or next(ended)

    def row(self):
        first = self.first
        row = {"ts": first["at"], "duration": f"{self.end - float(first['at']):.6f}"}
        row |= {"proto": first["proto"].lower(), "conn_state": self.state, "history": self.history}
        for side, end, sizes in zip(("orig", "resp"), ("src", "dst"), self.sizes, strict=True):
            row[f"id.{side}_h"], _, row[f"id.{side}_p"] = first[end].rpartition(".")
            row |= {f"{side}_pkts": str(len(sizes)), f"{side}_ip_bytes": str(sum(sizes))}
        return row


def _letter(packet):
    flags = packet["flags"]
    if flags is None:
        return "D"
    if "S" in flags:
        return "H" if "." in flags else "S"
    return next((each for each in "RF" if each in flags), "D" if int(packet["data"]) else "A")


def conn_log(capture):
    command = ["tcpdump", "-nvttK", "-r", capture, "ip"]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    connections = {}
    for packet in _PACKET.finditer(text):
        key = packet["proto"], frozenset((packet["src"], packet["dst"]))
        connections.setdefault(key, _Connection(packet)).add(packet)
    # Zeek logs a connection when it ends.
    return log(*(each.row() for each in sorted(connections.values(), key=lambda each: each.end)))
