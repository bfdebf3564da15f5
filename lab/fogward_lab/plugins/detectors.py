"""From a detector's name, built in or `FILE.py:CLASS`, to the nodes and servers that run it."""

from copy import deepcopy
from dataclasses import dataclass

from fogward_core.arrays import Tensors
from fogward_core.detectors.feature_versions import dimension_with
from fogward_core.detectors.fedavg.detector import BUFFER_BYTES, MODELS, FedAvgDetector
from fogward_core.detectors.fedavg.model import FedAvgModel
from fogward_core.detectors.protocols import Detector
from fogward_core.detectors.registry import STREAMING_NAMES, make_detector
from fogward_core.errors import InputError
from fogward_core.federation.fedavg.rounds import FedAvgRounds, RoundPolicy
from fogward_lab.federated import NumpyDetector, TorchDetector
from fogward_lab.learning.registry import LEARNERS
from fogward_lab.plugins.own_file import file_of, instance_of, is_own, load_own, own_code
from fogward_lab.plugins.own_model import OwnModel

OwnInstance = NumpyDetector | TorchDetector
OwnDetector = OwnInstance | type[OwnInstance]

_INSTEAD = (
    "subclass NumpyDetector (with initial_parameters, train and scores) or TorchDetector "
    "(with module), from fogward_lab.federated; see docs/federate.md"
)


@dataclass(frozen=True, slots=True, eq=False)
class DetectorMaker:
    """Makes the detectors of one fleet, and its servers, which all start from the same model.

    It cannot be pickled, so each process calls `detector_maker` for itself.
    """

    name: str
    dimension: int
    prior: Tensors | None
    model: FedAvgModel | None  # None unless its parameters are averaged, as a server needs

    def __call__(self, seed: int = 0, buffer_bytes: int = BUFFER_BYTES) -> Detector:
        """One node's detector. Under FedAvg it trains on the labels that fit in `buffer_bytes`."""
        made = self.name, self.dimension, seed, self.prior
        return (
            FedAvgDetector(*made, buffer_bytes, self.model) if self.model else make_detector(*made)
        )

    def rounds(self, policy: RoundPolicy | None = None) -> FedAvgRounds:
        """A server, or one tier's."""
        if not self.model:
            raise InputError(f"{self.name} has no parameters for a server to average")
        return FedAvgRounds(self.name, self.dimension, self.prior, policy, self.model)


def detector_maker(
    detector: str | OwnDetector, dimension: int, prior: Tensors | None = None, seed: int = 0
) -> DetectorMaker:
    """The maker of a gateway's detector by its name, or of one's own by `FILE.py:NAME` or itself.

    `seed` draws the initial parameters of one's own, which takes only labelled flows from `prior`.
    """
    width = dimension_with(prior, dimension)
    if isinstance(detector, str) and not is_own(detector):
        check_detector(detector)
        built_in = MODELS[detector](width) if detector in MODELS else None
        return DetectorMaker(detector, dimension, prior, built_in)
    file, own = _own_instance(detector)
    name = type(own).__name__
    if isinstance(own, TorchDetector):
        from fogward_lab.plugins.torch_adapter import TorchAdapter

        own = TorchAdapter(own)
    model = OwnModel(own, name, file, width, seed)
    return DetectorMaker(name, dimension, prior and {**prior, name: model.untrained()}, model)


def check_detector(detector: str | OwnDetector) -> None:
    """Refuses, before any data is read, a detector that cannot be federated."""
    if not isinstance(detector, str) or is_own(detector):
        _own_instance(detector)
    elif detector not in STREAMING_NAMES:
        known = detector in LEARNERS
        why = f"{detector} cannot be federated" if known else f"no detector is called {detector!r}"
        raise InputError(f"{why}; choose from {', '.join(STREAMING_NAMES)}, or FILE.py:CLASS")


def _own_instance(detector: str | OwnDetector) -> tuple[str, OwnInstance]:
    """Its file, and a new instance, so that no run inherits another's state."""
    file, found = load_own(detector) if isinstance(detector, str) else (file_of(detector), detector)
    if isinstance(found, type) and issubclass(found, OwnInstance):
        return file, instance_of(found, file)
    if isinstance(found, OwnInstance):
        with own_code(f"copying {type(found).__name__}", file):
            return file, deepcopy(found)
    if found is None:
        raise InputError(f"{file} defines no class called {str(detector).rpartition(':')[2]!r}")
    from fogward_lab.learning.protocol import Learner  # only now, as it brings in pandas

    if isinstance(found, type) and issubclass(found, Learner):
        raise InputError(
            f"{found.__name__} is a Learner, which trains once on all the rows and has no "
            f"parameters to average; to federate it, {_INSTEAD}"
        )
    raise InputError(f"{detector} is not a federated detector's class; {_INSTEAD}")
