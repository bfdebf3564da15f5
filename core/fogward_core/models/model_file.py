"""A trained model as one safetensors file: JSON and arrays, and no pickle. See docs/formats.md."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, Struct, structs

from fogward_core.arrays import Array, Mask, Tensors
from fogward_core.base.tensors import decode_tensors, encode_tensors
from fogward_core.base.validation import from_plain
from fogward_core.errors import InputError
from fogward_core.models.preprocessing import STEPS, Step, arrays_of, preprocess, require_fit
from fogward_core.models.schema import Schema

FORMAT_VERSION = 1
MAX_FILE_BYTES = 64 << 20

_SIMULATED = "generator"  # the name of that data set
_KEY = "fogward_model"
_SHIPPED = Path(__file__).parent / "shipped"
_STEP_NAMES = {step: name for name, step in STEPS.items()}


@dataclass(frozen=True, eq=False)
class ModelFile:
    """A trained model, with all that is needed to run it.

    A deep model has a `graph`. A streaming detector has a `state`, and perhaps a `prior`.

    Rows pass through `schema.encode`, then the `steps`, then the model. On a gateway's features a
    streaming detector must have no steps, as what nodes learn adds up only in a common basis.
    """

    detector: str
    schema: Schema
    classes: tuple[str, ...]  # in the order of the probabilities
    benign: tuple[str, ...]  # the classes that are no attack
    steps: tuple[Step, ...] = ()
    graph: bytes = b""  # ONNX: float32 (any rows, columns) in, float32 (rows, classes) out
    state: Tensors = field(default_factory=dict)  # as `Detector.save` gave it
    prior: Tensors = field(default_factory=dict)  # what that detector was made with
    notes: Mapping[str, str] = field(default_factory=dict)  # its data set, seed and figures

    @property
    def attacks(self) -> Mask:
        return np.array([name not in self.benign for name in self.classes])

    @property
    def from_real_labels(self) -> bool:
        """Whether it was trained on anything but the generator's traffic, as its notes say."""
        return self.notes.get("dataset") != _SIMULATED

    @cached_property
    def fingerprint(self) -> str:
        """The start of the file's checksum, by which an operator tells models apart."""
        return _checksum(*_parts(self))[:12]

    def preprocess(self, encoded: Array) -> Array:
        return preprocess(self.steps, encoded)


class _Description(Struct):
    """The file's JSON. Unknown keys are passed over, so a later Fogward may add optional ones."""

    detector: Annotated[str, Meta(pattern=r"^[\w.+-]+\Z", max_length=64)]
    columns: Annotated[tuple[str, ...], Meta(min_length=1)]
    categories: dict[str, tuple[str, ...]]
    feature_version: int | None
    classes: Annotated[tuple[str, ...], Meta(min_length=2)]
    benign: tuple[str, ...]
    steps: tuple[str, ...]
    notes: dict[str, str]


def model_bytes(model: ModelFile) -> bytes:
    """The content of a model's file. Equal models give equal bytes."""
    description, tensors = _parts(model)
    description["sha256"] = _checksum(description, tensors)
    content = encode_tensors(tensors, {_KEY: json.dumps(description, sort_keys=True)})
    require_size(len(content))
    return content


def parse_model(content: bytes) -> ModelFile:
    require_size(len(content))
    try:
        tensors = decode_tensors(content)
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        description = json.loads((header.get("__metadata__") or {}).get(_KEY, "null"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"the file is damaged, or is no model file ({error})") from None
    if not isinstance(description, dict):
        raise InputError("the file is no model file; `fogward train` writes one")
    if (version := description.get("format_version")) != FORMAT_VERSION:
        raise InputError(
            f"the model file has format {version!r:.20}, and this Fogward reads format "
            f"{FORMAT_VERSION}: upgrade Fogward"
        )
    if description.pop("sha256", None) != _checksum(description, tensors):
        raise InputError("the model file is damaged: its checksum does not match")
    try:
        checked = from_plain(description, _Description)
    except InputError as error:
        raise InputError(f"the model file is damaged: {error}") from None
    return _assembled(checked, tensors)


def model_content(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read the model {path}: {error.strerror}") from None
    require_size(len(content))
    return content


def read_model(path: Path) -> ModelFile:
    content = model_content(path)
    try:
        return parse_model(content)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def shipped_model(name: str) -> ModelFile:
    """A small `transformer` or `hybrid`, trained on the generator's traffic alone."""
    return read_model(_SHIPPED / f"{name}.safetensors")


def require_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"a model file may have at most {MAX_FILE_BYTES >> 20} MiB")


def _parts(model: ModelFile) -> tuple[dict[str, Any], Tensors]:
    schema = model.schema
    description = _Description(
        detector=model.detector,
        columns=schema.columns,
        categories=dict(schema.categories),
        feature_version=schema.feature_version,
        classes=model.classes,
        benign=model.benign,
        steps=tuple(_STEP_NAMES[type(step)] for step in model.steps),
        notes=dict(model.notes),
    )
    tensors = {f"state.{name}": tensor for name, tensor in model.state.items()}
    tensors |= {f"prior.{name}": tensor for name, tensor in model.prior.items()}
    for place, step in enumerate(model.steps):
        tensors |= {f"steps.{place}.{name}": array for name, array in arrays_of(step).items()}
    if model.graph:
        tensors["graph"] = np.frombuffer(model.graph, np.uint8)
    fields = structs.asdict(description)
    from_plain(fields, _Description)  # so that no file is written which cannot be read
    return {"format_version": FORMAT_VERSION, **fields}, tensors


def _checksum(description: dict[str, Any], tensors: Tensors) -> str:
    digest = hashlib.sha256(json.dumps(description, sort_keys=True).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(json.dumps([name, tensor.dtype.name, tensor.shape]).encode())
        digest.update(tensor.tobytes())
    return digest.hexdigest()


def _assembled(told: _Description, tensors: Tensors) -> ModelFile:
    def under(prefix: str) -> Tensors:
        names = [name for name in tensors if name.startswith(prefix)]
        return {name.removeprefix(prefix): tensors[name] for name in names}

    if unknown := [name for name in told.steps if name not in STEPS]:
        raise InputError(f"the model needs the preprocessing {unknown[0]!r:.40}: upgrade Fogward")
    if not set(told.benign) <= set(told.classes):
        raise InputError("the model file is damaged: a benign class is not among its classes")
    if not 0 < len(set(told.benign)) < len(set(told.classes)):
        raise InputError("the model needs both a benign class and an attack among its classes")
    try:
        steps = [STEPS[name](**under(f"steps.{place}.")) for place, name in enumerate(told.steps)]
        require_fit(steps, len(told.columns))
    except (TypeError, ValueError, IndexError):
        raise InputError("the model's preprocessing does not fit its columns") from None
    return ModelFile(
        told.detector,
        Schema(told.columns, told.categories, told.feature_version),
        told.classes,
        told.benign,
        tuple(steps),
        tensors["graph"].tobytes() if "graph" in tensors else b"",
        under("state."),
        under("prior."),
        told.notes,
    )
