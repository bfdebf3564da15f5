"""What is remembered about each stream of exports: its clock, its numbering and its sampling."""

from collections.abc import Sequence

import numpy as np

from fogward_core.arrays import Ints
from fogward_core.base.flows import LIMITS, UNKNOWN
from fogward_core.formats.netflow.elements import bits
from fogward_core.formats.netflow.table import FieldTable

MAX_SAMPLERS = 16
WRAP = 2**32  # of sequence numbers, and of milliseconds of uptime: 49.7 days
OPTIONS_READ = bits("boot_ms", "interval", "packets_taken", "sample_size")

_HEADER_JITTER = 2.0
_MAX_EXPORT_DELAY = 120.0
# A longer step of the numbering is a restart, as is a run of steps back.
_MAX_GAP, _MAX_REORDERING, _MAX_STEPS_BACK = 1_000_000, 1000, 4


def _signed(difference: int) -> int:
    return (difference + WRAP // 2) % WRAP - WRAP // 2


class Stream:
    """One observation domain of one exporting program."""

    def __init__(self) -> None:
        self.clock = UptimeClock()
        self.numbering = Numbering()
        self.rate = UNKNOWN  # the sampling that was stated last
        self.rates: dict[int, int] = {}  # by sampler; replaced, as waiting sets refer to it

    def note(self, options: FieldTable) -> None:
        if "boot_ms" in options and (boot := int(options["boot_ms"][-1])):
            self.clock.stated_boot = boot / 1000
        rates = stated_rates(options)
        stated = rates > 0
        if stated.any():
            self.rate = int(rates[stated][-1])
            named = zip(options["sampler"][stated].tolist(), rates[stated].tolist(), strict=True)
            self.rates = dict([*self.rates.items(), *named])
            self.rates = dict([*self.rates.items()][-MAX_SAMPLERS:])


def stated_rates(table: FieldTable) -> Ints:
    """One packet in how many each record says was sampled, or 0."""
    rates = np.zeros(len(table))
    if "population" in table:
        size = table["sample_size"]
        rates = table["population"] / np.maximum(size, 1) * (size > 0)
    if "packets_passed" in table:
        taken = table["packets_taken"]
        stated = table.has("packets_passed") & (taken > 0)
        rates = np.where(stated, 1 + table["packets_passed"] / np.maximum(taken, 1), rates)
    if "interval" in table:
        interval = table["interval"]
        rates = np.where(interval > 0, interval, rates)
    return np.minimum(rates.round(), LIMITS["sampling"][1]).astype(np.int64)


class UptimeClock:
    """When an exporter booted, in Unix seconds, and its milliseconds since at the latest export."""

    def __init__(self) -> None:
        self.stated_boot: float | None = None  # IPFIX may give it in an options record
        self.boot = self.uptime = 0.0

    def note(self, exported: float, uptime: float, delay: float = _HEADER_JITTER) -> None:
        # The header has whole seconds. Following it would reorder a request and its reply.
        boot = exported - uptime / 1000
        if not -_HEADER_JITTER <= boot - self.boot <= delay:
            self.boot = boot
        self.uptime = uptime

    def note_without_uptime(self, exported: float, flow_ends: Sequence[int]) -> None:
        """For IPFIX, whose header has none."""
        if self.stated_boot is not None:
            self.boot, self.uptime = self.stated_boot, (exported - self.stated_boot) * 1000
        elif flow_ends:
            # All that is left to go by: the newest flow ended shortly before it was exported.
            newest = max(flow_ends)
            if newest - min(flow_ends) > WRAP // 2:
                newest = max(flow_ends, key=lambda end: _signed(end - flow_ends[0]))
            self.note(exported, newest, _MAX_EXPORT_DELAY)


class Numbering:
    """Finds the gaps in a stream's sequence numbers.

    Exporters count either messages or records, whatever their version prescribes. Nothing is
    called lost until a step has shown which.
    """

    def __init__(self, counts_records: bool | None = None) -> None:
        self._number: int | None = None
        self._records = self._steps_back = 0
        self._counts_records = counts_records

    def gap_before(self, number: int, records: int) -> int:
        gap = 0
        if self._number is not None:
            step = (number - self._number) % WRAP
            if self._counts_records is not None:
                gap = _signed(step - (self._records if self._counts_records else 1))
            elif self._records != 1 and step in (1, self._records):
                self._counts_records = step != 1
        if -_MAX_REORDERING <= gap < 0 and self._steps_back < _MAX_STEPS_BACK:
            self._steps_back += 1  # it came late or twice, so the next follows the one before it
            return 0
        self._number, self._records, self._steps_back = number, records, 0
        return gap if 0 < gap <= _MAX_GAP else 0

    def restart(self) -> None:
        """After a message whose records could not be counted, or they would pass for lost."""
        self._number = None
