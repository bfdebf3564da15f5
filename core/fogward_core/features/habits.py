"""What each local device usually does, and the features that compare a flow with that."""

from typing import NamedTuple

import numpy as np

from fogward_core.arrays import (
    Array,
    Floats,
    Ints,
    Mask,
    Tensors,
    constant,
    find_sorted,
    isin_sorted,
    run_starts,
)
from fogward_core.base.hashing import hash_pair
from fogward_core.base.tensors import require_like
from fogward_core.errors import InputError
from fogward_core.features.context import COLUMN, columns_of
from fogward_core.features.flow_keys import FlowKeys
from fogward_core.features.peak_table import PeakTable

PERIOD = 300.0
HALF_LIFE = 7 * 86_400.0
MIN_PERIODS_KEPT = 1 / 16  # periods; a peer that came up once is known for four weeks
PERIODS_TO_ESTABLISH = 2.0  # periods, after which what a device has never done counts as new
MAX_UNSORTED = 4096

VOLUMES = ("host_flows", "host_sent", "host_peers", "host_ports", "host_failed", "host_open")
MEASURES = (*VOLUMES, "peer_flows", "port_flows")

# A device is within its habit up to MARGIN times its peaks and this much more, whichever peer
# it calls: servers move.
MARGIN = 1.5
_SLACK = dict(zip(MEASURES, (5, 1e5, 2, 2, 3, 1, np.inf, 2), strict=True))
# A feature for how far a measure exceeds its peak, in units of the peak and this much more.
_EXCESSES = {
    "excess_flows": ("host_flows", 10),
    "excess_sent": ("host_sent", 1e5),
    "excess_to_peer": ("peer_flows", 5),
    "excess_to_port": ("port_flows", 5),
}
# What the three tables say of a flow, and the features that are some of that as it stands.
_USUAL = ("acquaintance", *VOLUMES, "peer_trust", "peer_flows", "port_trust", "port_flows")
_USUAL_FEATURES = {
    "acquaintance": "acquaintance",
    "peer_trust": "peer_trust",
    "usual_flows": "host_flows",
    "usual_peers": "host_peers",
    "usual_to_peer": "peer_flows",
}

MEASURE_COLUMNS = columns_of(*MEASURES)
_ROW = {name: row for row, name in enumerate(_USUAL)}
_PEAK_ROWS = np.array([_ROW[name] for name in MEASURES])
_USUAL_ROWS = np.array([_ROW[name] for name in _USUAL_FEATURES.values()])
_USUAL_COLUMNS, _EXCESS_COLUMNS = columns_of(*_USUAL_FEATURES), columns_of(*_EXCESSES)
_EXCESS_ROWS = np.array([MEASURES.index(measure) for measure, _ in _EXCESSES.values()])
_EXCESS_UNITS = np.array([[unit] for _, unit in _EXCESSES.values()], np.float32)
_SLACKS = np.array([[slack] for slack in _SLACK.values()], np.float32)
_NONE, _WHOLLY = constant(0, np.float32), constant(1, np.float32)
_MARGIN, _ESTABLISHED = constant(MARGIN, np.float32), constant(PERIODS_TO_ESTABLISH, np.float32)


class _TableShape(NamedTuple):
    measures: slice
    max_per_device: int
    max_rows: int


_TABLES = {
    "volumes": _TableShape(slice(len(VOLUMES)), 1, 2048),
    "peers": _TableShape(slice(-2, -1), 256, 32_768),
    "ports": _TableShape(slice(-1, None), 64, 16_384),
}
_SAVED_COLUMNS = "device", "subject", "values"


