"""Shows a finished replay in the console."""

import signal
from contextlib import AbstractAsyncContextManager
from typing import TextIO

from fogward_agent.control.client import Agent, LocalAgent
from fogward_agent.runtime.stopping import StopRequest
from fogward_console.access.options import ConsoleOptions
from fogward_console.server.serving import serve_console


async def show_until_stopped(replay: AbstractAsyncContextManager[LocalAgent], out: TextIO) -> None:
    stop = StopRequest()  # only now, as Ctrl-C must still end the replay itself at once
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: None)  # so a closed terminal leaves no file either
    async with replay as agent:

        async def find_agents() -> list[Agent]:
            return [agent]

        async with serve_console(find_agents, ConsoleOptions(or_any_port=True)) as link:
            print(f"The console is at {link}\nPress Ctrl-C to end it.", file=out, flush=True)
            await stop.wait()
