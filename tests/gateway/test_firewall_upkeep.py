"""The table's life: repair, crashes, restarts and refusals, on the real kernel."""

import shutil
import sys
import time

import pytest

from fogward_agent.firewall.enforcer import CHECK_SECONDS
from tests.gateway.firewall_rig import (
    PIPES,
    TRAFFIC,
    Firewall,
    block,
    limit,
    nft,
    reaches,
    serve,
    tally,
)
from tests.gateway.premises import eventually
from tests.gateway.testbed import (
    DEVICE,
    DEVICE6,
    DEVICE_MAC,
    GATEWAY,
    GATEWAY6,
    NEIGHBOUR,
    SERVER,
    STRANGER,
    end,
)

POWERLESS = "setpriv", "--bounding-set", "-net_admin"


def call(bed, function, *wrapper):
    program = f"from fogward_agent.firewall import nft; print(nft.{function}())"
    return bed.gateway.run(*wrapper, sys.executable, "-c", program).stdout.strip()


def test_after_flush_ruleset_the_rules_are_back_and_a_counter_says_so(bed, tmp_path):
    serve(bed.server, SERVER)
    firewall = Firewall(bed, tmp_path, impose=[block(DEVICE, DEVICE_MAC)])
    nft(bed.gateway, "flush ruleset")
    eventually(lambda: firewall.order()["repairs"] == 1, seconds=10)
    assert not reaches(bed.device, SERVER)
    assert firewall.order()["in_step"] == 1


def test_lesser_damage_is_repaired_too(bed, tmp_path):
    firewall = Firewall(bed, tmp_path, impose=[block(DEVICE, DEVICE_MAC)])
    damages = (
        "flush chain inet fogward sanctions",
        "flush set inet fogward blocked_mac",
        "flush set inet fogward exempt_ip",
        "insert rule inet fogward prerouting accept",
        f"add element inet fogward blocked_ip {{ {NEIGHBOUR} }}",
        "add table inet fogward { flags dormant; }",
    )
    serve(bed.server, SERVER)
    for repairs, damage in enumerate(damages, 1):
        nft(bed.gateway, damage)
        if repairs > 1:  # asking for counts looks at the table, which spares the test the wait
            firewall.dropped()
            firewall.impose()
        eventually(lambda n=repairs: firewall.order()["repairs"] == n)
    assert reaches(bed.neighbour, SERVER) and not reaches(bed.device, SERVER)


def test_expiry_traffic_and_other_tables_call_for_no_repair(bed, tmp_path):
    sanctions = [
        block(DEVICE, DEVICE_MAC),
        block(STRANGER, seconds=0.5, local=False),
        limit(DEVICE6, 0.8),
        limit("2001:db8:2::/64", 0.5, seconds=30 * 86_400, local=False),
        block("::1.2.3.4", local=False),
    ]
    lifelines = (GATEWAY, "udp", 53), (GATEWAY6, "tcp", 1883)
    firewall = Firewall(bed, tmp_path, lifelines=lifelines)
    firewall.impose(*sanctions)
    bed.device.run(*TRAFFIC, "send", SERVER, 9, 3)
    nft(bed.gateway, "add table inet other")
    time.sleep(CHECK_SECONDS + 0.5)
    assert STRANGER not in nft(bed.gateway, "list ruleset")
    state = firewall.order(release=[STRANGER], dropped=True)
    assert (state["repairs"], state["errors"]) == (0, 0)


def test_sanctions_expire_without_the_agent_and_panic_needs_none(bed, tmp_path):
    serve(bed.server, SERVER)
    firewall = Firewall(bed, tmp_path)
    firewall.impose(block(DEVICE, DEVICE_MAC, seconds=2), block(NEIGHBOUR))
    end(firewall.process)
    assert DEVICE_MAC in nft(bed.gateway, "list ruleset")
    eventually(lambda: reaches(bed.device, SERVER))
    assert not reaches(bed.neighbour, SERVER)

    assert call(bed, "remove_table") == "True"
    assert reaches(bed.neighbour, SERVER)
    assert call(bed, "remove_table") == "False"


