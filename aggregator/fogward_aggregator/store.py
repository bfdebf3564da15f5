"""What an aggregator keeps on disk: its round number, its models, and its rule's state."""

import hashlib
import logging
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated, TypeVar

from msgspec import Meta, Struct, json

from fogward_core.arrays import Tensors
from fogward_core.base.tensors import decode_tensors, encode_tensors
from fogward_core.base.validation import from_json
from fogward_core.detectors.feature_versions import is_earlier
from fogward_core.detectors.fedavg.averaging import Contribution
from fogward_core.detectors.fedavg.updates import pack, unpack
from fogward_core.errors import InputError
from fogward_core.federation.fedavg.rounds import FedAvgRounds
from fogward_core.models.priors import FIRST_STARTER
from fogward_proto.runtime.files import write_atomically

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
MAX_KEPT_MODELS = 16

_Count = Annotated[int, Meta(ge=0)]
_Content = TypeVar("_Content")


class KeptModel(Struct):
    """The index's entry for a saved model, to which an operator can roll back."""

    model: _Count
    round: _Count
    made: float
    samples: float
    sha256: str


class _RuleState(Struct):
    """The index's entry for what the rule kept after the last model, such as FedAdam's moments."""

    rule: str
    sha256: str


class _Versioned(Struct, kw_only=True):
    format_version: int = FORMAT_VERSION


class _Index(_Versioned, kw_only=True):
    round: _Count
    era: _Count
    kept: list[KeptModel]
    rule_state: _RuleState | None = None


