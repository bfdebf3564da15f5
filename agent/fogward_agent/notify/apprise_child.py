"""The program that runs Apprise for the agent. It imports nothing of Fogward's.

Each line of its input is a request in JSON, which gets a thread of its own and one line in answer.
It ends when its input does. No answer quotes Apprise's log or a server, as either may repeat the
URL; the cause of a failure is worded here, from the exception's type or the status code.
"""

import ctypes
import json
import logging
import os
import re
import signal
import smtplib
import socket
import ssl
import sys
import threading
from contextvars import ContextVar
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

CONNECT_SECONDS = 5.0

_PR_CAP_AMBIENT, _IS_SET, _CLEAR_ALL, _CAP_NET_ADMIN = 47, 1, 4, 12
_SELF_HOSTED = re.compile(r"(json|form|xml|ntfy|gotify|apprise|hassio)s?://", re.IGNORECASE)
_HINTS = {401: "login or token", 403: "login or token", 404: "path, topic or token"}

_causes: ContextVar[list[str]] = ContextVar("causes")


class _CauseCollector(logging.Handler):
    """Apprise returns only False, but it logs while it handles the exception."""

    def emit(self, record: logging.LogRecord) -> None:
        cause = _cause_of(sys.exception())
        if record.name.startswith("urllib3"):
            found = re.search(r'HTTP/[\d.]+" ([45]\d\d) ', record.getMessage())
            cause = _http_cause(int(found[1])) if found else None
        if cause:
            _causes.get([]).append(cause)


def _http_cause(status: int) -> str:
    phrase = next((f" {each.phrase}" for each in HTTPStatus if each == status), "")
    hint = f"; check the URL's {_HINTS[status]}" if status in _HINTS else ""
    return f"the server answered {status}{phrase}{hint}"


def _cause_of(error: BaseException | None) -> str | None:
    match error:
        case None:
            return None
        case smtplib.SMTPAuthenticationError():
            return "the mail server refused the user or the password"
        case smtplib.SMTPRecipientsRefused():
            return "the mail server refused a recipient"
        case smtplib.SMTPSenderRefused():
            return "the mail server refused the sender; check from= and the login"
        case smtplib.SMTPNotSupportedError():
            return "the mail server does not offer the encryption or the login that the URL needs"
        case smtplib.SMTPResponseException(smtp_code=code):
            return f"the mail server answered {code}"
        case ssl.SSLCertVerificationError():
            return "the server's certificate is not trusted, has expired or has another name"
        case ssl.SSLError():
            return "TLS failed; check the port, and whether the server speaks TLS there"
        case socket.gaierror():
            return "the server's name cannot be resolved"
        case TimeoutError():
            return "the server did not answer in time"
        case OSError(errno=int(number)):
            return os.strerror(number).lower()
    if deeper := _cause_of(error.__cause__ or error.__context__):
        return deeper
    is_closed = isinstance(error, ConnectionError | smtplib.SMTPServerDisconnected)
    return "the server closed the connection" if is_closed else None


def _send(service: Any, message: dict[str, str]) -> dict[str, object]:
    import apprise

    # A retry would reach them again, so a message that some recipients got counts as sent.
    reached, mark = [], service.mark_delivered

    def note_recipient(*arguments: object, **options: object) -> None:
        reached.append(arguments)
        mark(*arguments, **options)

    service.mark_delivered = note_recipient
    if service.overflow_mode == apprise.OverflowMode.UPSTREAM:  # where it would be refused for ever
        service.overflow_mode = apprise.OverflowMode.TRUNCATE
    sender = apprise.Apprise(service, asset=service.asset)
    if sender.notify(message["body"], message["title"], message["type"], body_format="text"):
        return {"sent": True}
    cause = next(reversed(_causes.get()), "the service did not take the message")
    return {"sent": bool(reached), "cause": f"for some recipients, {cause}" if reached else cause}


