import numpy as np
import pandas as pd
import pytest

from fogward_lab.datasets.table import Table
from fogward_lab.learning.explanations.attribution import explain_with_lime, explain_with_shap
from fogward_lab.learning.explanations.figures import section
from fogward_lab.learning.registry import make_learner


@pytest.fixture(scope="module")
def table():
    """An attack is a large flow to telnet. Nothing else counts."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "noise": random.choice([0.5, 2.0, np.nan, np.inf], 600),
            "service": random.choice(["http", "telnet", "dns"], 600),
            "size": random.uniform(0, 100, 600),
            "constant": 1.0,
            "empty": np.nan,
        }
    )
    attack = ((frame["service"] == "telnet") & (frame["size"] > 50)).to_numpy()
    classes = np.where(attack, "flood", "benign")
    return Table(frame, classes, attack, classes)


@pytest.fixture(scope="module")
def learner(table):
    return make_learner("decision-tree").fit(table, table)


@pytest.mark.parametrize("explain", [explain_with_shap, explain_with_lime])
def test_it_names_the_columns_that_decide(explain, learner, table):
    found = explain(learner, table, table, rows=4)
    assert found.rows.attack.tolist() == [True, False, True, False]
    assert set(list(found.importance)[:2]) == {"service", "size"}
    of_attack = found.of_row(0)
    assert min(of_attack["service"], of_attack["size"]) > 3 * abs(of_attack["noise"])
    np.testing.assert_array_equal(found.values, explain(learner, table, table, rows=4).values)
    assert "service = telnet" in section(found).parts[2].svg


def test_shap_values_add_up_to_the_probability(learner, table):
    background = table[np.arange(10)]
    found = explain_with_shap(learner, background, table, rows=4)
    usual = learner.predict(background)[:, 1].mean()
    np.testing.assert_allclose(found.values.sum(axis=1) + usual, found.probabilities, atol=1e-9)
