"""Whatever the flows and names, a node's state stays within its limits and nothing raises."""

import json

import numpy as np
import pytest

from fogward_core.base.addresses import pack_address
from fogward_core.base.flows import LIMITS
from fogward_core.base.macs import mac_number
from fogward_core.base.names import LookupResult, NameKind, NameRecord
from fogward_core.devices import names as device_names
from fogward_core.devices.contacts import MAX_CONTACTS
from fogward_core.devices.profiles import MAX_CONTACTS_PER_DEVICE, MAX_NAME_ENTRIES, MAX_PROFILES
from fogward_core.features.host_slots import LOCAL_SLOTS
from fogward_core.node import Node
from fogward_core.response.finding_table import MAX_FINDINGS_PER_HOST
from fogward_core.response.sanctions import MAX_KEEPS, MAX_STOPS
from tests.findings import (
    CLOUD,
    DEVICE,
    NEIGHBOUR,
    RESOLVER,
    SETTLED,
    attempts,
    lookup,
    requests,
    settle,
    show,
    subnet,
    suspicious,
    untaught,
)
from tests.flows import T0, Opinionated, flows, outside_addresses


def local_addresses(count, first=0):
    return [f"10.{n >> 16}.{n >> 8 & 255}.{n & 255}" for n in range(first, first + count)]


def is_intact(node):
    """Whether the settled device still has its profile."""
    (device,) = (each for each in node.devices() if each.addresses == (DEVICE,))
    return device.settled and [each.name for each in device.destinations] == ["maker.com"]


@pytest.mark.parametrize("call", [attempts, requests])
def test_very_many_sources_displace_no_settled_device(call):
    node, count = settle(untaught()), 2 * LOCAL_SLOTS
    for turn in range(4):
        sources = local_addresses(count, turn * count)
        node.judge(call(count, CLOUD, SETTLED + 300 * turn, 0.01, sources))
        assert len(list(node.profiles)) <= MAX_PROFILES
    assert is_intact(node)


def test_very_many_destinations_leave_room_for_the_next_device():
    node, devices = settle(untaught()), subnet(40)
    for turn in range(6):
        far = outside_addresses(5000, turn * 5000)
        node.judge(requests(5000, far, SETTLED + 300 * turn, 0.01, devices * 125))
    show(node, requests(2, CLOUD, SETTLED + 1800, 1, NEIGHBOUR))
    sizes = [len(each.rows) for each in node.profiles]
    assert max(sizes) <= MAX_CONTACTS_PER_DEVICE
    assert MAX_CONTACTS / 2 < sum(sizes) == MAX_CONTACTS - 1 - node.profiles.contacts.room
    assert node.profiles.of(pack_address(NEIGHBOUR)).rows
    assert is_intact(node)


def test_very_many_names_displace_no_quiet_devices():
    node, devices = settle(untaught()), subnet(12)
    names = [
        lookup(f"name-{n:08}.domain{n % 3000}.com", address, at=SETTLED, device=devices[n % 12])[0]
        for n, address in enumerate(outside_addresses(MAX_NAME_ENTRIES + 8000))
    ]
    node.observe_names(names)
    assert sum(len(each.names) for each in node.profiles) <= MAX_NAME_ENTRIES * 1.25
    for each in node.profiles:
        assert len(each.names.domains) <= device_names.MAX_ADDRESSES
        assert len(each.names.subdomains) <= device_names.MAX_DOMAINS
    assert node.profiles.of(pack_address(DEVICE)).names.domains == {
        pack_address(CLOUD): "maker.com"
    }


def test_a_bot_with_very_many_controllers_is_one_piece_of_news():
    node, controllers = settle(untaught()), [f"100.64.{n}.1" for n in range(100)]
    calls = [requests(100, controllers, SETTLED + at, 2.5) for at in range(0, 3000, 300)]
    found = show(node, *calls)
    assert 1 <= len(found.alerts + found.notes) <= 2
    assert len(node.findings(DEVICE)) == MAX_FINDINGS_PER_HOST