def _probe(service: Any, url: str) -> dict[str, object]:
    """Goes as far as it can without sending: a mail server's login, or else a connection."""
    from apprise.plugins.email.base import NotifyEmail
    from apprise.plugins.email.smtp import AppriseSMTPController
    from requests.utils import get_environ_proxies

    if issubclass(type(service), NotifyEmail):
        login = service.secure_mode, service.user, service.password, service.verify_certificate
        with AppriseSMTPController(service.smtp_host, service.port, *login):
            return {"reached": True}
    if getattr(service, "mode", None) == "cloud":
        address = getattr(service, "cloud_notify_url", "")
    elif _SELF_HOSTED.match(url):
        port = service.port or ""
        address = f"{'https' if service.secure else 'http'}://{service.host}:{port}"
    else:
        address = str(getattr(service, "notify_url", ""))
    server = urlsplit(address)
    if not server.hostname or "{" in server.netloc or get_environ_proxies(address):
        return {}
    port = server.port or (443 if server.scheme == "https" else 80)
    socket.create_connection((server.hostname, port), CONNECT_SECONDS).close()
    return {"reached": True}


def _answer(request: dict[str, Any]) -> dict[str, object]:
    import apprise

    url = request["url"]
    # Without Apprise's logo, which each reader's app would fetch from the internet.
    looks = dict.fromkeys(("app_url", "image_url_mask", "image_url_logo"), "")
    options: dict[str, Any] = looks | {"app_id": "Fogward", "app_desc": "Fogward"}
    service = apprise.Apprise.instantiate(url, apprise.AppriseAsset(**options))
    if service is None:
        scheme, separator, _ = url.partition("://")
        if not separator:
            cause = "it is not a URL, such as ntfys://TOPIC"
        elif scheme.lower() in ("http", "https"):
            cause = "Apprise knows no service at this address; a webhook is json:// or jsons://"
        elif scheme.lower() not in apprise.plugins.N_MGR:
            cause = "Apprise knows no service of this scheme"
        else:
            cause = "a part of the URL is missing or malformed, or the service needs a package"
        return {"valid": False, "cause": cause}
    if request["message"]:
        return _send(service, request["message"])
    return _probe(service, url) if request["probe"] else {}


def _serve(request: dict[str, Any], answers: int) -> None:
    _causes.set([])
    try:
        answer = _answer(request)
    except Exception as error:  # noqa: BLE001 (its text may quote the URL)
        answer = {"cause": _cause_of(error) or f"Apprise failed with {type(error).__name__}"}
    os.write(answers, json.dumps(answer | {"id": request["id"]}).encode() + b"\n")


def _drop_capabilities() -> None:
    """Starts anew without the ambient ones, because the service's sandbox forbids capset(2)."""
    prctl, zero = ctypes.CDLL(None).prctl, ctypes.c_ulong(0)
    has_them = prctl(_PR_CAP_AMBIENT, _IS_SET, _CAP_NET_ADMIN, zero, zero) == 1
    if has_them and prctl(_PR_CAP_AMBIENT, _CLEAR_ALL, zero, zero, zero) == 0:
        os.execv(sys.executable, sys.orig_argv)


def main() -> None:
    for number in (signal.SIGTERM, signal.SIGINT):  # meant for the agent, which then ends this
        signal.signal(number, signal.SIG_IGN)
    _drop_capabilities()
    answers = os.dup(1)
    os.dup2(2, 1)  # whatever a plugin prints is no answer
    import apprise

    len(apprise.plugins.N_MGR)  # loads the plugins, while the agent still gathers the news
    logging.basicConfig(level=logging.DEBUG, handlers=[_CauseCollector()])
    for line in sys.stdin:
        threading.Thread(target=_serve, args=(json.loads(line), answers)).start()
    os._exit(0)  # the agent has gone, and a thread may hang


if __name__ == "__main__":
    main()
