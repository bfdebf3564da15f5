"""Changes and reads the hash sets of an nftables table in the family `inet`, without nft.

For 500,000 addresses nft needs some 300 MB, and this needs none to speak of.
"""

from collections.abc import Iterable

import numpy as np

from fogward_agent.netlink import messages
from fogward_agent.netlink.messages import attribute, request
from fogward_core.arrays import Array

MAX_ELEMENTS = 1000  # of one message. A transaction holds up all others, so it must be short.

# From nf_tables.h.
_GET_RULE, _NEW, _GET, _DELETE = 0xA07, 0xA0C, 0xA0D, 0xA0E
_CREATE, _NESTED = 0x400, 0x8000
_TABLE, _SET, _ELEMENTS, _ITEM, _KEY, _VALUE, _TIMEOUT = 1, 2, 3, 1, 1, 1, 4
_INET = bytes([1, 0, 0, 0])  # a struct nfgenmsg with the table's family


class HashSets:
    """The hash sets of one table. Each method is one transaction, and raises OSError."""

    def __init__(self, table: str) -> None:
        self._table = attribute(_TABLE, table.encode() + b"\0")
        # Kept open, as closing one waits until the kernel has freed what was deleted.
        self._link = messages.connect(messages.NETFILTER)

    def close(self) -> None:
        self._link.close()

    def add(self, name: str, keys: Array) -> None:
        self._commit(self._change(_NEW, name, _elements(keys)))

    def delete(self, name: str, keys: Array) -> None:
        self._commit(self._change(_DELETE, name, _elements(keys)))

    def replace(self, name: str, gone: Iterable[bytes], new: dict[bytes, float | None]) -> None:
        """Deletes keys, which may have expired, and adds others with their seconds to live."""
        old = b"".join(map(_element, gone))
        added = b"".join(_element(key, seconds) for key, seconds in new.items())
        steps = (_NEW, old), (_DELETE, old), (_NEW, added)
        self._commit(b"".join(self._change(kind, name, each) for kind, each in steps if each))

    def has(self, name: str, key: bytes) -> bool:
        try:
            question = self._about(name, _element(key))
            return bool(list(messages.ask_on(self._link, _GET, question, dump=False)))
        except FileNotFoundError:
            return False

    def rules(self) -> list[bytes]:
        """Returns the table's rules as the kernel encodes them, to compare with an earlier call."""
        found = messages.ask_on(self._link, _GET_RULE, _INET + self._table, dump=True)
        return [payload[len(_INET) :] for _, _, payload in found]

    def _about(self, name: str, elements: bytes) -> bytes:
        which = self._table + attribute(_SET, name.encode() + b"\0")
        return _INET + which + attribute(_NESTED | _ELEMENTS, elements)

    def _change(self, kind: int, name: str, elements: bytes) -> bytes:
        return request(kind, self._about(name, elements), _CREATE * (kind == _NEW))

    def _commit(self, changes: bytes) -> None:
        self._link.send(messages.nftables_batch(changes))
        # The kernel has finished by now, and has answered only what failed.
        messages.raise_if_refused(self._link)


def _element(key: bytes, seconds: float | None = None) -> bytes:
    fields = attribute(_NESTED | _KEY, attribute(_VALUE, key))
    if seconds is not None:  # never 0, which means for ever
        fields += attribute(_TIMEOUT, max(round(seconds * 1000), 100).to_bytes(8))
    return attribute(_NESTED | _ITEM, fields)


def _elements(keys: Array) -> bytes:
    """As `_element` for a whole column, whose width is a multiple of four bytes."""
    width = keys.dtype.itemsize
    rows = np.tile(np.frombuffer(_element(bytes(width)), np.uint8), (len(keys), 1))
    rows[:, -width:] = np.frombuffer(keys.tobytes(), np.uint8).reshape(-1, width)
    return rows.tobytes()
