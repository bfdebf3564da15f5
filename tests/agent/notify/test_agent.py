"""A real agent that loses its source and is killed, and the commands that try its endpoints."""

import json
import signal

import pytest

from fogward_agent.config.loading import load_settings
from fogward_agent.doctor.notifications import notifications
from fogward_core.errors import InputError
from tests.agent.harness import Agent, fogward_with
from tests.command import fogward
from tests.inboxes import MailServer, Webhook
from tests.waiting import free_port, in_event_loop, until

IMPATIENT = fogward_with(
    "from fogward_agent import faults; faults.SOURCE_GRACE_SECONDS = 0\n"
    "from fogward_agent.notify import notifier, sender\n"
    "notifier.WATCH_SECONDS = sender.LULL_SECONDS = 0.05"
)


@in_event_loop
async def test_what_could_not_be_sent_outlasts_a_kill_and_is_sent_to_nobody_twice(tmp_path):
    def backlogs():
        saved = json.loads((agent.state_dir / "notifications.json").read_text())
        return [len(each["waiting"]) for each in saved["backlogs"].values()]

    agent = Agent(tmp_path, "barn")
    with Webhook() as good, Webhook() as down:
        down.status = 500
        try:
            agent.start(IMPATIENT, follow=tmp_path / "gone", notify=f"{good.url},{down.url}")
            await until(lambda: good.messages and down.attempts and backlogs() == [0, 1])
            await agent.stop(signal.SIGKILL)
            down.status = 200
            agent.start(IMPATIENT)
            await until(lambda: len(good.messages) == 2 and down.messages and not any(backlogs()))
        finally:
            assert await agent.stop() == 0
    blind, restarted = good.messages
    assert blind["title"] == "Fogward cannot fully guard barn"
    assert "no flows come from" in blind["message"]
    assert restarted["title"] == "Fogward on barn stopped unexpectedly, and has started again"
    (digest,) = down.messages
    assert "no flows come from" in digest["message"]
    assert "killed or crashed" in digest["message"]
    assert not json.loads((agent.state_dir / "notifications.json").read_text())["running"]


def test_the_test_command_gives_each_endpoints_cause_and_no_secret(tmp_path):
    with Webhook() as good, Webhook() as refusing, MailServer(free_port()) as mail:
        refusing.status = 403
        causes = {
            good.url: None,
            f"{mail.url},you@example.org": None,
            f"ntfy://{refusing.address}/s3cret?mode=private": "403 Forbidden; check the",
            f"json://127.0.0.1:{free_port()}/s3cret": "connection refused",
            f"jsons://{good.address}/s3cret": "TLS failed",
            mail.url.replace("//", "//me:s3cret@"): "does not offer the encryption or the login",
            f"http://{good.address}/s3cret": "a webhook is json://",
            "tgram://s3cret": "missing or malformed",
            "s3cret": "not a URL",
        }
        (tmp_path / "a.toml").write_text(f"name = 'barn'\nnotify = {json.dumps(list(causes))}")
        result = fogward("notify", "--test", "--config", tmp_path / "a.toml", "--json")
    assert result.returncode == 1
    assert "s3cret" not in result.stdout + result.stderr
    for cause, found in zip(causes.values(), json.loads(result.stdout)["endpoints"], strict=True):
        assert cause in found["cause"] if cause else found["result"] == "sent"
    assert good.titles == ["Test from Fogward on barn"]
    assert len(mail.messages) == 2


def test_doctor_reaches_the_servers_and_sends_nothing():
    def check(*urls):
        return notifications(load_settings(None, {"notify": ",".join(urls)}))

    assert check() == ("warning", "notify is not set, so nobody will be told of an alert")
    with Webhook() as hook, MailServer(free_port()) as mail:
        result, detail = check(hook.url, mail.url)
    assert (result, hook.attempts, mail.messages) == ("ok", 0, [])
    assert detail.startswith("endpoint 1 (json) answers, endpoint 2 (mailto) answers.")
    assert check(hook.url) == ("failed", "endpoint 1 (json): connection refused")


@pytest.mark.parametrize(
    "url", ["gw.lan", "https://me:s3cret@gw.lan", "http://gw/?key=s3cret", "http://gw/s3cret"]
)
def test_the_consoles_address_may_hold_no_secret(url):
    with pytest.raises(InputError, match="console_url") as refusal:
        load_settings(None, {"console_url": url})
    assert "s3cret" not in str(refusal.value)
