"""The browsers that have signed in."""

import hashlib
import json
import logging
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from fogward_proto.runtime.files import write_atomically

log = logging.getLogger(__name__)

SESSION_SECONDS = 30 * 86_400
MAX_SESSIONS = 200
FORMAT_VERSION = 1
_HASH_ROUNDS = 200_000


class Sessions:
    """The open sessions, each known to its browser by a random token.

    The file holds only hashes, so reading it signs nobody in. A session is bound to its `holder`,
    and all of them end when the password changes. A file that cannot be read or written costs
    only signing in again.
    """

    def __init__(
        self, file: Path | None, password: str | None, clock: Callable[[], float] = time.time
    ) -> None:
        self._file = file
        self._clock = clock
        self._ends: dict[str, float] = {}  # by each session's hash, the oldest first
        self._salt = secrets.token_hex(16)
        self._password_hash = ""
        if file:
            self._load(file, password or "")

    def open(self, holder: str) -> str:
        """Starts a session, and returns its token."""
        token, now = secrets.token_urlsafe(32), self._clock()
        running = [each for each in self._ends.items() if each[1] > now]
        self._ends = dict(running[1 - MAX_SESSIONS :])
        self._ends[_hash(token, holder)] = now + SESSION_SECONDS
        self._save()
        return token

    def is_open(self, token: str, holder: str) -> bool:
        return self._ends.get(_hash(token, holder), 0) > self._clock()

    def close(self, token: str, holder: str) -> None:
        if self._ends.pop(_hash(token, holder), None):
            self._save()

    def _load(self, file: Path, password: str) -> None:
        saved_hash = None
        try:
            saved = json.loads(file.read_bytes())
            if saved["version"] != FORMAT_VERSION:
                raise ValueError("it has another format version")
            self._salt, saved_hash = bytes.fromhex(saved["salt"]).hex(), saved["password"]
            self._ends = {key: float(end) for key, end in saved["sessions"].items()}
        except FileNotFoundError:
            pass
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            log.warning("cannot read %s, so everybody signs in again: %s", file, error)
        self._password_hash = hashlib.pbkdf2_hmac(
            "sha256", password.encode(errors="replace"), self._salt.encode(), _HASH_ROUNDS
        ).hex()
        if self._ends and saved_hash != self._password_hash:
            self._ends = {}
            self._save()

    def _save(self) -> None:
        if not self._file:
            return
        saved = {"version": FORMAT_VERSION, "salt": self._salt, "password": self._password_hash}
        try:
            self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_atomically(self._file, json.dumps(saved | {"sessions": self._ends}).encode())
        except OSError as error:
            log.warning("cannot save the sessions in %s: %s", self._file, error.strerror)
            # On a full disk, or a restart would bring back a session that has been ended.
            with suppress(OSError):
                self._file.unlink()


def _hash(token: str, holder: str) -> str:
    return hashlib.sha256(f"{holder} {token}".encode()).hexdigest()
