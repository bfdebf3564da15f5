"""Downloads from a web server on loopback, and a real agent that follows it."""

import asyncio
import json
import ssl
import threading
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from fogward_agent.blocklists.download import download
from fogward_agent.blocklists.locations import ListLocation, list_locations
from fogward_agent.blocklists.reading import read_in_child
from fogward_agent.blocklists.updater import BlocklistUpdater
from fogward_agent.config.loading import load_settings
from fogward_agent.doctor.blocklists import blocklist
from fogward_agent.doctor.state_files import state_files
from fogward_agent.runtime.metrics import AgentMetrics
from fogward_core.errors import InputError
from fogward_core.node import Node
from tests import zeek_logs
from tests.agent.harness import Agent, ask, prose, run
from tests.command import fogward
from tests.flows import Opinionated
from tests.waiting import in_event_loop, until

LIST = b"203.0.113.0/24 ; SBL1\n192.168.0.0/16\nevil.com\n"
DATE = "Sat, 02 Jan 2027 10:00:00 GMT"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.requests.append(self.headers)
        is_known = self.headers.get("If-None-Match", "") == server.headers.get("ETag")
        self.send_response(304 if is_known else server.status, "SECRET")
        for name, value in ({"Content-Length": len(server.body)} | server.headers).items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        with suppress(OSError):
            self.wfile.write(b"" if is_known else server.body)
            while server.drips and not server.over.wait(0.05):
                self.wfile.write(b"#")

    def log_message(self, *arguments):
        pass


