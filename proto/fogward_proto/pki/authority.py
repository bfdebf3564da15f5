"""The folder that holds a fleet's CA and keys, and what `init`, `renew` and `revoke` do to it."""

import fcntl
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509

from fogward_core.errors import InputError
from fogward_proto.pki.acl import mosquitto_acl
from fogward_proto.pki.certificates import CertifiedKey, hosts_of
from fogward_proto.pki.identity import (
    CA_FILE,
    CERTIFICATE_FILE,
    KEY_FILE,
    KeyHolder,
    Role,
    certificate_pem,
    key_pem,
    read_certificate,
)
from fogward_proto.pki.issuer import Issuer
from fogward_proto.pki.revocations import LIST_FILE, KeyId, Revocations, RevokedKey
from fogward_proto.runtime.files import sync_folder, write_atomically
from fogward_proto.runtime.names import check_host, check_name, is_name

CA_FOLDER, BROKER = "ca", "broker"
TEACHERS = ("generator",)
OPERATORS = ("operator",)
BROKER_HOSTS = ("mosquitto", "localhost")


def node_names(count: int) -> list[str]:
    return [f"node-{number}" for number in range(1, count + 1)]


def create_fleet(
    folder: Path,
    nodes: int | Sequence[str],
    *,
    teachers: Sequence[str] = TEACHERS,
    operators: Sequence[str] = OPERATORS,
    aggregators: Sequence[str] = (),
    broker_hosts: Sequence[str] = BROKER_HOSTS,
) -> list[KeyHolder]:
    """Make `folder/<name>` for each identity that is missing, and return those made.

    No key is ever replaced, and each folder appears whole or not at all.
    """
    named = {
        Role.NODE: node_names(nodes) if isinstance(nodes, int) else nodes,
        Role.TEACHER: teachers,
        Role.OPERATOR: operators,
        Role.AGGREGATOR: aggregators,
        Role.BROKER: [BROKER],
    }
    wanted = [KeyHolder(check_name(name), role) for role, names in named.items() for name in names]
    hosts = [check_host(host) for host in broker_hosts]
    with _locked(folder, create=True):
        present = _holders(folder)
        if missing := _missing(wanted, list(present)):
            issuer = _issuer(folder, is_new=not present)
            for holder in missing:
                _require_empty(home := folder / holder.name)
                issued = issuer.issue(holder, hosts if holder.role is Role.BROKER else ())
                _write_identity(home, issued, issuer.certificate, issuer.revocations)
        _write_acl(folder)
    return missing


def renew(folder: Path, names: Sequence[str]) -> list[x509.Certificate]:
    """Puts a new key in each name's folder. The old one stays good until it is revoked."""
    with _locked(folder):
        issuer, renewed = Issuer(folder / CA_FOLDER), []
        for name, (*_, last) in _keys_of(names, issuer).items():
            issued, home = issuer.issue(KeyHolder.of(last), hosts_of(last)), folder / name
            if home.is_dir():  # in place, because a running process may have the folder mounted
                _write_files(home, issued, issuer.certificate, issuer.revocations)
            else:
                _write_identity(home, issued, issuer.certificate, issuer.revocations)
            renewed.append(issued.certificate)
        _write_acl(folder)
    return renewed


def revoke(
    folder: Path, names: Sequence[str], *, only_old: bool = False, heard: Sequence[RevokedKey] = ()
) -> Revocations:
    """Revokes all keys of these names as compromised, or retires all but the newest of each.

    `heard` is what running nodes hold, which a CA that was restored from a backup may lack.
    """
    with _locked(folder):
        issuer, now, entries = Issuer(folder / CA_FOLDER), datetime.now(UTC), []
        for name, keys in _keys_of(names, issuer).items():
            if only_old and len(keys) == 1:
                raise InputError(f"{name} has no old key: `fogward renew {name}` comes first")
            entries += [
                RevokedKey(KeyId.of(each), each.serial_number, now, compromised=not only_old)
                for each in (keys[:-1] if only_old else keys)
            ]
        issuer.revoke([*entries, *heard])
        for holder in _holders(folder):
            _write_if_changed(folder / holder.name / LIST_FILE, issuer.revocations.pem, 0o644)
        _write_acl(folder)
    return issuer.revocations


