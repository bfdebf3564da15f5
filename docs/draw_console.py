"""Shows a made-up home to a real agent, and saves its camera's page as docs/console.png."""

import asyncio
import tempfile
from pathlib import Path

from fogward_proto.mqtt.embedded_broker import embedded_broker
from tests.agent.harness import Agent, Teacher, run
from tests.console.browsing import chromium, console_link, tab
from tests.console.home import CAMERA, play_home, scan_now


def take_picture(agent):
    with (
        chromium() as browser,
        console_link(agent.state_dir.parent, "--state-dir", agent.state_dir) as link,
        tab(browser, link, viewport={"width": 1200, "height": 1110}) as page,
    ):
        page.goto(f"/device/home/{CAMERA}")
        page.screenshot(path=Path(__file__).with_name("console.png"))


async def main():
    with tempfile.TemporaryDirectory() as folder:
        async with embedded_broker() as broker, Teacher(broker) as teacher:
            agent = Agent(Path(folder), "home").start(broker=broker.url, simulated=True)
            with agent.process:
                await play_home(teacher, await agent.ready())
                await teacher.judge(agent, scan_now())
                await run(agent, "name", CAMERA, "Porch camera")
                await asyncio.to_thread(take_picture, agent)
                await agent.stop()


if __name__ == "__main__":
    asyncio.run(main())
