from collections import Counter, defaultdict

import numpy as np

from fogward_core.behaviours.registry import OF_FLOWS
from fogward_core.behaviours.suspects import SuspectSchedule
from fogward_generator.scenario import EPISODE, Scenario
from tests.findings import untaught


class WithoutPeaks:
    """A batch whose peaks rule nothing out."""

    def __init__(self, batch):
        self._batch, self.peaks = batch, defaultdict(lambda: np.inf)

    def __getattr__(self, name):
        return getattr(self._batch, name)

    def __getitem__(self, column):
        return self._batch[column]


def test_the_peaks_of_a_batch_never_hide_a_suspect(monkeypatch):
    ((_, (script,)),) = Scenario(1, 1, epoch=1.7e9).episodes(EPISODE)
    flows, suspects, skipped = script[script.last].records, Counter(), Counter()

    def compare(_, batch, are_exempt):
        for behaviour in OF_FLOWS:
            weights, in_full = behaviour.suspects(batch), behaviour.suspects(WithoutPeaks(batch))
            skipped[behaviour] += weights is None
            suspects[behaviour] += np.count_nonzero(in_full)
            assert np.all(
                (0 if weights is None else weights) == (0 if in_full is None else in_full)
            )
        return iter(())

    monkeypatch.setattr(SuspectSchedule, "due", compare)
    node = untaught()
    for first in range(0, len(flows), 64):
        node.judge(flows[first : first + 64])
    assert all(skipped[each] for each in OF_FLOWS)
    assert {each.kind for each in +suspects} >= {"flood", "guessing", "scan", "spam"}
