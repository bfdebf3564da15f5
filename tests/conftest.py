import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

ROOT = Path(__file__).parent.parent

LONGEST = {"test_compose.py", "test_installer.py"}
LONG = {"test_installation.py", "test_prior.py", "test_processor.py", "test_public_captures.py"}
WAITING = {"aggregator", "console", "gateway", "gossip", "mqtt", "sources"}  # folders

# Tests run side by side, and on busy cores these libraries' threads spin for minutes.
os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")

# The same examples in every run, so that a failure can be repeated.
settings.register_profile("seeded", derandomize=True)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """The public captures, which lie beside the checkout because their terms differ from ours."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the public captures in ../shared/data")
    return folder


def pytest_collection_modifyitems(items):
    """Starts the longest files first, and mixes the files that wait with those that compute.

    In the order of their names, all workers would wait together, and later share the cores.
    """
    files = sorted({item.path for item in items}, key=lambda file: (file.name not in LONG, file))
    places = {}
    for waits in (True, False):
        alike = [file for file in files if (file.parent.name in WAITING) == waits]
        places |= {file: place / len(alike) for place, file in enumerate(alike)}
    items.sort(key=lambda item: (item.path.name not in LONGEST, places[item.path], item.path))


def pytest_collection_finish():
    gc.freeze()  # or each full collection walks every test and every library


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("TESTS_MUST_RUN"):
        report.outcome = "failed"
        report.longrepr = f"TESTS_MUST_RUN is set, and this test {report.longrepr[-1].lower()}"
    return report


pytest_make_collect_report = pytest_runtest_makereport  # a whole file can skip too
