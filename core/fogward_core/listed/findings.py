"""The `listed` finding: an alert for a call, and a note for a look-up."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from fogward_core.arrays import Ints
from fogward_core.base.addresses import format_address, packed_column
from fogward_core.base.kinds import Kind, Level
from fogward_core.base.names import NameKind, NameRecord
from fogward_core.behaviours.behaviour import Finding
from fogward_core.devices.profiles import Profiles
from fogward_core.features.flow_memory import FlowMemory
from fogward_core.features.pipeline import FeatureBatch
from fogward_core.listed.destinations import ListedDestinations
from fogward_core.listed.sources import ListSource
from fogward_core.response.reporter import Reporter
from fogward_core.response.responder import Responder
from fogward_core.response.sampler import MIN_CALLS
from fogward_core.response.samples import Sample, calls_in

MAX_DESTINATIONS = 8  # of one device in one batch; a scan meets listed addresses all the time
MAX_TITLES = 3  # in one reason


class ListedReporter:
    """Raises a finding against each local device that calls or looks up what is listed."""

    def __init__(
        self,
        listed: ListedDestinations,
        responder: Responder,
        reporter: Reporter,
        profiles: Profiles,
        memory: FlowMemory,
    ) -> None:
        self._listed, self._responder, self._reporter = listed, responder, reporter
        self._profiles, self._memory = profiles, memory

    def watch_names(self, names: Sequence[NameRecord]) -> None:
        """Call before the profiles take the names."""
        listed, counts = self._listed, Counter[bytes]()
        found = (each for each in listed.follow(names) if each.kind is NameKind.LOOKUP)
        for (device, name), record in {(each.device, each.name): each for each in found}.items():
            counts[host := listed.host_key(device)] += 1
            if counts[host] > MAX_DESTINATIONS or listed.is_excused(host, [name]):
                continue
            if not self._responder.exemptions.cover(packed_column([host]))[0]:
                reason = f"looked up {name}, which is {_titles(listed.sources.of_name(name))}"
                finding = Finding(Kind.LISTED, Level.NOTE, reason, (name,), name)
                if held := self._reporter.report(host, finding, record.at):
                    held.sample = held.sample or Sample(lookups=(name,), room=MIN_CALLS)

    def watch(self, batch: FeatureBatch) -> None:
        listed, flows = self._listed, batch.flows
        listed.look_back()
        in_range = listed.sources.contains(flows.dst)
        is_hit = in_range | listed.given.may_have(flows.dst) if listed.given else in_range
        if not len(rows := np.flatnonzero(is_hit & batch.local)):
            return
        rows = rows[batch.spoke[rows]]  # a source has turned replies round, and they are no calls
        is_open = listed.are_spared(flows.dst[rows])
        rows = rows[~is_open & ~self._responder.exemptions.cover(batch.hosts[rows])]
        calls, counts = defaultdict[tuple[bytes, bytes], list[int]](list), Counter[bytes]()
        columns = rows, batch.hosts[rows], flows.dst[rows]
        for row, host, address in zip(*(each.tolist() for each in columns), strict=True):
            calls[host, address].append(row)
        for (host, address), own in calls.items():
            # An answer may have come before the device's MAC was known.
            keys = host, flows.src[own[0]].tobytes()
            name = next(filter(None, (listed.given.name_of(key, address) for key in keys)), None)
            if (name or in_range[own[0]]) and counts[host] < MAX_DESTINATIONS:
                counts[host] += self._report(batch, np.array(own), host, address, name)

    def _report(
        self, batch: FeatureBatch, rows: Ints, host: bytes, address: bytes, name: str | None
    ) -> bool:
        """Reports the calls of one device to one address, unless they are excused."""
        listed, profile, text = self._listed, self._profiles.of(host), format_address(address)
        domain = profile.names.domains.get(address) if profile else None
        sources, contacts = listed.sources.of_address(address), batch.contacts[rows]
        peers: tuple[str, ...]
        if name and not listed.is_excused(host, [name, text]):
            listed.given.add(host, address, name, self._responder.findings.now)
            sources, peers = listed.sources.of_name(name), (name, text)
            called = f"{name} ({text})"
        elif sources and not listed.is_excused(
            host, [text, listed.name_behind(host, address) or text]
        ):
            peers = (text, domain) if domain else (text,)
            called = f"{text} ({domain})" if domain else text
        else:
            self._profiles.accept(contacts[self._profiles.contacts.rows["accused"][contacts]])
            return False
        opened = int(batch.grown[0][rows].sum())
        for source in sources:
            source.calls += opened
        reason = f"called {called}, which is {_titles(sources)}"
        finding = Finding(Kind.LISTED, Level.ALERT, reason, peers, peers[0])
        if held := self._reporter.report(host, finding, float(batch.unix_time[rows[0]])):
            held.sample = sample = held.sample or Sample(room=MIN_CALLS)
            sample.add(calls_in(self._memory, batch.rows[rows[-sample.room :]]).tobytes())
            sample.total += opened
        # One listed server of a domain that is in use does not take the domain out of the profile.
        is_whole = not domain or listed.sources.lists_name(domain)
        is_first = self._profiles.contacts.rows["periods"][contacts] == 0
        self._profiles.mark(contacts[is_first | is_whole], accused=True)
        return True


def _titles(sources: Sequence[ListSource]) -> str:
    titles = list(dict.fromkeys(each.title for each in sources))
    return " and ".join(titles[:MAX_TITLES]) or "listed"