class _Period:
    """What one period of traffic would add to the habits."""

    def __init__(self) -> None:
        self.suspects: set[int] = set()
        self.left_out: set[tuple[int, int]] = set()  # devices and ports
        self._tables = _empty_tables()
        self._unsorted: list[tuple[Array, Array, Array, Array]] = []
        self._rows = 0

    def add(self, keys: FlowKeys, rows: Ints, measures: Array) -> None:
        self._unsorted.append((keys.device[rows], keys.peer[rows], keys.port[rows], measures))
        self._rows += len(measures) + 8  # for the arrays themselves
        if self._rows > MAX_UNSORTED:
            self.tables()

    def drop(self, pairs: set[tuple[int, int]]) -> None:
        """Takes out these ports of these devices, and the devices' volumes."""
        if pairs:
            (device, port), tables = np.array(sorted(pairs), np.uint64).T, self.tables()
            tables["volumes"] = tables["volumes"].without(device, np.zeros_like(device))
            tables["ports"] = tables["ports"].without(device, port)

    def tables(self) -> dict[str, PeakTable]:
        if self._unsorted:
            device, peer, port, measures = map(np.concatenate, zip(*self._unsorted, strict=True))
            subjects = np.array([np.zeros_like(device), peer, port])
            keys, once = hash_pair(device, subjects), np.ones((len(device), 1), np.float32)
            for row, (name, (columns, *limits)) in enumerate(_TABLES.items()):
                values = np.concatenate([once, measures[:, columns]], axis=1)
                grown = self._tables[name].plus(keys[row], device, subjects[row], values)
                self._tables[name] = grown.trimmed(*limits)
            self._unsorted, self._rows = [], 0
        return self._tables


