"""SHAP and LIME for any fitted Learner. Their cost is set by the options, not by the tables."""

import numpy as np
import pandas as pd

from fogward_lab.datasets.table import Table
from fogward_lab.learning.explanations.attribution import Attribution, BlackBox
from fogward_lab.learning.protocol import Learner

LIME_BACKGROUND = 2000  # rows, from which it takes quartiles and how common each word is


def explain_with_shap(
    learner: Learner,
    training: Table,
    explained: Table,
    *,
    rows: int = 20,
    background: int = 10,
    seed: int = 0,
) -> Attribution:
    """Kernel SHAP. A row's values add up to its probability less the background's mean.

    The learner is asked about `rows` * `background` * (2 * columns + 100) rows: 36,000 for NSL-KDD.
    """
    from shap import KernelExplainer

    model = BlackBox(learner, training, explained, (background, rows), seed)
    samples = 2 * model.explained.shape[1] + 100
    callers = np.random.get_state()
    np.random.seed(seed % 2**32)  # shap draws from numpy's global generator
    try:
        explainer = KernelExplainer(model, model.background)
        # By default it would set all but ten columns to zero.
        values = explainer.shap_values(model.explained, nsamples=samples, l1_reg=False, silent=True)
    finally:
        np.random.set_state(callers)
    return model.attribution("SHAP", values)


def explain_with_lime(
    learner: Learner,
    training: Table,
    explained: Table,
    *,
    rows: int = 10,
    samples: int = 1000,
    seed: int = 0,
) -> Attribution:
    """A value is what having this row's word, or a number in its quartile, adds near that row.

    The learner is asked about `rows` * `samples` rows.
    """
    from lime.lime_tabular import LimeTabularExplainer

    model = BlackBox(learner, training, explained, (LIME_BACKGROUND, rows), seed)
    finite = pd.DataFrame(model.background).where(np.isfinite(model.background))
    medians = finite.median().fillna(0).to_numpy()
    background, wanted = (
        np.where(np.isfinite(each), each, medians) for each in (model.background, model.explained)
    )
    explainer = LimeTabularExplainer(
        background,
        mode="regression",
        categorical_features=list(model.words),
        feature_selection="none",
        random_state=seed % 2**32,
    )
    values = np.zeros(wanted.shape)
    for found, row in zip(values, wanted, strict=True):
        explanation = explainer.explain_instance(row, model, num_samples=samples)
        for place, weight in explanation.as_map()[1]:  # 0 holds their negatives
            found[place] = weight
    return model.attribution("LIME", values)
