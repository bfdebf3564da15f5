"""Walks the sets of NetFlow and IPFIX messages, and keeps their records until they are taken."""

import struct
from collections import OrderedDict
from typing import TypeVar

import numpy as np

from fogward_core.arrays import Ints
from fogward_core.formats.netflow.datagrams import (
    MAX_EXPORTERS,
    Datagram,
    ExportProblems,
    exporter_number,
)
from fogward_core.formats.netflow.events import is_about_no_flow
from fogward_core.formats.netflow.fields import GatewayMemory, records_of
from fogward_core.formats.netflow.headers import (
    FIRST_DATA_SET,
    HEADER_SIZES,
    IPFIX,
    PAIR,
    TEMPLATE_SETS,
    V5,
    V5_RECORD_SIZE,
)
from fogward_core.formats.netflow.streams import OPTIONS_READ, Stream, stated_rates
from fogward_core.formats.netflow.table import FieldTable, WaitingSets
from fogward_core.formats.netflow.templates import (
    MAX_VARIABLE_FIELDS,
    V5_TEMPLATE,
    Template,
    read_templates,
)
from fogward_core.formats.pairing.records import RecordBatch

MAX_TEMPLATES = 128  # for each exporter, as is the next
MAX_STREAMS = 64
MAX_OPTIONS_SETS = 32  # in one datagram, of those that state a sampling rate or a boot time

_V5_HEADER = struct.Struct("!2xHIIIIHH")
_V9_HEADER = struct.Struct("!4xIIII")
_IPFIX_HEADER = struct.Struct("!2xHIII")
_V5_INTERVAL = 0x3FFF  # the other two bits name a mode, which some exporters leave out
_TEMPLATE_WORK = 64  # each template in a batch counts as this many records, to keep batches short
_CUT_SHORT = "a datagram is cut short"
_BAD_TEMPLATE = (
    f"a template is cut short or empty, or has over {MAX_VARIABLE_FIELDS} fields of variable length"
)

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")
_StreamKey = tuple[int, int, int]  # the sender's port, the version and the observation domain
_Set = tuple[Template, bytes, int]  # with its records and their number


class _Recent(OrderedDict[_Key, _Value]):
    """A map that forgets the key used longest ago. A look-up costs a fifth of cachetools'."""

    def __init__(self, limit: int) -> None:
        super().__init__()
        self._limit = limit

    def use(self, key: _Key) -> _Value | None:
        value = self.get(key)
        if value is not None:
            self.move_to_end(key)
        return value

    def put(self, key: _Key, value: _Value) -> _Value:
        self[key] = value
        self.move_to_end(key)
        if len(self) > self._limit:
            self.popitem(last=False)
        return value


class _Exporter:
    """The templates and streams of one address."""

    def __init__(self, address: str) -> None:
        self.number = exporter_number(address)
        self.templates = _Recent[tuple[_StreamKey, int], Template](MAX_TEMPLATES)
        self.streams = _Recent[_StreamKey, Stream](MAX_STREAMS)

    def stream(self, key: _StreamKey) -> Stream:
        return self.streams.use(key) or self.streams.put(key, Stream())


