"""Chooses the detectors that a node runs, from its settings and perhaps a model file.

The code for model files and deep models is imported only if there is one, to save memory.
"""

import os
import time
from typing import TYPE_CHECKING, NamedTuple

from fogward_agent.config.settings import Settings
from fogward_agent.runtime.problems import Problems
from fogward_agent.store.model_choice import learned_from
from fogward_core.detectors.protocols import AveragesParameters, Detector
from fogward_core.detectors.registry import DEEP_NAMES, basis_of, make_detector
from fogward_core.errors import InputError
from fogward_core.features.scaling import DIMENSION
from fogward_core.models.priors import SHIPPED, read_prior
from fogward_core.node import Node, NodeLearning

if TYPE_CHECKING:
    from fogward_core.detectors.onnx.detector import OnnxDetector
    from fogward_core.models.model_file import ModelFile


class ActiveModels(NamedTuple):
    """The detector that learns, and the deep model that gives the verdicts in its place, if any.

    A deep model is `pretrained`, in front of the detector from the settings. A model that can learn
    becomes the `detector` itself.
    """

    model: "ModelFile | None"
    detector: Detector
    saved_as: str  # the name of that detector's state
    pretrained: "OnnxDetector | None" = None
    flows_per_second: float | None = None  # that a deep model judged in a trial

    @property
    def detector_from(self) -> str:
        """The fingerprint of the file that `detector` was made from, if any."""
        return self.model.fingerprint if self.model and not self.pretrained else ""

    def learning(self, node: Node, settings: Settings) -> NodeLearning:
        learning = node.learning_with(self.detector, self.detector_from)
        if learning.ledger:
            learning.ledger.pace.round_seconds = settings.gossip_interval
        return learning


def active_models_for(settings: Settings, model: "ModelFile | None") -> ActiveModels:
    """Returns what runs with `model`. Raises InputError if it does not suit the settings."""
    if model is None:
        return ActiveModels(None, _of_settings(settings), settings.detector)
    from fogward_core.detectors.onnx.detector import OnnxDetector
    from fogward_core.detectors.trained import trained_detector

    trained, saved_as = trained_detector(model, settings.seed), learned_from(model.fingerprint)
    if isinstance(trained, OnnxDetector):
        speed = _speed(trained)
        if settings.detector in DEEP_NAMES:
            return ActiveModels(model, trained, saved_as, None, speed)
        return ActiveModels(model, _of_settings(settings), settings.detector, trained, speed)
    if settings.aggregator:
        raise InputError(
            f"an aggregator averages from its own prior, so it cannot serve this {trained.name} "
            "model: remove the setting `aggregator`, and the nodes will average by gossip"
        )
    if settings.privacy_epsilon and trained.name != settings.detector:
        raise InputError(
            f"privacy_epsilon is set for {settings.detector}, and would not cover what "
            f"{trained.name} shares: give it a model of {settings.detector}, or a deep one"
        )
    if trained.name == settings.detector:
        # Within one basis the two share their labels, checkpoints and peers.
        own = basis_of(_of_settings(settings))
        saved_as = settings.detector if basis_of(trained, model.fingerprint) == own else saved_as
    return ActiveModels(model, _configured(trained, settings), saved_as)


def configured_models(settings: Settings) -> ActiveModels:
    """Returns what the settings alone ask for, with the file that `model` names, if any."""
    if settings.model is None:
        return active_models_for(settings, None)
    from fogward_core.detectors.trained import require_detector
    from fogward_core.models.model_file import read_model

    try:
        model = read_model(settings.model)
        if "detector" in settings.given and not model.graph:
            require_detector(model, settings.detector)
        return active_models_for(settings, model)
    except InputError as error:
        raise InputError(f"bad setting: model: {error}") from None


def without_damaged_files(settings: Settings, problems: Problems) -> Settings:
    """Returns the settings without a model or a prior whose file exists and cannot be read.

    A path with no file, or an intact model that does not suit, stays: that is a wrong setting.
    """
    changes: dict[str, object] = {}

    def leave_out(setting: str, instead: object, error: InputError, outcome: str) -> None:
        changes[setting] = instead
        problems.report(setting, f"{error}. {outcome}. Restore the file, and restart the agent")

    if settings.model and os.path.isfile(settings.model):  # noqa: PTH113 (it never raises)
        from fogward_core.models.model_file import read_model

        try:
            read_model(settings.model)
        except InputError as error:
            leave_out("model", None, error, "The agent runs without this model")
    if settings.prior not in SHIPPED and os.path.isfile(settings.prior):  # noqa: PTH113
        try:
            _of_settings(settings)
        except InputError as error:
            cause = InputError(str(error).removeprefix("bad setting: "))
            if settings.detector not in DEEP_NAMES:
                leave_out("prior", "starter", cause, "The agent runs on the starter prior")
    return settings.changed(**changes)


def _of_settings(settings: Settings) -> Detector:
    if settings.detector in DEEP_NAMES:
        return make_detector(settings.detector, DIMENSION)
    try:
        prior = read_prior(settings.prior)
        detector = make_detector(settings.detector, DIMENSION, settings.seed, prior)
    except InputError as error:
        raise InputError(f"bad setting: prior: {error}") from None
    return _configured(detector, settings)


def _configured(detector: Detector, settings: Settings) -> Detector:
    if isinstance(detector, AveragesParameters):
        detector.rule, detector.gossips = settings.aggregation_rule, not settings.aggregator
    return detector


def _speed(detector: "OnnxDetector") -> float:
    from fogward_core.detectors.onnx.detector import trial_rows

    rows, began = trial_rows(DIMENSION), time.thread_time()
    detector.belief(rows)
    return len(rows) / max(time.thread_time() - began, 1e-6)
