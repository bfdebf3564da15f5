from collections import defaultdict

import numpy as np
import pytest

from fogward_core.base.flows import TCP, FlowBatch
from fogward_core.base.names import LookupResult
from fogward_core.devices.site import Site
from fogward_core.formats.text.spellings import parse_name
from fogward_generator.traffic.attacks import BENIGN, KINDS
from fogward_generator.traffic.dns import AAAA, A, NamedService, StubResolver
from fogward_generator.traffic.host import SimulatedHost
from fogward_generator.traffic.infections import INFECTIONS
from fogward_generator.traffic.lan import Lan, servers
from fogward_generator.traffic.site import PlannedBurst, SimulatedSite

SECONDS = 3600


@pytest.fixture(scope="module")
def sites():
    bursts = [PlannedBurst(name, 600, SECONDS) for name in INFECTIONS]
    return [SimulatedSite(number, seed=4).traffic(0, SECONDS, bursts) for number in range(3)]


def lookups(**habits):
    """Of a device that calls a name with a TTL of 60 s every 25 s, and a bare address too."""
    lan, random = Lan(0, 1), np.random.default_rng(0)
    host = SimulatedHost(lan.devices, lan, random, 0, 200, StubResolver(lan.gateway, **habits))
    named, bare = servers(random, 2).reshape(2, 1)
    for server in (named, bare):
        host.fail_to_connect(np.arange(10.0, 200, 25), server, 443, refused_share=0)
    calls, host.flows = FlowBatch.concat(host.flows), []
    host.look_up(calls, {named.tobytes(): NamedService("a.b.com", (named.tobytes(),), 60)})
    assert sum(map(len, host.flows)) == len(host.names)
    return [(int(np.ceil(name.at)), name.query_type) for name in host.names]


def test_a_name_is_looked_up_just_before_a_call_unless_it_is_cached():
    assert lookups() == [(10, A), (85, A), (160, A)]
    assert lookups(caches=False) == [(at, A) for at in range(10, 200, 25)]
    assert lookups(asks_for_ipv6=True)[3:] == [(10, AAAA), (85, AAAA), (160, AAAA)]
    assert lookups(encrypted=True) == []


def test_most_calls_follow_a_lookup_and_some_devices_use_no_name(sites):
    shares = []
    for site in sites:
        answered_at = {}
        for name in reversed(site.names):
            answered_at |= {(name.device, address): name.at for address in name.addresses}
        flows, local = site.flows, Site().local
        outward = local.contains(flows.src) & ~local.contains(flows.dst) & (flows.protocol == TCP)
        calls, by_device = flows[outward & (site.kind == BENIGN)], defaultdict(list)
        for src, dst, start in zip(
            calls.src.tolist(), calls.dst.tolist(), calls.start, strict=True
        ):
            by_device[src].append(answered_at.get((src, dst), np.inf) <= start)
        shares += map(np.mean, by_device.values())
    assert np.median(shares) > 0.9 and 3 < shares.count(0) < len(shares) / 3


def test_names_are_valid_in_order_and_under_many_domains(sites):
    for site in sites:
        assert all(parse_name(each.name) == each.name for each in site.names)
        assert (np.diff([each.at for each in site.names]) >= 0).all()
        answered = {each.name for each in site.names if each.addresses}
        assert len({name.partition(".")[2] for name in answered}) > 30


def names_of(site, infection):
    (host,) = set(site.flows.src[site.kind == KINDS.index(infection)].tolist())
    return [each for each in site.names if each.device == host]


def test_infections_that_speak_through_dns_show_in_the_names(sites):
    for site in sites:
        long = {each.name for each in names_of(site, "dns_tunnel") if len(each.name) > 32}
        missing = LookupResult.NO_SUCH_NAME
        failed = {each.name for each in names_of(site, "generated_names") if each.result is missing}
        assert len(long) >= 90 and len(failed) >= 20
