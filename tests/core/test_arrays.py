import re

import numpy as np
import pytest

from fogward_core.arrays import distinct, quantiles
from tests.conftest import ROOT


@pytest.mark.parametrize("size", [1, 2, 3, 10, 101])
def test_the_helpers_agree_with_numpy(size):
    values = np.random.default_rng(size).integers(0, 20, size)
    assert distinct(values).tolist() == np.unique(values).tolist()
    assert quantiles(values, 0.25, 0.5, 0.75) == np.percentile(values, [25, 50, 75]).tolist()
    assert len(distinct(values[:0])) == 0


def test_no_behaviour_calls_what_loads_masked_arrays():
    loads = re.compile(r"np\.(median|percentile|quantile|union1d|unique(?!.*return_))\(")
    files = (ROOT / "core/fogward_core/behaviours").glob("*.py")
    assert not [each.name for each in files if loads.search(each.read_text())]
