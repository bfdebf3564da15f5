"""A simulated node, which judges its rows as they arrive and learns their labels when those do."""

from collections import deque
from typing import Protocol

import numpy as np

from fogward_core.arrays import Floats, Ints, Mask
from fogward_core.base.verdicts import Verdicts
from fogward_core.detectors.protocols import AveragesParameters
from fogward_lab.learning.streaming import BATCH
from fogward_lab.simulator.stations import Participant
from fogward_lab.workbench.data import Rows
from fogward_lab.workbench.partitions import NodeShare

ROWS_AT_ONCE = 4096  # bounds the memory of a model's mapped features


class Decider(Protocol):
    """Whatever gives a node's verdicts: its detector, or a model that it was handed."""

    @property
    def name(self) -> str: ...

    def decide(self, features: Floats) -> Verdicts: ...


class StreamNode:
    """A participant with its share of the rows. A liar's `rows` hold its false labels."""

    def __init__(
        self, participant: Participant, share: NodeShare, rows: Rows, labelled: Mask, delay: int
    ) -> None:
        self.participant, self.share = participant, share
        self.name, self.detector = participant.name, participant.detector
        self._rows, self._labelled, self._delay = rows, labelled, delay
        # Under FedAvg labels only fill a buffer, so small batches would change nothing.
        self._at_once = ROWS_AT_ONCE if isinstance(self.detector, AveragesParameters) else BATCH
        self._waiting: deque[tuple[int, Ints, Verdicts]] = deque()

    def receive(self, number: int, decider: Decider, now: float) -> Mask:
        """Takes the rows and labels of that round. Returns which rows it stopped, unlearned."""
        self._learn(number, now)
        stopped = [np.zeros(0, bool)]
        for batch in self.share.batches[number : number + 1]:
            for start in range(0, len(batch), self._at_once):
                rows = batch[start : start + self._at_once]
                verdicts = decider.decide(self._rows.features[rows].astype(float))
                stopped.append(verdicts.action > 0)
                if (told := self._labelled[rows]).any():
                    self._waiting.append((number + self._delay, rows[told], verdicts[told]))
                self._learn(number, now)
        return np.concatenate(stopped)

    def _learn(self, number: int, now: float) -> None:
        while self._waiting and self._waiting[0][0] <= number:
            _, rows, verdicts = self._waiting.popleft()
            features, attack = self._rows.features[rows].astype(float), self._rows.attack[rows]
            self.participant.learn(features, verdicts, attack, now)
