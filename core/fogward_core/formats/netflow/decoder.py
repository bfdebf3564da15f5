"""Hands each export datagram to the decoder of its protocol."""

from fogward_core.formats.netflow.datagrams import Datagram, ExportFormat, ExportProblems
from fogward_core.formats.netflow.headers import is_netflow, message_size
from fogward_core.formats.netflow.sets import NetflowDecoder
from fogward_core.formats.pairing.records import RecordBatch
from fogward_core.formats.sflow.decoder import SflowDecoder
from fogward_core.formats.sflow.samples import datagram_size, is_sflow

# Each protocol, by the first two bytes of its datagrams.
FORMATS = {
    **dict.fromkeys(
        (b"\0\x05", b"\0\x09", b"\0\x0a"), ExportFormat(is_netflow, message_size, NetflowDecoder)
    ),
    b"\0\0": ExportFormat(is_sflow, datagram_size, SflowDecoder),
}
FORMAT_NAMES = "NetFlow v5, v9, IPFIX or sFlow v5"

# Enough records to hide the fixed cost of each column, and few enough for a few milliseconds.
BATCH_RECORDS = 4096
_MAX_WAITING_BYTES = 1 << 20


class ExportDecoder:
    """Decodes exports of any protocol, many datagrams at once.

    Feed it datagrams until it `is_full` or no more wait. Then take their records, and report and
    clear its `problems`. Templates are kept, also from one file to the next.
    """

    def __init__(self) -> None:
        self.problems = ExportProblems()
        self.datagrams = self.records = 0  # that were ever fed
        self._decoders = {
            each: each.decoder(self.problems) for each in dict.fromkeys(FORMATS.values())
        }
        self._feeds = {first: self._decoders[each].feed for first, each in FORMATS.items()}
        self._waiting_records = self._waiting_bytes = 0

    def feed(self, datagram: Datagram) -> None:
        self.datagrams += 1
        self._waiting_bytes += len(datagram.payload) + 256  # an empty one takes room too
        if feed := self._feeds.get(datagram.payload[:2]):
            self._waiting_records += feed(datagram)
        else:
            self.problems.skip(datagram, f"a datagram is not {FORMAT_NAMES}")

    @property
    def has_waiting(self) -> bool:
        return self._waiting_bytes > 0

    @property
    def is_full(self) -> bool:
        work = self._waiting_records + len(self.problems.skipped)
        return work >= BATCH_RECORDS or self._waiting_bytes >= _MAX_WAITING_BYTES

    def take(self) -> RecordBatch:
        self._waiting_records = self._waiting_bytes = 0
        batches = [batch for each in self._decoders.values() if len(batch := each.take())]
        records = RecordBatch.concat(batches)
        self.records += len(records)
        return records[records.observed.argsort(kind="stable")] if len(batches) > 1 else records
