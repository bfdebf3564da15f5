"""The access rules, against the real server on loopback. Every page here names its caller."""

import asyncio
import os
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from ipaddress import ip_network
from urllib.parse import urlsplit

import pytest
import requests
from starlette.responses import PlainTextResponse
from starlette.routing import Route

from fogward_console.access import guessing, sessions
from fogward_console.access.certificate import keep_self_signed
from fogward_console.access.options import ConsoleOptions, Origin
from fogward_console.server import app, listener
from fogward_console.server.serving import serve_console
from fogward_proto.runtime.names import Endpoint
from tests.console.visitor import Visitor
from tests.waiting import free_port

PASSWORD = "correct horse bättery"
LINK_TAP = {"Sec-Fetch-Mode": "navigate", "Sec-Fetch-Dest": "document"}


async def page(request):
    await request.body()
    if request.url.path == "/broken":
        raise RuntimeError("a fault in a page")
    return PlainTextResponse(request.state.caller)


@pytest.fixture(autouse=True)
def quick_and_plain(monkeypatch):
    routes = [Route("/{path:path}", page, methods=["GET", "POST"])]
    monkeypatch.setattr(app, "page_routes", lambda _: routes)
    monkeypatch.setattr(guessing, "SECONDS_PER_FAILURE", 0)
    monkeypatch.setattr(sessions, "_HASH_ROUNDS", 1)


@contextmanager
def running(options):
    loop, console = asyncio.new_event_loop(), serve_console(None, options)
    started, stop, links = threading.Event(), asyncio.Event(), []

    async def serve():
        try:
            async with console as link:
                links.append(link)
                started.set()
                await stop.wait()
        finally:
            started.set()

    thread = threading.Thread(target=loop.run_until_complete, args=[serve()])
    thread.start()
    try:
        started.wait()
        yield links[0]
    finally:
        loop.call_soon_threadsafe(stop.set)
        thread.join()
        loop.close()


@pytest.fixture
def options(tmp_path):
    return ConsoleOptions(Endpoint("127.0.0.1", free_port()), folder=tmp_path / "console")


@pytest.fixture
def with_tls(options, tmp_path):
    keep_self_signed(tmp_path / "tls.pem", ["127.0.0.1", "barn.lan"])
    return replace(options, password=PASSWORD, certificate=tmp_path / "tls.pem")


@pytest.fixture
def link(options):
    with running(options) as link:
        yield link


@pytest.fixture
def operator(link):
    with Visitor(link) as visitor:
        visitor.get(link)
        yield visitor


def test_the_link_is_exchanged_for_a_cookie_that_is_not_its_secret(link):
    visitor, secret = Visitor(link), link.partition("=")[2]
    reply = visitor.get(f"/device/barn/a%2Fb?tab=1&secret={secret}")
    assert (reply.status_code, reply.headers["Location"]) == (303, "/device/barn/a%2Fb?tab=1")
    cookie = reply.headers["Set-Cookie"]
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie and secret not in cookie
    assert visitor.get("/").text == "the console at 127.0.0.1"
    assert Visitor(link).sign_in(f" {link}\n").status_code == 303


def test_without_a_session_only_the_form_the_styles_and_the_health_are_served(link):
    stranger = Visitor(link)
    assert stranger.get("/devices?q=1").headers["Location"] == "/sign-in?next=%2Fdevices%3Fq%3D1"
    assert stranger.get("/", headers={"X-Live": "1"}).status_code == 401
    assert stranger.post("/act/block").status_code == 401
    assert stranger.get("/?secret=wrong").status_code == 401
    assert stranger.get("/?secret=").status_code == 401
    assert stranger.get("/static/%2e%2e/gateways.py").status_code == 404
    assert stranger.get("/healthz").text == "ok\n"
    styles = stranger.get("/static/console.css")
    again = stranger.get("/static/console.css", headers={"If-None-Match": styles.headers["ETag"]})
    assert (styles.status_code, again.status_code) == (200, 304)
    assert not stranger.cookies


