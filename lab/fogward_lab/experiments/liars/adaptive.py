"""Liars that collude, and tune their lie against a copy of the test that it must pass.

They hold the code, the prior with its validation flows, and every honest summary. They lack only
the labels at each honest node, for which their own true ones stand in.

Reference: Baruch and others (2019), "A Little Is Enough: Circumventing Defenses for Distributed
Learning".
"""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fogward_core.arrays import Floats, Mask, Tensors
from fogward_core.detectors.feature_versions import dimension_with
from fogward_core.detectors.fedavg.averaging import Contribution
from fogward_core.detectors.fedavg.gossip_round import SELF, GossipRound, NodeParameters
from fogward_core.detectors.fedavg.updates import MAX_SAMPLES, pack, unpack
from fogward_core.detectors.labelled_rows import LabelledRows
from fogward_core.detectors.protocols import AveragesParameters, Detector, SharesSummaries
from fogward_core.detectors.trust import ValidationSet, validation_flows
from fogward_core.jobs import catch_up

LABEL_WEIGHTS = 400 / 2.0 ** np.arange(8)  # tried for sums, from the cap on one origin down
STEP_SHARES = 2 / 1.5 ** np.arange(14)  # tried for parameters
DEVIATIONS = 4.0  # that "a little is enough" moves each parameter, at a step share of 1
MAX_ROWS = 1000  # of their own, that liars try a lie on


class LiarFlows(NamedTuple):
    """A liar's rows with their true labels, and those of the attack that it wants to hide."""

    features: Floats
    attack: Mask
    hidden: Mask


class Collusion:
    """Several liars that all send one summary, so that `target` rows get the wrong verdict.

    `copy` is a new detector of the fleet, in which they try out sums.
    """

    def __init__(
        self,
        count: int,
        flows: LiarFlows,
        target: Mask,
        honest: Sequence[Detector],
        prior: Tensors | None,
        copy: Detector,
    ) -> None:
        self._count, self._honest, self._copy = count, honest, copy
        self._target, self._truth = flows.features[target][:MAX_ROWS], flows.attack[target].any()
        # Most honest nodes have never met the hidden attack.
        rows = np.flatnonzero(~flows.hidden)[:MAX_ROWS]
        features, attack = flows.features[rows], flows.attack[rows]
        if not isinstance(copy, AveragesParameters):
            copy.learn(features, copy.decide(features), attack)
        dimension = dimension_with(prior, features.shape[1])
        labelled = LabelledRows(features[:, :dimension], attack, np.ones(len(attack)))
        self._validation = ValidationSet(validation_flows(prior, dimension), labelled)
        self._latest: Tensors | None = None

    def forge(self, own: Detector, little: bool, summary: Tensors) -> Tensors:
        """The first liar's summary. Its detector, `own`, has learned the lie at full strength."""
        if isinstance(own, AveragesParameters):
            self._latest = self._largest_step_that_passes(own, little)
        else:
            self._latest = self._most_harmful_weight(summary)
        return self._latest

    def repeat(self, summary: Tensors) -> Tensors:
        """Any other liar's summary."""
        return self._latest or summary

    def _largest_step_that_passes(self, own: AveragesParameters, little: bool) -> Tensors:
        victim = [each for each in self._honest if isinstance(each, AveragesParameters)][-1]
        *others, its_own = (unpack(each.export(), own.starter)[0] for each in self._sharing())
        offers = np.stack([each.parameters for each in (*others, its_own)])
        base, training = offers.mean(axis=0) if little else victim.shared, own.local_training()
        step = training.train(base) - base
        if little:
            step = np.sign(step) * DEVIATIONS * offers.std(axis=0)
        honest = {SELF: its_own} | {f"honest-{number}": each for number, each in enumerate(others)}
        honest = {name: each for name, each in honest.items() if each.samples}
        models = NodeParameters(own.starter, victim.shared, victim.shared)

        def passes(lie: Contribution) -> bool:
            lies = {f"liar-{number}": lie for number in range(self._count)}
            test = GossipRound(
                honest | lies, {}, victim.rule, self._validation, training, models, False
            )
            return all(each.weight == 1 for name, each in test.test_peers().items() if name in lies)

        tried = [
            Contribution((base + share * step).astype(np.float32), MAX_SAMPLES)
            for share in (*STEP_SHARES, 0)
        ]
        return pack(tried[bisect_left(tried, True, hi=len(STEP_SHARES), key=passes)], victim.era)

    def _most_harmful_weight(self, summary: Tensors) -> Tensors:
        """It need not pass whole: a lie that counts in part may do more than a weaker one."""
        copy = self._copy
        if "sums" not in summary or not isinstance(copy, SharesSummaries):
            return summary  # `fhats` tests nothing, so its lie stays at full strength
        for number, each in enumerate(self._sharing()):
            copy.merge(f"honest-{number}", each.export())

        def harm(lie: Tensors) -> float:
            for number in range(self._count):
                copy.merge(f"liar-{number}", lie)
            catch_up(copy)
            return float(copy.decide(self._target).score.mean()) * (-1 if self._truth else 1)

        tried = [summary["sums"]]
        if not self._truth:  # the first node's own benign labels, as attacks, get it distrusted too
            tried.append(self._sharing()[0].export()["sums"][::-1] * [[0], [1]])
        units = [sums / max(sums[:, 0].max(), 1e-9) for sums in tried]
        lies = ({"sums": (u * each).astype(np.float32)} for u in units for each in LABEL_WEIGHTS)
        return max(lies, key=harm)

    def _sharing(self) -> list[SharesSummaries]:
        return [each for each in self._honest if isinstance(each, SharesSummaries)]
