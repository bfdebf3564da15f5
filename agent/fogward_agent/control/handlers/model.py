"""What `fogward model` sends, and what it is told."""

from collections.abc import AsyncIterator

from fogward_agent.learning.deployer import Deployer
from fogward_agent.store.model_choice import OF_SETTINGS
from fogward_core.detectors.protocols import Pretrained
from fogward_core.models.model_file import require_size
from fogward_proto.v1 import control_pb2 as wire

MOST_CLASSES, MOST_NOTES, LONGEST_NOTE = 100, 30, 300


async def receive_model(pieces: AsyncIterator[wire.ModelPiece]) -> bytes:
    content = bytearray()
    async for piece in pieces:
        content += piece.content
        require_size(len(content))
    return bytes(content)


def report_model(deployer: Deployer) -> wire.ModelReply:
    node, model, speed = deployer.node, deployer.lineup.model, deployer.lineup.flows_per_second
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
        reply.classes.extend(name[:LONGEST_NOTE] for name in model.classes[:MOST_CLASSES])
        for name, text in list(model.notes.items())[:MOST_NOTES]:
            reply.notes.add(name=name[:LONGEST_NOTE], text=text[:LONGEST_NOTE])
    return reply
