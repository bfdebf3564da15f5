import numpy as np
import pytest

from fogward_core.detectors.pooled.detector import Pooled
from fogward_core.detectors.pooled.wide import WidePooled
from fogward_core.detectors.registry import basis_of
from fogward_core.detectors.trust import PREFIX, as_rows, validation_flows
from fogward_core.errors import InputError
from fogward_core.features.scaling import DIMENSION
from fogward_core.models.priors import SHIPPED, read_prior


@pytest.mark.parametrize("name", SHIPPED)
def test_it_starts_from_a_shipped_prior_as_pooled_does(name):
    prior = read_prior(name)
    narrow, wide = Pooled(DIMENSION, prior), WidePooled(DIMENSION, prior)
    flows = as_rows(validation_flows(prior, wide.dimension), wide.dimension).features
    assert ((narrow.decide(flows).action > 0) == (wide.decide(flows).action > 0)).mean() > 0.99
    assert basis_of(wide) != basis_of(narrow)


def test_its_own_prior_is_not_widened_again():
    first = WidePooled(DIMENSION, read_prior("starter"))
    second, flows = WidePooled(DIMENSION, first.as_prior()), np.eye(DIMENSION)
    assert basis_of(second) == basis_of(first)
    assert second.belief(flows) == pytest.approx(first.belief(flows))


def test_its_map_and_the_size_of_its_summary_are_fixed_for_its_peers():
    detector = WidePooled(DIMENSION, read_prior("starter"))
    assert detector.space == "3fa53851"
    assert detector.export()["sums"].nbytes == 263_168


@pytest.mark.parametrize("lost", ["slopes", "offsets", "sums", PREFIX])
def test_a_prior_that_lacks_a_part_is_refused(lost):
    prior = {key: part for key, part in read_prior("starter").items() if not key.startswith(lost)}
    with pytest.raises(InputError):
        WidePooled(DIMENSION, prior)
