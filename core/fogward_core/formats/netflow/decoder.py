"""Decodes export datagrams into one-way records, with bounded state for each exporter."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cachetools import LRUCache
from netflume import SequenceWatch, TemplateStore, parse_message, sampling_rate

from fogward_core.base.flows import LIMITS, UNKNOWN
from fogward_core.errors import InputError
from fogward_core.formats.netflow.fields import Numbers, Uptime, numbers, records_of, span
from fogward_core.formats.netflow.records import OneWayRecord

MAX_DATAGRAM_BYTES = 9216  # a jumbo frame
MAX_EXPORTERS = 64
MAX_TEMPLATES = 128  # for each exporter, as are the next two
MAX_STREAMS = 64
MAX_SAMPLERS = 16
MAX_FIELDS = 128

_VARIABLE_LENGTH = 0xFFFF  # such a field takes at least one byte
_Fields = list[tuple[str, str, int]]


@dataclass(slots=True)
class Export:
    """What one datagram held."""

    time: float = 0.0  # by the exporter's clock
    records: list[OneWayRecord] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # one for each thing that was skipped
    lacks_template: bool = False
    brings_template: bool = False
    lost: int = 0  # records, or for most v9 exporters datagrams, that should have come before it


class ExportDecoder:
    """Decodes NetFlow v5, v9 and IPFIX. No exporter can evict the templates of another."""

    def __init__(self) -> None:
        self._exporters = LRUCache[str, _Exporter](MAX_EXPORTERS)

    def decode(self, datagram: bytes, address: str, port: int) -> Export:
        """Reads one datagram. Two programs on one host are told apart by their `port`."""
        if len(datagram) > MAX_DATAGRAM_BYTES:
            return Export(problems=[f"a datagram is over {MAX_DATAGRAM_BYTES} bytes"])
        if (exporter := self._exporters.get(address)) is None:
            exporter = self._exporters[address] = _Exporter()
        return exporter.decode(datagram, str(port))


class _Templates(TemplateStore):
    """Refuses a layout that would cost far more to keep or to decode than it did to send."""

    refused = 0

    def put(
        self, exporter: str, domain: int, tid: int, fields: _Fields, options: bool = False
    ) -> bool:
        size = sum(1 if length == _VARIABLE_LENGTH else length for *_, length in fields)
        usable = len(fields) <= min(MAX_FIELDS, max(size, 1))
        self.refused += not usable
        # A template with no fields replaces the earlier one, and decodes nothing.
        kept = fields if usable else []
        is_new = super().put(exporter, domain, tid, kept, options)  # type: ignore[no-untyped-call]
        return usable and bool(is_new)


class _Stream:
    """What one observation domain has said about itself."""

    def __init__(self) -> None:
        self.uptime = Uptime()
        self.sequence = SequenceWatch()
        self._latest_rate = UNKNOWN
        self._rates: dict[float | None, int] = {}

    def note(self, options: Numbers) -> None:
        if boot := options.get("system_init_time_ms"):
            self.uptime.stated_boot = boot / 1000
        if rate := sampling_rate(options):
            if len(self._rates) == MAX_SAMPLERS:
                del self._rates[next(iter(self._rates))]
            self._latest_rate = self._rates[_sampler(options)] = rate

    def sampling(self, fields: Numbers) -> int:
        # netflume's own SamplingWatch ignores sampler ids, and overflows on a huge interval.
        rate = sampling_rate(fields) or self._rates.get(_sampler(fields), self._latest_rate)
        return int(min(rate, LIMITS["sampling"][1]))


def _sampler(fields: Numbers) -> float | None:
    return fields.get("sampler_id", fields.get("selector_id"))


class _Message(NamedTuple):
    header: dict[str, Any]
    flows: list[dict[str, Any]]
    options: list[dict[str, Any]]
    lost: int
    stream: _Stream


class _Exporter:
    """The templates and streams of one address."""

    def __init__(self) -> None:
        self._templates = _Templates(MAX_TEMPLATES, max_pending=0)  # type: ignore[no-untyped-call]
        self._streams = LRUCache[tuple[str, int], _Stream](MAX_STREAMS)
        self._counts = Counter[str]()  # of the latest datagram

    def decode(self, datagram: bytes, port: str) -> Export:
        counts = self._counts
        message = self._parse(datagram, port)
        brings_template = counts["templates_new"] > 0
        if message is not None and counts["deferred"] and brings_template:
            message = self._parse(datagram, port)  # a template may follow its own records
        if message is None:
            return Export(problems=["a datagram is not NetFlow v5, v9 or IPFIX"])
        export = self._read(message, datagram)
        export.lacks_template = counts["deferred"] > 0
        export.brings_template = brings_template
        export.problems += ["a template has too many fields"] * self._templates.refused
        export.problems += ["a datagram is cut short"] * counts["truncated"]
        if export.lacks_template:
            export.problems.append("records came before their template")
        return export

    def _parse(self, datagram: bytes, port: str) -> _Message | None:
        counts = self._counts
        counts.clear()
        self._templates.refused = 0
        try:
            header, flows, options = parse_message(datagram, port, self._templates, counts)
        except Exception:  # noqa: BLE001 (netflume names no errors for a malformed datagram)
            return None
        if header is None:
            return None
        key = header["exporter"], header["domain"]
        if (stream := self._streams.get(key)) is None:
            stream = self._streams[key] = _Stream()
        numbering = header["domain"], header["version"], header["sequence"]
        lost = stream.sequence.observe(port, *numbering, len(flows), len(options))
        if counts["deferred"] or counts["truncated"]:
            stream.sequence = SequenceWatch()  # or unread records would pass for lost ones
        return _Message(header, flows, options, lost, stream)

    def _read(self, message: _Message, datagram: bytes) -> Export:
        header, stream = message.header, message.stream
        export = Export(float(header["unix_secs"]), lost=message.lost)
        if header["version"] == 5:
            # netflume drops the nanoseconds, and the interval of an exporter that names no mode.
            export.time += min(int.from_bytes(datagram[12:16]) / 1e9, 1)
            stream.note({"sampling_interval": int.from_bytes(datagram[22:24]) & 0x3FFF or 1})
        for options in message.options:
            stream.note(numbers(options))
        values = list(map(numbers, message.flows))
        if values and (boot := values[0].get("system_init_time_ms")):
            stream.uptime.stated_boot = boot / 1000
        stream.uptime.note_export(export.time, header["sys_uptime"], values)
        for fields, numeric in zip(message.flows, values, strict=True):
            start, end = span(numeric, stream.uptime, export.time)
            try:
                export.records += records_of(fields, numeric, start, end, stream.sampling(numeric))
            except InputError as error:
                export.problems.append(str(error))
        return export
