"""Runs the console in the caller's event loop."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext

import uvicorn

from fogward_console.access.certificate import names_in, tls_context
from fogward_console.access.options import ConsoleOptions, Origin
from fogward_console.access.sessions import Sessions
from fogward_console.access.sign_in import SECRET_FIELD
from fogward_console.gateways import FindAgents
from fogward_console.server.app import build_app
from fogward_console.server.listener import BACKLOG, Listener
from fogward_proto.runtime.names import Endpoint
from fogward_proto.runtime.tasks import background

# A browser's connection is closed in good order at this age, well before the listener would cut it.
_REUSE_SECONDS = 15
_STOP_SECONDS = 2
_ANY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class _Server(uvicorn.Server):
    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        return nullcontext()  # the command that runs the console has its own handlers


@asynccontextmanager
async def serve_console(find_agents: FindAgents, options: ConsoleOptions) -> AsyncIterator[str]:
    """Serves the console until the block ends, and yields its link.

    Without a password the link holds a secret, which is new at each start.
    """
    tls = tls_context(options.certificate, options.key) if options.certificate else None
    names = [options.listen.host, *(names_in(options.certificate) if options.certificate else ())]
    secret = secrets.token_urlsafe(24)
    with Listener.open(options.listen, options.or_any_port) as listener:
        port = listener.getsockname()[1]
        # Consoles on other ports may share the folder.
        file = options.folder / f"sessions-{port}.json" if options.folder else None
        config = uvicorn.Config(
            build_app(find_agents, options, names, Sessions(file, options.password), secret),
            http="h11",
            ws="none",
            lifespan="off",
            log_config=None,
            log_level="error",  # any client could fill the log with warnings
            access_log=False,  # it would show the link's secret
            proxy_headers=False,
            server_header=False,
            backlog=BACKLOG,
            limit_connection_max_age=_REUSE_SECONDS,
            timeout_graceful_shutdown=_STOP_SECONDS,
        )
        config.load()
        config.ssl = tls
        server = _Server(config)
        serving = asyncio.create_task(server.serve([listener]))
        try:
            async with background(listener.end_old_connections()):
                own = Endpoint(_ANY_ADDRESS.get(options.listen.host, options.listen.host), port)
                url = options.url or Origin("https" if tls else "http", own)
                yield f"{url}/" if options.password else f"{url}/?{SECRET_FIELD}={secret}"
        finally:
            server.should_exit = True
            listener.end_older_than(0)
            await serving
