"""Writes a trained learner to a model file."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import NamedTemporaryFile

from fogward_cli.learning.progress import progress_bar
from fogward_core.detectors.trained import trained_detector
from fogward_core.errors import InputError
from fogward_core.models.model_file import ModelFile, model_bytes, parse_model, read_model
from fogward_lab.learning.protocol import Learner
from fogward_proto.runtime.files import write_atomically


def require_saveable(learner: Learner) -> None:
    learner.require_ability(saving=True)
    if not re.fullmatch(r"[\w.+-]{1,64}", learner.name):
        raise InputError(f"a saved detector's name is one word, and this is {learner.name!r}")


def check_destination(out: Path) -> None:
    """Refuses a path that cannot be written or holds other data, before the training."""
    with _refusing(out):
        if out.exists() and not out.is_file():
            raise InputError(f"cannot write the model {out}: it is not a plain file")
        NamedTemporaryFile(dir=out.parent, prefix=f".{out.name}").close()
        if out.exists() and out.stat().st_size:
            try:
                read_model(out)
            except InputError:
                problem = f"{out} exists and is no model file; choose another --out"
                raise InputError(problem) from None


def save(learner: Learner, out: Path, notes: Mapping[str, str]) -> ModelFile:
    """Writes the model file, and returns the model as a reader of that file gets it."""
    with progress_bar("saving"), _refusing(out):
        content = model_bytes(replace(learner.export(), notes=notes))
        model = parse_model(content)
        write_atomically(out, content, mode=0o644)
    return model


def why_undeployable(model: ModelFile) -> str:
    """Says why a gateway cannot run the model. The text is empty if it can."""
    try:
        trained_detector(model)
    except InputError as error:
        return str(error)
    return ""


def describe_saved(model: ModelFile, out: Path) -> str:
    why = why_undeployable(model)
    use = f"A gateway cannot run it: {why}." if why else "A gateway can run it."
    return f"Wrote {model.detector} to {out} ({model.fingerprint}). {use}"


@contextmanager
def _refusing(out: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write the model {out}: {error.strerror}") from None
