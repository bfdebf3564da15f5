"""Refuses requests that come by an unknown name, from another site, or past the proxy."""

from collections.abc import Collection
from ipaddress import ip_address

from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from fogward_console.access.options import ConsoleOptions, Origin
from fogward_core.errors import InputError

READING_METHODS = ("GET", "HEAD")


class OriginCheck:
    """Middleware that passes only what the operator's own browser tab could have meant.

    It sees the connection's own address, so it stands before the proxy's headers are applied. Its
    refusals are plain text, as the style sheet would be refused for the same reason.
    """

    def __init__(self, app: ASGIApp, options: ConsoleOptions, names: Collection[str]) -> None:
        self._app = app
        self._options = options
        public = [options.url.endpoint.host] if options.url else []
        self._names = {_plain(each) for each in (*names, *options.hosts, *public)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if refusal := self._refusal(Request(scope)):
            await refusal(scope, receive, send)
        else:
            await self._app(scope, receive, send)

    def _refusal(self, request: Request) -> PlainTextResponse | None:
        if problem := self._wrong_client(request):
            return PlainTextResponse(f"{problem}\n", 403)
        own = _origin(f"{request.scope['scheme']}://{request.headers.get('host', '')}")
        if not own:
            return PlainTextResponse("The Host header is missing or malformed.\n", 400)
        host = _plain(own.endpoint.host)
        if not (own.endpoint.is_loopback or host in (*self._names, request.scope["server"][0])):
            return PlainTextResponse(
                f"This console does not answer to the name {host}. If that name is yours, start "
                f"`fogward console` with --allow-host {host}\n",
                400,
            )
        if self._is_from_another_site(request, own):
            return PlainTextResponse(
                "The console refuses requests that another site makes. Open it in a tab of its "
                "own. Behind a reverse proxy, start it with --proxy and --url.\n",
                403,
            )
        return None

    def _wrong_client(self, request: Request) -> str | None:
        if not request.client:
            return "The connection has closed."
        client, proxies = ip_address(request.client.host), self._options.proxies
        if self._options.private_clients_only and client.is_global:
            return "With --lan, the console answers only private addresses."
        if proxies and not client.is_loopback and not any(client in each for each in proxies):
            return f"The console answers only its proxy. If that is {client}, add it to --proxy."
        return None

    def _is_from_another_site(self, request: Request, own: Origin) -> bool:
        headers = request.headers
        if "origin" in headers:
            ours = {own, self._options.url}
            if self._options.proxies:  # which end TLS, so that browsers see https
                ours.add(_origin(f"https://{headers['host']}"))
            if _origin(headers["origin"]) not in ours - {None}:
                return True
        if headers.get("sec-fetch-site", "none") in ("none", "same-origin"):
            return False
        # A link in a notification or a mail opens a page, and a page changes nothing.
        opens_page = headers.get("sec-fetch-dest", "document") == "document"
        is_link = opens_page and headers.get("sec-fetch-mode") == "navigate"
        return not (is_link and request.method in READING_METHODS)


def _origin(url: str) -> Origin | None:
    try:
        return Origin.parse(url)
    except InputError:
        return None


def _plain(name: str) -> str:
    return name.lower().removesuffix(".")
