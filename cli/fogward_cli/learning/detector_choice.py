"""Makes the detector that `--detector` and `--model` ask for."""

from pathlib import Path

from fogward_core.detectors.pooled.detector import Pooled
from fogward_core.detectors.protocols import Detector
from fogward_core.detectors.registry import make_detector
from fogward_core.features.scaling import DIMENSION
from fogward_core.models.priors import read_prior


def chosen_detector(name: str | None, file: Path | None, prior: str) -> Detector:
    if file is None:
        return make_detector(Pooled.name if name is None else name, DIMENSION, 0, read_prior(prior))
    # Only here, as they bring in protobuf, which a replay can do without.
    from fogward_core.detectors.trained import require_detector, trained_detector
    from fogward_core.models.model_file import read_model

    model = read_model(file)
    if name is not None:
        require_detector(model, name)
    return trained_detector(model)
