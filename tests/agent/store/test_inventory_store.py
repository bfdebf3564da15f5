"""When the inventory is written."""

from contextlib import closing

from fogward_agent.runtime.problems import Problems
from fogward_agent.store import inventory_store
from fogward_agent.store.inventory_store import InventoryStore
from fogward_core.base.verdicts import Action
from fogward_core.node import Node
from fogward_proto.runtime.state_folder import StateFolder
from tests.flows import Untaught, flows
from tests.waiting import in_event_loop, until


@in_event_loop
async def test_a_new_site_s_devices_are_saved_without_waiting_an_hour(tmp_path, monkeypatch):
    monkeypatch.setattr(inventory_store, "POLL_SECONDS", 0.01)
    monkeypatch.setattr(inventory_store, "FIRST_SAVE_SECONDS", 0.02)
    node, after_crash = (Node("test", Untaught(Action.ALLOW)) for _ in range(2))
    with closing(StateFolder(tmp_path)) as folder:
        async with InventoryStore(node, tmp_path, folder, Problems()).running():
            node.judge(flows(2, "192.168.1.5"))
            await until((tmp_path / "inventory.safetensors").exists)
            InventoryStore(after_crash, tmp_path, folder, Problems())
    assert after_crash.inventory.find("192.168.1.5").first_seen
