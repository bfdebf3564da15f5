"""What a run of flows shows of the local devices at both their ends."""

import math
from collections import defaultdict
from itertools import count
from typing import NamedTuple

import numpy as np

from fogward_core.arrays import Array, Floats, Ints
from fogward_core.base.flows import TCP
from fogward_core.features.pipeline import FeatureBatch

MAX_WAITING = 8192


class DeviceSightings(NamedTuple):
    """The hosts of some flows, and what each end of a flow adds to its host."""

    hosts: list[bytes]  # the keys of senders, and the addresses of receivers
    proofs: Ints  # each a Proof
    has_called: Array  # whether it opened a connection that was answered
    first: Floats  # Unix seconds
    last: Floats
    host_of_end: Ints
    amounts: Array  # a row for each of AMOUNTS
    dates: Floats  # the node's, when it heard of each


class WaitingFlows:
    """Collects batches of flows, so that their fixed cost is paid once for many."""

    def __init__(self) -> None:
        self._batches: list[tuple[Array, ...]] = []
        self._dates: list[float] = []
        self._rows = 0

    def __bool__(self) -> bool:
        return bool(self._batches)

    @property
    def is_full(self) -> bool:
        return self._rows > MAX_WAITING

    def add(self, batch: FeatureBatch, date: float) -> None:
        flows = batch.flows
        outcome = batch.answered, flows.handshake, flows.protocol, flows.observed
        ends = batch.hosts, flows.dst, batch.local & batch.spoke, batch["to_local"].astype(bool)
        self._batches.append((*ends, *outcome, batch.grown[:4]))
        self._dates.append(date)
        self._rows += len(flows) + 32  # for the arrays themselves

    def take(self, max_backdating: float = 0.0) -> DeviceSightings:
        batches, self._batches, self._rows = self._batches, [], 0
        dates, self._dates = np.repeat(self._dates, [len(each[0]) for each in batches]), []
        src, dst, is_sender, to_local, answered, handshake, protocol, observed, grown = (
            np.concatenate(each, axis=-1) for each in zip(*batches, strict=True)
        )
        del batches
        # A call that nobody answers shows no device at its far end.
        is_receiver, shook = to_local & answered, (handshake == 1) & (protocol == TCP)
        if max_backdating:
            dates = observed.clip(dates - max_backdating, dates)
        opened, took = np.flatnonzero(is_sender), np.flatnonzero(is_receiver)
        flows = np.concatenate([opened, took])
        keys: list[bytes] = src.take(opened).tolist() + dst.take(took).tolist()
        numbers = defaultdict[bytes, int](count().__next__)
        which = np.fromiter(map(numbers.__getitem__, keys), np.int64, len(keys))
        del keys, src, dst  # most of the memory that this takes
        first, last = np.full(len(numbers), math.inf), np.zeros(len(numbers))
        np.minimum.at(first, which, observed := observed[flows])
        np.maximum.at(last, which, observed)

        def has_any(mask: Array) -> Array:
            return np.bincount(which[: len(mask)], mask, len(numbers)) > 0

        proofs = has_any(answered[flows]).astype(np.int64) + has_any(shook[flows])
        connections, _, sent, received = grown
        amounts = np.hstack(
            [
                [sent[opened], received[opened], connections[opened]],
                [received[took], sent[took], connections[took]],
            ]
        )
        facts = proofs, has_any(answered[opened]), first, last
        return DeviceSightings(list(numbers), *facts, which, amounts, dates[flows])
