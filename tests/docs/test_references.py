"""The generated pages of docs/reference say what the code says."""

import re

import pytest

from docs.generate_references import FOLDER, PAGES
from fogward_agent.config.settings import SETTINGS
from fogward_agent.runtime.metrics import AgentMetrics


@pytest.mark.parametrize("name", PAGES)
def test_the_page_is_fresh(name):
    assert (FOLDER / name).read_text() == PAGES[name](), "run: make references"


def first_column(text):
    return set(re.findall(r"^\| `(\w+)`", text, re.MULTILINE))


def test_every_setting_is_listed():
    assert first_column((FOLDER / "settings.md").read_text()) == set(SETTINGS)


def test_every_metric_of_the_agent_is_listed():
    suffixes = {"counter": "_total", "info": "_info"}
    exported = {
        family.name + suffixes.get(family.type, "")
        for family in AgentMetrics("a", "b").registry.collect()
        if family.name.startswith("fogward_")
    }
    agents_part, _ = (FOLDER / "metrics.md").read_text().split("## The aggregator")
    assert first_column(agents_part) == exported
