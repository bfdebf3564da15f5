"""Finds the flows of a contact in the flow memory."""

from functools import cached_property

import numpy as np

from fogward_core.arrays import Array, Ints, isin_sorted
from fogward_core.base.hashing import split_service_key
from fogward_core.devices.contacts import ContactKey
from fogward_core.devices.profile import Profile
from fogward_core.devices.site import Site
from fogward_core.features.flow_memory import FlowMemory


class ContactFlows:
    """A search of the flow memory, for any number of contacts. It holds until the next batch."""

    def __init__(self, memory: FlowMemory, site: Site) -> None:
        self._memory, self._site = memory, site

    def rows(self, profile: Profile, key: ContactKey) -> Ints:
        """The flows of one contact that the memory still holds, in order of time."""
        memory, destination, (protocol, port) = self._memory, key[0], split_service_key(key[1])
        hosts = self._site.keys_of(profile.host)
        rows = np.concatenate([self._to_port(host, port) for host in hosts])
        if isinstance(destination, bytes):
            addresses = [destination]
        else:
            addresses = [at for at, name in profile.names.domains.items() if name == destination]
        wanted, called = np.array(sorted(addresses), "S16"), memory.dst.take(rows).view("S16")
        rows = rows[isin_sorted(wanted, called) & (memory.protocol.take(rows) == protocol)]
        rows = rows[memory.find(memory.id.take(rows)) == rows]
        ordered: Ints = rows[memory.start.take(rows).argsort(kind="stable")]
        return ordered

    def _to_port(self, host: bytes, port: int) -> Ints:
        alike = (self._tags == int.from_bytes(host[-2:], "little") << 16 | port).nonzero()[0]
        rows: Ints = alike[self._memory.host.take(alike).view("S16") == host]
        return rows

    @cached_property
    def _tags(self) -> Array:
        """Each flow's port and the last two bytes of its host, which compare fast as one number."""
        tags: Array = self._memory.host.view("<u2")[7::8].astype(np.uint32)
        tags <<= 16
        tags |= self._memory.dst_port
        return tags
