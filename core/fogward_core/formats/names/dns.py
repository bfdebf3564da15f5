"""DNS messages (RFC 1035), as far as look-ups and mDNS host names need them.

It is not dnspython's parser, which would cost the agent megabytes and several times the time, and
gives nothing of a message that a capture has cut short.
"""

import struct
from collections.abc import Sequence
from functools import lru_cache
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

MAX_CACHED_NAMES = 512

_HEADER, _QUESTION, _RECORD = map(struct.Struct, ("!6H", "!HH", "!H6xH"))
_WORD = struct.Struct("!H")
_REPLY, _OPCODE, _RCODE = 0x8000, 0x7800, 0x000F
_INTERNET = 1
_MAX_LABEL, _MAX_NAME, _POINTER = 63, 254, 0xC0
_RESULTS = {0: LookupResult.ANSWERED, 3: LookupResult.NO_SUCH_NAME}
_FAILED = LookupResult.FAILED
_DAMAGE = (struct.error, IndexError, ValueError)


class ResourceRecord(NamedTuple):
    """An address (packed) or an alias (text) that an answer gives for the name `owner`."""

    owner: str
    value: bytes | str


# Plain tuples, as making named ones would take a quarter of a look-up's time.
Answer = tuple[str, bytes | str]  # as ResourceRecord
Reply = tuple[LookupResult, tuple[bytes, ...]]  # with the addresses
DnsMessage = tuple[int, str, int, Reply | None]  # id, name and query type; a question has no reply


def result_of(rcode: int) -> LookupResult:
    return _RESULTS.get(rcode, _FAILED)


def rcode_named(name: object) -> int:
    """As logs spell it. All errors but NXDOMAIN come to the same, and count as SERVFAIL."""
    return 0 if name in (None, "NOERROR") else 3 if name == "NXDOMAIN" else 2


def read_message(data: bytes) -> DnsMessage | None:
    """None unless it is an ordinary look-up with one whole question."""
    names: dict[int, str] = {}
    try:
        number, flags, questions, answers, _, _ = _HEADER.unpack_from(data)
        if flags & _OPCODE or questions != 1:
            return None
        name, at, cost = _read_name(data, _HEADER.size, names, 0)
        query_type, query_class = _QUESTION.unpack_from(data, at)
    except _DAMAGE:
        return None
    if query_class != _INTERNET:
        return None
    if not flags & _REPLY:
        return number, name, query_type, None
    addresses = addresses_of(name, _read_records(data, at + _QUESTION.size, answers, names, cost))
    return number, name, query_type, (result_of(flags & _RCODE), addresses)


def announced_records(data: bytes) -> list[Answer]:
    """The records in all sections of an mDNS response."""
    names: dict[int, str] = {}
    at, cost = _HEADER.size, 0
    try:
        _, flags, questions, *sections = _HEADER.unpack_from(data)
        if flags & (_REPLY | _OPCODE) != _REPLY:
            return []
        for _ in range(questions):
            _, at, cost = _read_name(data, at, names, cost)
            at += _QUESTION.size
    except _DAMAGE:
        return []
    return _read_records(data, at, sum(sections), names, cost)


def addresses_of(name: str, answers: Sequence[Answer]) -> tuple[bytes, ...]:
    """The addresses at the end of the name's chain of aliases. Other records prove nothing."""
    aliases: dict[str, str] = {}
    addresses: dict[str, dict[bytes, None]] = {}
    for owner, value in answers:
        if isinstance(value, str):
            aliases[owner] = value
        else:
            addresses.setdefault(owner, {})[value] = None
    while name in aliases:
        name = aliases.pop(name)
    return tuple(addresses.get(name, ()))[:MAX_ANSWER_ADDRESSES]


def _read_records(
    data: bytes, at: int, count: int, names: dict[int, str], cost: int
) -> list[Answer]:
    """The addresses and aliases that come before any damage, or the end of the capture."""
    found: list[Answer] = []
    try:
        for _ in range(min(count, MAX_RECORDS)):
            # Nearly every owner is a pointer to a name that has been read.
            if owner := names.get(_WORD.unpack_from(data, at)[0] - (_POINTER << 8)):
                at += _WORD.size
            else:
                owner, at, cost = _read_name(data, at, names, cost)
            kind, size = _RECORD.unpack_from(data, at)
            start = at + _RECORD.size
            if (at := start + size) > len(data):
                break
            if kind == A and size == 4:
                found.append((owner, IPV4_PREFIX + data[start:at]))
            elif kind == AAAA and size == 16:
                found.append((owner, data[start:at]))
            elif kind == CNAME:
                alias, _, cost = _read_name(data, start, names, cost)
                found.append((owner, alias))
    except _DAMAGE:
        pass
    return found


def _read_name(data: bytes, start: int, names: dict[int, str], cost: int) -> tuple[str, int, int]:
    """The name at `start`, where it ends, and the message's cost so far.

    It is noted in `names`, by where it starts. Pointer loops end at MAX_NAME_COST.
    """
    at = run = start
    wire, end = b"", 0
    while size := data[at]:
        if size <= _MAX_LABEL:
            at, cost = at + size + 1, cost + size + 8
        elif size >= _POINTER:
            wire, end, cost = wire + data[run:at], end or at + 2, cost + 8
            at = run = (size - _POINTER) << 8 | data[at + 1]
            if not wire and at in names:
                return names[at], end, cost
        else:
            raise ValueError("a label is too long")
        if cost > MAX_NAME_COST:
            raise ValueError("too many labels and pointers")
    name = names[start] = _spelled(wire + data[run:at])
    return name, end or at + 1, cost


@lru_cache(MAX_CACHED_NAMES)
def _spelled(wire: bytes) -> str:
    """The name of whole labels, each behind its length. Devices ask for few names, and often."""
    if len(wire) > _MAX_NAME:
        raise ValueError("a name is too long")
    labels, at = [], 0
    while at < len(wire):
        start, at = at + 1, at + 1 + wire[at]
        labels.append(wire[start:at])
    return name_of_labels(labels)
