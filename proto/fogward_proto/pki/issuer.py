"""The CA's own folder: its key, a copy of every certificate it issued, and its revocation list."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from cryptography import x509

from fogward_core.errors import InputError
from fogward_proto.pki.certificates import CertifiedKey
from fogward_proto.pki.identity import (
    CERTIFICATE_FILE,
    KEY_FILE,
    KeyHolder,
    certificate_pem,
    read_certificate,
    read_key,
)
from fogward_proto.pki.revocations import LIST_FILE, KeyId, Revocations, RevokedKey
from fogward_proto.runtime.files import write_atomically

MAX_KEYS_PER_NAME = 100  # each is one DNS name longer than the last


class Issuer:
    """The fleet's CA, which issues and revokes keys and records both in its folder."""

    def __init__(self, home: Path) -> None:
        if not (home / KEY_FILE).exists():
            raise InputError(f"this needs the fleet's CA: put {home / KEY_FILE} back first")
        self.certificate = read_certificate(home / CERTIFICATE_FILE)
        self.revocations = Revocations.read(home / LIST_FILE, self.certificate)
        self._key = read_key(home / KEY_FILE, self.certificate)
        self._home = home
        self._copies = home / "issued"

    def issued_to(self, name: str) -> list[x509.Certificate]:
        """Returns the certificates of a name, the oldest first.

        The one in the name's own folder counts too, in case the CA was restored from an older
        backup.
        """
        paths = [*self._copies.glob(f"{name}.*.pem")]
        if (beside := self._home.with_name(name) / CERTIFICATE_FILE).exists():
            paths.append(beside)
        found = {each for each in map(read_certificate, paths) if each != self.certificate}
        return sorted(found, key=KeyId.of)

    def issue(self, holder: KeyHolder, hosts: Sequence[str]) -> CertifiedKey:
        """Makes the holder's next key. Its copy is saved first, so that it can be revoked."""
        following = [KeyId.of(each).number + 1 for each in self.issued_to(holder.name)]
        number = max([self.revocations.first_good(holder.name), *following])
        if number > MAX_KEYS_PER_NAME:
            raise InputError(f"{holder.name} has had {MAX_KEYS_PER_NAME} keys: use another name")
        issued = CertifiedKey(self.certificate, self._key).issue(holder, hosts, number)
        self._copies.mkdir(exist_ok=True)
        copy = self._copies / f"{holder.name}.{number}.pem"
        write_atomically(copy, certificate_pem(issued.certificate), 0o644)
        return issued

    def revoke(self, entries: Iterable[RevokedKey]) -> None:
        """Adds keys to the list. A key that is on the list already keeps its entry."""
        held = {each.serial: each for each in self.revocations.entries}
        joined = {each.serial: each for each in entries} | held
        if len(joined) > len(held):
            self.revocations = Revocations.sign(joined.values(), self.certificate, self._key)
            write_atomically(self._home / LIST_FILE, self.revocations.pem, 0o644)
