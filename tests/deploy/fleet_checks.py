"""Checks on one running fleet. test_compose.py runs them; pytest does not collect this file."""

import json
import math
import os
import re
import sqlite3
import subprocess
from contextlib import closing

import pytest
from safetensors import safe_open

from deploy.grafana.dashboards import FOLDER
from fogward_proto.mqtt.broker import Broker
from fogward_proto.mqtt.link import BrokerLink
from fogward_proto.pki.identity import Identity
from fogward_proto.runtime.topics import Topics
from tests.console.visitor import Visitor
from tests.deploy.fleet import (
    IMAGE,
    NODES,
    RUNNING,
    Fleet,
    compose,
    compose_with_aggregator,
    eventually,
    http_get,
    query,
    up,
)
from tests.deploy.panels import DASHBOARDS, TARGETS
from tests.deploy.test_monitoring import ALERTS
from tests.waiting import in_event_loop, until

STATE = "/var/lib/fogward"
EXCHANGED = "gossip_exchanges_total{outcome=ok}"
MERGED = "summaries_total{outcome=merged}"
FROM_THE_AGGREGATOR = re.compile("fogward_aggregator_(?!rounds_total)")  # that one is an agent's


@pytest.fixture(scope="module")
def fleet():
    assert "with-docker" in os.environ.get("DOCKER_HOST", ""), "run `make test ARGS='-m compose'`"
    fleet = Fleet()

    def remove_everything():
        compose_with_aggregator("down", "--volumes")
        if fleet.engine.images.list(IMAGE):
            fleet.engine.images.remove(IMAGE)
        fleet.engine.images.prune()

    remove_everything()  # so `up` itself has to build the image, and make the keys
    try:
        up()
        yield fleet
    finally:
        compose("logs", "--tail=15")
        remove_everything()


def assert_rejoins(fleet, node):
    try:
        _assert_rejoins(fleet, node)
    except AssertionError:
        compose("logs", "--tail=20", node, "mosquitto", "generator")
        raise


def _assert_rejoins(fleet, node):
    fleet.sees_rise(node, "flows_judged_total", EXCHANGED, MERGED)
    eventually(lambda: fleet.health(node) == "healthy", f"{node} to be healthy")
    scraped = f'up{{node="{node}"}} == 1'
    eventually(lambda: query(scraped), scraped)


def assert_panels_have_data(*, from_the_aggregator):
    targets = [
        t for t in TARGETS if bool(FROM_THE_AGGREGATOR.search(t["expr"])) == from_the_aggregator
    ]
    assert targets
    for target in targets:
        # Grafana's window is at least four scrape intervals.
        asked = target["expr"].replace("$__rate_interval", "20s").replace("$node", "node-1")
        legend = set(re.findall(r"{{(\w+)}}", target["legendFormat"]))
        eventually(
            lambda asked=asked, legend=legend: any(
                math.isfinite(value) and legend <= set(labels) for labels, value in query(asked)
            ),
            f"{asked} with the labels {legend}",
        )


def test_every_service_runs_confined_and_the_agents_are_healthy(fleet):
    for service in RUNNING:
        lines = fleet.run(service, "cat", "/proc/1/status").splitlines()
        status = {line.split(":")[0]: line.split()[1:] for line in lines}
        assert "0" not in status["Uid"] + status["Gid"], service
        assert int(status["CapBnd"][0], 16) == 0, service
        assert status["NoNewPrivs"] == ["1"], service
        settings = fleet[service].attrs["HostConfig"]
        assert settings["ReadonlyRootfs"], service
        assert settings["RestartPolicy"]["Name"] == "unless-stopped", service
    assert [fleet.health(node) for node in NODES] == ["healthy"] * len(NODES)


def test_ports_are_published_on_loopback_only(fleet):
    published = {
        (binding["HostIp"], binding["HostPort"])
        for container in fleet.engine.containers.list()
        for bindings in container.ports.values()
        for binding in bindings or ()
    }
    assert published == {("127.0.0.1", port) for port in ("8883", "9090", "9490")}


def test_the_console_shows_the_fleet_to_whoever_has_the_link_in_its_log(fleet):
    (link,) = re.findall(r"http://127.0.0.1:9490/\S+", fleet["console"].logs().decode())
    visitor = Visitor("http://127.0.0.1:9490")
    assert visitor.get("/fleet").status_code == 303
    visitor.get(link)
    page = visitor.get("/fleet").text
    assert all(node in page for node in NODES)
    eventually(lambda: "-access-point" in visitor.get("/devices?q=access").text, "named devices")


def test_each_container_sees_its_own_key_and_no_other(fleet):
    made = fleet.files("setup", "/keys")
    holders = {content: path.split("/")[0] for path, content in made.items() if "key.pem" in path}
    assert "ca" in holders.values()
    for service in RUNNING:
        seen = [
            holders[content]
            for mount in fleet[service].attrs["Mounts"]
            for content in fleet.files(service, mount["Destination"]).values()
            if content in holders
        ]
        others = {"mosquitto": ["broker"], "prometheus": [], "console": ["operator"]}
        assert seen == others.get(service, [service])


def test_grafana_would_find_its_files_readable(fleet):
    provisioned = fleet.files("setup", "/volumes/grafana")
    for name in DASHBOARDS:
        assert provisioned[f"dashboards/{name}.json"] == (FOLDER / f"{name}.json").read_bytes()
    volumes = ["fogward-test_grafana-config:/provisioning:ro"]
    listing = fleet.engine.containers.run(
        "standin/python",
        "find /provisioning -type f -readable -printf '%P\\n'",
        user="472",
        volumes=volumes,
        network_mode="none",
        remove=True,
    )
    assert sorted(listing.decode().split()) == sorted(provisioned)


def test_the_broker_admits_no_client_without_a_certificate(fleet, tmp_path):
    compose("cp", "setup:/keys/operator", tmp_path)
    home = tmp_path / "operator"
    trust = "--cafile", home / "ca.pem"
    proof = "--cert", home / "cert.pem", "--key", home / "key.pem"

    def status(*options):
        command = "mosquitto_sub", "-h", "localhost", "-p", "8883", "-C", "1", "-W", "10", *options
        return subprocess.run([*command, "-t", Topics("node-1").status], capture_output=True)

    assert status(*trust, *proof).stdout == b"online\n"
    assert status(*trust, "-u", "operator").stdout == b""
    eventually(
        lambda: b"peer did not return a certificate" in fleet["mosquitto"].logs(),
        "the broker to say why it refused",
    )


@in_event_loop
async def test_a_node_can_neither_read_anothers_flows_nor_send_it_feedback(fleet, tmp_path):
    def link(name, on_message):
        compose("cp", f"setup:/keys/{name}", tmp_path)
        broker = Broker("localhost", 8883, Identity.load(tmp_path / name))
        return BrokerLink(broker, ["fogward/#"], on_message)

    heard, victim = set(), Topics("node-1")
    label = b'{"id": "7", "attack": true}'
    fleet["node-2"].stop()  # a key has one connection at a time
    try:
        async with (
            link("node-2", lambda topic, _: heard.add(topic)) as neighbour,
            link("operator", lambda *_: None) as operator,
        ):
            await until(lambda: neighbour.connected and operator.connected)
            for _ in range(3):
                neighbour.publish(victim.feedback_json, label)
            await until(lambda: not neighbour.pending)

            # What is allowed comes last, so whatever leaked would have arrived before it.
            operator.publish(victim.feedback_json, label)
            operator.publish(victim.flows_json, b"[]")
            operator.publish(Topics("node-2").flows_json, b"[]")
            await until(lambda: Topics("node-2").flows_json in heard)
            await until(lambda: fleet.metric("node-1", "messages_received_total{kind=flows_json}"))
    finally:
        fleet["node-2"].start()
    assert heard <= set(Topics("node-2").inputs)
    assert fleet.metric("node-1", "messages_received_total{kind=feedback_json}") == 1


def test_every_panel_has_data(fleet):
    assert_panels_have_data(from_the_aggregator=False)
    (variable,) = DASHBOARDS["node"]["templating"]["list"]
    selector, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
    assert sorted(labels[label] for labels, _ in query(selector)) == NODES
    eventually(
        lambda: sorted(labels["node"] for labels, _ in query("fogward_origins_held == 8")) == NODES,
        "every node to hold every node's summary",
    )


def test_the_alert_rules_are_evaluated_and_none_about_the_agents_has_fired(fleet):
    groups = json.loads(http_get("127.0.0.1", 9090, "/api/v1/rules"))["data"]["groups"]
    health = {rule["name"]: rule["health"] for group in groups for rule in group["rules"]}
    assert health == dict.fromkeys(ALERTS, "ok")
    # The demo's infected devices do raise the alert that is meant for them.
    fired = query('last_over_time(ALERTS{alertstate="firing"}[1h])')
    about_devices = {"FogwardDeviceAlert", "FogwardDeviceSanctioned"}
    assert {labels["alertname"] for labels, _ in fired} <= about_devices
    # Most wait longer than this test runs, so none may be on its way either. The demo's attacks
    # do bring a passing doubt about a peer, or a surge, and node-2 was stopped above.
    pending = 'ALERTS{alertname!~"Fogward(PeerDistrusted|SanctionSurge|Device.+)", node!="node-2"}'
    eventually(lambda: not query(pending), f"an end of {query(pending)}")


def saved_labels(fleet, node, folder):
    """How many the model's file knows, and how many only the examples hold."""
    compose("cp", f"{node}:{STATE}", folder)
    with safe_open(folder / "pooled.safetensors", "numpy") as model:
        known, first = model.get_tensor("shelf.added").sum(), model.metadata().get("missed_from")
    with closing(sqlite3.connect(folder / "state.db")) as database:
        later = database.execute("SELECT count(*) FROM examples WHERE number >= ?", (first,))
        return known, later.fetchone()[0]


def test_a_killed_agent_keeps_what_it_learned_and_rejoins(fleet, tmp_path):
    node = "node-3"
    eventually(lambda: fleet.metric(node, "origins_held") == len(NODES), "all the summaries")
    fleet.sees_rise(node, "summaries_total{outcome=released}")  # which follows a save
    fleet[node].kill()
    assert fleet[node].wait()["StatusCode"] == 137
    known, later = saved_labels(fleet, node, tmp_path / "killed")

    # With no network to learn from, the model that a clean stop saves knows only what was saved.
    fleet.network.disconnect(fleet[node])
    fleet[node].start()
    eventually(lambda: fleet.metric(node, "origins_held") == len(NODES), "the saved summaries")
    fleet[node].stop()
    assert fleet[node].wait()["StatusCode"] == 0
    now_known, still_later = saved_labels(fleet, node, tmp_path / "stopped")
    assert known + bool(later) <= now_known <= known + later  # the shelf may skip some of a batch
    assert not still_later

    fleet.network.connect(fleet[node], aliases=[node])
    fleet[node].start()
    assert_rejoins(fleet, node)


def test_an_agent_that_was_cut_off_rejoins_from_another_address(fleet):
    node = "node-5"
    old_address, started = fleet.address(node), fleet[node].attrs["State"]["StartedAt"]
    fleet.network.disconnect(fleet[node])
    squatter = fleet.engine.containers.run(
        "standin/python", "sleep 600", network=fleet.network.name, detach=True
    )
    try:
        eventually(lambda: fleet.metric(node, "broker_connected") == 0, "it to miss the broker")
        fleet.sees_rise(node, "gossip_exchanges_total{outcome=failed}")
        fleet.sees_rise("node-1", "flows_judged_total", EXCHANGED)
        fleet.network.connect(fleet[node], aliases=[node])
    finally:
        squatter.remove(force=True)

    assert fleet.address(node) != old_address
    assert_rejoins(fleet, node)
    assert fleet[node].attrs["State"]["StartedAt"] == started


def test_keys_survive_down_and_up(fleet):
    keys = fleet.files("setup", "/keys")
    compose("stop")
    assert {service: fleet[service].wait()["StatusCode"] for service in RUNNING} == dict.fromkeys(
        RUNNING, 0
    )
    compose("down")
    up()
    assert fleet.files("setup", "/keys") == keys
    assert fleet.files("node-1", "/keys")["key.pem"] == keys["node-1/key.pem"]
    assert_rejoins(fleet, "node-1")


def test_the_same_fleet_averages_through_an_aggregator(fleet):
    scraped = 'up{job="fogward-aggregator"}'
    assert query(scraped) == []
    # The generator and Prometheus run on. Two nodes make a quorum, and start sooner than eight.
    compose("stop", *NODES[2:])
    compose_with_aggregator("up", "--detach", "aggregator", *NODES[:2])
    averaged = 'fogward_aggregator_rounds_ended_total{outcome="averaged"} > 0'
    eventually(lambda: query(averaged), averaged)
    fleet.sees_rise("node-1", "aggregator_rounds_total{outcome=received}")
    ask = "fogward aggregator status aggregator:7480 --keys /keys --json"
    state = json.loads(fleet.run("aggregator", *ask.split()))
    assert [member["name"] for member in state["members"]] == NODES[:2]
    assert_panels_have_data(from_the_aggregator=True)
