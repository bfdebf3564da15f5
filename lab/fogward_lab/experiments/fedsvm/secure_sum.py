"""Secure aggregation among simulated meters, with the agents' own keys and masks."""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from fogward_core.arrays import Array
from fogward_core.detectors.fedavg.averaging import Contribution
from fogward_proto.fedavg.masking import Masker, round_context, unmasked_mean
from fogward_proto.pki.authority import create_fleet
from fogward_proto.pki.identity import Identity

_AGGREGATOR = "fog"


def meter_name(number: int) -> str:
    return f"meter-{number}"


class MaskingMeters:
    """Meters, known by name, that show an aggregator only the mean of their updates."""

    def __init__(self, count: int) -> None:
        with TemporaryDirectory() as folder:
            names = list(map(meter_name, range(count)))
            create_fleet(Path(folder), names)
            self._identities = {name: Identity.load(Path(folder, name)) for name in names}
        self._rounds = 0

    def mean(self, base: Array, trained: Mapping[str, Contribution]) -> Contribution:
        """One masked round: keys, then masked steps from `base`, then the seeds."""
        self._rounds += 1
        context = round_context(_AGGREGATOR, self._rounds, base.tobytes())
        maskers = [
            Masker(self._identities[name], _AGGREGATOR, context, parameters - base, samples)
            for name, (parameters, samples) in trained.items()
        ]
        masked = [each.mask([other.key for other in maskers]) for each in maskers]
        seeds = [each.reveal(masked[0].roster) for each in maskers]
        # The meters have clipped their steps already.
        no_limit = float(np.finfo(np.float32).max)
        return unmasked_mean(base, no_limit, [each.words for each in masked], seeds)
