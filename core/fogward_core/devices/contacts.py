"""Contacts: all that one device has done with one service of one destination."""

from typing import NamedTuple

import numpy as np

from fogward_core.arrays import Array, Floats, Ints, Mask
from fogward_core.base.addresses import ADDRESS, format_address
from fogward_core.base.hashing import service_key

MAX_CONTACTS = 16_384
NO_CONTACT = 0  # the row of the flows that have none

# A contact lasts once it has come up in so many periods, or in one connection so long.
LASTING_PERIODS, LASTING_SECONDS = 4, 900.0
MAX_TRICKLE = 5000  # bytes a second

Destination = str | bytes
"""A registrable domain, or else a packed address."""
ContactKey = tuple[Destination, int]
"""A destination, and a protocol and port as `service_keys` gives them."""


class Contact(NamedTuple):
    """One row of the table of contacts."""

    destination: Destination
    protocol: int
    port: int
    address: bytes  # the latest
    is_named: bool
    local: bool
    opened: bool = False  # its first connection was seen to begin
    unasked: bool = False  # no look-up came before its first call
    new: bool = False  # the device had settled, and its profile had no such destination
    accused: bool = False  # it is under an alert or a sanction
    expected: bool = False  # the operator or a roll-out has vouched for it
    periods: int = 0  # in which it was called
    first: float = 0.0  # Unix seconds, of its first and its latest call
    last: float = 0.0
    lateness: float = 0.0  # seconds from the start of the watch to its first call
    begun: float = 0.0  # by the seconds for which the device had been watched
    seen: float = 0.0
    longest: float = 0.0  # seconds, of one connection
    burst: float = 0.0  # bytes, the most sent in one period
    calls: float = 0.0
    answered: float = 0.0
    sent: float = 0.0
    received: float = 0.0
    taught: float = 0.0  # calls that the model flagged because of labels
    ended: float = 0.0  # calls whose sizes are in the next two
    log_sizes: float = 0.0
    log_squares: float = 0.0

    @property
    def key(self) -> ContactKey:
        return self.destination, service_key(self.protocol, self.port)

    @property
    def name(self) -> str:
        return describe_destination(self.destination)

    @property
    def is_lasting(self) -> bool:
        return self.periods >= LASTING_PERIODS or self.longest >= LASTING_SECONDS

    @property
    def is_stream(self) -> bool:
        """Whether it has carried too much for a trickle, over all its time."""
        seconds = self.last - self.first + self.longest
        return self.sent + self.received > MAX_TRICKLE * seconds

    @property
    def is_use(self) -> bool:
        """Whether it is more than a stray attempt."""
        return self.answered > 0 or self.is_lasting

    @property
    def in_profile(self) -> bool:
        return self.expected or not (self.new or self.accused)


SUMS = Contact._fields[Contact._fields.index("calls") :]
_TYPES = {bytes: ADDRESS, bool: np.dtype(bool), int: np.dtype(np.int32), float: np.dtype(float)}
_ROW = np.dtype([(name, _TYPES[Contact.__annotations__[name]]) for name in Contact._fields[1:]])
_MAX_WAITING = 8192


def are_lasting(contacts: Array) -> Mask:
    """As `Contact.is_lasting`, for rows of the table."""
    lasts: Mask = (contacts["periods"] >= LASTING_PERIODS) | (
        contacts["longest"] >= LASTING_SECONDS
    )
    return lasts


def are_in_profile(contacts: Array) -> Mask:
    """As `Contact.in_profile`, for rows of the table."""
    in_profile: Mask = contacts["expected"] | ~(contacts["new"] | contacts["accused"])
    return in_profile


def describe_destination(destination: Destination) -> str:
    return destination if isinstance(destination, str) else format_address(destination)