def test_every_answer_has_the_strict_headers(operator):
    replies = [operator.get(path) for path in ("/", "/sign-in")]
    replies.append(operator.get("/", headers={"Host": "other.example"}))
    replies.append(operator.post("/", data=bytes(app.MAX_BODY_BYTES + 1)))
    replies.append(operator.get("/broken"))
    assert [each.status_code for each in replies] == [200, 303, 400, 413, 500]
    for reply in replies:
        assert reply.headers["Content-Security-Policy"].startswith("default-src 'none'; ")
        assert reply.headers["X-Content-Type-Options"] == "nosniff"
        assert reply.headers["Cache-Control"] == "no-store"


def test_other_sites_can_link_to_a_page_and_do_nothing_else(operator):
    own = operator.link.partition("/?")[0]
    origins = "http://other.example", "http://127.0.0.1:1", "null", own.replace("http", "https")
    foreign = [{"Origin": each} for each in origins]
    foreign += [{"Sec-Fetch-Site": each} for each in ("cross-site", "same-site")]
    for headers in foreign:
        assert operator.get("/", headers=headers).status_code == 403, headers
        for path in ("/act/block", "/sign-in", "/sign-out"):
            assert operator.post(path, headers=headers | LINK_TAP).status_code == 403, headers
    tapped = LINK_TAP | {"Sec-Fetch-Site": "cross-site"}
    assert operator.get("/device/barn/x", headers=tapped).status_code == 200
    assert operator.get("/", headers=tapped | {"Sec-Fetch-Dest": "iframe"}).status_code == 403
    own_form = {"Origin": own, "Sec-Fetch-Site": "same-origin"}
    assert operator.post("/act/block", headers=own_form).status_code == 200


def test_only_known_names_are_answered(with_tls):
    with running(replace(with_tls, hosts=("Shed.lan",))) as link:
        visitor = Visitor(link, with_tls.certificate)

        def ask(host):
            return visitor.get("/sign-in", headers={"Host": host})

        for host in ("barn.lan:9490", "shed.lan.", "localhost:8000", "[::1]:1"):
            assert ask(host).status_code == 200, host
        for host in ("192.0.2.1", "localhost.other.example", "a@localhost", "localhost:x", "["):
            assert ask(host).status_code == 400, host
        assert "--allow-host other.example" in ask("other.example:9490").text


def test_a_tunnel_to_another_local_port_has_a_cookie_of_its_own(link):
    tunnel = {"Host": "localhost:8000", "Origin": "http://localhost:8000"}
    cookie = Visitor(link).get(link, headers=tunnel).headers["Set-Cookie"].partition(";")[0]
    assert cookie.startswith("fogward-8000=")
    assert Visitor(link).post("/act/x", headers=tunnel | {"Cookie": cookie}).status_code == 200


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to act as a second user")
def test_a_cookie_that_reaches_another_local_user_is_of_no_use(operator):
    (cookie,) = operator.cookies
    script = f"""
import http.client, os, sys, encodings.idna
os.setuid(int(sys.argv[1]))
connection = http.client.HTTPConnection({urlsplit(operator.link).netloc!r})
connection.request("GET", "/", headers={{"Cookie": "{cookie.name}={cookie.value}"}})
print(connection.getresponse().status)"""
    answers = [subprocess.check_output([sys.executable, "-c", script, u]) for u in ("0", "65534")]
    assert answers == [b"200\n", b"303\n"]


def test_the_password_leads_back_to_the_page_and_never_to_another_site(with_tls):
    with running(with_tls) as link:
        assert link == f"https://{with_tls.listen}/"
        visitor = Visitor(link, with_tls.certificate)
        assert 'value="/device/barn/x"' in visitor.get("/sign-in?next=/device/barn/x").text
        assert visitor.sign_in(PASSWORD[:-1]).status_code == 401
        visitor.get("/", params={"secret": PASSWORD})
        assert not visitor.cookies
        reply = visitor.sign_in(PASSWORD, "/device/barn/x")
        assert reply.headers["Location"] == "/device/barn/x"
        cookie = reply.headers["Set-Cookie"]
        assert cookie.startswith("__Host-") and "Secure" in cookie
        for wanted in ("//x.example", "/\\x.example", "https://x.example", "/\t/x.example", ""):
            assert visitor.sign_in(PASSWORD, wanted).headers["Location"] == "/"
            assert visitor.get("/sign-in", params={"next": wanted}).headers["Location"] == "/"
        with pytest.raises(requests.ConnectionError):
            Visitor(link.replace("https", "http")).get("/")


def test_a_session_outlasts_a_restart_but_not_a_sign_out_or_a_new_password(with_tls):
    phone, laptop = (Visitor(f"https://{with_tls.listen}", with_tls.certificate) for _ in range(2))
    with running(with_tls):
        phone.sign_in(PASSWORD), laptop.sign_in(PASSWORD)
        kept = laptop.cookies.copy()
        laptop.get("/sign-out")
        assert laptop.get("/").status_code == 200
        laptop.post("/sign-out")
        assert not laptop.cookies
    (file,) = with_tls.folder.iterdir()
    assert file.stat().st_mode & 0o077 == 0 and phone.cookies.values()[0] not in file.read_text()
    with running(with_tls):
        assert (phone.get("/").status_code, laptop.get("/", cookies=kept).status_code) == (200, 303)
    for password in (PASSWORD.upper(), PASSWORD):
        with running(replace(with_tls, password=password)):
            assert phone.get("/").status_code == 303


def test_wrong_links_are_slowed_down_and_never_hold_up_the_right_one(link):
    visitor = Visitor(link)
    assert [visitor.get("/?secret=x").status_code for _ in range(6)] == [401] * 5 + [429]
    assert visitor.get(link).status_code == 303


def test_behind_a_proxy_a_guesser_waits_and_others_do_not(options, monkeypatch):
    monkeypatch.setattr(guessing, "FIRST_WAIT_SECONDS", 100)
    url, proxies = Origin.parse("https://fogward.example"), (ip_network("127.0.0.2"),)
    with running(replace(options, password=PASSWORD, url=url, proxies=proxies)) as link:
        assert link == "https://fogward.example/"
        proxy = Visitor(f"http://{options.listen}", address="127.0.0.2")

        def sign_in(password, client):
            headers = {"X-Forwarded-For": client, "Origin": str(url), "Host": "fogward.example"}
            return proxy.sign_in(password, headers=headers)

        for claimed in range(5):
            assert sign_in("guess", f"10.0.0.{claimed}, 192.168.1.66").status_code == 401
        refused = sign_in(PASSWORD, "192.168.1.66")
        assert refused.status_code == 429 and 0 < int(refused.headers["Retry-After"]) <= 100
        cookie = sign_in(PASSWORD, "192.168.1.7").headers["Set-Cookie"]
        assert "Secure" in cookie
        phone = {"X-Forwarded-For": "192.168.1.7", "Host": "fogward.example"}
        phone["Cookie"] = cookie.partition(";")[0]
        assert proxy.get("/", headers=phone).text == "the console at 192.168.1.7"

        other = Visitor(proxy.link, address="127.0.0.3")
        cookie = other.sign_in(PASSWORD, headers=phone).headers["Set-Cookie"].partition(";")[0]
        assert other.get("/", headers=phone | {"Cookie": cookie}).text.endswith("127.0.0.3")


def test_idle_connections_displace_only_each_other(with_tls):
    with running(with_tls) as link, ExitStack() as stack:

        def connect(address):
            connection = socket.create_connection(with_tls.listen, 30, (address, 0))
            return stack.enter_context(connection)

        patient = connect("127.0.0.3")
        idle = []
        for number in range(listener.MAX_CONNECTIONS + 8):
            idle.append(connect("127.0.0.2"))
            if number % 8 == 0:  # lets the server empty its backlog
                assert Visitor(link, with_tls.certificate).get("/healthz").ok
        assert idle[0].recv(1) == b""
        patient.setblocking(False)
        with pytest.raises(BlockingIOError):
            patient.recv(1)


def test_a_request_that_never_ends_is_cut_off(options, monkeypatch):
    monkeypatch.setattr(listener, "MAX_CONNECTION_SECONDS", 0.2)
    with running(options), socket.create_connection(options.listen, 30) as slow:
        slow.sendall(b"POST /sign-in HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n")
        assert slow.recv(1) == b""
