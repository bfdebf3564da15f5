import dataclasses
import json
from contextlib import suppress
from datetime import timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fogward_core.base.tensors import decode_tensors
from fogward_core.errors import InputError
from fogward_core.federation.gossip.summary import Summary, Version
from fogward_proto.pki import certificates
from fogward_proto.pki.authority import create_fleet
from fogward_proto.pki.identity import Identity
from fogward_proto.pki.sealing import MAX_SEALED_BYTES, seal, unseal

TENSORS = {"view": np.arange(6.0).reshape(2, 3).T, "scalar": np.array(7)}
SUMMARY = Summary("node-1", Version(2, 2**64 - 1), "pooled/features-1", TENSORS)


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    return {holder.name: Identity.load(folder / holder.name) for holder in create_fleet(folder, 2)}


def content(summary):
    tensors = {name: tensor.tolist() for name, tensor in summary.tensors.items()}
    return summary.origin, summary.version, summary.basis, tensors


def test_a_seal_keeps_the_summary_whole(fleet):
    sealed = seal(SUMMARY, fleet["node-1"]).sealed
    opened = unseal(sealed, fleet["node-2"].authority)
    assert (content(opened), opened.sealed) == (content(SUMMARY), sealed)


def test_an_operator_signs_corrections(fleet):
    corrections = dataclasses.replace(SUMMARY, origin="operator@node-1")
    opened = unseal(seal(corrections, fleet["operator"]).sealed, fleet["node-2"].authority)
    assert content(opened) == content(corrections)


@pytest.mark.parametrize(
    ("signer", "origin"),
    [
        ("node-2", "node-1"),
        ("generator", "generator"),
        ("node-1", "operator@node-1"),
        ("generator", "operator@node-1"),
        ("operator", "node-1"),
        ("operator", "operator"),
        ("operator", "operator@"),
        ("operator", "operator@no name"),
    ],
)
def test_a_node_signs_only_in_its_own_name_and_an_operator_only_corrections(fleet, signer, origin):
    sealed = seal(dataclasses.replace(SUMMARY, origin=origin), fleet[signer]).sealed
    with pytest.raises(InputError, match=f"{signer} signed for"):
        unseal(sealed, fleet[signer].authority)


def test_an_expired_key_signs_nothing(fleet, monkeypatch):
    monkeypatch.setattr(certificates, "KEY_LIFETIME", timedelta(days=-1))
    authority = certificates.CertifiedKey.new_authority()
    old = authority.issue(fleet["node-1"].holder)
    signer = dataclasses.replace(fleet["node-1"], certificate=old.certificate, key=old.key)
    with pytest.raises(InputError, match="expired"):
        unseal(seal(SUMMARY, signer).sealed, authority.certificate)


def test_a_huge_summary_is_refused_unread(fleet):
    with pytest.raises(InputError, match="over the limit"):
        unseal(bytes(MAX_SEALED_BYTES + 1), fleet["node-1"].authority)


def test_a_relay_cannot_pad_a_seal(fleet):
    padded = seal(SUMMARY, fleet["node-1"]).sealed + b"\x7a\x00" * 3000  # the unknown field 15
    with pytest.raises(InputError, match="summary of node-1 is padded"):
        unseal(padded, fleet["node-2"].authority)


@pytest.mark.filterwarnings("ignore::cryptography.utils.CryptographyDeprecationWarning")
@settings(max_examples=500, deadline=None)
@given(at=st.integers(0, 1000), cut=st.integers(0, 2), patch=st.binary(max_size=2))
def test_damage_is_refused_or_changes_nothing(fleet, at, cut, patch):
    whole = seal(SUMMARY, fleet["node-1"]).sealed
    with suppress(InputError):
        opened = unseal(whole[:at] + patch + whole[at + cut :], fleet["node-1"].authority)
        assert content(opened) == content(SUMMARY)


@pytest.mark.parametrize(
    ("dtype", "shape", "size"),
    [("BF16", [1], 2), ("F32", [2**40], 4), ("U8", [1] * 100, 1), ("U8", [0, 2**63], 0)],
)
def test_tensors_that_numpy_cannot_hold_are_refused(dtype, shape, size):
    header = json.dumps({"x": {"dtype": dtype, "shape": shape, "data_offsets": [0, size]}}).encode()
    with pytest.raises(InputError):
        decode_tensors(len(header).to_bytes(8, "little") + header + bytes(size))
