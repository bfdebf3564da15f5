"""Recognises many devices that change in the same way, as after a firmware roll-out.

The new calls must look like polling: answered, slow and small, from a device that is not scanning.
A worm's flows do not, so they never count as a roll-out however many devices send them.
"""

from collections import OrderedDict
from dataclasses import dataclass, field

import numpy as np
from cachetools import FIFOCache

from fogward_core.arrays import Mask
from fogward_core.base.hashing import hash_combine
from fogward_core.base.notices import Notice
from fogward_core.base.ports import DNS
from fogward_core.behaviours.polling import looks_like_polling
from fogward_core.behaviours.reasons import describe_target
from fogward_core.features.host_slots import LOCAL_SLOTS
from fogward_core.features.pipeline import FeatureBatch

QUORUM = 5
NOTICE_SHARE = 0.1  # of the devices that have a habit
NOTICE_DELAY = 120.0  # in which a worm shows itself by its other flows
LIFETIME = 86_400.0  # after the last device joined
MAX_CHANGES, MAX_MEMBERS = 1024, 256
MIN_SETTLED_PERIODS = 12  # periods of habit, by which a device has met its usual servers
_MORE_PEERS = 8
MAX_SINGLE_PURPOSE_PEERS = 15  # a phone has new peers all day


@dataclass(slots=True)
class _Change:
    """The devices that have begun to call one service of one peer."""

    latest: float
    members: set[int] = field(default_factory=set)
    quorate_at: float | None = None
    next_review: float = 0.0
    excused: bool = False
    noticed: bool = False


class RolloutTracker:
    """Counts the devices that begin to call each service, and excuses the calls at a quorum."""

    def __init__(self) -> None:
        self._spread_at = FIFOCache[int, float](LOCAL_SLOTS)  # a write renews a key
        self._changes: OrderedDict[int, _Change] = OrderedDict()
        self._noticed: set[int] = set()
        self._noticed_until = 0.0

    def follow(self, batch: FeatureBatch, flagged: Mask, devices: int) -> tuple[Mask, list[Notice]]:
        """Which reports are part of a roll-out, and notices of new roll-outs.

        `devices` is the number of devices that have a habit.
        """
        excused, notices = np.zeros(len(flagged), bool), []
        peaks, any_flagged = batch.peaks, np.count_nonzero(flagged)
        departs = peaks["new_peer"] or peaks["new_destination"] or peaks["new_port"]
        if not (any_flagged or departs or peaks["excess_to_peer"] > 1) or not peaks["from_local"]:
            return excused, []
        changed = _changed(batch, flagged)
        candidates = batch.local & (changed | flagged)
        if not np.count_nonzero(candidates):
            return excused, []
        spreading = batch["host_peers"] > batch["usual_peers"] + _MORE_PEERS
        if any_flagged:
            for scanner in set(batch.keys.device[batch.local & flagged & spreading].tolist()):
                self._spread_at[scanner] = batch.traffic_time.item(-1)
        candidates &= ~spreading
        if not np.count_nonzero(candidates):
            return excused, []
        if not len(rows := (candidates & looks_like_polling(batch)).nonzero()[0]):
            return excused, []
        keys, joins = batch.keys[rows], (changed & batch.answered)[rows]
        columns = hash_combine(keys.peer, keys.port), keys.device, joins
        for row, time, key, device, joining in zip(
            *(each.tolist() for each in (rows, batch.traffic_time[rows], *columns)), strict=True
        ):
            change = self._change(key, time)
            if joining and device not in change.members:
                change.latest = time
                if len(change.members) < MAX_MEMBERS:
                    change.members.add(device)
            if len(change.members) >= QUORUM and time >= change.next_review:
                self._review(change, time)
                is_lookup = batch.flows.dst_port[row] == DNS  # which follows other changes
                if not is_lookup and self._is_news(change, time, devices):
                    notices.append(_notice(change, batch, row))
            excused[row] = change.excused
        return excused, notices

    def _change(self, key: int, time: float) -> _Change:
        change = self._changes.pop(key, None)
        if change is None or time > change.latest + LIFETIME:
            change = _Change(time)
        self._changes[key] = change
        if len(self._changes) > MAX_CHANGES:
            self._changes.popitem(last=False)
        return change

    def _review(self, change: _Change, time: float) -> None:
        suspects = sum(
            self._spread_at.get(each, -np.inf) > time - LIFETIME for each in change.members
        )
        change.excused = len(change.members) - suspects >= max(QUORUM, suspects + 1)
        change.next_review = time + 1
        if change.excused and change.quorate_at is None:
            change.quorate_at = time

    def _is_news(self, change: _Change, time: float, devices: int) -> bool:
        """Whether to tell the operator. A roll-out of several changes makes one notice a day."""
        if change.noticed or not change.excused or change.quorate_at is None:
            return False
        enough = min(NOTICE_SHARE * devices, MAX_MEMBERS)
        if time < change.quorate_at + NOTICE_DELAY or len(change.members) < enough:
            return False
        change.noticed = True
        if time > self._noticed_until:
            self._noticed = set()
        is_news = self._noticed.isdisjoint(change.members)
        if is_news:
            self._noticed_until = time + LIFETIME
        self._noticed.update(change.members)
        return is_news


def _changed(batch: FeatureBatch, flagged: Mask) -> Mask:
    """Which flows show a new rhythm or server. A burst of lookups or a lease renewal is neither."""
    peaks = batch.peaks
    new_peer = (batch["new_peer"] == 1) | (batch["new_destination"] > 0)
    departs = flagged | new_peer | (batch["new_port"] == 1) | (batch["excess_to_peer"] > 1)
    changed: Mask = departs & (batch["regularity"] > 0.5)
    if np.count_nonzero(new_peer):
        is_settled = batch["acquaintance"] >= MIN_SETTLED_PERIODS
        changed |= new_peer & is_settled & (batch["to_local"] == 0)
    if peaks["usual_peers"] > MAX_SINGLE_PURPOSE_PEERS:
        changed &= batch["usual_peers"] <= MAX_SINGLE_PURPOSE_PEERS
    if peaks["to_group"]:
        changed &= batch["to_group"] == 0
    return changed


def _notice(change: _Change, batch: FeatureBatch, row: int) -> Notice:
    count, where = len(change.members), describe_target(batch.flows, row)
    reason = (
        f"{count} devices so far have begun to call {where}, or to call it more; "
        "this is taken for a roll-out, and becomes their habit"
    )
    return Notice("drift", None, float(batch.unix_time[row]), reason)
