"""Signing in and out, and the check that a request has a session."""

import hashlib
import logging
import re
import secrets
from urllib.parse import parse_qsl, urlencode

from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from fogward_console.access.guessing import GuessLimit, TooManyAttempts
from fogward_console.access.local_user import local_user
from fogward_console.access.options import ConsoleOptions
from fogward_console.access.origins import READING_METHODS
from fogward_console.access.sessions import SESSION_SECONDS, Sessions
from fogward_console.pages.rendering import render
from fogward_proto.runtime.logs import ThrottledLog
from fogward_proto.runtime.names import Endpoint

SECRET_FIELD = "secret"
SIGN_IN, SIGN_OUT = "/sign-in", "/sign-out"
# Browsers take //host and /\host for another site, and drop tabs and newlines before they look.
_OWN_PAGE = re.compile(r"/(?![/\\])[!-~]{0,2000}")


class SignIn:
    """Middleware that lets only signed-in browsers through to the pages.

    A browser signs in with the password or, where there is none, with the link's secret, and gets
    a session's cookie. Browsers send a host's cookies to all its ports, so a server of another
    user on this machine may come to see one. A session that starts on loopback therefore works
    only for the user who started it.
    """

    def __init__(
        self, app: ASGIApp, options: ConsoleOptions, sessions: Sessions, link_secret: str
    ) -> None:
        self._app = app
        self._sessions = sessions
        self._has_password = options.password is not None
        self._is_behind_proxy = bool(options.proxies)
        self._expected = _digest(options.password or link_secret)
        self._limit = GuessLimit()
        self._warnings = ThrottledLog(logging.getLogger(__name__))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"]
        is_public = path == "/healthz" or path.startswith("/static/")
        try:
            response = None if is_public else await self._intercept(Request(scope, receive))
            await (response or self._app)(scope, receive, send)
        except ClientDisconnect:
            pass

    async def _intercept(self, request: Request) -> Response | None:
        """Returns the answer to a request that is not to reach the pages."""
        path, is_reading = request.scope["path"], request.method in READING_METHODS
        query, holder = request.query_params, _holder(request)
        token = request.cookies.get(self._cookie_name(request), "")
        signed_in = self._sessions.is_open(token, holder)
        if is_reading and SECRET_FIELD in query:
            if signed_in or self._has_password:  # a password does not belong in an address
                return _redirect(_this_page(request))
            return await self._sign_in(request, query[SECRET_FIELD], _this_page(request))
        if path == SIGN_IN and request.method == "POST":
            form = dict(parse_qsl((await request.body()).decode(errors="replace")))
            return await self._sign_in(request, form.get("password", ""), form.get("next", "/"))
        if path == SIGN_IN:
            wanted = query.get("next", "/")
            return _redirect(wanted) if signed_in else self._form(request, wanted)
        if path == SIGN_OUT and request.method == "POST":
            self._sessions.close(token, holder)
            return self._with_cookie(request, _redirect(SIGN_IN), "")
        if signed_in:
            request.state.caller = f"the console at {_client(request).host}"
            return None
        if "x-live" in request.headers:
            return PlainTextResponse("Sign in again.\n", 401)
        if not is_reading:
            return self._form(request, "/", 401, "Nothing was done, as you are not signed in.")
        return _redirect(f"{SIGN_IN}?{urlencode({'next': _this_page(request)})}")

    async def _sign_in(self, request: Request, given: str, wanted: str) -> Response:
        if not self._has_password:
            given = given.strip().rpartition("=")[2]  # the whole link may have been pasted
        is_right = secrets.compare_digest(_digest(given), self._expected)
        holder, address = _holder(request), _client(request).host
        try:
            # The link's secret cannot be guessed, so others' failures need never hold it up.
            if self._has_password or not is_right:
                await self._limit.attempt(holder or address, is_right)
        except TooManyAttempts as refusal:
            error = f"Too many attempts. Try again in {refusal.seconds} s."
            response = self._form(request, wanted, 429, error)
            response.headers["Retry-After"] = str(refusal.seconds)
            return response
        if is_right:
            return self._with_cookie(request, _redirect(wanted), self._sessions.open(holder))
        self._warnings.warn("failed sign-in from", address)
        if self._has_password:
            return self._form(request, wanted, 401, "That is not the password.")
        return self._form(request, wanted, 401, "That link is wrong, or from an earlier start.")

    def _form(self, request: Request, wanted: str, status: int = 200, error: str = "") -> Response:
        values = {"next": _own_page(wanted), "has_password": self._has_password, "error": error}
        return render(request, "access/sign_in.html", status=status, **values)

    def _with_cookie(self, request: Request, response: Response, token: str) -> Response:
        response.set_cookie(
            self._cookie_name(request),
            token,
            max_age=SESSION_SECONDS if token else 0,
            secure=self._is_secure(request),
            httponly=True,
            samesite="lax",  # so that a link in a notification opens its page
        )
        return response

    def _cookie_name(self, request: Request) -> str:
        """The port keeps apart the consoles that a browser reaches through several tunnels."""
        prefix = "__Host-" if self._is_secure(request) else ""
        return f"{prefix}fogward-{request.url.port or 'session'}"

    def _is_secure(self, request: Request) -> bool:
        return self._is_behind_proxy or request.scope["scheme"] == "https"


def _client(request: Request) -> Endpoint:
    return Endpoint(*request.scope["client"])


def _holder(request: Request) -> str:
    """Names the user of this machine who makes the request. For other clients it is empty."""
    client, server = _client(request), Endpoint(*request.scope["server"])
    uid = local_user(client, server) if client.is_loopback else None
    return "" if uid is None else f"uid {uid}"


def _this_page(request: Request) -> str:
    """Returns the path and query that were asked for, without the secret."""
    query = urlencode(
        [each for each in request.query_params.multi_items() if each[0] != SECRET_FIELD]
    )
    path: str = request.scope["raw_path"].decode("latin-1")
    return f"{path}?{query}" if query else path


def _own_page(wanted: str) -> str:
    return wanted if _OWN_PAGE.fullmatch(wanted) else "/"


def _redirect(wanted: str) -> Response:
    return RedirectResponse(_own_page(wanted), 303)


def _digest(text: str) -> bytes:
    """Gives secrets one length, which a comparison's time would otherwise tell."""
    return hashlib.sha256(text.encode(errors="replace")).digest()