class AggregatorStore:
    """Saves the round number and the models in the state folder, and reads them back.

    A model's file is written before the index that names it, and removed after. So a crash never
    leaves an index that names a missing file.
    """

    def __init__(self, state_dir: Path, fleet: str, rounds: FedAvgRounds) -> None:
        # A change of detector, prior or fleet loses nothing, and no fleet gets another's model.
        self._folder = state_dir / f"{rounds.basis.replace('/', '-')}-fleet-{fleet}"
        self._fleet = fleet
        self._path = self._folder / "index.json"
        self._rounds = rounds
        self._index = _Index(round=0, era=0, kept=[])
        self._saved: Contribution | None = None

    @property
    def kept(self) -> list[KeptModel]:
        """The saved models, the oldest first. The last is in use."""
        return self._index.kept

    def resume(self) -> None:
        """Restores the rounds from the folder, or raises InputError if it is damaged."""
        try:
            self._folder.mkdir(exist_ok=True)
            if not self._path.exists():
                self._note_upgrade()
                return
            text = self._path.read_bytes()
            if (found := self._parse(text, _Versioned).format_version) > FORMAT_VERSION:
                raise InputError(
                    f"{self._path} has format {found}, and this Fogward reads up to "
                    f"{FORMAT_VERSION}. Upgrade Fogward, or move its folder aside"
                )
            self._index = self._parse(text, _Index)
        except OSError as error:
            raise InputError(f"cannot use {self._path}: {error.strerror}") from None
        if not self.kept:
            raise _damaged(self._path, "it names no model")
        self._rounds.number, self._rounds.era = self._index.round, self._index.era
        self._rounds.shared = self._saved = self.read(self.kept[-1].model)
        self._rounds.rule_state = self._read_rule_state()

    def read(self, model: int) -> Contribution:
        checksums = {each.model: each.sha256 for each in self.kept}
        if model not in checksums:
            known = ", ".join(map(str, checksums))
            raise InputError(f"model {model} is not kept; choose from {known}")
        path = self._file(model)
        try:
            content = path.read_bytes()
        except OSError as error:
            raise _damaged(path, error.strerror) from None
        if hashlib.sha256(content).hexdigest() != checksums[model]:
            raise _damaged(path, "its checksum does not match")
        contribution, era = unpack(decode_tensors(content), self._rounds.starter)
        if era != self._rounds.era:  # it is still here only because saving fails
            raise InputError(f"model {model} holds what a revoked key may have taught")
        return contribution

    def save(self) -> None:
        """Writes what has changed. After an OSError, what was saved before is still whole."""
        rounds, kept, rule_state = self._rounds, self.kept, self._index.rule_state
        if rounds.shared is not self._saved:
            # Models of an earlier era hold what a revoked key taught.
            kept = thinned([*(kept if rounds.era == self._index.era else ()), self._write_model()])
            rule_state = self._write_rule_state(kept[-1].model)
        index = _Index(round=rounds.number, era=rounds.era, kept=kept, rule_state=rule_state)
        if index != self._index:
            write_atomically(self._path, json.format(json.encode(index), indent=1))
        self._index, self._saved = index, rounds.shared
        in_use = {self._file(each.model) for each in kept}
        if rule_state:
            in_use.add(self._rule_file(kept[-1].model))
        for path in set(self._folder.glob("model-*")) - in_use:
            path.unlink()

    def _parse(self, text: bytes, kind: type[_Content]) -> _Content:
        try:
            return from_json(text, kind)
        except InputError as error:
            raise _damaged(self._path, error) from None

    def _read_rule_state(self) -> Tensors:
        """The saved state, if it is this rule's and whole. A rule can always start without."""
        saved, path = self._index.rule_state, self._rule_file(self.kept[-1].model)
        if not saved or saved.rule != self._rounds.rule.name:
            return {}
        with suppress(OSError):
            if hashlib.sha256(content := path.read_bytes()).hexdigest() == saved.sha256:
                return decode_tensors(content)
        log.warning("%s is missing or damaged, so %s starts afresh", path, saved.rule)
        return {}

    def _write_rule_state(self, model: int) -> _RuleState | None:
        if not self._rounds.rule_state:
            return None
        content = encode_tensors(self._rounds.rule_state)
        write_atomically(self._rule_file(model), content)
        return _RuleState(rule=self._rounds.rule.name, sha256=hashlib.sha256(content).hexdigest())

    def _rule_file(self, model: int) -> Path:
        return self._folder / f"model-{model}.rule.safetensors"

    def _note_upgrade(self) -> None:
        """Says why the rounds start over, if the last ones ran on earlier features."""
        for index in sorted(self._folder.parent.glob(f"*-fleet-{self._fleet}/index.json")):
            if is_earlier(index.parent.name.replace("-", "/", 1), self._rounds.basis):
                self._rounds.outcome = (
                    "this release has new features, so upgraded members teach the model anew, but "
                    "those with a privacy budget only as new labels come. The earlier models stay "
                    f"in {index.parent.name}, and serve again with the prior that they grew from: "
                    f"{FIRST_STARTER}, if that was the starter"
                )
                log.warning("%s", self._rounds.outcome)
                return

    def _write_model(self) -> KeptModel:
        rounds, model = self._rounds, self.kept[-1].model + 1 if self.kept else 0
        content = encode_tensors(pack(rounds.shared, rounds.era))
        write_atomically(self._file(model), content)
        return KeptModel(
            model=model,
            round=rounds.number,
            made=time.time(),
            samples=float(rounds.shared.samples),
            sha256=hashlib.sha256(content).hexdigest(),
        )

    def _file(self, model: int) -> Path:
        return self._folder / f"model-{model}.safetensors"


def thinned(kept: list[KeptModel]) -> list[KeptModel]:
    """Drops the model that leaves the smallest gap for its age, so the rest reach far back."""
    if len(kept) <= MAX_KEPT_MODELS:
        return kept
    ages = [kept[-1].model + 1 - each.model for each in kept]
    dropped = min(range(1, len(kept) - 1), key=lambda at: ages[at - 1] / ages[at + 1])
    return kept[:dropped] + kept[dropped + 1 :]


def _damaged(path: Path, problem: object) -> InputError:
    return InputError(
        f"{path} cannot be used: {problem}. Restore it, or move its folder aside to start over"
    )
