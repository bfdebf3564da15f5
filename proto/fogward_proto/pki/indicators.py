"""Statements about indicators, signed by an operator so that no node can make or change one."""

import hashlib

from google.protobuf.message import DecodeError

from fogward_core.base.shareable import is_well_formed
from fogward_core.errors import InputError
from fogward_core.federation.gossip.indicators import ID_BYTES, MAX_LIFETIME, Statement
from fogward_proto.pki.crypto import x509
from fogward_proto.pki.identity import Identity, Role
from fogward_proto.pki.revocations import KeyId, Revocations, RevokedKeyError
from fogward_proto.pki.signatures import sign, verify
from fogward_proto.runtime.names import is_name
from fogward_proto.v1 import gossip_pb2 as wire

MAX_SEALED_BYTES = 2048

_PURPOSE = b"fogward.v1.IndicatorBody\0"


def seal_statement(
    operator: Identity, destination: str, kind: str, at: float, until: float, withdraws: bytes = b""
) -> bytes:
    body = wire.IndicatorBody(
        destination=destination,
        kind=kind,
        operator=operator.name,
        at=at,
        until=until,
        withdraws=withdraws,
    )
    envelope = wire.SealedSummary(body=body.SerializeToString())
    sign(envelope, _PURPOSE + envelope.body, operator)
    return envelope.SerializeToString()


def unseal_statement(sealed: bytes, reader: Identity) -> Statement:
    """Returns a statement, or raises InputError unless an operator of this fleet made it."""
    if len(sealed) > MAX_SEALED_BYTES:
        raise InputError(f"{len(sealed):,} bytes are over the limit of {MAX_SEALED_BYTES:,}")
    try:
        envelope = wire.SealedSummary.FromString(sealed)
        body = wire.IndicatorBody.FromString(envelope.body)
    except DecodeError:
        raise InputError("not an indicator in protobuf") from None
    signer = verify(envelope, _PURPOSE + envelope.body, reader.authority, None, "the indicator")
    if signer != (body.operator, Role.OPERATOR):
        raise InputError(f"the {signer.role} {signer.name} signed an indicator; only operators may")
    if not (is_well_formed(body.destination) and is_name(body.kind)):
        raise InputError(f"{body.destination[:80]!r} is not a public address or a domain")
    if not 0 < body.until - body.at <= MAX_LIFETIME + 1 or len(body.withdraws) not in (0, ID_BYTES):
        raise InputError(f"the indicator {body.destination} has an impossible lifetime or id")
    # Of the body alone, as anybody can turn an ECDSA signature into another valid one.
    id_ = hashlib.sha256(envelope.body).digest()[:ID_BYTES]
    about = body.destination, body.kind, body.operator, body.at, body.until, body.withdraws
    if is_revoked(statement := Statement(id_, *about, sealed), reader.revocations):
        raise RevokedKeyError(f"the key of {signer.name} that signed the indicator is revoked")
    return statement


def is_revoked(statement: Statement, revocations: Revocations) -> bool:
    """Whether its key is revoked. A key that was only retired keeps what it had signed by then."""
    if revocations.first_good(statement.operator) == 1:
        return False
    certificate = wire.SealedSummary.FromString(statement.sealed).certificate
    key = KeyId.of(x509.load_der_x509_certificate(certificate))
    return any(
        each.compromised or statement.at >= each.date.timestamp() + 1  # the list has whole seconds
        for each in revocations.entries
        if each.key.name == key.name and each.key.number >= key.number
    )
