"""The elements that stand for locks, without a kernel."""

import random
from ipaddress import ip_address, ip_network
from itertools import product

from fogward_agent.firewall.lock_rules import LAPSE_SECONDS
from fogward_agent.firewall.lock_sets import LockSets
from fogward_core.locks.openings import EVERY_LOCK
from fogward_core.locks.permits import ActiveLock, Opening, Permit

MAC = "02:00:00:00:00:10"
CLOUD = Opening("203.0.113.10", 6, (443, 443))


def lock(*openings, mac=MAC, permits=()):
    return ActiveLock((mac,), (), EVERY_LOCK.union(openings), frozenset(map(Permit, permits)))


def has(key, *values):
    spans = (each.split("-") for each in key.split(" . ")[1:])
    return all(
        read(span[0]) <= value <= read(span[-1])
        for span, read, value in zip(spans, (ip_address, int, int), values, strict=True)
    )


def test_overlapping_ranges_become_elements_that_cover_the_same_once():
    chance = random.Random(1)
    for _ in range(20):
        openings = [
            Opening(
                str(ip_network((0x0A000000 + chance.randrange(16), chance.randint(28, 31)), False)),
                chance.choice((None, 6, 17)),
                chance.choice((None, *[(first, first + chance.randrange(3))] * 4)),
            )
            for first in chance.choices(range(1, 5), k=5)
        ]
        (host,) = LockSets().updated_for([lock(*openings)], 0).hosts.values()
        for address, protocol, port in product(ip_network("10.0.0.0/28"), (1, 6, 17), range(8)):
            is_open = any(
                address in ip_network(each.network)
                and each.protocol in (None, protocol)
                and (not each.ports or (protocol != 1 and each.ports[0] <= port <= each.ports[1]))
                for each in openings
            )
            assert sum(has(each.key, address, protocol, port) for each in host.ranges) == is_open


def test_a_new_address_is_one_element_and_a_renewal_one_for_each_device():
    others = [lock(CLOUD, mac=f"02:00:00:00:01:{n:02x}") for n in range(199)]
    first = LockSets().updated_for([lock(CLOUD), *others], 0)
    locks = [lock(CLOUD, CLOUD._replace(network="203.0.113.11")), *others]
    moved = first.updated_for(locks, 1)
    assert moved.script_from(first).splitlines() == [
        "add element inet fogward opens_mac_to_ip_protocol_port {",
        f"{MAC} . 203.0.113.11 . 6 . 443",
        "}",
    ]
    assert moved.updated_for(locks, 2).script_from(moved) == ""
    assert moved.is_due(LAPSE_SECONDS / 2)
    renewal = moved.updated_for(locks, LAPSE_SECONDS / 2).script_from(moved)
    assert (renewal.count("02:00:00:00:"), "opens" in renewal) == (200, False)


def test_only_a_new_lock_or_a_lost_permit_has_open_connections_judged_again():
    first = LockSets().updated_for([lock(CLOUD, permits=["a.test"])], 0)
    assert first.stricter_than(LockSets()) == {MAC}
    wider = first.updated_for([lock(permits=["a.test", "b.test"])], 1)
    assert wider.stricter_than(first) == set()
    assert first.stricter_than(wider) == {MAC}
