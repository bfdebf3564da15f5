"""The key and the revocation list of a running process, both of which can change under it."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from fogward_core.errors import InputError
from fogward_proto.pki.crypto import hashes, x509
from fogward_proto.pki.identity import (
    CA_FILE,
    CERTIFICATE_FILE,
    KEY_FILE,
    Identity,
    KeyHolder,
    why_expired,
)
from fogward_proto.pki.revocations import LIST_FILE, KeyId, Revocations
from fogward_proto.runtime.files import write_atomically

log = logging.getLogger(__name__)

KEY_POLL_SECONDS = 1.0


class Keyring:
    """The current key and revocation list of a running process.

    It takes up a renewed key from the key folder, and a newer list from there or from a peer, and
    saves the list in the state folder. So read `identity` at each use, and run `watch` once this
    process has locked the state folder. `listeners` are called in the event loop after the key or
    the list has changed.
    """

    def __init__(self, key_folder: Path, state_dir: Path) -> None:
        self._folder = key_folder
        self._seen = self._file_stamps()
        identity = Identity.load(key_folder)
        # Files are named after the CA, so that a node can move to another fleet with its state.
        self.fleet = identity.authority.fingerprint(hashes.SHA256())[:4].hex()
        self._path = state_dir / f"crl-{self.fleet}.pem"
        self._saved = Revocations.read(self._path, identity.authority)
        self.listeners: list[Callable[[], None]] = []
        self._saving = asyncio.Lock()
        self._problems: dict[str, str] = {}
        self.identity = replace(identity, revocations=self._newest(self._saved, identity))

    @property
    def revocations(self) -> Revocations:
        return self.identity.revocations

    @property
    def era(self) -> int:
        """How many keys were revoked as compromised."""
        return self.revocations.era

    @property
    def problem(self) -> str | None:
        """What an operator has to mend, apart from a revoked key."""
        if expired := why_expired(self.identity.certificate):
            return (
                f"{expired}, so the fleet refuses this node: copy a renewed key to {self._folder}"
            )
        return self._problems.get("folder") or self._problems.get("save")

    def caller(self, certificate: x509.Certificate) -> KeyHolder:
        """Returns who makes a gRPC call, or raises RevokedKeyError.

        Ask on every call, as a connection can outlive its key.
        """
        self.revocations.check(certificate)
        return KeyHolder.of(certificate)

    async def take(self, pem: bytes) -> None:
        """Keeps a list if it is newer. Raises InputError for one that cannot be trusted."""
        offered = Revocations.parse(pem, self.identity.authority)
        self._switch_to(replace(self.identity, revocations=self.revocations.newest(offered)))
        await asyncio.shield(self._save())

    async def watch(self) -> None:
        while True:
            self._warn_if_revoked()
            await self.refresh()
            await asyncio.sleep(KEY_POLL_SECONDS)

    async def refresh(self) -> None:
        """Takes up new files in the key folder, once they are whole and belong together."""
        if (seen := self._file_stamps()) != self._seen:
            try:
                self._switch_to(self._reloaded())
                self._seen = seen
                self._problems.pop("folder", None)
            except InputError as error:
                self.warn_once("folder", f"keeping the key in use: {error}")
        await asyncio.shield(self._save())

    def warn_once(self, subject: str, problem: str) -> None:
        """Logs a problem, unless it is the same as the last one under this subject."""
        if self._problems.get(subject) != problem:
            self._problems[subject] = problem
            log.warning("%s", problem)

    def _reloaded(self) -> Identity:
        present, found = self.identity, Identity.load(self._folder)
        if (found.holder, found.authority) != (present.holder, present.authority):
            raise InputError(f"{self._folder} now holds a key of another name, role or fleet")
        revocations = self._newest(self.revocations, found)
        if found.certificate != present.certificate:
            revocations.check(found.certificate)
        return replace(found, revocations=revocations)

    def _newest(self, held: Revocations, found: Identity) -> Revocations:
        try:
            return held.newest(found.revocations)
        except InputError as error:
            self.warn_once("list", f"ignoring {self._folder / LIST_FILE}: {error}")
            return held

    def _switch_to(self, identity: Identity) -> None:
        before, self.identity = self.identity, identity
        renewed = identity.certificate != before.certificate
        if renewed:
            log.info("now using %s", KeyId.of(identity.certificate))
        if news := set(identity.revocations.entries) - set(before.revocations.entries):
            keys = ", ".join(str(each.key) for each in sorted(news)[:10])
            log.info("revocation list %d adds %d: %s", self.revocations.number, len(news), keys)
        if renewed or news:
            self._warn_if_revoked()
            for listener in self.listeners:
                listener()

    def _warn_if_revoked(self) -> None:
        if (certificate := self.identity.certificate) in self.revocations:
            self.warn_once(
                "own key",
                f"our own key is revoked ({KeyId.of(certificate)}): the fleet refuses us, and work "
                f"here goes on alone until a new key from `fogward renew` is in {self._folder}",
            )

    async def _save(self) -> None:
        async with self._saving:
            if (held := self.revocations).number > self._saved.number:
                try:
                    await asyncio.to_thread(write_atomically, self._path, held.pem)
                    self._saved = held
                    self._problems.pop("save", None)
                except OSError as error:
                    self.warn_once("save", f"cannot save {self._path} yet: {error.strerror}")

    def _file_stamps(self) -> list[tuple[int, int, int] | None]:
        return [_stamp(self._folder / n) for n in (CA_FILE, CERTIFICATE_FILE, KEY_FILE, LIST_FILE)]


def _stamp(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns
