"""Reads `nft -n list table`. Its JSON form leaves out a counter that follows a limit."""

import re
from typing import NamedTuple

_SET = re.compile(r"^\tset (\w+) \{\n(?:\t\t.*\n)*?\t\telements = \{([^}]*)\}", re.MULTILINE)
_KEY = re.compile(r"\S+(?: \. \S+)*")
_PACKETS = re.compile(r"counter packets (\d+)")
_CHANGING = re.compile(r"elements = \{[^}]*\}|packets \d+ bytes \d+|#.*")


class TableListing(NamedTuple):
    outline: list[str]  # the words of all that neither traffic nor a sanction changes
    packets: dict[tuple[str, str], int]  # counted by each element, under its set and key


def read_listing(text: str) -> TableListing:
    packets = {}
    for name, elements in _SET.findall(text):
        for element in elements.split(","):
            if key := _KEY.search(element):
                counted = _PACKETS.search(element)
                packets[name, key[0]] = int(counted[1]) if counted else 0
    return TableListing(_CHANGING.sub("", text).split(), packets)
