"""Keeps the model that an operator chose by command, and the one before it.

The choice holds until the setting `detector`, or the file that `model` names, next changes.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from fogward_agent.runtime.problems import Problems
from fogward_agent.store.damage import quarantined_files, regular_file_exists
from fogward_agent.store.json_file import JsonFile, VersionedJson
from fogward_core.errors import InputError
from fogward_proto.runtime.files import write_atomically

if TYPE_CHECKING:
    from fogward_core.models.model_file import ModelFile

OF_SETTINGS = ""  # in place of a fingerprint


def learned_from(fingerprint: str) -> str:
    """Names the state of a detector that started from a model file."""
    return f"learned-{fingerprint}"


class _Saved(VersionedJson, kw_only=True):
    settings: str
    models: Annotated[
        tuple[Annotated[str, Meta(pattern=r"^[0-9a-f]*\Z")], ...], Meta(min_length=1, max_length=2)
    ]


def choice_file(folder: Path) -> JsonFile[_Saved]:
    without = "The agent runs what the settings say; `fogward model FILE` chooses again"
    return JsonFile(folder / "model.json", _Saved, without, copied=True)


class ModelChoice:
    """The file model.json, and the deployed model files that it names by fingerprint.

    `settings` is any text that changes with what the settings ask for, or None if that is unknown.
    """

    def __init__(self, folder: Path, settings: str | None, problems: Problems) -> None:
        self._folder, self._problems = folder, problems
        self._json = choice_file(folder)
        saved = self._json.read()
        self._settings = settings or (saved.settings if saved else "")
        self._may_tidy = settings is not None and (saved is not None or not self._json.faults())
        self.outdated = saved is not None and saved.settings != self._settings
        # The present one is last.
        self.models = saved.models if saved and not self.outdated else (OF_SETTINGS,)

    def repair(self) -> None:
        """Mends the file if it is damaged. Call it once the folder is claimed."""
        self._json.repair(self._problems)

    def file(self, fingerprint: str) -> "ModelFile":
        from fogward_core.models.model_file import read_model

        regular_file_exists(path := self._file(fingerprint))
        return read_model(path)

    def keep(self, fingerprint: str, content: bytes) -> None:
        with self._saving():
            write_atomically(self._file(fingerprint), content)

    def choose(self, models: tuple[str, ...]) -> None:
        with self._saving():
            self._json.write(_Saved(settings=self._settings, models=models), self._problems)
        self.models, self.outdated = models, False

    def remove_unused(self, of_settings: str) -> None:
        """Removes the files that are neither in use nor needed for an undo or a reset."""
        lost = any(each.stem == "model.json" for each in quarantined_files(self._folder))
        if lost or not self._may_tidy:  # nobody knows which are needed
            return
        needed = {self._file(each).stem for each in self.models}
        needed |= {learned_from(each) for each in (*self.models, of_settings)}
        for pattern in ("deployed-????????????.model", "learned-????????????.safetensors"):
            for path in self._folder.glob(pattern):
                if path.stem not in needed:
                    with suppress(OSError):
                        path.unlink()

    def _file(self, fingerprint: str) -> Path:
        return self._folder / f"deployed-{fingerprint}.model"

    @contextmanager
    def _saving(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(f"cannot save the model in {self._folder}: {error.strerror}") from None
