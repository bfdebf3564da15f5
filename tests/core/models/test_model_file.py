import json
import pickle
from dataclasses import replace

import numpy as np
import pytest

from fogward_core.base.tensors import encode_tensors
from fogward_core.errors import InputError
from fogward_core.models import model_file
from fogward_core.models.model_file import model_bytes, parse_model, read_model
from fogward_core.models.preprocessing import Affine, Fill, Indicate, Project, Select, SignedLog
from fogward_core.models.priors import read_prior
from tests.models import NSL_KDD, model_of

STEPS = (
    Fill(np.array([3.0, 0, 0])),
    SignedLog(np.array([True, False, False])),
    Select(np.array([0, 1, 1, 2])),
    Indicate(np.array([np.nan, 0, 1, np.nan])),
    Affine(np.full(4, 2.0), np.zeros(4)),
    Project(np.arange(8.0).reshape(2, 4).T, np.ones(2)),  # a transposed view
)
MODEL = model_of(b"a graph", schema=NSL_KDD, steps=STEPS, notes={"dataset": "nsl-kdd"})
CONTENT = model_bytes(MODEL)


def described(signed=True, **changes):
    """As another program might write it."""
    description, tensors = model_file._parts(MODEL)
    checksum = model_file._checksum(description | (changes if signed else {}), tensors)
    told = json.dumps(description | changes | {"sha256": checksum})
    return encode_tensors(tensors, {"fogward_model": told})


def test_a_file_gives_back_the_model_with_its_preprocessing():
    model = parse_model(CONTENT)
    assert (model.schema, model.graph, model.notes) == (NSL_KDD, b"a graph", MODEL.notes)
    assert (model_bytes(model), model.fingerprint) == (CONTENT, MODEL.fingerprint)
    table = {"duration": [np.nan, 0], "protocol_type": ["udp", "sctp"], "land": [0, 1]}
    rows = model.preprocess(model.schema.encode(table.__getitem__))
    np.testing.assert_allclose(rows, [[5, 8 * np.log(4) + 13], [7, 15]], rtol=1e-6)


def test_a_key_from_a_later_release_is_passed_over():
    assert parse_model(described(licence="MIT")).fingerprint == MODEL.fingerprint


REFUSED = {
    "empty": (b"", "damaged, or is no model file"),
    "cut short": (CONTENT[:-1], "damaged, or is no model file"),
    "a pickle": (pickle.dumps({"weights": [1.0]}), "damaged, or is no model file"),
    "a prior": (encode_tensors(read_prior("demo")), "no model file; `fogward train`"),
    "a changed array": (CONTENT[:-1] + b"?", "checksum does not match"),
    "a changed class": (described(signed=False, benign=["attack"]), "checksum does not match"),
    "newer": (described(format_version=2), "has format 2, .* upgrade Fogward"),
    "a newer step": (described(steps=["whiten"]), "'whiten': upgrade Fogward"),
    "a path for a name": (described(detector="../mode"), "damaged: detector"),
    "a stray class": (described(benign=["normal"]), "benign class is not among"),
    "no benign class": (described(benign=[]), "both a benign class and an attack"),
    "no attack": (described(benign=["benign", "attack"]), "both a benign class and an attack"),
    "misfit steps": (
        model_bytes(replace(MODEL, steps=(Select(np.array([3])),))),
        "does not fit its columns",
    ),
    "a step that multiplies rows": (
        model_bytes(replace(MODEL, steps=(Affine(np.ones((9, 1, 1)), np.ones((9, 1))),))),
        "does not fit its columns",
    ),
}


@pytest.mark.parametrize(("content", "cause"), REFUSED.values(), ids=REFUSED)
def test_a_bad_file_is_refused_by_name_and_cause(tmp_path, content, cause):
    (path := tmp_path / "bad.safetensors").write_bytes(content)
    with pytest.raises(InputError, match=rf"bad\.safetensors: .*{cause}"):
        read_model(path)


def test_no_flipped_bit_gives_another_model():
    for place in range(len(CONTENT)):
        damaged = bytearray(CONTENT)
        damaged[place] ^= 1 << place % 8
        with pytest.raises(InputError):
            parse_model(bytes(damaged))


def test_an_oversized_or_missing_file_is_refused(tmp_path):
    with (path := tmp_path / "huge").open("wb") as file:
        file.truncate(2**40)
    with pytest.raises(InputError, match="at most 64 MiB"):
        read_model(path)
    with pytest.raises(InputError, match=r"absent: No such file"):
        read_model(tmp_path / "absent")


def test_a_description_that_would_swell_is_neither_written_nor_parsed():
    swelling = "[" + "[]," * 2**21 + "0]"
    header = json.dumps({"__metadata__": {"fogward_model": swelling}}).encode()
    with pytest.raises(InputError, match="names and notes take over 4 MiB"):
        parse_model(len(header).to_bytes(8, "little") + header)
    with pytest.raises(InputError, match="names and notes take over 4 MiB"):
        model_bytes(replace(MODEL, notes={"long": swelling}))
