"""Lets only one agent in each network namespace own the nftables table.

The lock is an NFLOG group, to which nothing logs. Like the table it is per network namespace and
takes CAP_NET_ADMIN, and it ends with the socket that holds it. Any user could take the name of an
abstract socket first, and a table with an owner would break a reload of a saved ruleset.
"""

import logging
import os
import socket
from contextlib import suppress
from pathlib import Path

from fogward_agent.firewall.nft import generation
from fogward_agent.netlink import messages, nflog
from fogward_core.errors import InputError

log = logging.getLogger(__name__)

_GROUP = 47470  # deploy/uninstall.sh looks for it too


class TableTaken(InputError):
    """The error that another agent holds the table."""


class TableLock:
    """The lock on the table, with a marker file that tells a later run of a table left behind."""

    def __init__(self, state_dir: Path) -> None:
        self._marker = state_dir / "firewall-table"
        self._lock: socket.socket | None = None

    @property
    def left_behind(self) -> bool:
        return os.path.lexists(self._marker)  # which raises nothing in a closed folder

    def take(self) -> None:
        if self._lock:
            return
        lock = messages.connect(messages.NETFILTER)
        try:
            _command(lock, nflog.BIND)
        except (TableTaken, PermissionError):
            lock.close()
            raise
        except OSError as error:  # which must not stop protection
            log.warning("no NFLOG in this kernel, so a second agent is not kept out: %s", error)
        self._lock = lock
        with suppress(OSError):  # a full disk must not stop protection
            self._marker.touch(0o600)

    def unlock(self) -> None:
        if self._lock:
            self._lock.close()
            self._lock = None

    def give_up(self) -> None:
        """Unlocks, and removes the marker. Call it when no table of ours is left."""
        with suppress(OSError):
            self._marker.unlink()
        self.unlock()


def is_taken() -> bool:
    """Whether an agent holds the table. False if this process is not permitted to find out.

    Only its holder can unbind a group, so trying that does no harm.
    """
    try:
        with messages.connect(messages.NETFILTER) as link:
            _command(link, nflog.UNBIND)
    except TableTaken:
        return True
    except OSError:
        pass
    return False


def _command(link: socket.socket, command: int) -> None:
    try:
        nflog.command(link, _GROUP, command)
    except PermissionError:
        generation()  # raises the same error, if it is the capability that we lack
        raise TableTaken(
            "another agent holds the nftables table of this network namespace. "
            "Stop it first; `pgrep -af 'fogward agent'` lists the agents"
        ) from None
