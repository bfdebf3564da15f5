"""Makes a detector from a model file.

What a streaming detector learned in the lab becomes its prior. It is then no part of what a node
tells its peers, and counts once at each node, however many run the same file.
"""

from fogward_core.detectors.onnx.detector import OnnxDetector
from fogward_core.detectors.protocols import Detector, ExportsPrior, StartsFromModel
from fogward_core.detectors.registry import DEEP_NAMES, STREAMING_NAMES, make_detector
from fogward_core.errors import InputError
from fogward_core.models.model_file import ModelFile
from fogward_core.models.preprocessing import max_columns
from fogward_core.models.schema import require_gateway

MAX_COLUMNS = 1024  # in preprocessing, which takes a whole batch at once


def detector_name(model: ModelFile) -> str:
    """The detector that runs a model. A form such as `transformer-decoder` goes by its family."""
    family = model.detector.partition("-")[0]
    return family if family in DEEP_NAMES else model.detector


def require_detector(model: ModelFile, name: str) -> None:
    if (held := detector_name(model)) != name:
        raise InputError(f"the model file holds {held}, not {name}: leave the detector out")


def trained_detector(model: ModelFile, seed: int = 0) -> Detector:
    """The detector that a model file holds. Raises InputError unless a gateway can run it."""
    require_gateway(model.schema)
    name = detector_name(model)
    if name not in STREAMING_NAMES:
        if not model.graph:
            raise InputError(f"the model file holds {name} with no ONNX graph, so it cannot run")
        if (columns := max_columns(model.steps)) > MAX_COLUMNS:
            raise InputError(
                f"the model's preprocessing makes {columns:,} columns, and a gateway takes "
                f"{MAX_COLUMNS:,}"
            )
        return OnnxDetector(name, model)
    if model.graph or model.steps:
        raise InputError(
            f"on a gateway {name} takes the features as they are, and this model file has "
            "preprocessing or a graph: train it without scaling, selection or PCA"
        )
    dimension = len(model.schema.columns)
    try:
        detector = make_detector(name, dimension, seed, model.prior or None)
        detector.load(model.state)  # a bandit has no prior, so it starts from the state itself
        if isinstance(detector, ExportsPrior):
            detector = make_detector(name, dimension, seed, detector.as_prior())
    except InputError as error:
        raise InputError(f"the model file does not fit the detector {name}: {error}") from None
    if isinstance(detector, StartsFromModel):
        detector.mark_start(model.from_real_labels)
    return detector
