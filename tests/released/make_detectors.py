"""Makes a state folder for each further detector with a release's own agent. See README.md."""

import asyncio
import sys
from pathlib import Path

from fogward_proto.mqtt.embedded_broker import embedded_broker
from tests.agent.harness import Agent, Teacher, ask, run, scan
from tests.flows import flows

OUT = Path(sys.argv[1]).absolute()


async def taught(broker, teacher, detector):
    """It has 100 benign labels at checkpoint 1, and 100 of a scan as well at checkpoint 2."""
    agent = await Agent(OUT, detector).start(broker=broker.url, detector=detector).ready()

    async def keep_checkpoint():
        undo = (await ask(agent, "rollback", "--to", "0"))["undo"]
        await run(agent, "rollback", "--to", undo)

    await teacher.teach(agent, flows(100, gap=60), attack=False)
    await keep_checkpoint()
    for first in range(400_000, 400_100, 20):
        await teacher.teach(agent, scan(first, 20))
    await keep_checkpoint()
    assert await agent.stop() == 0


async def main():
    async with embedded_broker() as broker, Teacher(broker) as teacher:
        for detector in ("threshold", "linucb", "hats", "fhats", "ddql"):
            await taught(broker, teacher, detector)


OUT.mkdir(exist_ok=True)
asyncio.run(main())
for log in OUT.glob("*.log"):
    log.unlink()
