"""The records of many sets as one table, whatever their templates."""

import struct
from collections.abc import Iterator, Mapping
from typing import Self

import numpy as np

from fogward_core.arrays import Array, Mask
from fogward_core.formats.netflow.elements import BITS, ROW, bits
from fogward_core.formats.netflow.templates import Template

# What the records of one set have in common. `uptime` is the exporter's when it sent them.
_ABOUT = "count template fields exporter rate observed exported boot uptime"
_CODES = "qqQQqdddd"
_SET, _SET_ROW = (
    struct.Struct("=" + _CODES),
    np.dtype({"names": _ABOUT.split(), "formats": [*_CODES]}),
)
_WHOLE_ROW = np.dtype(f"V{ROW.itemsize}")

Origin = tuple[int, int, float, float, float, float]  # from `exporter` to `uptime`


class WaitingSets:
    """The sets that were fed and are not yet converted, with the records of each template apart."""

    def __init__(self) -> None:
        self.about: list[bytes] = []
        self.templates: dict[Template, tuple[int, list[bytes]]] = {}

    def add(self, template: Template, records: bytes, count: int, origin: Origin) -> None:
        group = self.templates.get(template)
        if group is None:
            group = self.templates[template] = len(self.templates), []
        group[1].append(records)
        self.about.append(_SET.pack(count, group[0], template.fields, *origin))


class FieldTable:
    """A column for each field of ROW, in the order in which the records came.

    A field that a record's template lacks is zero. `name in table` is false if every template
    lacks it, which lets the usual exporter skip the work that only others need.
    """

    def __init__(self, waiting: WaitingSets) -> None:
        self._sets = np.frombuffer(b"".join(waiting.about), _SET_ROW)
        self._counts = self._sets["count"].copy()
        self._anywhere, self._everywhere = 0, -1
        matrix, first = np.zeros((self._counts.sum(), ROW.itemsize), np.uint8), 0
        for template, (_, bodies) in waiting.templates.items():
            records = b"".join(bodies)
            last = first + len(records) // template.size
            template.fill(matrix[first:last], records)
            self._anywhere |= template.fields
            self._everywhere &= template.fields
            first = last
        self._rows = matrix.reshape(-1).view(ROW)
        if len(waiting.templates) > 1:
            grouped, self._rows = self._rows, np.empty(first, ROW)
            order = self.about("template").argsort(kind="stable")
            self._rows.view(_WHOLE_ROW)[order] = grouped.view(_WHOLE_ROW)

    @classmethod
    def of_columns(cls, fields: Mapping[str, tuple[Array, Mask]], **about: Array) -> Self:
        """Records that another program has decoded: each field's values, and the rows with one."""
        table, size = cls(WaitingSets()), len(about["exporter"])
        table._sets, table._rows = np.zeros(size, _SET_ROW), np.zeros(size, ROW)
        table._counts, table._everywhere = np.ones(size, np.int64), 0
        for name, values in about.items():
            table._sets[name] = values
        for name, (values, rows) in fields.items():
            if rows.any():
                table._rows[name][rows] = values[rows]
                table._sets["fields"][rows] |= np.uint64(BITS[name])
                table._anywhere |= BITS[name]
        return table

    def __len__(self) -> int:
        return len(self._rows)

    def __contains__(self, name: str) -> bool:
        return bool(self._anywhere & BITS[name])

    def __getitem__(self, name: str) -> Array:
        column: Array = self._rows[name]
        return column.astype(column.dtype.newbyteorder("="))

    def has(self, *names: str) -> Mask:
        """The rows whose template has any of these fields."""
        wanted = bits(*names)
        if not wanted & self._anywhere:
            return np.zeros(len(self), bool)
        if wanted & self._everywhere:
            return ~np.zeros(len(self), bool)
        found: Mask = (self._sets["fields"] & wanted != 0).repeat(self._counts)
        return found

    def about(self, name: str) -> Array:
        """For each row, a value of its set."""
        return self._sets[name].repeat(self._counts)

    def set_rows(self) -> Iterator[slice]:
        first = 0
        for count in self._counts.tolist():
            yield slice(first, first + count)
            first += count
