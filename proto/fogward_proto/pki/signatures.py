"""Signatures that travel with their certificate, so that anyone in the fleet can check them.

The same key signs TLS handshakes, so each message must say what it is for.
"""

from __future__ import annotations

from fogward_core.errors import InputError
from fogward_proto.pki.crypto import ec, exceptions, hashes, serialization, x509
from fogward_proto.pki.identity import Identity, KeyHolder, verify_certificate
from fogward_proto.pki.revocations import Revocations
from fogward_proto.v1.aggregation_pb2 import RoundKey
from fogward_proto.v1.gossip_pb2 import SealedSummary


def sign(carrier: RoundKey | SealedSummary, message: bytes, identity: Identity) -> None:
    """Puts a signature of `message`, and the signer's certificate, into `carrier`."""
    carrier.signature = identity.key.sign(message, ec.ECDSA(hashes.SHA256()))
    carrier.certificate = identity.certificate.public_bytes(serialization.Encoding.DER)


def verify(
    carrier: RoundKey | SealedSummary,
    message: bytes,
    authority: x509.Certificate,
    revocations: Revocations | None,
    title: str,
) -> KeyHolder:
    """Returns who signed `message`, or raises InputError unless it was a key of this fleet.

    The error calls the message `title`.
    """
    try:
        certificate = x509.load_der_x509_certificate(carrier.certificate)
    except (ValueError, x509.InvalidVersion):
        raise InputError(f"{title} carries no readable certificate") from None
    holder = verify_certificate(certificate, authority)
    key = certificate.public_key()
    if not isinstance(key, ec.EllipticCurvePublicKey):
        raise InputError(f"the key of {holder.name} is not an elliptic-curve key")
    try:
        key.verify(carrier.signature, message, ec.ECDSA(hashes.SHA256()))
    except exceptions.InvalidSignature:
        raise InputError(f"the signature of {holder.name} does not match {title}") from None
    if revocations:
        revocations.check(certificate)
    return holder
