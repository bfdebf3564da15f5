"""A file with our own column names, such as what `fogward flows` prints."""

from collections.abc import Mapping

import numpy as np

from fogward_core.base.addresses import is_ipv4
from fogward_core.base.flows import COUNTERS, ICMPV6, LIMITS, UNKNOWN, Phase
from fogward_core.errors import InputError
from fogward_core.formats.text.cells import (
    Columns,
    Conversions,
    LogLayout,
    TextCells,
    hashed_ids,
)
from fogward_core.formats.text.conventions import CellReader
from fogward_core.formats.text.numbers import SCIENTIFIC, Identifier, WholeNumber
from fogward_core.formats.text.spellings import (
    parse_address,
    parse_count,
    parse_mac,
    parse_port,
    parse_protocol,
)
from fogward_core.formats.text.times import parse_seconds, parse_time


def _one_of(meanings: Mapping[str, int], expected: str) -> CellReader:
    def parse(text: str) -> int:
        if text.lower() not in meanings:
            raise InputError(f"not {expected}")
        return meanings[text.lower()]

    return parse


# A spreadsheet saves these in its user's language.
_TRUE = "true t yes 1 1.0 wahr vrai verdadero verdadeiro vero waar sant sand sann tosi"
_TRUE += " prawda pravda igaz do\u011fru истина"
_FALSE = "false f no 0 0.0 falsch faux falso onwaar falskt falsk usann epätosi ep\ufffdtosi"
_FALSE += " fa\u0142sz nepravda hamis yanli\u015f ложь"
_truth = _one_of(
    dict.fromkeys(_TRUE.split(), 1) | dict.fromkeys(_FALSE.split(), 0), "true or false"
)
_phase = _one_of({phase.name.lower(): phase for phase in Phase}, "start, update or end")


class _RoundableId(Identifier):
    def __call__(self, text: str, group_marks: str = ",") -> int:
        return 0 if SCIENTIFIC.fullmatch(text) else super().__call__(text, group_marks)


_READERS: dict[str, tuple[CellReader, float | None]] = {
    "src": (parse_address, None),
    "dst": (parse_address, None),
    "protocol": (parse_protocol, None),
    "src_port": (parse_port, 0),
    "dst_port": (parse_port, 0),
    "start": (parse_time, UNKNOWN),
    "observed": (parse_time, UNKNOWN),
    "duration": (parse_seconds, 0),
    **dict.fromkeys(COUNTERS, (parse_count, UNKNOWN)),
    "id": (_RoundableId(), 0),
    "phase": (_phase, Phase.END),
    "handshake": (_truth, UNKNOWN),
    "refused": (_truth, UNKNOWN),
    "tcp_flags": (WholeNumber(LIMITS["tcp_flags"][1]), UNKNOWN),
    "src_mac": (parse_mac, UNKNOWN),
    "sampling": (WholeNumber(LIMITS["sampling"][1]), UNKNOWN),
}
_CONVERSIONS: Conversions = {name: (name, *reader) for name, reader in _READERS.items()}


def _read(cells: TextCells) -> Columns:
    columns = cells.columns(_CONVERSIONS)
    start, duration, observed = columns["start"], columns["duration"], columns["observed"]
    cells.refuse((start == UNKNOWN) & (observed == UNKNOWN), "start is missing")
    columns["start"] = np.where(start == UNKNOWN, observed - duration, start)
    columns["observed"] = np.where(observed == UNKNOWN, start + duration, observed)
    cells.refuse(columns["start"] < 0, "the duration reaches back before 1970")
    named_icmp = cells.where("protocol", lambda text: text.lower() == "icmp")
    columns["protocol"][named_icmp & ~is_ipv4(columns["src"])] = ICMPV6
    if not columns["id"].all():
        columns["id"] = np.where(cells.where("id", bool), columns["id"], hashed_ids(columns))
        # A spreadsheet rounds ids. With the start and the ends, they still tell flows apart.
        if (is_rounded := cells.where("id", SCIENTIFIC.fullmatch)).any():
            lasting = columns | dict.fromkeys(("duration", *COUNTERS), np.zeros(len(cells)))
            columns["id"][is_rounded] = hashed_ids(lasting, cells.column("id"))[is_rounded]
    return columns


_NEEDS = (("dst",), ("protocol",), ("start", "observed"))
OWN_COLUMNS = LogLayout("a file in Fogward's columns", "src", _NEEDS, _read)
