"""Packets are dropped, and commands work, whatever has become of the state folder."""

import json
import random
import signal
import subprocess
from pathlib import Path

import pytest

from tests.command import FOGWARD
from tests.gateway.premises import GatewayAgent, eventually
from tests.gateway.testbed import DEVICE, NEIGHBOUR, SERVER
from tests.released.archive import unpack

pytestmark = pytest.mark.programs("ping", "unshare", "nsenter", "setpriv")


def gets_through(host):
    return host.run("ping", "-c1", "-W0.3", SERVER, check=False).returncode == 0


def problems(agent):
    return {each["part"]: each["text"] for each in agent.command("status")["problems"]}


@pytest.fixture
def card(bed, tmp_path):
    """A small disk, in a mount namespace that all later commands on the gateway share."""
    (disk := tmp_path / "card").mkdir()
    mounts = f"mount -t tmpfs -o size=4m card {disk} && mount -t tmpfs -o mode=755 run /run"
    script = f"{mounts} && mount -t tmpfs shm /dev/shm && echo $$ && exec sleep 300"
    holder = bed.gateway.start("unshare", "-m", "sh", "-c", script, stdout=subprocess.PIPE)
    pid = int(holder.stdout.readline())
    bed.gateway.prefix = ["nsenter", f"--target={pid}", "--mount", "--net", f"--wd={Path.cwd()}"]
    return disk


def on_card(bed, card, tmp_path, **settings):
    return GatewayAgent(bed, tmp_path / "agent", state_dir=card / "state", **settings)


def failing(bed, card, *arguments, code):
    command = *FOGWARD, *arguments, "--state-dir", card / "state", "--json"
    result = bed.gateway.run(*command, check=False)
    assert result.returncode == code, (result.stdout, result.stderr)
    return json.loads(result.stdout)


def test_with_its_files_garbled_an_agent_enforces_the_operators_orders(bed, tmp_path):
    agent = GatewayAgent(bed, tmp_path / "state").start()
    agent.command("mode", "enforce")
    agent.command("block", DEVICE)
    agent.stop()
    assert gets_through(bed.device)
    (agent.state_dir / "state.db").write_bytes(b"")
    garbled = "pooled.safetensors", "habits.safetensors", "mode.json", "model.json"
    for name in garbled:
        (agent.state_dir / name).write_bytes(random.Random(0).randbytes(500))
    doctor = bed.gateway.run(*FOGWARD, "doctor", "--state-dir", agent.state_dir, check=False)
    assert doctor.returncode == 1 and "it is empty" in " ".join(doctor.stdout.split())

    agent.start()
    assert not gets_through(bed.device) and gets_through(bed.neighbour)
    assert problems(agent).keys() == {"state.db", *garbled}
    assert "gave back the orders (blocks: 1, allowances: 0, exceptions: 0)" in agent.log
    agent.command("release", DEVICE)
    assert gets_through(bed.device)
    for kept in agent.state_dir.glob("*.damaged-1"):
        kept.unlink()
    assert agent.command("doctor")["ok"]


@pytest.mark.parametrize("fault", ["read-only", "full"])
def test_on_a_disk_that_takes_no_writes(bed, card, tmp_path, fault):
    spoil, mend = {
        "read-only": (f"mount -o remount,ro {card}", f"mount -o remount,rw {card}"),
        "full": (
            f"cd {card}; cat /dev/zero >filler; mount -o remount,nr_inodes=$(find | wc -l) {card}",
            f"mount -o remount,nr_inodes=1000 {card}; rm {card}/filler",
        ),
    }[fault]
    agent = on_card(bed, card, tmp_path, mode="enforce").start()
    agent.command("block", DEVICE)
    agent.stop()
    bed.gateway.run("sh", "-c", spoil)

    agent.start()
    assert not gets_through(bed.device)
    assert f"is {fault}" in problems(agent)["state_dir"]
    assert (
        "another agent"
        in bed.gateway.run(*FOGWARD, "agent", "--state-dir", card / "state", check=False).stderr
    )
    assert "only until a restart" in failing(bed, card, "block", NEIGHBOUR, code=2)["error"]
    assert not gets_through(bed.neighbour)
    assert f"is {fault}" in problems(agent)["saving"]

    mode, *others = failing(bed, card, "panic", code=1)["steps"]
    assert "only until a reboot" in mode["detail"] and all(each["ok"] for each in others)
    assert gets_through(bed.device)
    if fault == "read-only":
        agent.stop(signal.SIGKILL)
        assert agent.start().command("status")["mode"] == "observe"

    bed.gateway.run("sh", "-c", mend)
    eventually(lambda: not problems(agent))
    agent.stop(signal.SIGKILL)
    bed.gateway.run("rm", "-r", "/run/fogward")  # as a reboot would
    status = agent.start().command("status")
    assert (status["mode"], status["blocked"]) == ("observe", 1 + (fault == "full"))
    assert not status["problems"]


@pytest.mark.programs("tar")
def test_a_released_database_on_a_read_only_disk_is_migrated_once_it_can_be(bed, card, tmp_path):
    released = unpack(tmp_path) / "node-1" / "state.db"
    copy = f"mkdir {card}/state && cp {released} {card}/state && mount -o remount,ro {card}"
    bed.gateway.run("sh", "-c", copy)
    agent = on_card(bed, card, tmp_path).start()
    assert agent.command("status")["blocked"] == 6
    bed.gateway.run("mount", "-o", "remount,rw", card)
    eventually(lambda: not problems(agent))
    agent.command("block", DEVICE)
    agent.stop(signal.SIGKILL)
    bed.gateway.run("rm", card / "state" / "orders.db")
    assert agent.start().command("status")["blocked"] == 7


def test_without_a_state_folder_until_it_can_be_made(bed, card, tmp_path):
    bed.gateway.run("mount", "-o", "remount,ro", card)
    agent = on_card(bed, card, tmp_path, mode="enforce").start()
    failing(bed, card, "block", DEVICE, code=2)
    assert not gets_through(bed.device)
    bed.gateway.run("mount", "-o", "remount,rw", card)
    eventually(lambda: not problems(agent))
    agent.stop(signal.SIGKILL)
    assert agent.start().command("status")["blocked"] == 1
