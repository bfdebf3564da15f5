"""The handlers of `fogward model`."""

from collections.abc import AsyncIterator

from fogward_agent.control.orders import record_order
from fogward_agent.control.parts import AgentParts
from fogward_agent.control.service import order, query
from fogward_agent.learning.deployer import Deployer
from fogward_agent.store.model_choice import OF_SETTINGS
from fogward_core.detectors.protocols import Pretrained
from fogward_proto.v1 import control_pb2 as wire

MAX_CLASSES, MAX_NOTES, MAX_NOTE_LENGTH = 100, 30, 300


async def _join_pieces(pieces: AsyncIterator[wire.ModelPiece]) -> bytes:
    from fogward_core.models.model_file import require_size

    content = bytearray()
    async for piece in pieces:
        content += piece.content
        require_size(len(content))
    return bytes(content)


@query("Model")
async def show_model(agent: AgentParts, request: wire.Question) -> wire.ModelReply:
    return report_model(agent.deployer)


@order("DeployModel", logged_as="deploy a model", read_stream=_join_pieces)
async def deploy_model(agent: AgentParts, content: bytes) -> wire.ModelReply:
    await agent.deployer.deploy(content)
    record_order(agent, f"Deployed a model: {agent.deployer} now runs.")
    return report_model(agent.deployer)


@order("UndoModel", logged_as="undo the change of model")
async def undo_model(agent: AgentParts, request: wire.Question) -> wire.ModelReply:
    await agent.deployer.undo()
    record_order(agent, f"Undid the change of model: {agent.deployer} now runs.")
    return report_model(agent.deployer)


@order("ResetModel", logged_as="run the model of the settings")
async def reset_model(agent: AgentParts, request: wire.Question) -> wire.ModelReply:
    await agent.deployer.reset()
    record_order(agent, f"Returned to the model of the settings: {agent.deployer} now runs.")
    return report_model(agent.deployer)


def report_model(deployer: Deployer) -> wire.ModelReply:
    node, model, speed = deployer.node, deployer.active.model, deployer.active.flows_per_second
    reply = wire.ModelReply(
        node=node.name,
        detector=node.deciding.name,
        learner=None if isinstance(node.detector, Pretrained) else node.detector.name,
        undo="settings" if deployer.previous == OF_SETTINGS else deployer.previous,
        flows_per_second=round(speed) if speed else None,
        problem=deployer.problem,
    )
    if model:
        reply.source = "command" if deployer.by_operator else "setting"
    elif isinstance(node.detector, Pretrained):
        model, reply.source = node.detector.model, "shipped"
    if model:
        reply.model = model.fingerprint
        reply.classes.extend(name[:MAX_NOTE_LENGTH] for name in model.classes[:MAX_CLASSES])
        for name, text in list(model.notes.items())[:MAX_NOTES]:
            reply.notes.add(name=name[:MAX_NOTE_LENGTH], text=text[:MAX_NOTE_LENGTH])
    return reply
