"""`replay --lock-after`: locks each settled device at one moment, and keeps what came of it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from math import inf
from typing import Any

from fogward_core.base.addresses import format_address
from fogward_core.base.flows import FlowBatch
from fogward_core.base.names import NameRecord
from fogward_core.devices.hosts import RecordKey, host_key, identify
from fogward_core.locks.refusals import Refusal
from fogward_core.node import Node

MAX_PEERS = 1000  # of one device
MAX_WAITING_NAMES = 8192

_Recorded = FlowBatch | list[NameRecord]


class ReplayLocking:
    """Locks a replayed node's devices once so many seconds have passed since the first flow."""

    def __init__(self, node: Node, after: float) -> None:
        self.after = after
        self.has_locked = False  # not if the capture is shorter
        self._node = node
        self._why_not: dict[RecordKey, str] = {}
        self._peers = defaultdict[RecordKey, dict[str, None]](dict)
        node.locks.on_refusal = self._note

    def around(self, batches: Iterable[_Recorded]) -> Iterator[_Recorded]:
        """Passes the batches on, and locks between the last before the moment and the next."""
        due = inf
        waiting: list[NameRecord] = []  # names run ahead of their flows
        for batch in batches:
            if self.has_locked:
                yield batch
            elif isinstance(batch, FlowBatch):
                due = batch.start[0] + self.after if due == inf else due
                is_due = batch.observed >= due
                cut = int(is_due.argmax()) if is_due.any() else len(batch)
                yield from filter(len, [batch[:cut]])
                if cut < len(batch):
                    self._lock(float(due))
                    yield from filter(len, [waiting])
                    yield batch[cut:]
            else:
                waiting += [each for each in batch if each.at >= due]
                yield from filter(len, [[each for each in batch if each.at < due]])
                if len(waiting) > MAX_WAITING_NAMES:
                    self._lock(float(due))
                    yield waiting
        if waiting and not self.has_locked:
            yield waiting

    def results(self) -> list[dict[str, Any]]:
        """For each locked device, its connections, and the addresses and names refused."""
        site, peers = self._node.site, defaultdict[RecordKey, dict[str, None]](dict)
        for key, each in self._peers.items():  # its MAC may have become known since
            peers[site.mac_of(host_key(key)) or key] |= each
        return [
            self._about(host.host)
            | {"passed": lock.passed, "refused": lock.refused, "peers": list(peers[host.key])}
            for host, lock in self._node.locks.locked()
        ]

    def not_locked(self) -> list[dict[str, Any]]:
        """The other devices, each with the reason."""
        found = []
        for host in self._hosts() if self.has_locked else ():
            if not self._node.locks.lock_of(host):
                identity = identify(host, self._node.site)
                keys: list[RecordKey] = [identity.key, *self._node.site.keys_of(identity.address)]
                reason = next(filter(None, map(self._why_not.get, keys)), "it had not yet appeared")
                found.append(self._about(identity.host) | {"reason": reason})
        return found

    def _hosts(self) -> list[str]:
        profiles = sorted(self._node.profiles, key=lambda each: each.address)
        return [self._node.site.mac_of(e.host) or format_address(e.host) for e in profiles]

    def _about(self, host: str) -> dict[str, Any]:
        mac = identify(host, self._node.site).mac
        return {"host": host, "mac": mac, "name": self._node.inventory.name_of(mac or host)}

    def _lock(self, at: float) -> None:
        self.has_locked = True
        for host in self._hosts():
            if reason := self._node.locks.why_not_lockable(host):
                self._why_not[identify(host, self._node.site).key] = reason
            else:
                self._node.locks.lock(host, at, automatic=True)

    def _note(self, key: RecordKey, refusal: Refusal) -> None:
        if not refusal.lookup and len(self._peers[key]) < MAX_PEERS:
            self._peers[key].update(dict.fromkeys(refusal.peers))
