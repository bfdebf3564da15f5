"""Discovery, from a real node through real Mosquitto to what Home Assistant would hold."""

import json
import re
import time
from contextlib import asynccontextmanager

import pytest

from fogward_agent.home_assistant import publisher
from fogward_core.base.macs import device_key
from fogward_core.detectors.registry import make_detector
from fogward_core.devices.device_record import Proof
from fogward_core.features.scaling import DIMENSION
from fogward_core.models.priors import read_prior
from fogward_core.node import Node
from fogward_proto.mqtt.link import BrokerLink
from fogward_proto.runtime.tasks import background
from fogward_proto.runtime.topics import Topics
from tests.agent.harness import SCANNER, scan
from tests.agent.site_broker import site_broker
from tests.waiting import in_event_loop, until

MAC, FORGED = "b8:27:eb:00:00:66", "02:00:00:00:00:99"
DISCOVERY = re.compile(r"homeassistant/(binary_)?sensor/[\w-]+/[\w-]+/config")


@pytest.fixture
def hub(tmp_path, monkeypatch):
    for pause in ("LOOK_SECONDS", "MIN_SECONDS_BETWEEN_BIRTHS"):
        monkeypatch.setattr(publisher, pause, 0.005)
    with site_broker(tmp_path) as running:
        yield running


class HomeAssistant(BrokerLink):
    def __init__(self, hub):
        self.held = {}
        super().__init__(hub.client, ["#"], self.held.__setitem__)

    def config(self, name):
        payload = self.held.get(f"homeassistant/binary_sensor/fogward_hall/{name}/config")
        return json.loads(payload) if payload else None

    def state(self, name):
        config = self.config(name)
        return config and self.held.get(config["state_topic"])

    def attributes(self, name):
        return json.loads(self.held[self.config(name)["json_attributes_topic"]])


def new_node(*macs):
    node = Node("hall", make_detector("pooled", DIMENSION, prior=read_prior("starter")))
    for mac in macs:
        node.inventory.admit(device_key(mac)).proof = Proof.CONFIRMED
    return node


@asynccontextmanager
async def publishing(hub, node, failing=()):
    link = BrokerLink(hub.client, status_topic=Topics("hall").status, outbox_bytes=2**18)
    discovery = publisher.DiscoveryPublisher(node, link, "homeassistant", lambda: list(failing))
    async with background(discovery.run()), link:
        yield link


@in_event_loop
async def test_a_device_is_shown_and_follows_its_findings_and_its_name(hub):
    node, digits, failing = new_node(MAC), MAC.replace(":", ""), []
    node.site.load_neighbours({SCANNER: MAC})
    node.inventory.admit(device_key(FORGED))
    async with HomeAssistant(hub) as home, publishing(hub, node, failing):
        await until(lambda: home.state(digits) == home.state("problem") == b"OFF")
        config, gateway = home.config(digits), home.config("problem")
        assert config["device"] == {
            "identifiers": [f"fogward_hall_{digits}"],
            "connections": [["mac", MAC]],
            "name": "Raspberry Pi Foundation 00:00:66",
            "manufacturer": "Raspberry Pi Foundation",
            "via_device": gateway["device"]["identifiers"][0],
        }
        assert config["device_class"] == "problem"
        await until(lambda: home.held.get(config["availability_topic"]) == b"online")

        node.inventory.set_name(MAC, "{{ 1/0 }} #+")
        await until(lambda: home.config(digits)["device"]["name"] == "{{ 1/0 }} #+")
        node.judge(scan(0, 2000), time.monotonic())
        await until(lambda: home.state(digits) == home.state("problem") == b"ON")
        attributes = home.attributes(digits)
        assert [each["kind"] for each in attributes["findings"]] == ["scan"]
        assert (attributes["sanction"], attributes["enforced"]) == ("blocked: TCP port 23", False)
        assert attributes["locked"] is False
        node.responder.release(MAC)
        await until(lambda: home.attributes(digits)["sanction"] is None)
        node.excuse(SCANNER, time.monotonic())
        await until(lambda: home.state(digits) == home.state("problem") == b"OFF")
        failing.append("state.db")
        await until(lambda: home.state("problem") == b"ON")

        configs = {t: json.loads(p) for t, p in home.held.items() if t.startswith("homeassistant")}
        assert len({each["unique_id"] for each in configs.values()}) == len(configs) == 7
        assert all(map(DISCOVERY.fullmatch, configs))
        assert not [key for each in configs.values() for key in each if "template" in key]

        home.held.clear()
        home.publish("homeassistant/status", b"online")
        await until(lambda: home.state(digits) and home.state("problem"))
        node.inventory.records.pop(device_key(MAC))
        await until(lambda: home.held[config["state_topic"]] == b"" and not home.config(digits))


@in_event_loop
async def test_many_devices_are_paced_and_those_forgotten_meanwhile_are_removed(hub):
    macs = [f"02:00:00:00:{n // 256:02x}:{n % 256:02x}" for n in range(400)]
    last = macs[-1].replace(":", "")
    async with HomeAssistant(hub) as home:
        await home.wait_connected()
        async with publishing(hub, new_node(*macs)) as link:
            await until(lambda: home.state(last))
        assert link.lost == 0  # though its outbox holds under half of the messages
        async with publishing(hub, new_node(*macs[:-1])):
            await until(lambda: not home.config(last))
        assert all(home.config(each.replace(":", "")) for each in macs[:-1])
