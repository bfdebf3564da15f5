"""The fleet's revocation list: an X.509 CRL that only the CA can sign, and that only grows."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple, Self

from fogward_core.errors import InputError
from fogward_proto.pki.crypto import ec, hashes, serialization, x509

LIST_FILE = "crl.pem"
MAX_REVOKED = 4096
MAX_LIST_BYTES = 2**20

# A Pi has no battery for its clock, so a list holds at any date. Its number says which is newer.
_FROM, _UNTIL = datetime(1970, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, tzinfo=UTC)
# An entry's KeyId, as a DER UTF8String. The arc 2.25 is for UUIDs, and needs no registration.
_KEY_ID = "2.25.104920741730385411893260485513297130471"
_NUMBERED_NAME = re.compile(r"key-([0-9]+)\.[^.]+\.[^.]+\.fogward\.invalid")


class RevokedKeyError(InputError):
    """The error for a key of this fleet that is on the revocation list."""


class KeyId(NamedTuple):
    """The name and number of a key.

    The keys of one name are numbered from 1, and are revoked from the oldest on.
    """

    name: str
    number: int

    @classmethod
    def of(cls, certificate: x509.Certificate) -> Self:
        """Reads it from a certificate that the fleet's CA signed."""
        (name,) = certificate.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)
        hosts = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        found = map(_NUMBERED_NAME.fullmatch, hosts.get_values_for_type(x509.DNSName))
        return cls(str(name.value), max((int(each[1]) for each in found if each), default=1))

    def __str__(self) -> str:
        return f"key {self.number} of {self.name}"


class RevokedKey(NamedTuple):
    """One entry of the revocation list."""

    key: KeyId
    serial: int
    date: datetime
    compromised: bool  # or else retired after a renewal


@dataclass(frozen=True, slots=True)
class Revocations:
    """A revocation list whose signature was checked. The default is an empty one.

    As a list only grows, its length is its `number`, and the longer of two is the newer. Its `era`
    counts the keys that were revoked as compromised.
    """

    entries: tuple[RevokedKey, ...] = ()
    pem: bytes = field(default=b"", repr=False)
    _first_good: dict[str, int] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def parse(cls, pem: bytes, authority: x509.Certificate) -> Self:
        if len(pem) > MAX_LIST_BYTES:
            raise InputError(f"a revocation list has at most {MAX_LIST_BYTES:,} bytes")
        try:
            signed = x509.load_pem_x509_crl(pem)
        except (ValueError, x509.InvalidVersion):
            raise InputError("the revocation list is not a PEM CRL") from None
        key = authority.public_key()
        if not (isinstance(key, ec.EllipticCurvePublicKey) and signed.is_signature_valid(key)):
            raise InputError("the revocation list is not from this fleet's CA")
        try:
            entries = tuple(sorted(map(_entry, signed)))
        except (ValueError, x509.ExtensionNotFound):
            raise InputError("the revocation list was not made by `fogward revoke`") from None
        first_good = {each.key.name: each.key.number + 1 for each in entries}
        return cls(entries, signed.public_bytes(serialization.Encoding.PEM), first_good)

    @classmethod
    def read(cls, path: Path, authority: x509.Certificate) -> Self:
        """Reads a list from a file. Without the file, nothing is revoked."""
        try:
            with path.open("rb") as file:
                return cls.parse(file.read(MAX_LIST_BYTES + 1), authority)
        except (FileNotFoundError, NotADirectoryError):
            return cls()
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    @classmethod
    def sign(
        cls,
        entries: Iterable[RevokedKey],
        authority: x509.Certificate,
        key: ec.EllipticCurvePrivateKey,
    ) -> Self:
        revoked = [_revoked_certificate(each) for each in entries]
        if len(revoked) > MAX_REVOKED:
            raise InputError(f"a list holds at most {MAX_REVOKED:,} keys: make a new fleet")
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(key.public_key())
        draft = (
            x509.CertificateRevocationListBuilder(revoked_certificates=revoked)
            .issuer_name(authority.subject)
            .last_update(_FROM)
            .next_update(_UNTIL)
            .add_extension(issuer, critical=False)
            .add_extension(x509.CRLNumber(len(revoked)), critical=False)
        )
        pem = draft.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
        return cls.parse(pem, authority)

    @property
    def number(self) -> int:
        return len(self.entries)

    @property
    def era(self) -> int:
        return sum(each.compromised for each in self.entries)

    def first_good(self, name: str) -> int:
        """The number of this name's oldest key that is not revoked, whether issued yet or not."""
        return self._first_good.get(name, 1)

    def __contains__(self, certificate: x509.Certificate) -> bool:
        name, number = KeyId.of(certificate)
        return number < self.first_good(name)

    def check(self, certificate: x509.Certificate) -> None:
        if certificate in self:
            raise RevokedKeyError(f"{KeyId.of(certificate)} is revoked")

    def newest(self, other: Self) -> Self:
        """Returns the newer of two lists.

        Raises InputError for a longer list that would make a revoked key good again.
        """
        if other.number <= self.number:
            return self
        if lacking := {each.key for each in self.entries} - {each.key for each in other.entries}:
            raise InputError(
                f"revocation list {other.number} lacks {min(lacking)}, so it comes from another "
                "copy of the CA: `fogward revoke --fleet` joins the two"
            )
        return other


def _entry(revoked: x509.RevokedCertificate) -> RevokedKey:
    reason = revoked.extensions.get_extension_for_class(x509.CRLReason).value.reason
    key_id = revoked.extensions.get_extension_for_oid(x509.ObjectIdentifier(_KEY_ID)).value
    name, number = key_id.public_bytes()[2:].decode().split("/")
    compromised = reason is x509.ReasonFlags.key_compromise
    key = KeyId(name, int(number))
    return RevokedKey(key, revoked.serial_number, revoked.revocation_date_utc, compromised)


def _revoked_certificate(entry: RevokedKey) -> x509.RevokedCertificate:
    text = f"{entry.key.name}/{entry.key.number}".encode()
    der = bytes([0x0C, len(text)]) + text
    key_id = x509.UnrecognizedExtension(x509.ObjectIdentifier(_KEY_ID), der)
    reason = x509.ReasonFlags.key_compromise if entry.compromised else x509.ReasonFlags.superseded
    return (
        x509.RevokedCertificateBuilder(entry.serial, entry.date)
        .add_extension(x509.CRLReason(reason), critical=False)
        .add_extension(key_id, critical=False)
        .build()
    )
