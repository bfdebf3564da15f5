"""The names in Zeek's dns.log, ssl.log and dhcp.log."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from fogward_core.base.addresses import ADDRESS
from fogward_core.base.flows import UNKNOWN
from fogward_core.base.names import MAX_ANSWER_ADDRESSES, NameKind, NameRecord
from fogward_core.errors import InputError
from fogward_core.formats.names import dns
from fogward_core.formats.names.lookups import LookupTable
from fogward_core.formats.names.spelling import is_server_name, mdns_host_name, name_of_text
from fogward_core.formats.text.cells import FieldSet, TextCells, plain_name
from fogward_core.formats.text.spellings import parse_address, parse_mac, parse_port
from fogward_core.formats.text.times import parse_time
from fogward_core.formats.text.zeek import ONLY_IN_CONN_LOGS

_EMPTY = "(empty)"
_WORD = re.compile(r"[^\s,\[\]'\"]+")
_MAY_BE_ADDRESS = re.compile(r"[\d.]{7,15}|[\da-fA-F.]*:[\da-fA-F:.]+")
_TYPES_WITH_ADDRESSES = (dns.A, dns.AAAA, dns.QUERY_TYPES["ANY"], 0)


@dataclass(frozen=True, slots=True)
class NameLayout(FieldSet):
    """The fields of a log of names, and how its rows become records."""

    read: Callable[[TextCells, LookupTable], Iterator[NameRecord]]


def _read_dns(cells: TextCells, lookups: LookupTable) -> Iterator[NameRecord]:
    # For a reply that it cannot match to a question, Zeek writes a row without the type.
    shows_questions = any(map(cells.has, ("qtype", "qtype_name", "rejected")))
    rows = cells.sound_rows(
        _times(cells),
        _addresses(cells, "id.orig_h"),
        _numbers(cells, "id.orig_p", 0),
        _addresses(cells, "id.resp_h"),
        _numbers(cells, "id.resp_p", dns.DNS_PORT),
        _numbers(cells, "trans_id", 0),
        _names(cells, "query"),
        _codes(cells, "qtype", lambda text: dns.QUERY_TYPES.get(text, 0)),
        _codes(cells, "rcode", dns.rcode_named),
        _each(cells, "answers", lambda text: _addresses_in(text) if text else None),
    )
    for at, device, port, resolver, service, number, name, query_type, rcode, answers in rows:
        if service == dns.MDNS_PORT:
            if (host := mdns_host_name(name)) and device in (answers or ()):
                yield NameRecord(at, NameKind.HOST_NAME, device, host)
        elif service == dns.DNS_PORT and (query_type != UNKNOWN or not shows_questions):
            question = device, port, resolver, number, name, max(query_type, 0)
            yield from lookups.ask(question, at)
            if rcode != UNKNOWN or answers is not None:
                # The text of a TXT record, say, may also look like an address.
                has_addresses = question[-1] in _TYPES_WITH_ADDRESSES
                addresses = answers if answers and has_addresses else ()
                yield from lookups.answer(question, at, dns.result_of(max(rcode, 0)), addresses)


def _read_ssl(cells: TextCells, _: LookupTable) -> Iterator[NameRecord]:
    ends = _addresses(cells, "id.orig_h"), _addresses(cells, "id.resp_h")
    rows = cells.sound_rows(_times(cells), *ends, _names(cells, "server_name"))
    for at, device, server, name in rows:
        if is_server_name(name):
            yield NameRecord(at, NameKind.SERVER_NAME, device, name, (server,))


def _read_dhcp(cells: TextCells, _: LookupTable) -> Iterator[NameRecord]:
    macs = cells.convert("mac", parse_mac, UNKNOWN, np.int64).tolist()
    addresses = map(cells.column, ("assigned_addr", "client_addr", "requested_addr"))
    rows = cells.sound_rows(_times(cells), macs, _names(cells, "host_name"), *addresses)
    for at, mac, name, *stated in rows:
        device = _addresses_in(" ".join(each for each in stated if each != "0.0.0.0"))
        if name and device:
            yield NameRecord(at, NameKind.HOST_NAME, device[0], name, mac=mac)


def _times(cells: TextCells) -> Iterable[Any]:
    return list(cells.convert("ts", parse_time, None, float).tolist())


def _addresses(cells: TextCells, field: str) -> Iterable[Any]:
    return list(cells.convert(field, parse_address, None, ADDRESS).tolist())


def _numbers(cells: TextCells, field: str, unset: int) -> Iterable[Any]:
    return list(cells.convert(field, parse_port, unset, np.int32).tolist())


def _codes(cells: TextCells, field: str, code_named: Callable[[str], int]) -> list[int]:
    """A field that Zeek writes both as a number and as a word, of which a log may keep either."""
    named = cells.convert(f"{field}_name", code_named, UNKNOWN, np.int32).tolist()
    numbered = _numbers(cells, field, UNKNOWN)
    return [b if a == UNKNOWN else a for a, b in zip(numbered, named, strict=True)]


def _names(cells: TextCells, field: str) -> list[str]:
    return _each(cells, field, lambda text: "" if text == _EMPTY else name_of_text(text))


def _each(cells: TextCells, field: str, read: Callable[[str], Any]) -> list[Any]:
    """What `read` makes of each row's text, which is empty if it is unset."""
    texts, places = cells.distinct(field)
    values = [read(cells.text(text)) for text in texts]
    return list(map(values.__getitem__, places.tolist()))


def _addresses_in(text: str) -> tuple[bytes, ...]:
    found: dict[bytes, None] = {}
    for word in filter(_MAY_BE_ADDRESS.fullmatch, _WORD.findall(text)):
        with suppress(InputError):
            found[parse_address(word)] = None
    return tuple(found)[:MAX_ANSWER_ADDRESSES]


_CONNECTION = ("ts",), ("id.orig_h",), ("id.resp_h",)
_DNS = NameLayout("a Zeek dns.log", "query", _CONNECTION, _read_dns)
_SSL = NameLayout("a Zeek ssl.log", "server_name", _CONNECTION, _read_ssl)
_DHCP = NameLayout("a Zeek dhcp.log", "host_name", (("ts",), ("mac", "msg_types")), _read_dhcp)
# JSON leaves out what is unset, so a second field marks the records that have no name.
_MARKS = {"query": _DNS, "rejected": _DNS, "server_name": _SSL, "established": _SSL}
_MARKS |= {"host_name": _DHCP, "msg_types": _DHCP}


def name_layout_of(fields: Collection[str]) -> NameLayout | None:
    """The log of names that has these fields, if there is one."""
    names = set(map(plain_name, fields))
    if names.isdisjoint(map(plain_name, ONLY_IN_CONN_LOGS)):
        for mark, layout in _MARKS.items():
            if plain_name(mark) in names and not layout.why_unusable(names):
                return layout
    return None
