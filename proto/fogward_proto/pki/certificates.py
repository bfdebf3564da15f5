"""What goes into the fleet's certificates."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from typing import Self

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from fogward_proto.pki.identity import KeyHolder, Role

# A Pi has no battery for its clock, and may wake up in 1970.
VALID_FROM = datetime(1970, 1, 1, tzinfo=UTC)
CA_LIFETIME = timedelta(days=30 * 365)
KEY_LIFETIME = timedelta(days=10 * 365)

_CLIENT, _SERVER = ExtendedKeyUsageOID.CLIENT_AUTH, ExtendedKeyUsageOID.SERVER_AUTH
_PURPOSES = {
    Role.NODE: [_CLIENT, _SERVER],
    Role.AGGREGATOR: [_CLIENT, _SERVER],
    Role.TEACHER: [_CLIENT],
    Role.OPERATOR: [_CLIENT],
    Role.BROKER: [_SERVER],
}


@dataclass(frozen=True, slots=True)
class CertifiedKey:
    """A private key with its certificate: the CA's own, or one that the CA issued."""

    certificate: x509.Certificate
    key: ec.EllipticCurvePrivateKey

    @classmethod
    def new_authority(cls) -> Self:
        key = ec.generate_private_key(ec.SECP256R1())
        title = f"Fogward fleet {secrets.token_hex(4)}"
        subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, title)])
        draft = _draft(subject, key, CA_LIFETIME, is_authority=True).issuer_name(subject)
        return cls(draft.sign(key, hashes.SHA256()), key)

    def issue(self, holder: KeyHolder, hosts: Sequence[str] = (), number: int = 1) -> Self:
        """Makes the holder's key of this `number`, signed by this CA.

        `hosts` are for a server that stock clients check by its address.
        """
        key = ec.generate_private_key(ec.SECP256R1())
        role = x509.NameAttribute(NameOID.ORGANIZATIONAL_UNIT_NAME, holder.role.value)
        subject = x509.Name([role, x509.NameAttribute(NameOID.COMMON_NAME, holder.name)])
        own = [holder.tls_name_from(each + 1) for each in range(number)]
        names = [general_name(host) for host in (*own, *hosts)]
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self.key.public_key())
        draft = (
            _draft(subject, key, KEY_LIFETIME, is_authority=False)
            .issuer_name(self.certificate.subject)
            .add_extension(issuer, critical=False)
            .add_extension(x509.ExtendedKeyUsage(_PURPOSES[holder.role]), critical=False)
            .add_extension(x509.SubjectAlternativeName(names), critical=False)
        )
        return type(self)(draft.sign(self.key, hashes.SHA256()), key)


def covers(certificate: x509.Certificate, host: str) -> bool:
    """Returns whether the certificate is valid for this host name or address."""
    names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    return general_name(host) in names


def hosts_of(certificate: x509.Certificate) -> list[str]:
    """Returns the `hosts` that the certificate was issued with."""
    names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    own = KeyHolder.of(certificate).tls_name
    return [str(each.value) for each in names if not str(each.value).endswith(own)]


def general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(host))
    except ValueError:
        return x509.DNSName(host.lower())


def _draft(
    subject: x509.Name, key: ec.EllipticCurvePrivateKey, lifetime: timedelta, *, is_authority: bool
) -> x509.CertificateBuilder:
    usage = x509.KeyUsage(
        digital_signature=not is_authority,
        key_cert_sign=is_authority,
        crl_sign=is_authority,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    constraints = x509.BasicConstraints(ca=is_authority, path_length=0 if is_authority else None)
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(VALID_FROM)
        .not_valid_after(datetime.now(UTC) + lifetime)
        .add_extension(constraints, critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )
