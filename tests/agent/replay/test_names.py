"""How names get from files to a replayed node."""

import json

import pytest

from fogward_agent.replay.name_queue import MAX_NAMES_AT_ONCE, NameQueue
from fogward_agent.replay.node import ReplayNode, read_files
from fogward_core.base.flows import SYN, FlowBatch
from fogward_core.base.kinds import Kind
from fogward_core.base.names import LookupResult, NameKind, NameRecord
from fogward_core.base.notices import Notice
from fogward_core.devices.site import Site
from fogward_core.features.habits import PERIOD
from fogward_lab.experiments.captures.baselines import FailedConnections
from tests.command import fogward
from tests.core.formats.packets.test_capture import pcap
from tests.exports import T0
from tests.name_packets import DEVICE, SERVER, query, question, reply, response, tcp
from tests.zeek_logs import DNS_ROW, log, name_log

CALLS = range(0, 4 * 3600, 100)  # seconds after T0; a look-up comes before each


def capture(folder):
    packets = []
    for at in CALLS:
        asked = query(f"n{at}.example", number=at)
        answer = response(asked, f"n{at}.example. A {SERVER}")
        call = tcp(DEVICE, 20000 + at, SERVER, 443, b"", SYN)
        packets += (at, question(asked)), (at + 0.25, reply(answer)), (at + 0.5, call)
    (folder / "site.pcap").write_bytes(pcap(packets))
    return [folder / "site.pcap"]


def logs(folder):
    calls = [{"ts": str(T0 + at), "id.orig_p": str(20000 + at)} for at in CALLS]
    asked = [{"ts": str(T0 + at), "query": f"n{at}.example"} for at in reversed(CALLS)]
    texts = {"conn.1.log": log(*calls[:50]), "conn.2.log": log(*calls[50:])}
    texts["dns.log"] = name_log("dns", DNS_ROW, *asked)
    for name, text in texts.items():
        (folder / name).write_text(text)
    return [folder / name for name in texts]


def log_folder(folder):
    return [logs(folder)[0].parent]


@pytest.mark.parametrize("write", [capture, logs, log_folder])
def test_a_lookup_comes_before_its_flow_and_at_most_a_period_before(tmp_path, write):
    seen, called, batches = {}, [], 0
    for each in read_files(write(tmp_path), pytest.fail):
        if isinstance(each, FlowBatch):
            batches += 1
            calls = (each.src_port[each.dst_port == 443] - 20000).tolist()
            assert all(f"n{at}.example" in seen for at in calls)
            assert max(seen.values()) < each.observed[0] + PERIOD
            called += calls
        else:
            seen |= {record.name: record.at for record in each}
    assert called == list(CALLS) and len(seen) == len(CALLS)
    assert batches <= CALLS.stop / PERIOD + 2


def test_the_queue_gives_names_back_whole_in_order_and_in_bounded_runs():
    whole = bytes(16), "a.example", (b"a" * 16, b"b" * 16), LookupResult.FAILED, 28, b"r" * 16, 5
    names = [NameRecord(n / 10, NameKind.LOOKUP, *whole) for n in range(5000)]
    names.append(NameRecord(900.0, NameKind.HOST_NAME, bytes(16), "123"))
    queue = NameQueue()
    queue.add(names[::-1])
    early, late = list(queue.take(until=499.9)), list(queue.take())
    assert [each for run in early for each in run] == names[:-1] and late == [names[-1:]]
    assert max(map(len, early)) == MAX_NAMES_AT_ONCE
    assert all(run[0].at // PERIOD == run[-1].at // PERIOD for run in early)
    assert not queue


def test_a_notice_from_names_is_a_decision_though_no_flow_follows(tmp_path):
    class Alerting(ReplayNode):
        def observe_names(self, names, now=None):
            return [Notice("alert", DEVICE, names[0].at, names[0].name, kind=Kind.DNS_TUNNEL)]

    (tmp_path / "dns.log").write_text(name_log("dns", DNS_ROW))
    node = Alerting(FailedConnections(), Site())
    steps = node.play(read_files([tmp_path / "dns.log"], pytest.fail))
    assert [each.json["reason"] for step in steps for each in step.decisions] == [DNS_ROW["query"]]


def test_the_commands_take_a_folder_and_replay_a_dns_log_beside_the_flows(tmp_path):
    paths = logs(tmp_path)
    assert len(fogward("flows", tmp_path).stdout.splitlines()) == len(CALLS)
    result = json.loads(fogward("replay", *paths, "--json").stdout)
    assert (result["flows"], result["skipped"]) == (len(CALLS), 0)
