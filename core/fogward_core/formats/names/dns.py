"""DNS messages (RFC 1035), as far as look-ups and mDNS host names need them.

It is not dnspython's parser, which would cost the agent megabytes and several times the time, and
gives nothing of a message that a capture has cut short.
"""

import struct
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from fogward_core.base.addresses import IPV4_PREFIX
from fogward_core.base.names import MAX_ANSWER_ADDRESSES, LookupResult
from fogward_core.formats.names.spelling import name_of_labels

DNS_PORT, MDNS_PORT = 53, 5353
A, CNAME, AAAA = 1, 5, 28
QUERY_TYPES = {"A": A, "NS": 2, "CNAME": CNAME, "SOA": 6, "NULL": 10, "PTR": 12, "HINFO": 13}
QUERY_TYPES |= {"MX": 15, "TXT": 16, "KEY": 25, "AAAA": AAAA, "SRV": 33, "NAPTR": 35, "DS": 43}
QUERY_TYPES |= {"DNSKEY": 48, "SVCB": 64, "HTTPS": 65, "AXFR": 252, "ANY": 255, "*": 255}

MAX_RECORDS = 64  # that are read of one message
# Of all names in a message, where a label or a pointer costs eight more than its bytes. An ordinary
# answer costs about 200.
MAX_NAME_COST = 8192

_HEADER, _QUESTION, _RECORD = map(struct.Struct, ("!6H", "!HH", "!H6xH"))
_REPLY, _OPCODE, _RCODE = 0x8000, 0x7800, 0x000F
_INTERNET = 1
_MAX_LABEL, _MAX_NAME, _POINTER = 63, 254, 0xC0
_RESULTS = {0: LookupResult.ANSWERED, 3: LookupResult.NO_SUCH_NAME}
_DAMAGE = (struct.error, IndexError, ValueError)


class ResourceRecord(NamedTuple):
    """An address (packed) or an alias (text) that an answer gives for the name `owner`."""

    owner: str
    value: bytes | str


class DnsMessage(NamedTuple):
    """A question, or a reply with its answer section."""

    id: int
    name: str
    query_type: int
    is_reply: bool
    result: LookupResult
    answers: list[ResourceRecord]


def result_of(rcode: int) -> LookupResult:
    return _RESULTS.get(rcode, LookupResult.FAILED)


def rcode_named(name: object) -> int:
    """As logs spell it. All errors but NXDOMAIN come to the same, and count as SERVFAIL."""
    return 0 if name in (None, "NOERROR") else 3 if name == "NXDOMAIN" else 2


def read_message(data: bytes) -> DnsMessage | None:
    """None unless it is an ordinary look-up with one whole question."""
    reader = _Reader(data)
    try:
        number, flags, questions, answers, _, _ = reader.fields(_HEADER)
        if flags & _OPCODE or questions != 1:
            return None
        name = reader.name()
        query_type, query_class = reader.fields(_QUESTION)
    except _DAMAGE:
        return None
    if query_class != _INTERNET:
        return None
    is_reply = bool(flags & _REPLY)
    records = reader.records(answers) if is_reply else []
    return DnsMessage(number, name, query_type, is_reply, result_of(flags & _RCODE), records)


def announced_records(data: bytes) -> list[ResourceRecord]:
    """The records in all sections of an mDNS response."""
    reader = _Reader(data)
    try:
        _, flags, questions, *sections = reader.fields(_HEADER)
        if flags & (_REPLY | _OPCODE) != _REPLY:
            return []
        for _ in range(questions):
            reader.name()
            reader.fields(_QUESTION)
    except _DAMAGE:
        return []
    return reader.records(sum(sections))


def addresses_of(name: str, answers: Iterable[ResourceRecord]) -> tuple[bytes, ...]:
    """The addresses at the end of the name's chain of aliases. Other records prove nothing."""
    records = list(answers)
    aliases = {owner: value for owner, value in records if isinstance(value, str)}
    while name in aliases:
        name = aliases.pop(name)
    found = (value for owner, value in records if owner == name and isinstance(value, bytes))
    return tuple(dict.fromkeys(found))[:MAX_ANSWER_ADDRESSES]


class _Reader:
    """Walks through one message, and gives up at MAX_NAME_COST, so pointer loops end too."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._at = self._cost = 0
        self._names: dict[int, str] = {}  # by where they start

    def fields(self, layout: struct.Struct) -> tuple[int, ...]:
        values = layout.unpack_from(self._data, self._at)
        self._at += layout.size
        return values

    def name(self) -> str:
        data, start = self._data, self._at
        labels: list[bytes] = []
        at, end, length = start, 0, 0
        while size := data[at]:
            self._cost += 8 + size % _POINTER
            if self._cost > MAX_NAME_COST:
                raise ValueError("too many labels and pointers")
            if size >= _POINTER:
                at, end = (size - _POINTER) << 8 | data[at + 1], end or at + 2
                if not labels and at in self._names:
                    self._at = end
                    return self._names[at]
                continue
            length += size + 1
            if size > _MAX_LABEL or length > _MAX_NAME:
                raise ValueError("a label or a name is too long")
            labels.append(data[at + 1 : at + 1 + size])
            at += size + 1
        self._at = end or at + 1
        name = self._names[start] = name_of_labels(labels)
        return name

    def records(self, count: int) -> list[ResourceRecord]:
        """The addresses and aliases that come before any damage, or the end of the capture."""
        found = []
        with suppress(*_DAMAGE):
            for _ in range(min(count, MAX_RECORDS)):
                owner = self.name()
                kind, size = self.fields(_RECORD)
                start, end = self._at, self._at + size
                if end > len(self._data):
                    break
                if kind == CNAME:
                    found.append(ResourceRecord(owner, self.name()))
                elif (kind, size) == (A, 4):
                    found.append(ResourceRecord(owner, IPV4_PREFIX + self._data[start:end]))
                elif (kind, size) == (AAAA, 16):
                    found.append(ResourceRecord(owner, self._data[start:end]))
                self._at = end
        return found
