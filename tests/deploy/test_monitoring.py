"""The alert rules, and that they and the dashboards ask only for what Fogward exports."""

import re
import shutil
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest
import yaml

from fogward_agent.sources.registry import make_sources
from fogward_aggregator.metrics import AggregatorMetrics as AggregatorMetrics
from fogward_generator.metrics import _metrics as generator_metrics
from fogward_generator.scoring import Scoreboard
from tests.agent.sources.context import context
from tests.deploy.panels import PANELS, TARGETS

ROOT = Path(__file__).parents[2]
CASES = ROOT / "tests/deploy/alerts_test.yml"
GROUPS = yaml.safe_load((ROOT / "deploy/prometheus/alerts.yml").read_text())["groups"]
RULES = [rule for group in GROUPS for rule in group["rules"]]
ALERTS = {rule["alert"] for rule in RULES}
ADDED_BY_PROMETHEUS = {"job", "node"}


class ScoredBoard(Scoreboard):
    def summary(self):
        """As once there are flows; until then some figures are left out."""
        figures = {name: value or 0 for name, value in super().summary().items()}
        return figures | {"recall_by_attack": {"port_scan": 1}}


@pytest.fixture(scope="module")
def exported():
    """Each metric's labels, and each label's values."""
    made = context(broker="mqtt://127.0.0.1", decoy_ports=[2323], conntrack=False)
    make_sources(made)
    agent = made.metrics
    found = {}
    for family in (
        *agent.registry.collect(),
        *AggregatorMetrics("a", "svm").registry.collect(),
        *generator_metrics(ScoredBoard(["a"])),
    ):
        for sample in family.samples:
            labels = found.setdefault(sample.name, defaultdict(set))
            for label, value in sample.labels.items():
                labels[label].add(value)
    return found


def promtool(*arguments):
    if not shutil.which("promtool"):
        pytest.skip("needs promtool")
    result = subprocess.run(["promtool", *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize(
    "arguments",
    [("check", "config", ROOT / "deploy/prometheus/prometheus.yml"), ("test", "rules", CASES)],
    ids=["config", "rules"],
)
def test_promtool_is_content(arguments):
    promtool(*arguments)


def test_an_agent_that_has_no_broker_is_not_out_of_service(tmp_path):
    (panel,) = (each for each in PANELS if each["title"] == "Agents out of service")
    series = {'up{job="fogward-agent", node="dead"}': 0}
    for node, source, connected in (("a", "mqtt", 1), ("cut", "mqtt", 0), ("b", "conntrack", 0)):
        series[f'up{{job="fogward-agent", node="{node}"}}'] = 1
        series[f'fogward_broker_connected{{node="{node}"}}'] = connected
        series[f'fogward_source_records_total{{node="{node}", source="{source}"}}'] = 1
    case = {
        "interval": "1m",
        "input_series": [{"series": name, "values": str(n)} for name, n in series.items()],
        "promql_expr_test": [{"expr": panel["targets"][0]["expr"], "exp_samples": [{"value": 2}]}],
    }
    (tmp_path / "case.yml").write_text(yaml.safe_dump({"tests": [case]}))
    promtool("test", "rules", tmp_path / "case.yml")


def test_every_alert_says_what_to_do_and_is_tested_and_documented():
    for rule in RULES:
        assert rule["labels"]["severity"] in ("warning", "critical")
        assert set(rule["annotations"]) == {"summary", "action"}
    for path in (CASES, ROOT / "docs/monitoring.md"):
        assert set(re.findall(r"Fogward[A-Z]\w+", path.read_text())) == ALERTS, path


def test_alertmanager_names_only_our_alerts():
    example = (ROOT / "deploy/alertmanager/alertmanager.yml").read_text()
    assert set() < set(re.findall(r"Fogward[A-Z]\w+", example)) <= ALERTS


def test_every_metric_and_label_that_is_asked_for_is_exported(exported):
    expressions = [each["expr"] for each in (*RULES, *TARGETS)]
    selectors = re.findall(r"\b((?:fogward|process)_\w+)(?:\{(.*?)\})?", "\n".join(expressions))
    assert len(selectors) > len(RULES)
    for metric, matchers in selectors:
        assert metric in exported
        for label, values in re.findall(r'(\w+)[=!~]+"(.*?)"', matchers):
            if label not in ADDED_BY_PROMETHEUS:
                assert set(values.split("|")) <= exported[metric][label], (metric, label)
