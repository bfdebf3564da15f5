"""Which of a member's addresses are protected, with agents on two hosts of the test bed."""

import json
from types import SimpleNamespace

from fogward_proto.pki.authority import create_fleet
from tests.gateway.premises import GatewayAgent, eventually
from tests.gateway.testbed import DEVICE, GATEWAY, NEIGHBOUR


def test_a_member_is_protected_where_it_showed_its_key_and_not_where_it_claims_to_be(bed, tmp_path):
    create_fleet(keys := tmp_path / "keys", 2)
    both = {"conntrack": False, "gossip_interval": 1, "gossip_listen": "0.0.0.0:7470"}
    agent = GatewayAgent(bed, tmp_path / "first", keys=keys / "node-1", **both).start()
    member = {"keys": keys / "node-2", "peers": f"{GATEWAY}:7470"}
    elsewhere = SimpleNamespace(gateway=bed.neighbour)
    GatewayAgent(
        elsewhere, tmp_path / "second", gossip_address=f"{DEVICE}:7470", **member, **both
    ).launch()

    def saved():
        file = agent.state_dir / "members.json"
        return json.loads(file.read_text()) if file.exists() else {}

    eventually(saved)
    agent.stop()  # which spares the wait for its next survey
    agent.start()
    assert agent.command("explain", NEIGHBOUR)["exemption"] == "it is a member of this node's fleet"
    assert agent.command("block", DEVICE)["events"]

    agent.command("revoke", "node-2", "--dir", keys)
    eventually(lambda: not saved()["sightings"])
    listed = {each["network"] for each in agent.command("doctor")["never_blocked"]}
    assert f"{NEIGHBOUR}/32" not in listed and f"{GATEWAY}/32" in listed
