import numpy as np

from fogward_core.base.addresses import format_address
from fogward_core.features.flow_memory import CAPACITY
from fogward_core.response.sampler import MAX_TOTAL_CALLS
from fogward_core.response.samples import CALL, MAX_CALLS, MAX_LOOKUPS
from tests.findings import (
    CLOUD,
    DEVICE,
    SETTLED,
    STRANGER,
    attempts,
    failed_lookups,
    lookups,
    requests,
    settle,
    show,
    subnet,
    suspicious,
    sweep,
    untaught,
)
from tests.flows import T0
from tests.sensors import HOUR


def forget_flows(node):
    """Empties the flow memory, as a busy gateway's traffic does."""
    memory = node._memory
    memory._owner[:] = -1
    memory._evict()
    assert len(memory._free) == CAPACITY


def test_a_slow_beacons_rhythm_outlasts_the_flow_memory_and_goes_on():
    node = settle(untaught())
    for call in range(30):
        at = SETTLED + 100 + call * 900
        show(node, requests(1, STRANGER, at, dst_port=6667), requests(2, CLOUD, at + 1), live=True)
        forget_flows(node)
    (beacon,) = [each for each in node.evidence(DEVICE) if each.kind == "beacon"]
    assert (beacon.destination, beacon.total_calls) == (STRANGER, 30)
    assert np.diff(beacon.calls["at"]).tolist() == [900] * 29
    assert beacon.calls["answered"].all() and beacon.calls["sent"].all()
    assert set(beacon.calls["port"]) == {6667}


def test_a_fast_beacons_sample_is_its_latest_calls_in_a_row():
    node = settle(untaught())
    show(node, requests(1000, STRANGER, SETTLED + 100, gap=10, dst_port=6667))
    (beacon,) = [each for each in node.evidence(DEVICE) if each.kind == "beacon"]
    last = T0 + SETTLED + 100 + 9990
    assert beacon.calls["at"].tolist() == [last - 10 * n for n in reversed(range(MAX_CALLS))]
    assert beacon.total_calls == 1000


def test_a_scans_sample_spans_all_of_it():
    node = untaught()
    show(node, attempts(250, subnet(250), gap=0.0, dst_port=23))
    forget_flows(node)
    (scan,) = node.evidence(DEVICE)
    addresses = {format_address(each) for each in scan.calls["address"].tolist()}
    assert len(addresses) == MAX_CALLS < scan.total_calls and addresses <= set(subnet())
    assert not scan.calls["answered"].any()


def test_an_outside_hosts_evidence_lasts_as_long_as_its_sanction():
    node = suspicious()
    (sanction, *_) = show(
        node, attempts(100, DEVICE, src=STRANGER, dst_port=range(1, 101))
    ).sanctions
    (scan,) = node.evidence(STRANGER)
    assert scan.kind == sanction.kind == "scan" and len(set(scan.calls["port"])) >= 60
    assert node.findings() == []
    node.tick(T0 + HOUR)
    assert node.evidence(STRANGER) == []


def test_findings_about_dns_give_examples_of_their_names():
    node = untaught()
    tunnel = [f"{n:040x}.tunnel.com" for n in range(60)]
    generated = [f"qzx{n}vbnm.com" for n in range(60)]
    show(node, lookups(tunnel), failed_lookups(generated))
    found = {each.kind: each.lookups for each in node.evidence(DEVICE)}
    assert len(found["dns-tunnel"]) >= 8 and set(found["dns-tunnel"]) <= set(tunnel)
    assert found["generated-names"] == tuple(generated[-MAX_LOOKUPS:])


def test_many_findings_share_a_fixed_room():
    node, hosts = untaught(), subnet(80, "192.168.2.")
    for number, host in enumerate(hosts):
        show(node, sweep(150, at=number * 8, gap=0.05, src=host))
    sizes = [len(each.sample.packed) for each in node.responder.findings.open()]
    assert len(sizes) == len(hosts) and min(sizes) >= 50 * CALL.itemsize
    assert sum(sizes) <= MAX_TOTAL_CALLS * CALL.itemsize * 5 // 4