class NetflowDecoder:
    """Decodes NetFlow v5, v9 and IPFIX. No exporter can evict the templates of another."""

    def __init__(self, problems: ExportProblems) -> None:
        self._problems = problems
        self._exporters = _Recent[str, _Exporter](MAX_EXPORTERS)
        self._memory = GatewayMemory()
        self._waiting = WaitingSets()
        self._sources: list[tuple[Datagram, dict[int, int]]] = []  # of each set, and its samplers

    def feed(self, datagram: Datagram) -> int:
        _, payload, address, _, _ = datagram
        version = payload[1]
        if len(payload) < HEADER_SIZES[version]:
            self._problems.skip(datagram, _CUT_SHORT)
            return 0
        exporter = self._exporters.use(address) or self._exporters.put(address, _Exporter(address))
        read = self._read_v5 if version == V5 else self._read_sets
        stream, exported, sets = read(datagram, exporter)
        observed = exported if datagram.captured is None else datagram.captured
        clock, kept = stream.clock, 0
        origin = exporter.number, stream.rate, observed, exported, clock.boot, clock.uptime
        for template, records, count in sets:
            if not template.has_ends:
                reason = "a record has no source or no destination address"
                self._problems.skip(datagram, reason, count)
            elif count:
                kept += _TEMPLATE_WORK * (template not in self._waiting.templates)
                self._waiting.add(template, records, count, origin)
                self._sources.append((datagram, stream.rates))
                kept += count
        return kept

    def take(self) -> RecordBatch:
        if not self._sources:
            return RecordBatch.concat([])
        table, sources = FieldTable(self._waiting), self._sources
        self._waiting, self._sources = WaitingSets(), []
        unusable = is_about_no_flow(table)
        if unusable.any():
            for (datagram, _), rows in zip(sources, table.set_rows(), strict=True):
                if count := int(np.count_nonzero(unusable[rows])):
                    self._problems.skip(datagram, "a NAT event is about no connection", count)
        sampling = _sampling(table, [rates for _, rates in sources])
        return records_of(table, ~unusable, sampling, self._memory)

    def _read_v5(self, datagram: Datagram, exporter: _Exporter) -> tuple[Stream, float, list[_Set]]:
        payload, start = datagram.payload, HEADER_SIZES[V5]
        stated, uptime, seconds, nanoseconds, number, engine, rate = _V5_HEADER.unpack_from(payload)
        stream = exporter.stream((datagram.port, V5, engine))
        exported = seconds + min(nanoseconds / 1e9, 1)
        stream.clock.note(exported, uptime)
        stream.rate = rate & _V5_INTERVAL or 1
        count = min(stated, (len(payload) - start) // V5_RECORD_SIZE)
        if count < stated:
            self._problems.skip(datagram, _CUT_SHORT)
        self._check_numbering(datagram, stream, number, stated)
        records = payload[start : start + count * V5_RECORD_SIZE]
        return stream, exported, [(V5_TEMPLATE, records, count)]

    def _read_sets(
        self, datagram: Datagram, exporter: _Exporter
    ) -> tuple[Stream, float, list[_Set]]:
        payload, skipped = datagram.payload, len(self._problems.skipped)
        version, size, uptime = payload[1], 0, None
        if version == IPFIX:
            size, exported, number, domain = _IPFIX_HEADER.unpack_from(payload)
        else:
            uptime, exported, number, domain = _V9_HEADER.unpack_from(payload)
        key = datagram.port, version, domain
        stream = exporter.stream(key)
        sets, options, counted = [], [], 0
        for each in self._walk(datagram, size or len(payload), exporter, key):
            template, _, count = each
            if not template.is_options:
                sets.append(each)
                counted += count
                continue
            counted += count * (version == IPFIX)
            if template.fields & OPTIONS_READ and count:
                options.append(each)
        if options:
            self._read_options(datagram, stream, options)
        if uptime is None:
            stream.clock.note_without_uptime(exported, _flow_ends(sets))
        else:
            stream.clock.note(exported, uptime)
        self._check_numbering(datagram, stream, number, counted)
        if len(self._problems.skipped) > skipped:
            stream.numbering.restart()
        return stream, exported, sets

    def _walk(
        self, datagram: Datagram, size: int, exporter: _Exporter, key: _StreamKey
    ) -> list[_Set]:
        """Learns the message's templates, and returns its other sets."""
        payload, version, templates = datagram.payload, key[1], exporter.templates
        at, last = HEADER_SIZES[version], min(size, len(payload))
        found: list[_Set] = []
        early = []
        while at + 4 <= last:
            kind, length = PAIR.unpack_from(payload, at)
            if length < 4:
                if payload[at:last].strip(b"\0"):
                    self._problems.skip(datagram, "a set has an impossible length")
                break
            body = payload[at + 4 : min(at + length, last)]
            at += length
            if kind < FIRST_DATA_SET:
                if kind in TEMPLATE_SETS[version]:
                    self._learn(datagram, body, kind, exporter, key)
            elif template := templates.use((key, kind)):
                found.append((template, *template.cut(body)))
            else:
                early.append((kind, body))
        if at > last or size > last:
            self._problems.skip(datagram, _CUT_SHORT)
        for kind, body in early:  # a template may follow its own records
            if template := templates.use((key, kind)):
                found.append((template, *template.cut(body)))
            else:
                self._problems.skip(datagram, f"records came before their template, number {kind}")
                self._problems.lacks_template[datagram.address] = True
        return found

    def _learn(
        self, datagram: Datagram, body: bytes, kind: int, exporter: _Exporter, key: _StreamKey
    ) -> None:
        version = key[1]
        for number, template in read_templates(body, version, kind == TEMPLATE_SETS[version][1]):
            if template is None:
                self._problems.skip(datagram, _BAD_TEMPLATE)
                exporter.templates.pop((key, number), None)  # the earlier one no longer holds
                continue
            if (key, number) not in exporter.templates:
                self._problems.lacks_template[datagram.address] = False
            exporter.templates.put((key, number), template)

    def _read_options(self, datagram: Datagram, stream: Stream, sets: list[_Set]) -> None:
        if len(sets) > MAX_OPTIONS_SETS:
            self._problems.skip(datagram, "a datagram has too many sets of options")
        for template, records, count in sets[:MAX_OPTIONS_SETS]:
            alone = WaitingSets()
            alone.add(template, records, count, (0, 0, 0, 0, 0, 0))
            stream.note(FieldTable(alone))

    def _check_numbering(self, datagram: Datagram, stream: Stream, number: int, count: int) -> None:
        if gap := stream.numbering.gap_before(number, count):
            self._problems.lost.append((datagram, gap))


def _flow_ends(sets: list[_Set]) -> list[int]:
    """The uptime at which each record ended, where its template says so."""
    ends: list[int] = []
    for template, records, _ in sets:
        if template.end_uptime:
            ends += [end for (end,) in template.end_uptime.iter_unpack(records)]
    return ends


def _sampling(table: FieldTable, samplers: list[dict[int, int]]) -> Ints:
    """Each record's rate: its own, or else its sampler's, or else the one that was stated last."""
    rates = table.about("rate")
    if "sampler" in table and max(map(len, samplers)) > 1:
        named, found = table["sampler"].tolist(), rates.tolist()
        for known, rows in zip(samplers, table.set_rows(), strict=True):
            found[rows] = map(known.get, named[rows], found[rows])
        rates = np.where(table.has("sampler"), found, rates)
    own = stated_rates(table)
    return np.where(own > 0, own, rates)
