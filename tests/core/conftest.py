from functools import partial

import pytest

from tests import findings


@pytest.fixture(params=[False, True], ids=["log", "live"])
def show(request):
    """One traffic must give one result, whether flows are reported at their end or as they run."""
    return partial(findings.show, live=request.param)
