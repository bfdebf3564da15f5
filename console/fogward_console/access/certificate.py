"""The console's TLS certificate: the operator's own, or a self-signed one."""

import ssl
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from fogward_core.errors import InputError
from fogward_proto.pki.certificates import general_name
from fogward_proto.runtime.files import write_atomically

LIFETIME = timedelta(days=820)  # Apple's devices refuse more than 825
RENEW_BEFORE = timedelta(days=90)


def tls_context(certificate: Path, key: Path | None) -> ssl.SSLContext:
    def refuse_passphrase() -> str:  # or OpenSSL would ask on the terminal
        raise InputError(f"{key or certificate} has a passphrase; the console needs it without")

    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    files = f"{certificate} and {key}" if key else certificate
    try:
        context.load_cert_chain(certificate, key, refuse_passphrase)
    except ssl.SSLError:
        raise InputError(
            f"cannot use {files}: --cert and --key must be a certificate and its own key, in PEM"
        ) from None
    except OSError as error:
        raise InputError(f"cannot read {files}: {error.strerror}") from None
    return context


def names_in(certificate: Path) -> list[str]:
    """Returns the host names and addresses that a certificate is for."""
    try:
        names = _read(certificate).extensions.get_extension_for_class(x509.SubjectAlternativeName)
    except (x509.ExtensionNotFound, ValueError):
        return []
    return [str(each.value) for each in names.value]


def fingerprint(certificate: Path) -> str:
    return _read(certificate).fingerprint(hashes.SHA256()).hex(":").upper()


def keep_self_signed(file: Path, hosts: Sequence[str]) -> None:
    """Writes a certificate with its key, unless the file has one that lasts.

    It is not renewed for new `hosts`, as every browser would then warn again.
    """
    now = datetime.now(UTC)
    with suppress(FileNotFoundError, ValueError, InputError):
        tls_context(file, None)
        if _read(file).not_valid_after_utc > now + RENEW_BEFORE:
            return
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "Fogward console")])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + LIFETIME)
        .add_extension(x509.SubjectAlternativeName(map(general_name, hosts)), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    write_atomically(file, certificate.public_bytes(pem) + private)


def _read(certificate: Path) -> x509.Certificate:
    return x509.load_pem_x509_certificate(certificate.read_bytes())