@contextmanager
def _locked(folder: Path, create: bool = False) -> Iterator[None]:
    """Holds the folder's lock, and turns an OSError into an InputError."""
    try:
        if create:
            folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)
    except OSError as error:
        verb = "make" if create else "change"
        raise InputError(f"cannot {verb} keys in {folder}: {error}") from None


def _keys_of(names: Sequence[str], issuer: Issuer) -> dict[str, list[x509.Certificate]]:
    keys = {name: issuer.issued_to(check_name(name)) for name in names}
    if unknown := [name for name in keys if not keys[name]]:
        raise InputError(f"this fleet's CA has issued no key to {unknown[0]}")
    return keys


def _holders(folder: Path) -> dict[KeyHolder, x509.Certificate]:
    holders = {}
    for path in sorted(folder.glob(f"*/{CERTIFICATE_FILE}")):
        name = path.parent.name
        if name != CA_FOLDER and is_name(name):
            holder = KeyHolder.of(certificate := read_certificate(path))
            if holder.name != name:
                raise InputError(f"{path} belongs to {holder.name}: move it out of {folder}")
            holders[holder] = certificate
    return holders


def _missing(wanted: list[KeyHolder], present: list[KeyHolder]) -> list[KeyHolder]:
    roles = dict(present)
    for name, role in wanted:
        if name == CA_FOLDER:
            raise InputError(f"the name {name} is kept for the fleet's CA: choose another")
        if roles.setdefault(name, role) is not role:
            raise InputError(f"{name} cannot have both the roles {roles[name]} and {role}")
    return [holder for holder in dict.fromkeys(wanted) if holder not in present]


def _issuer(folder: Path, is_new: bool) -> Issuer:
    home = folder / CA_FOLDER
    if is_new and not _holds_files(home):
        own = CertifiedKey.new_authority()
        # An empty list, as Mosquitto does not start without the file that `crlfile` names.
        _write_identity(home, own, own.certificate, Revocations.sign((), own.certificate, own.key))
    return Issuer(home)


def _holds_files(folder: Path) -> bool:
    return folder.is_dir() and any(folder.iterdir())


def _require_empty(home: Path) -> None:
    if _holds_files(home):
        raise InputError(f"{home} holds files but no {CERTIFICATE_FILE}: restore or remove it")


def _write_identity(
    home: Path, issued: CertifiedKey, authority: x509.Certificate, revocations: Revocations
) -> None:
    partial = home.with_name(f".{home.name}.partial")
    if partial.exists():
        shutil.rmtree(partial)
    partial.mkdir(mode=0o700)
    _write_files(partial, issued, authority, revocations)
    partial.rename(home)
    sync_folder(home.parent)


def _write_files(
    home: Path, issued: CertifiedKey, authority: x509.Certificate, revocations: Revocations
) -> None:
    write_atomically(home / KEY_FILE, key_pem(issued.key))
    write_atomically(home / CERTIFICATE_FILE, certificate_pem(issued.certificate), 0o644)
    write_atomically(home / CA_FILE, certificate_pem(authority), 0o644)
    _write_if_changed(home / LIST_FILE, revocations.pem, 0o644)


def _write_acl(folder: Path) -> None:
    """Writes Mosquitto's ACL from the broker's copy of the list, as the CA may be elsewhere."""
    if (home := folder / BROKER).is_dir():
        revoked = Revocations.read(home / LIST_FILE, read_certificate(home / CA_FILE))
        good = [holder for holder, key in _holders(folder).items() if key not in revoked]
        _write_if_changed(home / "acl", mosquitto_acl(good).encode(), 0o600)


def _write_if_changed(path: Path, content: bytes, mode: int) -> None:
    if content != (path.read_bytes() if path.exists() else b""):
        write_atomically(path, content, mode)
