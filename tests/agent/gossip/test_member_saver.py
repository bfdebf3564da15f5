"""What a node keeps about its members beside their addresses."""

import time

import pytest

from fogward_agent.gossip.member_saver import ABSENT_SECONDS, MemberSaver
from fogward_agent.gossip.sightings import MAX_SIGHTING_SECONDS, Sightings
from fogward_agent.runtime.metrics import AgentMetrics
from fogward_agent.store.members_file import read_members
from fogward_core.federation.gossip.membership import DEAD_ROUNDS, Membership
from tests.waiting import in_event_loop


@pytest.mark.parametrize(
    ("heard", "now", "kept"),
    [
        (0, DEAD_ROUNDS, ["10.0.0.2", "10.0.0.3"]),
        (0, DEAD_ROUNDS + 1, []),
        (MAX_SIGHTING_SECONDS, MAX_SIGHTING_SECONDS + 1, []),
    ],
    ids=["alive", "dead", "alive by hearsay alone"],
)
def test_a_member_shields_its_latest_two_addresses_for_a_while(heard, now, kept):
    membership = Membership("node-1", 1)
    sightings = Sightings(membership)
    membership.called_by("node-2", "", None, 0)
    for host in ("10.0.0.9", "::ffff:10.0.0.3"):
        sightings.note("node-2", "caller", host, 0)
    for host in ("10.0.0.2", "many.test"):
        sightings.note("node-2", "callee", host, 0)
    membership.hear([("node-2", "10.0.0.66:7470", 0)], heard)
    assert [each.address for each in sightings.save(now)] == kept


@in_event_loop
async def test_a_member_stays_absent_over_a_restart_and_until_it_is_heard_of(tmp_path):
    def start():
        membership = Membership("node-1", 30)
        return membership, MemberSaver(membership, tmp_path, AgentMetrics("node-1", "pooled"))

    membership, member_saver = start()
    for name, silence in (("gone", ABSENT_SECONDS + 1), ("down", ABSENT_SECONDS - 60)):
        membership.called_by(name, "10.0.0.2:7470", None, time.monotonic() - silence)
    async with member_saver.running():
        pass
    assert read_members(tmp_path).absent == ["gone"]

    membership, member_saver = start()
    gone, now = membership.members["gone"], time.monotonic()
    assert member_saver.is_absent(gone, now) and not member_saver.is_absent(
        membership.members["down"], now
    )
    membership.hear([("gone", "", 0)], now)
    assert not member_saver.is_absent(gone, now)
