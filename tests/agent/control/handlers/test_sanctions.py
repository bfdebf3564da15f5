"""The list of sanctions, of which a page asks for a few."""

from types import SimpleNamespace

from fogward_agent.control.handlers.sanctions import sanctions
from fogward_core.base.verdicts import Action
from fogward_core.node import Node
from fogward_proto.v1 import control_pb2 as wire
from tests.flows import Opinionated
from tests.waiting import in_event_loop


@in_event_loop
async def test_a_limit_keeps_the_newest_and_the_wanted_and_reads_no_counters():
    node = Node("site", Opinionated(Action.ALLOW))
    for n in range(9):
        node.responder.block(f"203.0.113.{n}", 3600, "by hand", 1.7e9, float(n))
    view = SimpleNamespace(node=node, mode="enforce", firewall_problem=None)
    view.sanctions = lambda: node.responder.standing(10.0)
    request = wire.SanctionsRequest(limit=2, devices=["203.0.113.8", "203.0.113.3"])
    reply = await sanctions(view, request)
    assert [each.host for each in reply.sanctions] == [f"203.0.113.{n}" for n in (8, 7, 3)]
    assert reply.omitted == 6
