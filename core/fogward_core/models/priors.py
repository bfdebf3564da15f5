"""Prior files: what `pooled`, `svm` and `ddql` know before their first label."""

from pathlib import Path

import numpy as np

from fogward_core.arrays import Tensors
from fogward_core.base.tensors import decode_tensors, encode_tensors
from fogward_core.errors import InputError
from fogward_core.features.scaling import DIMENSION_BY_VERSION, FEATURE_VERSION

FIRST_STARTER = "starter-1"  # as the first release shipped it, for a fleet that stays on its basis
SHIPPED = ("starter", "demo", FIRST_STARTER)
FORMAT_VERSION = 1
MAX_FILE_BYTES = 64 << 20

_FOLDER = Path(__file__).parent / "shipped"
_READABLE = [[FORMAT_VERSION, features] for features in DIMENSION_BY_VERSION]


def prior_bytes(prior: Tensors) -> bytes:
    versions = np.array([FORMAT_VERSION, FEATURE_VERSION], np.int64)
    return encode_tensors({**prior, "versions": versions})


def read_prior(name_or_path: str) -> Tensors:
    """One of SHIPPED, or a file that `fogward prior` wrote, in this release or an earlier one."""
    shipped = name_or_path in SHIPPED
    path = _FOLDER / f"{name_or_path}.safetensors" if shipped else Path(name_or_path)
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise InputError(f"it has over {MAX_FILE_BYTES >> 20} MiB")
        prior = decode_tensors(content)
    except OSError as error:
        raise InputError(f"cannot read the prior {path}: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"{path} is not a prior: {error}") from None
    if "versions" not in prior:
        raise InputError(f"{path} is not a prior; `fogward prior` makes one")
    if prior.pop("versions").tolist() not in _READABLE:
        raise InputError(f"{path} is a prior for other features; rebuild it with `fogward prior`")
    return prior
