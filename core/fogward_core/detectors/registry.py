"""The registry that makes detectors by name."""

from collections.abc import Callable

from fogward_core.arrays import Tensors
from fogward_core.detectors.bandits.fhats import FederatedHats
from fogward_core.detectors.bandits.hats import Hats
from fogward_core.detectors.bandits.linucb import LinUcb
from fogward_core.detectors.bandits.threshold import Threshold
from fogward_core.detectors.feature_versions import version_in, version_of
from fogward_core.detectors.fedavg.detector import MODELS, FedAvgDetector
from fogward_core.detectors.pooled.detector import Pooled
from fogward_core.detectors.pooled.wide import WidePooled
from fogward_core.detectors.protocols import Detector, ReadsFirstFeatures, TracksOrigins
from fogward_core.errors import InputError
from fogward_core.features.scaling import DIMENSION

_FROM_SCRATCH: dict[str, Callable[[int, int], Detector]] = {
    "threshold": Threshold,
    "linucb": LinUcb,
    "hats": Hats,
    "fhats": FederatedHats,
}
POOLED: dict[str, type[Pooled]] = {each.name: each for each in (Pooled, WidePooled)}
NAMES_WITH_PRIOR = (*POOLED, *MODELS)
STREAMING_NAMES = (*_FROM_SCRATCH, *NAMES_WITH_PRIOR)
DEEP_NAMES = "transformer", "hybrid"
DETECTOR_NAMES = (*STREAMING_NAMES, *DEEP_NAMES)


def make_detector(
    name: str, dimension: int, seed: int = 0, prior: Tensors | None = None
) -> Detector:
    """Makes the detector of that name, for rows of `dimension` features.

    The baseline and the bandits take nothing from a prior. A deep one runs its shipped model.
    """
    check_detector_name(name)
    if name in DEEP_NAMES:
        # Only here, as they bring in protobuf, which a replay can do without.
        from fogward_core.detectors.onnx.detector import OnnxDetector
        from fogward_core.models.model_file import shipped_model
        from fogward_core.models.schema import require_gateway

        model = shipped_model(name)
        require_gateway(model.schema)
        if dimension != DIMENSION:
            raise InputError(f"{name} must first be trained on these features, by `fogward train`")
        return OnnxDetector(name, model)
    if name in MODELS:
        return FedAvgDetector(name, dimension, seed, prior)
    if name in POOLED:
        return POOLED[name](dimension, prior)
    return _FROM_SCRATCH[name](dimension, seed)


def check_detector_name(name: str) -> None:
    if name not in DETECTOR_NAMES:
        raise InputError(f"no detector is called {name!r}; choose from {', '.join(DETECTOR_NAMES)}")


def basis_of(detector: Detector, model: str = "") -> str:
    """Names what a detector's numbers mean. Nodes can teach each other only within one basis.

    `model` is the fingerprint of the file that it started from, which a bandit's sums contain.
    """
    space = f"/from-{model}" if model else ""
    if isinstance(detector, TracksOrigins):
        space = f"/map-{detector.space}"
    dimension = detector.dimension if isinstance(detector, ReadsFirstFeatures) else DIMENSION
    return f"{detector.name}/features-{version_of(dimension)}{space}"


def basis_difference(theirs: str, ours: str) -> str:
    """Says how another node's basis, which is outside text, differs from ours."""
    its, own = version_in(theirs), version_in(ours)
    if its and own and its != own:
        return (
            f"it has version {its} of the features, and this node version {own}: "
            "they share again once both are upgraded, with the same prior or model"
        )
    return f"it runs {theirs[:60]!r}, and this node {ours!r}"
