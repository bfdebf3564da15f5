"""The data set `generator`: simulated sites, as a gateway's features describe them."""

import numpy as np

from fogward_generator.describing import describe_site
from fogward_generator.traffic.attacks import BENIGN, KINDS
from fogward_lab.datasets.table import Table, gateway_table

SITES = 12
_FIRST_SITE = 120  # beyond those of the shipped priors, which may be tested on these
BENIGN_PER_SITE, ROWS_PER_ATTACK_AND_SITE = 1500, 50


def simulate(seed: int = 0, sites: int = SITES) -> Table:
    """Labelled rows from simulated sites, chosen like those that a prior is built from.

    A row is one report, so flows are also met at their start. Unusual benign flows are favoured, as
    false alarms come from them. Profiles grow as on a gateway that has had no label, so an attack
    that no behaviour finds becomes its device's habit, and its rows stay in all the same.
    """
    random, parts, kinds = np.random.default_rng(seed), [], []
    for number in range(_FIRST_SITE, _FIRST_SITE + sites):
        features, kind, chance = describe_site(number, seed, KINDS[1:], random, taught=False)
        # A weighted draw without replacement: the smallest of these exponential draws come first.
        order = np.argsort(random.exponential(1 / chance))
        for each in np.unique(kind):
            limit = BENIGN_PER_SITE if each == BENIGN else ROWS_PER_ATTACK_AND_SITE
            rows = order[kind[order] == each][:limit]
            parts.append(features[rows])
            kinds.append(kind[rows])
    kind = np.concatenate(kinds)
    table = gateway_table(np.concatenate(parts), np.array(KINDS, object)[kind], kind != BENIGN)
    return table[random.permutation(len(table))]
