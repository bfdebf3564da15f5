"""What the rest of Fogward asks of a detector. A detector sees a matrix and nothing else.

Every detector is a `Detector`. It declares anything more that it can do by having the members of
one of the other protocols, and callers test for the protocol, never for a class.

- `SharesSummaries`: it gossips. With `TracksOrigins`, its peers' summaries are relayed and tested.
- `AveragesParameters`: it takes part in FedAvg.
- `UnlearnsLabels` and `SharesCorrections`: an operator can overrule what it was taught.
- `ReportsBelief` and `ReportsInfluences`: it explains its verdicts.
- `ReportsTaught`: it tells what labels taught it from what it began with, which never sanctions.
- `StartsFromModel`: it is told whether a model file came from real labels.
- `WeighsLabels`: it tells how many labels a summary stands for.
- `ExportsPrior`: what it learned can start other nodes.
- `Pretrained`: it runs a model file.
- `ReadsFirstFeatures`: it may come from an earlier version of the features.
"""

from typing import TYPE_CHECKING, NamedTuple, Protocol, runtime_checkable

from fogward_core.arrays import Array, Floats, Mask, Tensors
from fogward_core.base.teachers import Teacher
from fogward_core.base.verdicts import Verdicts
from fogward_core.detectors.trust import Trust
from fogward_core.jobs import HasJobs

if TYPE_CHECKING:
    from fogward_core.detectors.fedavg.aggregation_rules import RuleLike
    from fogward_core.detectors.fedavg.local_training import LocalTraining, PrivacyMechanism
    from fogward_core.detectors.fedavg.model import FedAvgModel
    from fogward_core.models.model_file import ModelFile

NO_RECEIPT = -float("inf")  # for a label that another detector took: it has no weight to take back


class Detector(Protocol):
    """A model that turns rows of features into verdicts, and may learn from labels.

    This is all that a node needs. `bandits/linucb.py` is a short one to copy, and `registry.py`
    gives a detector its name.
    """

    @property
    def name(self) -> str:
        """The name under which the registry knows it."""

    @property
    def drift_alarms(self) -> int:
        """How often the detector has found that its traffic changed."""

    def decide(self, features: Floats) -> Verdicts:
        """One verdict for each row of finite features."""

    def learn(self, features: Floats, verdicts: Verdicts, attack: Mask) -> None:
        """Take the truth about rows that were decided earlier, perhaps long ago."""

    def save(self) -> Tensors:
        """A copy of all that `load` needs to carry on as if nothing had happened."""

    def load(self, state: Tensors) -> None:
        """Raises InputError, and changes nothing, if `state` is not of this detector's making."""


@runtime_checkable
class SharesSummaries(Protocol):
    """A detector that tells its peers what it has learned, and learns from them, by gossip."""

    def export(self) -> Tensors:
        """What this node tells its peers: sums over flows, never a flow."""

    def merge(self, origin: str, summary: Tensors) -> None:
        """Take in what `origin` exported. Raises InputError, and changes nothing, if unusable."""


@runtime_checkable
class TracksOrigins(SharesSummaries, HasJobs, Protocol):
    """A sharing detector that keeps each origin's summary apart.

    Summaries can therefore be relayed, replaced and removed. One counts only once a job has tested
    it.
    """

    @property
    def trust(self) -> dict[str, Trust]:
        """How each origin did in the latest test."""

    @property
    def space(self) -> str:
        """Names the feature map. Summaries add up only within one."""

    def weigh(self, origin: str, weight: float) -> None:
        """Count the summary of `origin` this much, from 0 (not at all) to 1."""

    def forget(self, origin: str) -> None:
        """Drops the summary of `origin`, if there is one."""


