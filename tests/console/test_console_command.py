"""`fogward console` and `fogward demo --console`, as they are typed."""

import json
import os
import re
import signal
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from typer.testing import CliRunner

from fogward_agent.config.loading import load_settings
from fogward_agent.runtime import stopping
from fogward_cli.main import build_app
from fogward_console.server import memory
from fogward_core.errors import InputError
from fogward_proto.pki.authority import create_fleet
from fogward_proto.runtime import logs
from tests.agent.harness import fogward_with
from tests.command import FOGWARD, fogward
from tests.console.visitor import Visitor
from tests.gateway.premises import eventually
from tests.waiting import free_port


@contextmanager
def started(*arguments, **variables):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = [*FOGWARD, *map(str, arguments)]
    with subprocess.Popen(command, env=os.environ | variables, **pipes) as process:
        try:
            yield process
        finally:
            process.terminate()


def test_lan_makes_a_password_and_a_certificate_and_needs_no_agent(tmp_path):
    listen, folder = f"127.0.0.1:{free_port()}", tmp_path / "console"
    flags = "console", "--lan", "--listen", listen, "--state-dir", tmp_path, "--console-dir", folder
    create_fleet(tmp_path / "keys", ["barn"])
    flags += "--fleet", "--keys", tmp_path / "keys/operator"
    greetings, seed = [], f"barn@127.0.0.1:{free_port()}"
    for _ in range(2):
        with started(*flags, "--link-file", tmp_path / "link", FOGWARD_PEERS=seed) as console:
            assert "link says how to reach it" in console.stdout.readline()
            greetings.append((tmp_path / "link").read_text())
            password = re.search(r"The password is (\S+),", greetings[0])[1]
            phone = Visitor(f"https://{listen}", folder / "self-signed.pem")
            assert phone.sign_in(password).status_code == 303
            assert "barn" in phone.get("/").text
            assert not re.search("numpy|pydantic", Path(f"/proc/{console.pid}/maps").read_text())
            console.send_signal(signal.SIGINT)
            assert (console.communicate(timeout=60), console.returncode) == (("", ""), 0)
    assert greetings[0] == greetings[1]
    assert not any(each.stat().st_mode & 0o077 for each in (tmp_path / "link", *folder.iterdir()))


@pytest.mark.parametrize(
    ("flags", "password", "advice"),
    [
        ("--listen 0.0.0.0:9490", "", "Add --lan"),
        ("--listen [::]:9490", "long enough to pass", "needs a password and TLS"),
        ("--listen 0.0.0.0:9490 --cert short", "", "needs a password: give --password-file"),
        ("--url https://a.lan", "", "with --proxy and --url"),
        ("--proxy 10.0.0.2", "long enough to pass", "--proxy needs --url"),
        ("--proxy 10.0.0.2 --url http://a.lan", "long enough to pass", "the https:// address"),
        ("--proxy 10.0.0.2 --url https://a.lan", "", "--proxy needs a password"),
        ("--proxy 10.0.0.2 --url https://a.lan/fogward", "", "no path"),
        ("--proxy 0.0.0.0/0 --url https://a.lan", "", "must name the proxy"),
        ("--proxy caddy --url https://a.lan", "", "not an address"),
        ("--published 80 --lan", "", "drop --lan"),
        ("--password-file short", "", "needs 12 to"),
        ("--password-file absent", "", "cannot read"),
        ("--cert short", "", "a certificate and its own key"),
        ("--cert absent", "", "cannot read absent"),
        ("--key short", "", "--key needs --cert"),
        ("--listen 9490", "", "is not host:port"),
        ("--listen {busy}", "", "has that port"),
        ("--node barn@127.0.0.1:1", "", "needs --keys"),
    ],
)
def test_what_is_unsafe_or_wrong_is_refused_with_the_way_forward(
    tmp_path, monkeypatch, flags, password, advice
):
    monkeypatch.setattr(stopping, "StopRequest", lambda **_: None)  # it would take pytest's signals
    monkeypatch.setattr(logs, "configure_logging", lambda _: None)
    monkeypatch.setattr(memory, "keep_memory_small", lambda: None)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FOGWARD_CONSOLE_PASSWORD", password)
    Path("short").write_text("hunter2\n")
    with socket.create_server(("127.0.0.1", 0)) as busy:
        flags = flags.format(busy=f"127.0.0.1:{busy.getsockname()[1]}")
        words = ["console", "--console-dir", ".", *flags.split()]
        error = CliRunner().invoke(build_app("console"), words).exception
    assert isinstance(error, InputError) and advice in str(error) and "hunter2" not in str(error)


def test_an_agent_can_share_the_consoles_environment(monkeypatch):
    without = load_settings(None, {})
    monkeypatch.setenv("FOGWARD_CONSOLE_PASSWORD", "long enough to pass")
    assert load_settings(None, {}) == without


def test_without_its_extra_it_says_what_to_install():
    command = [*fogward_with("import sys; sys.modules['uvicorn'] = None"), "console"]
    refused = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert refused.returncode == 2 and "pip install '.[console]'" in refused.stderr


def test_the_demo_stays_up_with_named_devices_and_enforces_on_no_real_firewall(tmp_path):
    flags = "demo", "--console", "--json", "--nodes", 1
    with started(*flags, TMPDIR=str(tmp_path), PATH=str(tmp_path)) as demo:  # so there is no nft
        link = re.search(r"http\S+", demo.stderr.readline())[0]
        visitor = Visitor(link)
        assert visitor.get(link).status_code == 303 and visitor.cookies
        (state,) = eventually(lambda: [each.parent for each in tmp_path.glob("*/*/control.sock")])

        def ask(*words):
            return json.loads(fogward(*words, "--state-dir", state, "--json").stdout)

        mac = eventually(lambda: ask("explain", "10.0.0.53").get("mac"))
        assert mac.startswith("00:11:32")  # Synology
        assert ask("mode", "enforce")["error"] is None
        demo.send_signal(signal.SIGINT)
        summary = json.loads(demo.communicate(timeout=60)[0])
    assert demo.returncode == 0 and summary["nodes"] == 1