class DeviceHabits:
    """The habits of all local devices: their peak volumes, and their peers and ports.

    Traffic is gathered in periods. One becomes habit once the next is over, unless either made its
    device a suspect. Habits fade by the periods that had traffic, so a step of the date erases
    nothing.
    """

    def __init__(self) -> None:
        self.revision = 0  # rises with every change
        self._previous, self._current = _Period(), _Period()
        self._period: float | None = None
        self._tables = _empty_tables()
        self._set(self._tables)

    @property
    def devices(self) -> int:
        return len(self._tables["volumes"])

    def enter(self, period: float) -> None:
        if self._period is not None and period != self._period:
            fading = 0.5 ** (PERIOD / HALF_LIFE)
            self._tables = {
                name: t.faded(fading, MIN_PERIODS_KEPT) for name, t in self._tables.items()
            }
            self._previous.drop(self._previous.left_out | self._current.left_out)
            self._absorb(self._previous, self._previous.suspects | self._current.suspects, 1)
            self._previous, self._current = self._current, _Period()
        self._period = period

    def note(self, keys: FlowKeys, rows: Ints, measures: Array) -> None:
        """Adds the flows in `rows`, which looked benign, and their MEASURES to the period."""
        self._current.add(keys, rows, measures)

    def suspect(self, devices: Array) -> None:
        """Keeps the current and the previous period of these devices from becoming habit."""
        self._current.suspects.update(devices.tolist())

    def leave_out(self, keys: FlowKeys) -> None:
        """Keeps these flows out of the habits, where they also count in those of other flows.

        That is in their devices' volumes and ports, for the current and the previous period.
        """
        self._current.left_out.update(zip(keys.device.tolist(), keys.port.tolist(), strict=True))

    def accept(self, keys: FlowKeys, rows: Ints, measures: Array) -> None:
        """Makes the flows in `rows` habit at once, on somebody's word."""
        accepted = _Period()
        accepted.add(keys, rows, measures)
        self._absorb(accepted, set(), PERIODS_TO_ESTABLISH)

    def forget(self, keys: FlowKeys) -> None:
        """Takes the peers and ports of these flows out of their devices' habits."""
        self.suspect(keys.device)
        peers = self._tables["peers"].without(keys.device, keys.peer)
        ports = self._tables["ports"].without(keys.device, keys.port)
        self._set(self._tables | {"peers": peers, "ports": ports})

    def usual(self, keys: FlowKeys) -> dict[str, Floats]:
        """The most that each flow's source has lately reached in each of MEASURES."""
        return dict(zip(_USUAL, self._usual(keys), strict=True))

    def compare(self, context: Array, keys: FlowKeys) -> Mask:
        """Fills in the rows of the context that come from habits, given those of the MEASURES.

        Returns which flows' sources are doing no more of anything than they have before.
        """
        usual, seen = self._usual(keys), context.take(MEASURE_COLUMNS, axis=0)
        context[_USUAL_COLUMNS] = usual.take(_USUAL_ROWS, axis=0)
        # As numbers, 0 or 1, since numpy is slow to mix masks with numbers.
        signs = np.sign(usual)
        knows_device, knows_peer = signs[_ROW["acquaintance"]], signs[_ROW["peer_trust"]]
        knows_port = signs[_ROW["port_flows"]]
        known = np.minimum(usual[_ROW["acquaintance"]] / _ESTABLISHED, _WHOLLY)
        context[COLUMN["new_peer"]] = known * (_WHOLLY - knows_peer)
        context[COLUMN["new_port"]] = known * (_WHOLLY - knows_port)
        callers = self._callers_of(np.concatenate([keys.peer, keys.as_peer]))
        context[COLUMN["peer_friends"]] = callers[: len(known)] - knows_peer
        context[COLUMN["host_callers"]] = callers[len(known) :]

        peaks = usual.take(_PEAK_ROWS, axis=0)
        their_peaks = peaks.take(_EXCESS_ROWS, axis=0)
        excess = np.maximum(seen.take(_EXCESS_ROWS, axis=0) - their_peaks, _NONE)
        context[_EXCESS_COLUMNS] = excess / (their_peaks + _EXCESS_UNITS) * knows_device
        within = np.logical_and.reduce(seen <= _MARGIN * peaks + _SLACKS)
        as_usual: Mask = within & (knows_device * knows_port).astype(bool)
        return as_usual

    def save(self) -> Tensors:
        """The habits as arrays. Periods that have yet to become habit are left out."""
        return {
            f"{name}.{column}": getattr(table, column).copy()
            for name, table in self._tables.items()
            for column in _SAVED_COLUMNS
        }

    def load(self, state: Tensors) -> None:
        """Raises InputError, and changes nothing, if `state` is not from `save`."""
        template = {}
        for name, array in self.save().items():
            rows = np.size(state.get(name.partition(".")[0] + ".device", ()))
            template[name] = np.zeros((rows, *array.shape[1:]), array.dtype)
        require_like(state, template)
        if any((array < 0).any() for array in state.values()):
            raise InputError("a habit holds a negative count")
        tables = {}
        for name, empty in _empty_tables().items():
            device, subject, values = (state[f"{name}.{column}"] for column in _SAVED_COLUMNS)
            tables[name] = empty.plus(hash_pair(device, subject), device, subject, values)
        self._set(tables)

    def _usual(self, keys: FlowKeys) -> Array:
        """A row for each of _USUAL."""
        tables, wanted = self._tables, keys.in_habits
        found = (tables[name].find(wanted[row]) for row, name in enumerate(_TABLES))
        return np.concatenate([*found], out=np.empty((len(_USUAL), wanted.shape[1]), np.float32))

    def _absorb(self, period: _Period, suspects: set[int], periods: float) -> None:
        barred, tables = np.array(sorted(suspects), np.uint64), {}
        for name, seen in period.tables().items():
            clean = seen[~isin_sorted(barred, seen.device)] if suspects and len(seen) else seen
            clean.values[:, 0] = periods
            grown = self._tables[name].plus(clean.key, clean.device, clean.subject, clean.values)
            tables[name] = grown.trimmed(*_TABLES[name][1:])
        self._set(tables)

    def _set(self, tables: dict[str, PeakTable]) -> None:
        self._tables = tables
        called = np.sort(tables["peers"].subject)
        firsts = run_starts(called).nonzero()[0]
        self._called = called[firsts]
        self._callers = np.add.reduceat(np.ones(len(called), np.float32), firsts)
        self.revision += 1

    def _callers_of(self, peers: Array) -> Array:
        """How many local devices have each peer in their habit."""
        if not len(self._called):
            return np.zeros(len(peers), np.float32)
        rows = find_sorted(self._called, peers)
        callers: Array = self._callers[rows]
        callers[self._called[rows] != peers] = _NONE
        return callers


def _empty_tables() -> dict[str, PeakTable]:
    return {name: PeakTable.empty(len(MEASURES[each.measures])) for name, each in _TABLES.items()}