class ContactTable:
    """The contacts of all devices, as columns, so that a batch of flows updates them at once.

    Flows wait until their period is closed. Only then do they show in `rows` and `measures`.
    """

    def __init__(self) -> None:
        self.rows = np.zeros(MAX_CONTACTS, _ROW)
        # For the features: periods, the failed share, how alike the calls' sizes are, and `new`.
        self.measures = np.zeros((MAX_CONTACTS, 4), np.float32)
        self.reviewed = np.zeros(MAX_CONTACTS, np.float32)  # its extent at its last review
        self.destinations: list[Destination] = [b""]
        self._free: list[int] = []
        self._waiting: list[tuple[Array, ...]] = []
        self._waiting_rows = 0
        self._period = np.zeros((MAX_CONTACTS, len(SUMS) + 1))  # the last column counts reports

    @property
    def room(self) -> int:
        return MAX_CONTACTS - len(self.destinations) + len(self._free)

    def __getitem__(self, row: int) -> Contact:
        return Contact(self.destinations[row], *self.rows[row].item())

    def key_of(self, row: int) -> ContactKey:
        protocol, port = self.rows["protocol"].item(row), self.rows["port"].item(row)
        return self.destinations[row], service_key(protocol, port)

    def add(self, contact: Contact) -> int:
        """Returns its row. There must be room."""
        if not self._free:
            self._free.append(len(self.destinations))
            self.destinations.append(b"")
        row = self._free.pop()
        self.destinations[row], self.rows[row] = contact.destination, contact[1:]
        if contact.new:
            self.measures[row, -1] = 1
        return row

    def remove(self, row: int) -> None:
        self.destinations[row] = b""
        self.measures[row] = self.reviewed[row] = 0
        self._free.append(row)

    def note(self, rows: Ints, amounts: Array, dst: Array, start: Floats, duration: Floats) -> None:
        """Adds flow reports to the period. `amounts` has a row for each of SUMS."""
        self._waiting.append((rows, amounts, dst, start, duration))
        self._waiting_rows += len(rows) + 16  # for the arrays themselves
        if self._waiting_rows > _MAX_WAITING:
            self._add_up()

    def was_answered(self, row: int) -> bool:
        """Whether a call of this contact was ever answered, in the open period too."""
        self._add_up()
        return bool(self.rows["answered"][row] or self._period[row, SUMS.index("answered")])

    def close_period(self) -> Ints:
        """Adds the period to the totals, and returns the rows that had traffic in it."""
        self._add_up()
        rows = np.flatnonzero(self._period[1 : len(self.destinations), -1]) + 1
        period, table = dict(zip(SUMS, self._period[rows].T, strict=False)), self.rows
        self._period[rows] = 0
        for name, amounts in period.items():
            table[name][rows] += amounts
        table["periods"][rows] += (period["calls"] > 0) | (table["periods"][rows] == 0)
        table["burst"][rows] = np.maximum(table["burst"][rows], period["sent"])
        self.refresh(rows)
        return rows

    def amounts_now(self) -> dict[str, Floats]:
        """Some columns with the unfinished period added, for people to read. Changes nothing."""
        used, shown = len(self.destinations), SUMS[:4]
        sums = self._period[:used, : len(shown)].T + [self.rows[name][:used] for name in shown]
        last = self.rows["last"][:used].copy()
        if self._waiting:
            rows, amounts, _, start, _ = self._all_waiting()
            sums += [np.bincount(rows, each, used) for each in amounts[: len(shown)]]
            np.maximum.at(last, rows, start)
        return dict(zip(shown, sums, strict=True)) | {"last": last}

    def refresh(self, rows: Ints) -> None:
        """Brings the measures of these rows up to date."""
        table = self.rows.take(rows)
        ended = table["ended"].clip(1)
        variance = (table["log_squares"] / ended - (table["log_sizes"] / ended) ** 2).clip(0)
        self.measures[rows] = np.column_stack(
            [
                table["periods"],
                (1 - table["answered"] / table["calls"].clip(1)).clip(0),
                (ended >= LASTING_PERIODS) / (1 + 4 * variance),
                table["new"] & ~table["expected"],
            ]
        )

    def _all_waiting(self) -> list[Array]:
        return [np.concatenate(each, axis=-1) for each in zip(*self._waiting, strict=True)]

    def _add_up(self) -> None:
        if not self._waiting:
            return
        rows, amounts, dst, start, duration = self._all_waiting()
        self._waiting, self._waiting_rows = [], 0
        for column, weights in enumerate([*amounts, None]):
            sums = np.bincount(rows, weights)
            self._period[: len(sums), column] += sums
        self.rows["address"][rows] = dst
        for name, values in (("last", start), ("longest", duration)):
            most = np.zeros(rows.max() + 1)
            np.maximum.at(most, rows, values)
            held = self.rows[name][: len(most)]
            np.maximum(held, most, out=held)


class ContactCache:
    """The contact that each conversation had last time, so that most flows need no Python."""

    def __init__(self) -> None:
        self._keys = np.zeros(MAX_CONTACTS, np.uint64)
        self._rows = np.zeros(MAX_CONTACTS, np.uint16)

    def find(self, keys: Array) -> Ints:
        cells = (keys % MAX_CONTACTS).astype(np.int64)
        rows: Ints = self._rows.take(cells).astype(np.int64) * (self._keys.take(cells) == keys)
        return rows

    def keep(self, keys: Array, rows: Ints) -> None:
        keys, rows = keys[rows != NO_CONTACT], rows[rows != NO_CONTACT]
        self._keys[keys % MAX_CONTACTS], self._rows[keys % MAX_CONTACTS] = keys, rows

    def clear(self) -> None:
        self._rows[:] = NO_CONTACT
