"""The keys that listed destinations become."""

import math
from ipaddress import ip_address, ip_network, summarize_address_range

import pytest

from fogward_agent.firewall import list_plan
from fogward_agent.firewall.list_plan import ListedState, ListPlanner, prefix_sets
from fogward_agent.firewall.list_rules import LEASE, KeySet
from fogward_core.base.addresses import pack_address
from fogward_core.listed.destinations import DeviceDestination
from fogward_core.listed.entries import Entries
from fogward_core.listed.ranges import AddressRanges
from fogward_core.listed.sources import ListSource

NOTHING = ListedState([], {}, [], {}, [], ([], [], ()))


@pytest.mark.parametrize(
    "ends",
    [
        ("192.0.2.0", "192.0.2.0"),
        ("192.0.2.3", "192.0.9.77"),
        ("255.255.255.1", "255.255.255.255"),
        ("2001:db8::", "2001:db8::"),
        ("2001:db8::7", "2001:db9::100"),
    ],
)
def test_a_range_is_cut_into_the_networks_that_the_standard_library_finds(ends):
    first, last = map(ip_address, ends)
    packed = first.packed + last.packed
    ranges = AddressRanges.of_packed(*((packed, b"") if first.version == 4 else (b"", packed)))
    found = {
        ip_network((keys[at : at + 1].tobytes(), each.prefix))
        for each, keys in prefix_sets(ranges).items()
        for at in range(len(keys))
    }
    assert found == set(summarize_address_range(first, last))


def test_a_small_change_leaves_the_blocklists_alone_and_the_lease_is_renewed():
    planner, big = ListPlanner(), ListSource(Entries.of(["192.0.2.0/24"]), "a list", big=True)
    small = ListSource(Entries.of(["198.51.100.9"]), "an indicator", ends=50)
    before = planner.plan(NOTHING._replace(sources=[big]), 0)
    after = planner.plan(NOTHING._replace(sources=[big, small]), 1)
    assert after.lists is before.lists and after.timed[LEASE] == before.timed[LEASE]
    assert after.timed[KeySet("marked", "ip", 32)] == {bytes([198, 51, 100, 9]): 50}
    later = planner.plan(NOTHING, list_plan.RENEWAL_SECONDS)
    assert min(later.timed[LEASE].values()) > max(before.timed[LEASE].values())


@pytest.mark.parametrize(("name", "ends"), [("a.bad.example", 63), ("notbad.example", math.inf)])
def test_an_answer_for_a_blocked_domain_ends_with_the_block(name, ends):
    state = NOTHING._replace(
        blocked={"bad.example": 60},
        answers=[DeviceDestination(None, ("10.0.0.2", "fd00::2"), "192.0.2.1")],
        names={pack_address("192.0.2.1"): name},
    )
    given = ListPlanner().plan(state, 0).timed[KeySet("given", "ip", device="ip")]
    assert given == {bytes([10, 0, 0, 2, 192, 0, 2, 1]): ends}