MAC = "02:00:00:00:00:05"
HOSTS = [DEVICE, NEIGHBOUR, RESOLVER, CLOUD, "0.0.0.0", "::", "fe80::1", "2001:db8::1", "224.0.0.1"]
NAMES = [
    "",
    ".",
    "..",
    "a..com",
    "com",
    "co.uk",
    "*.x.ck",
    "a" * 253,
    "1.2.3.4",
    "_a._b.c",
    "x y.com",
]
EXTREMES = [-1, 0, 1, 6, 250, 3000, 10**6, 2**53]


def wild_flows(random, at):
    """A burst in which each column is constant, or varies among ordinary and extreme values."""
    size = int(random.choice([1, 30, 400]))

    def column(values):
        return random.choice(values, size if random.random() < 0.4 else 1).tolist()

    def numbers(values):
        return np.broadcast_to(column(values), size)

    batch = flows(
        size,
        column([DEVICE] * 9 + HOSTS if random.random() < 0.8 else outside_addresses(200)),
        column(HOSTS if random.random() < 0.5 else subnet()),
        id=random.integers(0, random.choice([50, 2**63]), size),
        start=np.maximum(at + numbers([0, 0, 0, -3, -4000, 500, -T0]) + random.random(size), 0),
        observed=np.maximum(at + numbers([1] * 8 + [-700, 700]), 0),
        duration=numbers([0, 0.1, 4, 130, 5000, LIMITS["duration"][1]]),
        phase=numbers([0, 1, 2, 2]),
        protocol=numbers([6, 6, 6, 17, 1, 58, 0, 255]),
        dst_port=numbers(
            [0, 22, 23, 25, 53, 80, 443, 6667, 65_535] if random.random() < 0.8 else range(999)
        ),
        src_port=numbers([0, 53, 40_000]),
        handshake=numbers([-1, 0, 1]),
        refused=numbers([-1, 0, 1]),
        tcp_flags=numbers([-1, 0, 2, 16, 0xFFF]),
        src_mac=numbers([-1, -1, mac_number(MAC), 0]),
        sampling=numbers([-1] * 8 + [0, 1000]),
        **{n: numbers(EXTREMES) for n in ("src_packets", "src_bytes", "dst_packets", "dst_bytes")},
    )
    batch.check()
    return batch


def wild_names(random, at):
    def address():
        return pack_address(random.choice(HOSTS))

    return [
        NameRecord(
            max(at + random.choice([0, 0, 0, -1e6, 1e6]), 0),
            NameKind(random.integers(3)),
            address(),
            str(random.choice([*NAMES, f"{random.integers(2**60):x}.{random.integers(3)}.com"])),
            tuple(address() for _ in range(random.integers(3))),
            LookupResult(random.integers(3)),
            int(random.choice([0, 1, 16, 65_535])),
            address() if random.random() < 0.8 else None,
        )
        for _ in range(random.integers(40))
    ]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(6))
def test_wild_flows_and_names_never_raise(seed):
    random, at = np.random.default_rng(seed), T0
    node = suspicious() if seed % 3 else Node("n", Opinionated())
    node.site.load_neighbours({DEVICE: MAC} if seed % 2 else {})
    for now in range(0, 6000, 100):
        at += random.choice([0, 1, 200, 400, 40_000, -5000])
        notices = node.observe_names(wild_names(random, at), now)
        judgement = node.judge(wild_flows(random, at), now)
        events = judgement.events + node.tick(now)
        host = str(random.choice(HOSTS[:4]))
        node.explain(host, now)
        if random.random() < 0.05:
            events += node.excuse(host, now)
        for each in (*notices, *judgement.notices, *node.take_notices(), *events, *node.devices()):
            json.dumps(each.as_json(), allow_nan=False)
        for sanction in (each.sanction for each in events):
            assert len(sanction.stops) <= MAX_STOPS and len(sanction.keeps) <= MAX_KEEPS
            for match in (*sanction.stops, *sanction.keeps):
                match.check()
    assert np.isfinite(np.concatenate(node.detector.seen)).all()
    untaught().profiles.load(json.loads(json.dumps([*node.profiles.save()], allow_nan=False)))
