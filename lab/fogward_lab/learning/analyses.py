"""What `--shap`, `--lime`, `--attention` and `--fgsm` add to an evaluation."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from fogward_core.errors import InputError
from fogward_lab.datasets.extra import require_deep_extra
from fogward_lab.learning.evaluation import Evaluation
from fogward_lab.learning.fgsm import fgsm_accuracies
from fogward_lab.learning.protocol import Attending, Differentiable, Learner
from fogward_lab.report.document import ReportSection
from fogward_lab.report.table import ResultTable, largest

METHODS = "shap", "lime", "attention", "fgsm"
ATTENDED_ROWS = 256

_NEEDS = {
    "attention": "--attention needs a transformer to train, and a model file holds no attention",
    "fgsm": "--fgsm needs gradients: name a deep detector to train, such as transformer or lstm",
}


def applies(method: str, learner: Learner) -> bool:
    """Whether the learner can be analysed in that way. SHAP and LIME work on any."""
    if method not in _NEEDS:
        return True
    require_deep_extra()
    return isinstance(learner, Attending if method == "attention" else Differentiable)


def require_applicable(methods: Collection[str], learners: Collection[Learner]) -> None:
    for method in methods:
        if not any(applies(method, learner) for learner in learners):
            raise InputError(_NEEDS[method])


@dataclass(frozen=True, slots=True)
class ModelAnalyses:
    """The analyses that were asked for, as JSON, tables and sections of a report.

    Each is of the first run's learner. The libraries are slow to load, so each imports its own.
    """

    findings: dict[str, dict[str, object]] = field(default_factory=dict)  # by detector and method
    tables: list[ResultTable] = field(default_factory=list)
    sections: list[ReportSection] = field(default_factory=list)

    def add(self, method: str, found: Evaluation) -> None:
        methods = {"attention": self._attend, "fgsm": self._attack}
        analyse = methods.get(method, partial(self._explain, method))
        self.findings.setdefault(found.name, {})[method] = analyse(found)

    def _explain(self, method: str, found: Evaluation) -> object:
        from fogward_lab.learning.explanations import attribution as explainers
        from fogward_lab.learning.explanations.figures import section

        training, _, test, seed = found.trial
        explain = explainers.explain_with_shap if method == "shap" else explainers.explain_with_lime
        effects = explain(found.learner, training, test, seed=seed)
        title = f"What {found.name} relies on, by {effects.method}"
        self.sections.append(section(effects, title=title))
        note = "Mean absolute effect on the probability of an attack, over a sample of test rows."
        self.tables.append(
            ResultTable(title, ("Column", "Effect"), _rows(effects.importance), note)
        )
        return effects.importance

    def _attend(self, found: Evaluation) -> object:
        from fogward_lab.report.charts import bars

        learner = found.learner
        assert isinstance(learner, Attending)
        _, _, test, seed = found.trial
        drawn = np.random.default_rng(seed).permutation(len(test))[:ATTENDED_ROWS]
        rows = learner.preprocessing(test[drawn])
        titles = map(test.title, learner.token_names())
        named = zip(titles, learner.attention(rows).mean(axis=0), strict=True)
        shares = {name: float(share) for name, share in sorted(named, key=lambda pair: -pair[1])}
        title, note = f"What {found.name} attends to", f"Mean over {len(rows)} test rows."
        figure = bars("Attention", largest(shares), "Share of the attention", note)
        self.sections.append(ReportSection(title, [figure]))
        self.tables.append(ResultTable(title, ("Column", "Share"), _rows(shares), note))
        return shares

    def _attack(self, found: Evaluation) -> object:
        accuracies = fgsm_accuracies(found.learner, found.trial.test)
        shown = {0: found.runs[0].accuracy, **accuracies}
        rows = [(f"{at:g}", f"{each:.2%}") for at, each in shown.items()]
        note = "ε is in the units of the preprocessed numbers. Words are left as they are."
        self.tables.append(ResultTable(f"{found.name} under FGSM", ("ε", "Accuracy"), rows, note))
        self.sections.append(ReportSection(f"Evading {found.name}", self.tables[-1:]))
        return accuracies


def _rows(ranked: dict[str, float]) -> list[tuple[str, str]]:
    return [(name, f"{value:.3f}") for name, value in largest(ranked).items()]
