"""Export datagrams to one-way records, with bounded state for each exporter."""

from collections import OrderedDict
from dataclasses import dataclass, field

from netflume import Decoder, Message
from netflume.parse import TemplateStore, record_min_length
from netflume.sampling import sampling_rate
from netflume.sequence import SequenceWatch

from fogward_core.base.flows import LIMITS, UNKNOWN
from fogward_core.errors import InputError
from fogward_core.formats.netflow.fields import numbers, records_of
from fogward_core.formats.netflow.records import OneWayRecord
from fogward_core.formats.netflow.times import Numbers, Uptime, span

MAX_DATAGRAM_BYTES = 9216  # a jumbo frame
MAX_EXPORTERS = 64
MAX_TEMPLATES = 128  # for each exporter, as are the next two
MAX_STREAMS = 64
MAX_SAMPLERS = 16
MAX_FIELDS = 128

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
    def __init__(self) -> None:
        self._exporters: OrderedDict[str, _Exporter] = OrderedDict()

    def decode(self, datagram: bytes, address: str, port: int) -> Export:
        """Two programs on one host are told apart by the `port` that they send from."""
        if len(datagram) > MAX_DATAGRAM_BYTES:
            return Export(problems=[f"a datagram is over {MAX_DATAGRAM_BYTES} bytes"])
        exporter = self._exporters.pop(address, None) or _Exporter()
        self._exporters[address] = exporter
        if len(self._exporters) > MAX_EXPORTERS:
            self._exporters.popitem(last=False)
        return exporter.decode(datagram, str(port))


class _Templates(TemplateStore):
    """Refuses a layout that would cost far more to keep or to decode than it did to send."""

    refused = 0

    def put(
        self, exporter: str, domain: int, tid: int, fields: _Fields, options: bool = False
    ) -> bool:
        if len(fields) <= min(MAX_FIELDS, record_min_length(fields)):
            return bool(super().put(exporter, domain, tid, fields, options))  # type: ignore[no-untyped-call]
        self.templates.pop((exporter, domain, tid), None)
        self.refused += 1
        return False


class _Stream:
    """What one observation domain has said about itself."""

    def __init__(self) -> None:
        self.uptime = Uptime()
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
        rate = sampling_rate(fields) or self._rates.get(_sampler(fields), self._latest_rate)
        return int(min(rate, LIMITS["sampling"][1]))


def _sampler(fields: Numbers) -> float | None:
    return fields.get("sampler_id", fields.get("selector_id"))


class _Exporter:
    def __init__(self) -> None:
        # netflume's own sampling watch ignores sampler ids, and overflows on a huge interval.
        self._decoder = Decoder(track_sampling=False)
        self._decoder.templates = self._templates = _Templates(MAX_TEMPLATES)  # type: ignore[no-untyped-call]
        self._decoder.sequence = self._sequence = SequenceWatch(MAX_STREAMS)
        self._streams: OrderedDict[tuple[str, int], _Stream] = OrderedDict()

    def decode(self, datagram: bytes, port: str) -> Export:
        counts = self._decoder.stats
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

    def _parse(self, datagram: bytes, port: str) -> Message | None:
        counts = self._decoder.stats
        counts.clear()
        self._templates.refused = 0
        message: Message | None = self._decoder.decode(datagram, port)
        self._decoder.take_events()
        if message is not None and (counts["deferred"] or counts["truncated"]):
            # Unread records would be taken for a gap in the numbering.
            self._sequence.streams.pop((port, message.header["domain"], message.version), None)
        return message

    def _read(self, message: Message, datagram: bytes) -> Export:
        header = message.header
        export = Export(float(header["unix_secs"]), lost=message.gap)
        stream = self._stream(header["exporter"], header["domain"])
        if message.version == 5:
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

    def _stream(self, port: str, domain: int) -> _Stream:
        stream = self._streams.pop((port, domain), None) or _Stream()
        self._streams[port, domain] = stream
        if len(self._streams) > MAX_STREAMS:
            self._streams.popitem(last=False)
        return stream
