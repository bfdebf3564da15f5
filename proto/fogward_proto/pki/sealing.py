"""Summaries signed by their origin, so that whoever relays one cannot change it."""

from __future__ import annotations

from dataclasses import replace

from google.protobuf.message import DecodeError

from fogward_core.base.teachers import is_corrections
from fogward_core.base.tensors import decode_tensors, encode_tensors
from fogward_core.errors import InputError
from fogward_core.federation.gossip.summary import Summary, Version
from fogward_proto.pki.crypto import x509
from fogward_proto.pki.identity import Identity, KeyHolder, Role
from fogward_proto.pki.revocations import Revocations
from fogward_proto.pki.signatures import sign, verify
from fogward_proto.runtime.names import is_name
from fogward_proto.v1 import gossip_pb2 as wire

MAX_SEALED_BYTES = 2**20
MAX_ENVELOPE_BYTES = 4096  # of a seal, beside its arrays and its certificate

_PURPOSE = b"fogward.v1.SummaryBody\0"


def encode_summary(summary: Summary) -> bytes:
    return wire.SummaryBody(
        origin=summary.origin,
        version=wire.Version(**summary.version._asdict()),
        basis=summary.basis,
        tensors=encode_tensors(summary.tensors),
    ).SerializeToString()


def decode_summary(encoded: bytes) -> Summary:
    try:
        body = wire.SummaryBody.FromString(encoded)
    except DecodeError:
        raise InputError("not a summary in protobuf") from None
    version = Version(body.version.incarnation, body.version.counter)
    return Summary(body.origin, version, body.basis, decode_tensors(body.tensors))


def seal(summary: Summary, identity: Identity) -> Summary:
    """Returns the summary with its signed encoding in `sealed`."""
    envelope = wire.SealedSummary(body=encode_summary(summary))
    sign(envelope, _PURPOSE + envelope.body, identity)
    return replace(summary, sealed=envelope.SerializeToString())


def unseal(
    sealed: bytes, authority: x509.Certificate, revocations: Revocations | None = None
) -> Summary:
    """Checks the signature of a sealed summary, and returns the summary.

    It raises InputError unless a node of this fleet signed in its own name, or an operator of this
    fleet signed corrections. The error is a RevokedKeyError if the key is among `revocations`.
    """
    if len(sealed) > MAX_SEALED_BYTES:
        raise InputError(f"{len(sealed):,} bytes are over the limit of {MAX_SEALED_BYTES:,}")
    try:
        envelope = wire.SealedSummary.FromString(sealed)
    except DecodeError:
        raise InputError("not a sealed summary in protobuf") from None
    signer = verify(envelope, _PURPOSE + envelope.body, authority, revocations, "the summary")
    summary = decode_summary(envelope.body)
    if not _may_sign(signer, summary.origin):
        raise InputError(f"the {signer.role} {signer.name} signed for {summary.origin[:80]!r}")
    # Protobuf skips unknown fields, so a relay could swell any seal that the fleet then passes on.
    content = len(envelope.certificate) + sum(each.nbytes for each in summary.tensors.values())
    if len(sealed) - content > MAX_ENVELOPE_BYTES:
        raise InputError(f"the summary of {summary.origin} is padded to {len(sealed):,} bytes")
    return replace(summary, sealed=sealed)


def signed_by(sealed: bytes) -> x509.Certificate:
    """Returns the certificate in a seal, unchecked. It is for seals made or verified here."""
    return x509.load_der_x509_certificate(wire.SealedSummary.FromString(sealed).certificate)


def _may_sign(signer: KeyHolder, origin: str) -> bool:
    if is_corrections(origin):
        return signer.role is Role.OPERATOR and is_name(origin.partition("@")[2])
    return signer == (origin, Role.NODE)