@runtime_checkable
class AveragesParameters(Detector, TracksOrigins, Protocol):
    """A detector whose parameters are averaged with its peers', by gossip or by an aggregator."""

    rule: "RuleLike"
    privacy: "PrivacyMechanism | None"
    gossips: bool  # False where an aggregator asks for `local_training` instead
    has_news: bool  # it has parameters that its peers lack
    model: "FedAvgModel"
    starter: Array  # the parameters from which every node begins
    era: int  # how many keys had been revoked when it last started over
    samples: int  # the labels behind its own

    @property
    def shared(self) -> Array:
        """The average of the parameters that it holds."""

    def local_training(self) -> "LocalTraining":
        """Its part in one round, which may run in any thread."""

    def released(self, summary: Tensors) -> None:
        """Notes the summary that peers now hold from this node."""

    def may_repeat(self, summary: Tensors) -> bool:
        """Whether this node's saved summary may go out again."""

    def start_over(self, era: int) -> None:
        """Trains anew from its labels, as `era` keys have been revoked."""


@runtime_checkable
class Pretrained(Protocol):
    """A detector that runs a model trained elsewhere. It learns nothing, and may fail."""

    name: str
    model: "ModelFile"
    unjudged: int  # flows that were allowed because the model failed on their batch
    failure: str  # the latest reason for that


@runtime_checkable
class ReadsFirstFeatures(Protocol):
    """A detector that reads the first `dimension` features of a row, and passes over any others."""

    dimension: int


@runtime_checkable
class ReportsTaught(Protocol):
    """A detector that also flags flows for other reasons than labels: a prior, or exploration."""

    def taught(self, features: Floats) -> Mask:
        """Which of these flagged rows it flags because of real labels. It changes nothing."""


@runtime_checkable
class StartsFromModel(ReportsTaught, Protocol):
    """A detector that can begin with what a model file holds."""

    def mark_start(self, real_labels: bool) -> None:
        """Notes that all it knows so far is a model file's, from real labels or simulated ones."""


@runtime_checkable
class WeighsLabels(Protocol):
    """A detector whose summaries show the labels behind them, which `fogward peers` then lists."""

    def labels_in(self, summary: Tensors) -> tuple[float, float]:
        """The weight of the benign labels and of the attack labels in a summary that it merged."""


@runtime_checkable
class ExportsPrior(Protocol):
    """A detector whose learning can become the prior of new ones."""

    def as_prior(self) -> Tensors:
        """A prior from which a new detector judges as this one does, with no label of its own."""


@runtime_checkable
class UnlearnsLabels(Protocol):
    """A detector that weighs each label by its teacher, and can unlearn it again."""

    def teach(
        self, features: Floats, verdicts: Verdicts, attack: Mask, teacher: Teacher, weights: Floats
    ) -> Floats:
        """As `learn`. Returns a receipt for each row."""

    def take_back(self, features: Floats, attack: Mask, teacher: Teacher, receipts: Floats) -> None:
        """Undoes `teach`."""


class Influence(NamedTuple):
    """The share that one source of labels has in a detector's belief about a flow."""

    source: str  # "prior", a teacher's name in lower case, or a peer's origin
    kind: str  # "prior", "teacher" or "peer"
    attack: bool  # what it said of flows like this one
    share: float


@runtime_checkable
class ReportsBelief(Protocol):
    """A detector that can score flows without side effects.

    `fogward explain` then says how much each behaviour of a host adds to the score.
    """

    def belief(self, features: Floats) -> Floats:
        """A score near 1 for an attack and near 0 for a benign flow. It changes nothing."""


@runtime_checkable
class ReportsInfluences(Protocol):
    """A detector that can say who taught it what, which `fogward explain` then shows."""

    def influences(self, features: Floats) -> list[Influence]:
        """Whose labels the belief about one flow rests on, the greatest share first."""


@runtime_checkable
class SharesCorrections(TracksOrigins, UnlearnsLabels, ReportsBelief, ReportsInfluences, Protocol):
    """A detector that shares its operators' labels apart from the others, which `export` gives."""

    def export_corrections(self) -> Tensors:
        """All that operators have taught this node, in a form that peers can `merge`."""

    def regain_corrections(self, summary: Tensors, beside_others: bool = False) -> None:
        """Takes back what this node once exported, if it has no corrections.

        With `beside_others`, it also adds that to any corrections which do not contain it.
        """
