"""A key of the fleet, and what a certificate says about its holder."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple, Self

from fogward_core.errors import InputError
from fogward_proto.pki.crypto import ec, exceptions, serialization, x509
from fogward_proto.pki.revocations import LIST_FILE, Revocations
from fogward_proto.runtime.names import check_name

CA_FILE, CERTIFICATE_FILE, KEY_FILE = "ca.pem", "cert.pem", "key.pem"


class Role(StrEnum):
    """What the holder of a key is in the fleet, which decides what it may do."""

    NODE = "node"
    TEACHER = "teacher"
    AGGREGATOR = "aggregator"
    OPERATOR = "operator"
    BROKER = "broker"


class KeyHolder(NamedTuple):
    """The name and role of a key: its certificate's common name and organisational unit."""

    name: str
    role: Role

    @classmethod
    def of(cls, certificate: x509.Certificate) -> Self:
        try:
            attributes = certificate.subject.get_attributes_for_oid
            (name,) = attributes(x509.NameOID.COMMON_NAME)
            (role,) = attributes(x509.NameOID.ORGANIZATIONAL_UNIT_NAME)
            return cls(check_name(str(name.value)), Role(str(role.value)))
        except (ValueError, TypeError, KeyError):
            raise InputError("the certificate does not carry one name and one role") from None

    @property
    def tls_name(self) -> str:
        """The name and role as a DNS name, so that TLS itself checks who answers at any address."""
        return f"{self.name}.{self.role}.fogward.invalid"

    def tls_name_from(self, number: int) -> str:
        """A name that only this holder's keys from `number` on carry.

        A client that asks for this name has TLS itself refuse the earlier keys.
        """
        return self.tls_name if number == 1 else f"key-{number}.{self.tls_name}"


@dataclass(frozen=True, slots=True)
class Identity:
    """A process's key, certificate, CA and revocation list, from a folder of `fogward init`."""

    folder: Path
    holder: KeyHolder
    authority: x509.Certificate
    certificate: x509.Certificate
    key: ec.EllipticCurvePrivateKey
    revocations: Revocations = field(default_factory=Revocations)

    @classmethod
    def load(cls, folder: Path) -> Self:
        authority = read_certificate(folder / CA_FILE)
        certificate = read_certificate(folder / CERTIFICATE_FILE)
        key = read_key(folder / KEY_FILE, certificate)
        try:
            holder = verify_certificate(certificate, authority)
        except InputError as error:
            raise InputError(f"{folder / CERTIFICATE_FILE}: {error}") from None
        revocations = Revocations.read(folder / LIST_FILE, authority)
        return cls(folder, holder, authority, certificate, key, revocations)

    @property
    def name(self) -> str:
        return self.holder.name

    @property
    def role(self) -> Role:
        return self.holder.role


def verify_certificate(certificate: x509.Certificate, authority: x509.Certificate) -> KeyHolder:
    """Returns the holder, or raises InputError if the certificate is expired or not this CA's."""
    try:
        certificate.verify_directly_issued_by(authority)
    except (ValueError, TypeError, exceptions.InvalidSignature, exceptions.UnsupportedAlgorithm):
        raise InputError("the certificate is not from this fleet's CA") from None
    if expired := why_expired(certificate):
        raise InputError(expired)
    return KeyHolder.of(certificate)


def why_expired(certificate: x509.Certificate) -> str | None:
    if datetime.now(UTC) > certificate.not_valid_after_utc:
        return f"the certificate expired on {certificate.not_valid_after_utc:%Y-%m-%d}"
    return None


def read_certificate(path: Path) -> x509.Certificate:
    pem = _read(path)
    try:
        return x509.load_pem_x509_certificate(pem)
    except (ValueError, x509.InvalidVersion):
        raise InputError(f"{path} is not a PEM certificate") from None


def read_key(path: Path, certificate: x509.Certificate) -> ec.EllipticCurvePrivateKey:
    pem = _read(path)
    try:
        key = serialization.load_pem_private_key(pem, password=None)
    except (ValueError, TypeError, exceptions.UnsupportedAlgorithm):
        raise InputError(f"{path} is not an unencrypted PEM key") from None
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise InputError(f"{path} is not an elliptic-curve key")
    try:
        certified = certificate.public_key()
    except (ValueError, exceptions.UnsupportedAlgorithm):
        raise InputError(f"the certificate beside {path} is damaged") from None
    if key.public_key() != certified:
        raise InputError(f"{path} is not the key of the certificate beside it")
    return key


def certificate_pem(certificate: x509.Certificate) -> bytes:
    return certificate.public_bytes(serialization.Encoding.PEM)


def key_pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(
            f"cannot read {path}: {error.strerror}. `fogward init` makes one folder for each key"
        ) from None
