"""The notifier in this process, with the real Apprise in its child and real servers."""

import asyncio
import errno
from pathlib import Path

import pytest

from fogward_agent.config.settings import Settings
from fogward_agent.history.orders import OrderCall, current_call
from fogward_agent.learning.deployer import Deployer
from fogward_agent.notify import sender
from fogward_agent.notify.notifier import Notifier
from fogward_agent.runtime.metrics import AgentMetrics
from fogward_agent.store import json_file
from fogward_core.errors import InputError
from fogward_core.response.sanctions import EXPIRED
from tests.agent.notify.made_up_events import CAMERA, notice, sanction
from tests.inboxes import MailServer, Webhook
from tests.waiting import free_port, in_event_loop, until


@pytest.fixture
def make(tmp_path, monkeypatch):
    monkeypatch.setattr(sender, "LULL_SECONDS", 0.05)
    monkeypatch.setattr(sender, "MIN_RETRY_SECONDS", 0.05)

    def made(*urls, **more):
        settings = Settings(state_dir=tmp_path, conntrack=False, notify=urls, **more)
        metrics = AgentMetrics("barn", settings.detector)
        node = Deployer("barn", settings, metrics.problems).node
        return Notifier(node, settings, metrics), metrics

    return made


def problems(metrics):
    return dict(metrics.problems.listed())


def children():
    found = Path("/proc/self/task").glob("*/children")
    lines = (Path(f"/proc/{pid}/cmdline") for each in found for pid in each.read_text().split())
    return [text for each in lines if "apprise_child" in (text := each.read_text())]


@in_event_loop
async def test_each_endpoint_is_served_by_itself_and_no_url_is_given_away(make, tmp_path, caplog):
    with Webhook() as good, Webhook() as failing, Webhook() as hanging:
        failing.status, hanging.status = 503, None
        notifier, metrics = make(f"{hanging.url}?rto=99", failing.url, good.url, "nosuch://s3cret")
        async with notifier.running():
            for routine in (
                notice("note", "192.168.1.2", None),
                notice("drift", None, None, None),
                sanction("192.168.1.3", None, kind=None),  # an operator's block
                sanction("192.168.1.4", None, released=EXPIRED),
            ):
                notifier.hear(routine)
            undoing = current_call.set(OrderCall("root"))
            notifier.hear(sanction("192.168.1.5", None))
            current_call.reset(undoing)
            notifier.hear(sanction())
            await until(lambda: good.messages and failing.attempts > 1 and hanging.attempts)
            assert good.titles == [f"Scanning other hosts: {CAMERA} at barn"]
            (command_line,) = children()
            assert "2 (json) fails: the server answered 503" in problems(metrics)["notify 2"]
            assert "knows no service of this scheme" in problems(metrics)["notify 4"]

            notifier.hear(sanction())
            for number in range(100, 140):
                notifier.hear(sanction(f"10.0.0.{number}", f"02:00:00:00:01:{number:x}"))
            await until(lambda: len(good.messages) == 2)
            assert good.titles[1] == "40 devices sanctioned at barn"
            await until(lambda tried=failing.attempts: failing.attempts > tried)
            failing.status = 200
            await until(lambda: "notify 2" not in problems(metrics))
            assert failing.titles == ["41 devices sanctioned at barn"]
            labels = {"endpoint": "3", "outcome": "sent"}
            assert metrics.registry.get_sample_value("fogward_notifications_total", labels) == 2
        assert not children()
    saved = (tmp_path / "notifications.json").read_text()
    assert CAMERA in saved  # for the one that hangs
    assert "s3cret" not in saved + caplog.text + command_line


@in_event_loop
async def test_a_full_disk_and_a_damaged_outbox_stop_no_mail(make, tmp_path, monkeypatch):
    def no_room(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "notifications.json").write_text('{"backlogs": {"a": {"waiting": [')
    monkeypatch.setattr(json_file, "write_atomically", no_room)
    with MailServer(free_port()) as mail:
        notifier, metrics = make(f"{mail.url},nobody@example.org")
        async with notifier.running():
            notifier.hear(notice("new-device", kind=None, name="<b>x</b>\r\nBcc: a@example.org"))
            await until(lambda: "notify 1" in problems(metrics))
            waiting = "fogward_notifications_waiting", {"endpoint": "1"}
            assert metrics.registry.get_sample_value(*waiting) == 0  # or me@ would get it for ever
    (message,) = mail.messages
    assert (message["type"], message["to"]) == ("text/plain", ["me@example.org"])
    assert message["title"].startswith("New device: \u2039b\u203ax")
    assert "Bcc" not in message["headers"]
    assert "for some recipients, the mail server refused" in problems(metrics)["notify 1"]
    assert {"notifications.json", "saving notifications"} < problems(metrics).keys()


@in_event_loop
async def test_an_agent_that_cannot_start_says_so_once_however_often_it_tries(make):
    with Webhook() as hook:
        for _ in range(3):
            with pytest.raises(InputError):
                async with make(hook.url)[0].running():
                    raise InputError("cannot enforce: nft is missing")
    assert hook.titles == ["Fogward cannot fully guard barn"]
    assert "the agent has stopped: cannot enforce: nft is missing" in hook.messages[0]["message"]


@in_event_loop
async def test_news_waits_for_a_file_of_urls_that_comes_late(make, tmp_path):
    notifier, metrics = make(notify_file=tmp_path / "urls")
    with Webhook() as hook:
        async with notifier.running():
            assert "notify_file: cannot read" in problems(metrics)["notify"]
            notifier.hear(notice(to="\ud800.example", name="\udcff"))  # which UTF-8 cannot hold
            await asyncio.to_thread((tmp_path / "urls").write_text, f"# mine\n{hook.url}\n")
            await until(lambda: hook.messages)
            assert not problems(metrics)
