"""Downloads one list. No error quotes its URL or what the server said, as either may hold a key."""

import ssl
from base64 import b64encode
from dataclasses import replace
from http import HTTPStatus
from http.client import HTTPException, IncompleteRead
from importlib.metadata import version
from typing import Any
from urllib.error import HTTPError
from urllib.parse import unquote, urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from fogward_agent.blocklists.blocklist import Blocklist
from fogward_agent.blocklists.parsing import MAX_LIST_BYTES, parse, read_limited
from fogward_core.errors import InputError

MAX_SILENCE = 30.0  # seconds

_CONDITIONS = {"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"}
_MAX_CONDITION_LENGTH = 256
_CUT_OFF = "the download was cut off"


class _SafeRedirects(HTTPRedirectHandler):
    """Follows a redirect only to a web server, and never from TLS to none."""

    def redirect_request(self, request: Request, *response: Any) -> Request | None:
        if urlsplit(response[-1]).scheme not in ("https", request.type):
            raise InputError("the server redirects to a URL that is not https")
        response[0].close()  # or its body is read, however large
        return super().redirect_request(request, *response)


def download(url: str, conditions: dict[str, str], known_entries: int) -> Blocklist | None:
    """Returns None if the list has not changed. Raises InputError."""
    try:
        opener = build_opener(_SafeRedirects)
        with opener.open(_request(url, conditions), timeout=MAX_SILENCE) as response:
            is_sized = response.chunked or response.length is not None
            if (response.length or 0) > MAX_LIST_BYTES:
                raise InputError(f"it is larger than {MAX_LIST_BYTES >> 20} MiB")
            content = read_limited(response)
            if response.length or response.status == HTTPStatus.PARTIAL_CONTENT:
                raise InputError(_CUT_OFF)
    except HTTPError as error:
        if error.code == HTTPStatus.NOT_MODIFIED and conditions:
            return None
        raise InputError(f"the server answers with status {error.code}") from None
    except InputError:
        raise
    except (OSError, HTTPException, ValueError) as error:
        raise InputError(_cause(getattr(error, "reason", None), error)) from None
    if not len(found := parse(content)):
        raise InputError("it has no entries")
    # Without a length, a download that was cut off shows only in how it ends.
    is_whole = is_sized or content.startswith(b"\x1f\x8b") or content.endswith((b"\n", b"]", b"}"))
    if not is_whole and len(found) < known_entries:
        raise InputError(_CUT_OFF)
    given = {ask: response.headers.get(name, "") for name, ask in _CONDITIONS.items()}
    usable = {k: v for k, v in given.items() if 0 < len(v) < _MAX_CONDITION_LENGTH}
    return replace(found, conditions={k: v for k, v in usable.items() if v.isprintable()})


def _request(url: str, conditions: dict[str, str]) -> Request:
    parts = urlsplit(url)
    login, _, server = parts.netloc.rpartition("@")
    headers = {"User-Agent": f"fogward/{version('fogward')}", "Accept-Encoding": "gzip"}
    request = Request(parts._replace(netloc=server).geturl(), headers=headers | conditions)
    if login:
        user_and_password = unquote(login if ":" in login else f"{login}:").encode()
        basic = f"Basic {b64encode(user_and_password).decode()}"
        request.add_unredirected_header("Authorization", basic)
    return request


def _cause(reason: object, error: Exception) -> str:
    error = reason if isinstance(reason, Exception) else error
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"the server's certificate is not trusted: {error.verify_message}"
    if isinstance(error, TimeoutError):
        return f"the server was silent for {MAX_SILENCE:.0f} s"
    if isinstance(error, IncompleteRead):
        return _CUT_OFF
    return f"the download failed: {getattr(error, 'strerror', None) or type(error).__name__}"
