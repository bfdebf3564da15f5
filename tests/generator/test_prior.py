"""The shipped priors, on seeds that played no part in making them or choosing any setting."""

import numpy as np
import pytest

from fogward_core.detectors.pooled.detector import Pooled
from fogward_core.features.scaling import DIMENSION
from fogward_core.models.priors import read_prior
from fogward_generator.describing import describe
from fogward_generator.scenario import EPISODE, Scenario
from fogward_generator.traffic.attacks import BENIGN, FIRST_QUIET, KINDS
from tests.command import fogward
from tests.fleet_in_memory import run_fleet


@pytest.fixture(scope="module")
def traffic():
    ((_, scripts),) = Scenario(8, seed=11).episodes(EPISODE)
    parts = [
        describe(s.records, [name.record for name in s.names], flagged=s.kind != BENIGN)
        for s in scripts
    ]
    last, kind = (np.concatenate([getattr(s, name) for s in scripts]) for name in ("last", "kind"))
    return np.concatenate(parts)[last].astype(float), kind[last]


def verdicts(prior, features):
    return Pooled(DIMENSION, read_prior(prior)).decide(features)


def test_the_starter_prior_knows_every_loud_attack(traffic):
    features, kind = traffic
    flagged = verdicts("starter", features).action > 0
    shares = {
        name: flagged[kind == number].mean() for number, name in enumerate(KINDS[:FIRST_QUIET])
    }
    assert shares.pop("benign") < 0.02
    assert min(shares.values()) > 0.7, shares


@pytest.mark.parametrize(("name", "flags"), [("starter", []), ("demo", ["--demo"])])
def test_a_shipped_prior_is_what_the_command_builds(name, flags, traffic, tmp_path):
    """Rounding differs between processors, and training makes much of a small difference.

    So the attack flows that the priors hold must be the same, and their verdicts only alike.
    """
    assert fogward("prior", tmp_path / "new", *flags, timeout=600).returncode == 0
    shipped, built = (verdicts(each, traffic[0]).score for each in (name, str(tmp_path / "new")))
    assert np.corrcoef(shipped, built)[0, 1] > 0.93, "stale: run `make priors`"
    old, new = read_prior(name), read_prior(str(tmp_path / "new"))
    for kind in (each for each in old if each.startswith("validation.") and "benign" not in each):
        same = np.isclose(old[kind].astype(float), new[kind].astype(float), atol=0.01)
        assert same.mean() > 0.95, "stale: run `make priors`"


def test_gossip_teaches_attacks_that_a_node_has_no_label_for():
    together, alone = run_fleet(seed=12), run_fleet(seed=12, gossip=False)
    assert together["unseen_recall"] >= max(0.8, alone["unseen_recall"] + 0.3)
    assert together["attackers_sanctioned"] >= 0.9 * together["attackers"]
    assert together["clean_hosts_sanctioned"] == 0