@contextmanager
def web_server(tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.status, server.body, server.headers, server.drips = 200, LIST, {}, False
        server.requests, server.over = [], threading.Event()
        place = f"me:SECRET@127.0.0.1:{server.server_port}/SECRET/drop.txt?key=SECRET"
        server.url = f"{'https' if tls else 'http'}://{place}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.over.set()
            server.shutdown()


@pytest.fixture
def server():
    with web_server() as server:
        yield server


def test_a_second_request_is_conditional(server):
    server.headers = {"ETag": '"1"', "Last-Modified": DATE}
    first = download(server.url, {}, 0)
    assert download(server.url, first.conditions, len(first)) is None
    assert server.requests[1]["If-Modified-Since"] == DATE
    assert server.requests[1]["Authorization"] == "Basic bWU6U0VDUkVU"


@pytest.mark.parametrize(
    ("status", "body", "headers", "cause"),
    [
        (503, LIST, {}, "status 503"),
        (304, b"", {}, "status 304"),
        (200, b"", {}, "empty"),
        (200, b"# END 0 entries\n", {}, "no entries"),
        (200, LIST, {"Content-Length": 999}, "cut off"),
        (200, LIST[:12] + b"8", {"Content-Length": None}, "cut off"),
        (200, b"40\r\n" + LIST, {"Transfer-Encoding": "chunked"}, "cut off"),
        (200, LIST, {"Content-Length": 2**30}, "larger than 64 MiB"),
        (302, b"", {"Location": "file:///SECRET"}, "status 302"),
        (302, b"", {"Location": "/SECRET"}, "status 302"),
    ],
)
def test_a_bad_download_is_refused_and_shows_no_key(server, status, body, headers, cause):
    server.status, server.body, server.headers = status, body, headers
    with pytest.raises(InputError, match=cause) as refusal:
        download(server.url, {}, 2)
    assert "SECRET" not in str(refusal.value)


def test_tls_is_verified_and_never_left(server, tmp_path, monkeypatch):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name, day, pem = x509.Name.from_rfc4514_string("CN=lists"), timedelta(1), tmp_path / "tls.pem"
    own = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(own, critical=False).sign(key, hashes.SHA256())
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    private = key.private_bytes(*form, serialization.NoEncryption())
    pem.write_bytes(certificate.public_bytes(form[0]) + private)
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(pem)
    with web_server(tls) as secure:
        with pytest.raises(InputError, match="certificate is not trusted"):
            download(secure.url, {}, 0)
        monkeypatch.setenv("SSL_CERT_FILE", str(pem))
        server.status, server.headers = 302, {"Location": secure.url.replace("me:SECRET@", "")}
        assert len(download(server.url, {}, 0)) == 2
        assert "Authorization" not in secure.requests[0]
        secure.status, secure.headers = 302, {"Location": server.url.replace("me:SECRET@", "")}
        with pytest.raises(InputError, match="not https"):
            download(secure.url, {}, 0)
    assert len(server.requests) == 1


@in_event_loop
async def test_a_download_that_never_ends_is_given_up(server):
    server.drips, server.headers = True, {"Content-Length": None}
    with pytest.raises(InputError, match="did not arrive within 1 s"):
        await read_in_child(ListLocation("list", server.url), None, 1)


@in_event_loop
async def test_a_damaged_copy_is_replaced_and_an_unchanged_one_is_not_written(server, tmp_path):
    settings = load_settings(None, {"blocklists": server.url, "state_dir": tmp_path})
    listed, metrics = Node("gateway", Opinionated()).listed, AgentMetrics("gateway", "pooled")
    updater = BlocklistUpdater(listed, settings, metrics)
    (state,) = updater.lists
    (copy := tmp_path / f"{state.location.name}.safetensors").write_bytes(b"damaged")
    (stale := tmp_path / f"blocklist-{'0' * 16}.safetensors").touch()
    assert [each.result for each in state_files(tmp_path, False)] == ["failed"] * 2
    async with updater.running():
        await until(lambda: state.is_cached)
        written, server.body = copy.stat().st_ino, b"; a new date\n" + LIST
        assert await updater.refresh(state)
    assert (copy.stat().st_ino, listed.sources.revision, stale.exists()) == (written, 1, False)
    assert copy.name in metrics.problems.listed()[0].text
    check = await asyncio.to_thread(blocklist, state.location, tmp_path)
    assert "has 1 network and 1 domain, but without https" in check.detail
    assert len(server.requests) == 2


@in_event_loop
async def test_an_agent_follows_its_lists_and_keeps_them_over_a_restart(server, tmp_path):
    (own := tmp_path / "own.txt").write_text("198.51.100.1\n")
    (log := tmp_path / "conn.log").write_text(zeek_logs.header())
    agent = Agent(tmp_path, "node-1").start(blocklists=f"{server.url},{own}", follow=log)
    try:
        await agent.ready()
        await agent.reaches("blocklist_entries{list=2}", 1)
        own.write_text("198.51.100.1\n198.51.100.7\n")
        await agent.reaches("blocklist_entries{list=2}", 2)
        await until(lambda: len(list(agent.state_dir.glob("blocklist-*"))) == 2)
        await agent.stop()
        logged, server.body = agent.log, b"<html>SECRET"
        await agent.start().ready()
        await agent.reaches("problems", 1)
        with log.open("a") as file:
            file.write(zeek_logs.line())
        await agent.reaches("blocklist_calls{list=1}", 1)
        status, shown = await ask(agent, "status"), prose(await run(agent, "blocklists"))
        summary = await asyncio.to_thread(fogward, "status", "--state-dir", agent.state_dir)
    finally:
        await agent.stop()
    assert "Blocklists 2 lists with 3 networks and 1 domain; 1 call to them" in summary.stdout
    title = "127.0.0.1/.../drop.txt"
    assert status["alerts"][0]["reason"] == f"called 203.0.113.9, which is on the blocklist {title}"
    assert f"{title} cannot be used: it is a web page, and not a list. Its last good" in shown
    assert status["blocklists"][0]["left_out"] == 1
    assert "SECRET" not in logged + agent.log + shown + json.dumps(status)


def test_a_replay_reports_calls_to_a_list(tmp_path):
    (own := tmp_path / "own.txt").write_bytes(LIST)
    (log := tmp_path / "conn.log").write_text(zeek_logs.log({}))
    (alert,) = json.loads(fogward("replay", log, "--blocklist", own, "--json").stdout)["alerts"]
    assert (alert["kind"], alert["peers"]) == ("listed", ["203.0.113.9"])
    (missing,) = list_locations([str(tmp_path / "none.txt")])
    assert "No such file" in blocklist(missing, tmp_path).detail
