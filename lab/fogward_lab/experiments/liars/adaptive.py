"""Liars that collude, and tune their lie against a copy of the test that it must pass.

They hold the code, the prior with its validation flows, and every honest summary. They lack only
the labels at each honest node, for which their own true ones stand in.

Reference: Baruch and others (2019), "A Little Is Enough: Circumventing Defenses for Distributed
Learning".
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fogward_core.arrays import Floats, Mask, Tensors
from fogward_core.detectors.feature_versions import dimension_with
from fogward_core.detectors.fedavg.averaging import Contribution
from fogward_core.detectors.fedavg.updates import MAX_SAMPLES, pack, validate_updates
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
        victims = [each for each in self._honest if isinstance(each, AveragesParameters)]
        offers = np.stack([each.export()["parameters"] for each in self._sharing()])
        base = offers.mean(axis=0) if little else victims[-1].shared
        step = own.local_training().train(base) - base
        if little:
            step = np.sign(step) * DEVIATIONS * offers.std(axis=0)
        tried = [(base + share * step).astype(np.float32) for share in STEP_SHARES]
        # Honest offers fill more than half of the test, as in the fleet, and so set its median.
        others = np.tile(offers, (1 + len(tried) // len(offers), 1))
        offered = {str(number): each for number, each in enumerate([*tried, *others])}
        trust = validate_updates(own.model, self._validation, offered, own.starter)
        passing = (each for number, each in enumerate(tried) if trust[str(number)].weight == 1)
        return pack(Contribution(next(passing, base), MAX_SAMPLES), victims[-1].era)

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

        unit = summary["sums"] / max(summary["sums"][:, 0].max(), 1e-9)
        lies = ({"sums": (unit * weight).astype(np.float32)} for weight in LABEL_WEIGHTS)
        return max(lies, key=harm)

    def _sharing(self) -> list[SharesSummaries]:
        return [each for each in self._honest if isinstance(each, SharesSummaries)]
