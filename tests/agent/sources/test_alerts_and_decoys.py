"""Suricata's alerts and decoy ports, on loopback."""

import asyncio
import re
import socket
import time

import pytest

from fogward_agent.config.loading import load_settings
from fogward_agent.sources.decoys import MAX_CONNECTIONS_PER_SECOND, DecoySource
from fogward_core.errors import InputError
from tests.agent.sources.context import context
from tests.eve_alerts import alert, stamp
from tests.flow_texts import FLOW, WRITERS, eve_record, json_lines, numbered
from tests.flows import T0
from tests.waiting import free_port, in_event_loop, until

LEARNED = "labels_total{outcome=learned,teacher=suricata}"


def alert_on(port, **changes):
    ends = {"src_ip": FLOW["src"], "dest_ip": FLOW["dst"], "dest_port": FLOW["dst_port"]}
    return alert(timestamp=stamp(FLOW["start"] - T0), src_port=port, **ends | changes) + "\n"


def eve_flows(*ports):
    return json_lines(eve_record(f) | {"flow_id": f["src_port"]} for f in numbered(ports))


def append(path, text):
    with path.open("a") as file:
        file.write(text)


@in_event_loop
async def test_alerts_in_a_growing_log_teach_and_do_not_sanction(start_agent, tmp_path):
    eve = tmp_path / "eve.json"
    eve.write_text(alert_on(1))  # history
    agent = await start_agent(follow=eve, follow_alerts=eve).ready()
    append(eve, alert_on(2) + alert_on(3, signature="ET INFO Nothing much") + alert_on("x"))
    append(eve, eve_flows(1, 2, 3, 4))
    await agent.reaches(LEARNED, 1)
    append(eve, alert_on(4))
    await agent.reaches(LEARNED, 2)
    assert agent.metrics("labels") == {LEARNED: 2}
    assert agent.metric("flows_judged_total") == 4
    assert agent.metrics("sanctions") == {}
    assert "new line 3: src_port is 'x'" in agent.log


@in_event_loop
async def test_a_log_followed_for_alerts_labels_another_source_s_flows(start_agent, tmp_path):
    eve, zeek = tmp_path / "eve.json", tmp_path / "conn.log"
    agent = await start_agent(follow=zeek, follow_alerts=eve).ready()
    append(zeek, WRITERS["Zeek JSON"](numbered([1, 2])))
    append(eve, eve_flows(1, 2) + "a line of fast.log\n" + alert_on(2))
    await agent.reaches(LEARNED, 1)
    assert agent.metric("flows_judged_total") == 2
    assert agent.metrics("source_records") == {
        f"source_records_total{{outcome=read,source={zeek}}}": 2,
        f"source_records_total{{outcome=read,source={eve}}}": 1,
        f"source_records_total{{outcome=skipped,source={eve}}}": 1,
    }
    assert f"{eve}:3: not an event of a Suricata EVE log" in agent.log


def test_neither_teacher_turns_conntrack_off_and_decoys_are_off_by_default():
    assert load_settings(None, {}).decoy_ports == ()
    settings = load_settings(None, {"follow_alerts": "eve.json", "decoy_ports": "23, 2323"})
    assert settings.reads_conntrack
    assert settings.decoy_ports == load_settings(None, {"decoy_ports": [23, 2323]}).decoy_ports


@pytest.mark.parametrize(
    ("flags", "why"),
    [
        ({"decoy_ports": "0"}, "decoy_ports.*'0' is not a port"),
        ({"decoy_ports": "65536"}, "decoy_ports.*'65536' is not a port"),
        ({"decoy_ports": "telnet"}, "decoy_ports.*'telnet' is not a port"),
        ({"decoy_ports": [True]}, "decoy_ports.*'True' is not a port"),
        ({"decoy_ports": [*range(1, 34)]}, "decoy_ports.*the limit is 32"),
        ({"decoy_interfaces": "lo"}, "decoy_interfaces needs decoy_ports"),
    ],
)
def test_bad_decoy_settings_are_refused(flags, why):
    with pytest.raises(InputError, match=why):
        load_settings(None, flags)


def decoy_on(port, interface="lo"):
    return DecoySource(context(decoy_ports=[port], decoy_interfaces=[interface]))


@in_event_loop
async def test_a_taken_port_or_an_unknown_interface_is_reported_by_the_setting_s_name():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        for decoy, why in (
            (decoy_on(port), f"decoy_ports: .* port {port} of lo: .* in use"),
            (decoy_on(port, "no-such"), "decoy_interfaces: 'no-such' is not one of lo"),
        ):
            async with decoy.running():
                assert re.match(why, decoy.context.metrics.problems.listed()[0].text)


@in_event_loop
async def test_a_decoy_says_nothing_and_takes_a_flood_at_its_own_pace():
    port, count = free_port(), 60
    decoy = decoy_on(port)
    async with decoy.running():
        clients = [socket.create_connection(("127.0.0.1", port), 5) for _ in range(count)]
        began = time.monotonic()
        await asyncio.sleep(0.1)
        assert decoy.read <= 1 + MAX_CONNECTIONS_PER_SECOND * (time.monotonic() - began)
        await until(lambda: decoy.read == count)
    assert len(decoy.context.node.claims) == count
    for client in clients:
        with client, pytest.raises(ConnectionResetError):
            client.recv(1)
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port), 5)
