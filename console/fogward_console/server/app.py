"""Puts the pages, the static files and the checks together as one ASGI application."""

from collections.abc import Collection
from pathlib import Path

from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from fogward_console.access.options import ConsoleOptions
from fogward_console.access.origins import OriginCheck
from fogward_console.access.sessions import Sessions
from fogward_console.access.sign_in import SignIn
from fogward_console.gateways import FindAgents
from fogward_console.pages.routes import page_routes

MAX_BODY_BYTES = 64 * 1024
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "same-origin",  # under no-referrer, our own forms would have Origin: null
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}
_STATIC = Path(__file__).parent.parent / "static"


def build_app(
    find_agents: FindAgents,
    options: ConsoleOptions,
    names: Collection[str],
    sessions: Sessions,
    link_secret: str,
) -> ASGIApp:
    """Returns the application. `names` are the host names that are known to mean this console."""
    proxies = [str(each) for each in options.proxies]
    app = Starlette(
        routes=[
            Route("/healthz", _health),
            Mount("/static", StaticFiles(directory=_STATIC)),
            *page_routes(find_agents),
        ],
        middleware=[
            Middleware(OriginCheck, options, names),
            Middleware(ProxyHeadersMiddleware, proxies),
            Middleware(SignIn, options, sessions, link_secret),
        ],
        max_body_size=MAX_BODY_BYTES,
    )
    app.router.redirect_slashes = False  # it would name the address behind a proxy
    return _with_headers(app)


async def _health(request: Request) -> Response:
    return PlainTextResponse("ok\n")


def _with_headers(app: ASGIApp) -> ASGIApp:
    """Adds the headers to every response, those for errors too."""

    async def wrapped(scope: Scope, receive: Receive, send: Send) -> None:
        # A browser keeps a static file, and asks by its ETag whether an upgrade has changed it.
        caching = "no-cache" if scope["path"].startswith("/static/") else "no-store"

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS | {"Cache-Control": caching})
            await send(message)

        await app(scope, receive, send_with_headers)

    return wrapped