def test_a_restart_makes_no_duplicates_and_leaves_no_gap(bed, tmp_path):
    def ruleset():
        listing = bed.gateway.run("nft", "--terse", "--stateless", "list", "ruleset").stdout
        return listing, nft(bed.gateway, "list ruleset").count(DEVICE_MAC)

    leaked = tally(bed.server, "udp dport 9")
    firewall = Firewall(bed, tmp_path, impose=[block(DEVICE, DEVICE_MAC), block(NEIGHBOUR)])
    before = ruleset()
    bed.device.start(*TRAFFIC, "send", SERVER, 9, 100_000, 0.0002)
    eventually(lambda: firewall.dropped()[DEVICE_MAC])
    end(firewall.process)
    restarted = Firewall(bed, tmp_path, impose=[block(DEVICE, DEVICE_MAC)])
    eventually(lambda: restarted.dropped()[DEVICE_MAC])
    assert leaked() == 0
    assert ruleset() == before
    assert NEIGHBOUR not in nft(bed.gateway, "list ruleset")


def test_a_clean_stop_removes_our_table_and_no_other(bed, tmp_path):
    nft(bed.gateway, "add table inet other")
    firewall = Firewall(bed, tmp_path, impose=[block(DEVICE)])
    (marker,) = tmp_path.iterdir()
    assert marker.stat().st_mode & 0o777 == 0o600
    firewall.stop()
    assert nft(bed.gateway, "list tables") == "table inet other\n"
    assert not marker.exists()


def test_an_agent_that_needs_no_table_removes_only_one_that_its_own_state_left(bed, tmp_path):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    end(Firewall(bed, tmp_path, impose=[block(DEVICE)]).process)
    Firewall(bed, elsewhere, enforce=False).stop()
    assert nft(bed.gateway, "list tables") == "table inet fogward\n"
    Firewall(bed, tmp_path, enforce=False)
    assert nft(bed.gateway, "list tables") == ""


def test_a_second_agent_leaves_the_table_to_the_first(bed, tmp_path):
    (second := tmp_path / "second").mkdir()
    end(Firewall(bed, second).process)
    Firewall(bed, tmp_path, impose=[block(DEVICE)])
    assert "another agent holds" in Firewall(bed, second).at_start["refused"]
    Firewall(bed, second, enforce=False).stop()
    assert DEVICE in nft(bed.gateway, "list ruleset")


@pytest.mark.programs("setpriv")
def test_a_process_without_the_right_to_the_table_cannot_claim_it(bed, tmp_path):
    program = f"""
import contextlib, pathlib
from fogward_agent.firewall.ownership import TableLock
claim = TableLock(pathlib.Path("{tmp_path}"))
with contextlib.suppress(PermissionError):
    claim.take()
print("tried", flush=True)
input()
"""
    powerless = bed.gateway.start(*POWERLESS, sys.executable, "-c", program, **PIPES)
    assert powerless.stdout.readline() == "tried\n"
    assert Firewall(bed, tmp_path).at_start.get("in_step") == 1


@pytest.mark.programs("setpriv")
def test_without_nft_or_the_right_to_use_it_the_start_is_refused(bed, tmp_path):
    for wrapper, advice in ((POWERLESS, "CAP_NET_ADMIN"), (("env", "PATH=/nowhere"), "Install")):
        refusal = Firewall(bed, tmp_path, *wrapper, enforce=False, track=True).at_start["refused"]
        assert advice in refusal and advice in call(bed, "probe", *wrapper)
        assert not any(tmp_path.iterdir())
    assert call(bed, "probe") == "None"
    assert nft(bed.gateway, "list tables") == ""


def test_a_later_failure_is_reported_and_retried(bed, tmp_path):
    (program := tmp_path / "nft").symlink_to(shutil.which("nft"))
    firewall = Firewall(bed, tmp_path, "env", f"PATH={tmp_path}")
    away = program.rename(tmp_path / "away")
    state = firewall.order(impose=[block(DEVICE)])
    assert "Install" in state["problem"]
    assert (state["errors"], state["in_step"]) == (1, 0)

    away.rename(program)
    eventually(lambda: firewall.order()["problem"] is None)
    assert DEVICE in nft(bed.gateway, "list ruleset")
    assert firewall.order()["repairs"] == 0
