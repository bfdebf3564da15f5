"""Contacts: all that one device has done with one service of one destination."""

from typing import NamedTuple

import numpy as np

from fogward_core.arrays import Array, Floats, Ints, Mask, constant
from fogward_core.base.addresses import ADDRESS, format_address
from fogward_core.base.flows import Phase
from fogward_core.base.hashing import service_key

MAX_CONTACTS = 2**14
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
_COLUMNS = {name: _TYPES[Contact.__annotations__[name]] for name in Contact._fields[1:]}
_COLUMNS |= {"protocol": np.dtype(np.uint16), "port": np.dtype(np.uint16)}
# Aligned, or numpy would copy a column before it computes with it.
_ROW = np.dtype(list(_COLUMNS.items()), align=True)
_MAX_WAITING = 8192
_CELL_BITS = constant(MAX_CONTACTS - 1, np.int64)


class ContactReports(NamedTuple):
    """Flow reports that wait to be added to their contacts."""

    rows: Ints  # of the contacts
    grown: Array  # for each of PROGRESS, how much each report adds to its flow
    taught: Mask
    phase: Array
    src_bytes: Ints
    dst: Array
    start: Floats
    duration: Floats

    def amounts(self) -> list[Array]:
        """What each report adds to each of SUMS."""
        opened, answered, sent, received = self.grown[:4]
        ended = self.phase == Phase.END.value
        size = np.log(np.maximum(self.src_bytes, 1), dtype=np.float32) * ended
        return [opened, answered, sent, received, self.taught * opened, ended, size, size * size]


def are_lasting(contacts: Array) -> Mask:
    """As `Contact.is_lasting`, for rows of the table."""
    lasts: Mask = (contacts["periods"] >= LASTING_PERIODS) | (
        contacts["longest"] >= LASTING_SECONDS
    )
    return lasts


def are_used(contacts: Array) -> Mask:
    """As `Contact.is_use`, for rows of the table."""
    used: Mask = (contacts["answered"] > 0) | are_lasting(contacts)
    return used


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
        self._sums = self.rows.view(float).reshape(MAX_CONTACTS, -1)[:, -len(SUMS) :]
        # For the features: periods, the failed share, how alike the calls' sizes are, and `new`.
        self.measures = np.zeros((MAX_CONTACTS, 4), np.float32)
        self.reviewed = np.zeros(MAX_CONTACTS, np.float32)  # its extent at its last review
        self.destinations: list[Destination] = [b""]
        self._free: list[int] = []
        self._waiting: list[ContactReports] = []
        self._waiting_rows = 0
        self._period = np.zeros((MAX_CONTACTS, len(SUMS) + 1))  # the last column counts reports

    @property
    def room(self) -> int:
        return MAX_CONTACTS - len(self.destinations) + len(self._free)

    def __getitem__(self, row: int) -> Contact:
        return Contact._make((self.destinations[row], *self.rows.item(row)))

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

    def by_worth(self, rows: Ints, watched: Floats | float) -> list[int]:
        """Ranks contacts for when there is not room for all, the most valuable first.

        `watched` is the seconds for which each one's device has been watched.
        """
        table = self.rows[: len(self.destinations)]
        is_kept, is_answered = are_lasting(table) | table["expected"], table["answered"] > 0
        idle = (watched - table["seen"][rows]) / np.maximum(table["periods"][rows], 1)
        ranked: list[int] = rows[np.lexsort((idle, ~is_answered[rows], ~is_kept[rows]))].tolist()
        return ranked

    def note(self, reports: ContactReports) -> None:
        """Adds flow reports to the period. They are summed many batches at a time."""
        self._waiting.append(reports)
        self._waiting_rows += len(reports.rows) + 16  # for the arrays themselves
        if self._waiting_rows > _MAX_WAITING:
            self._add_up()

    def was_answered(self, row: int) -> bool:
        """Whether a call of this contact was ever answered, in the open period too."""
        self._add_up()
        return bool(self.rows["answered"][row] or self._period[row, SUMS.index("answered")])

    def close_period(self) -> Ints:
        """Adds the period to the totals, and returns the rows that had traffic. `refresh` them."""
        self._add_up()
        rows = self._period[1 : len(self.destinations), -1].nonzero()[0] + 1
        period, table = self._period.take(rows, axis=0), self.rows
        self._period[rows] = 0
        self._sums[rows] += period[:, :-1]
        calls, sent = period[:, SUMS.index("calls")], period[:, SUMS.index("sent")]
        periods = table["periods"][rows]
        table["periods"][rows] = periods + ((calls > 0) | (periods == 0))
        table["burst"][rows] = np.maximum(table["burst"][rows], sent)
        return rows

    def amounts_now(self) -> dict[str, Floats]:
        """Some columns with the unfinished period added, for people to read. Changes nothing."""
        used, shown = len(self.destinations), SUMS[:4]
        sums = self._period[:used, : len(shown)].T + [self.rows[name][:used] for name in shown]
        last = self.rows["last"][:used].copy()
        if self._waiting:
            waiting = self._all_waiting()
            sums += [np.bincount(waiting.rows, each, used) for each in waiting.grown[: len(shown)]]
            np.maximum.at(last, waiting.rows, waiting.start)
        return dict(zip(shown, sums, strict=True)) | {"last": last}

    def refresh(self, rows: Ints) -> None:
        """Brings the measures of these rows up to date."""
        table, measures = self.rows.take(rows), np.empty((4, len(rows)), np.float32)
        ended = np.maximum(table["ended"], 1.0)
        variance = np.maximum(table["log_squares"] / ended - (table["log_sizes"] / ended) ** 2, 0.0)
        measures[0] = table["periods"]
        measures[1] = np.maximum(1 - table["answered"] / np.maximum(table["calls"], 1.0), 0.0)
        measures[2] = (ended >= LASTING_PERIODS) / (1 + 4 * variance)
        measures[3] = table["new"] & ~table["expected"]
        self.measures[rows] = measures.T

    def _all_waiting(self) -> ContactReports:
        if len(self._waiting) == 1:
            return self._waiting[0]
        columns = zip(*self._waiting, strict=True)
        return ContactReports(*(np.concatenate(each, axis=-1) for each in columns))

    def _add_up(self) -> None:
        if not self._waiting:
            return
        reports, used = self._all_waiting(), len(self.destinations)
        self._waiting, self._waiting_rows = [], 0
        rows, period = reports.rows, self._period[:used].T
        for sums, weights in zip(period, [*reports.amounts(), None], strict=True):
            sums += np.bincount(rows, weights, used)
        self.rows["address"][rows] = reports.dst
        np.maximum.at(self.rows["last"], rows, reports.start)
        np.maximum.at(self.rows["longest"], rows, reports.duration)


class ContactCache:
    """The contact that each conversation had last time, so that most flows need no Python."""

    def __init__(self) -> None:
        self._keys = np.zeros(MAX_CONTACTS, np.int64)
        self._rows = np.zeros(MAX_CONTACTS, np.uint16)

    def find(self, keys: Ints) -> Ints:
        cells = keys & _CELL_BITS
        rows: Ints = self._rows.take(cells).astype(np.int64)
        rows[self._keys.take(cells) != keys] = NO_CONTACT
        return rows

    def keep(self, key: int, row: int) -> None:
        self._keys[key % MAX_CONTACTS], self._rows[key % MAX_CONTACTS] = key, row

    def clear(self) -> None:
        self._rows[:] = NO_CONTACT
