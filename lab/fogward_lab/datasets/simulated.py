"""The data set `generator`: simulated sites, as a gateway's features describe them."""

import numpy as np

from fogward_core.features.scaling import scale
from fogward_generator.prior import is_just_polling, site_reports, unusualness
from fogward_generator.traffic.attacks import ATTACKS, BENIGN, KINDS
from fogward_lab.datasets.table import Table, gateway_table

SITES = 12
_FIRST_SITE = 120  # beyond those of the shipped priors, which may be tested on these
BENIGN_PER_SITE, ROWS_PER_ATTACK_AND_SITE = 1500, 50


def simulate(seed: int = 0, sites: int = SITES) -> Table:
    """Labelled rows from simulated sites, chosen like those that a prior is built from.

    A row is one report, so flows are also met at their start. Unusual benign flows are favoured, as
    false alarms come from them.
    """
    random, contexts, kinds = np.random.default_rng(seed), [], []
    for number in range(_FIRST_SITE, _FIRST_SITE + sites):
        context, kind, share_of_flow = site_reports(number, seed, tuple(ATTACKS), random)
        chance = share_of_flow * np.where(kind == BENIGN, unusualness(context), 1)
        # A weighted draw without replacement: the smallest of these exponential draws come first.
        order = np.argsort(random.exponential(1 / chance))
        order = order[~is_just_polling(context, kind)[order]]
        for each in np.unique(kind):
            limit = BENIGN_PER_SITE if each == BENIGN else ROWS_PER_ATTACK_AND_SITE
            rows = order[kind[order] == each][:limit]
            contexts.append(context[rows])
            kinds.append(kind[rows])
    kind = np.concatenate(kinds)
    table = gateway_table(
        scale(np.concatenate(contexts)), np.array(KINDS, object)[kind], kind != BENIGN
    )
    return table[random.permutation(len(table))]
