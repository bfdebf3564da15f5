"""The handlers of `fogward rollback`, which returns the model to a checkpoint."""

import logging
import math
import time

from fogward_agent.control.corrections import mark_corrections_as_withdrawn
from fogward_agent.control.handlers.label import sharing_state
from fogward_agent.control.orders import record_order
from fogward_agent.control.parts import AgentParts
from fogward_agent.control.service import order, query
from fogward_core.errors import InputError
from fogward_proto.v1 import control_pb2 as wire

log = logging.getLogger(__name__)


@query("Checkpoints")
async def list_checkpoints(agent: AgentParts, request: wire.Question) -> wire.CheckpointsReply:
    statuses = agent.guard.saver.checkpoints().statuses(time.monotonic())
    listed = [wire.Checkpoint(**each._asdict()) for each in statuses]
    return wire.CheckpointsReply(node=agent.node.name, checkpoints=listed)


@order("Rollback", logged_as="roll back")
async def rollback(agent: AgentParts, request: wire.RollbackRequest) -> wire.RollbackReply:
    checkpoints, now = agent.guard.saver.checkpoints(), time.monotonic()
    if request.HasField("id"):
        wanted = request.id
    elif request.HasField("age") and 0 <= request.age < math.inf:
        wanted = checkpoints.at_least(request.age, now).id
    else:
        raise InputError("name a checkpoint by its id, or by an age of 0 or more")
    target, undo = await agent.guard.saver.roll_back(wanted)
    mark_corrections_as_withdrawn(agent.node)
    way_back = f"a rollback to checkpoint {undo} reverses that"
    record_order(agent, f"Rolled the model back to checkpoint {target.id}; {way_back}.")
    log.info("rolled back to checkpoint %d; checkpoint %d undoes that", target.id, undo)
    await agent.guard.complete_order(learning=True)
    return wire.RollbackReply(
        node=agent.node.name,
        checkpoint=wire.Checkpoint(**target._asdict()),
        undo=undo,
        corrections=sharing_state(agent),
    )
