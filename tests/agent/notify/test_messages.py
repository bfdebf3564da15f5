import json
import re
import shlex
import socket
import time

import pytest
import requests

from fogward_agent.notify import apprise_child
from fogward_agent.notify.messages import MAX_DIGEST_BYTES, Composer
from fogward_agent.notify.news import Priority
from fogward_agent.notify.outages import OutageTracker
from fogward_agent.notify.plain_text import plain_text
from fogward_core.base.kinds import Kind
from tests.agent.notify.made_up_events import CAMERA, MAC, NOON, SCAN, news, notice, sanction

BARN = Composer("barn")
HOSTILE = "<!channel> @everyone <b>*x*</b> [a](http://b.co)\r\nBcc: c"


@pytest.fixture
def in_tokyo(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "JST-9")
        time.tzset()
        yield
    time.tzset()


def test_a_message_says_who_did_what_and_what_was_and_is_to_be_done(in_tokyo):
    mac = "b8:27:eb:12:34:56"
    lead_up = news(notice(mac=mac, kind=Kind.SCAN))
    blocked = news(sanction(mac=mac, name="porch camera"))
    title, body, _ = Composer("barn", "https://gw.lan").compose([lead_up, blocked])
    assert title == f"Scanning other hosts: porch camera ({CAMERA}) at barn"
    assert body.split("\n")[:3] == [
        f"Device: porch camera ({CAMERA}, Raspberry Pi Foundation, {mac}), at barn",
        f"What it did: {SCAN} (Fri 15 Jan 21:00 JST).",
        "What Fogward did: blocked its traffic to TCP port 23 for 15 min, until Fri 15 Jan 21:15 "
        "JST.",
    ]
    assert "What to do: Unless" in body
    assert body.endswith("\nhttps://gw.lan/device/barn/b8%3A27%3Aeb%3A12%3A34%3A56")


def test_it_never_claims_a_block_that_drops_nothing():
    observed = BARN.compose([news(sanction(mode="observe", stops=()))]).body
    assert "nothing was dropped, as it is in observe mode. It would have blocked all" in observed
    failed = Composer("barn", firewall_fails=True).compose([news(sanction())]).body
    assert "the firewall failed, so the traffic may still pass" in failed


def test_a_suspected_domain_is_no_link_and_its_command_can_still_be_pasted():
    body = BARN.compose([news(notice())]).body
    assert "evil.example" not in body
    (command,) = (line for line in body.split("\n") if " expect " in line)
    assert shlex.split(command)[2:] == ["expect", MAC, "beacon", "--to", "evil.example"]
    assert " expect " not in BARN.compose([news(notice(to="$(reboot).example"))]).body


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("Anna's printer_2 & café", "Anna's printer_2 & café"),
        (
            "evil\N{IDEOGRAPHIC FULL STOP}com evil\N{FULLWIDTH FULL STOP}com",
            "evil[.]com evil[.]com",
        ),
        ("\N{FULLWIDTH COMMERCIAL AT}here a\N{RIGHT-TO-LEFT OVERRIDE}b\ud800", "(at)here a b"),
        ("__a__ ||b|| ~~c~~ &lt;", "a b c & lt;"),
        ("x" * 1000, "x" * 47 + "…"),
    ],
)
def test_outside_text_stays_text(text, shown):
    assert plain_text(text, 48) == shown


@pytest.mark.parametrize(
    "url",
    [
        "tgram://123456789:abcdefg_hijklmnop/12315544",
        "slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ",
        f"discord://{'1' * 24}/{'t' * 64}",
        "ntfys://a-topic",
    ],
)
def test_no_service_is_handed_markup_or_a_mention(url, monkeypatch):
    def answer(session, request, **options):
        sent.append(json.loads(request.body))
        response = requests.Response()
        response.status_code, response._content = 200, b"ok" if "slack" in url else b"{}"
        return response

    sent = []
    monkeypatch.setattr(requests.Session, "send", answer)
    monkeypatch.setattr(socket, "getaddrinfo", None)  # so that nothing can leave
    message = BARN.compose([news(sanction(name=HOSTILE, reason=HOSTILE))])
    assert apprise_child._answer({"url": url, "message": message._asdict()}) == {"sent": True}
    (text,) = map(str, sent)
    assert "(at)everyone" in text
    assert not re.search(r"<!|@|<b>\*|\*x|\]\(|b\.co|\\nBcc|github", text)


@pytest.mark.parametrize("name", [None, "\N{CAMERA}" * 100, "a." * 100])
def test_a_digest_is_bounded_has_the_worst_first_and_counts_every_device(name):
    def device(number):
        return {"host": f"10.0.{number // 200}.{number % 200}", "mac": None, "name": name}

    many = [news(notice("new-device", kind=None, **device(0)), Priority.NEW_DEVICE)]
    many += [news(notice(**device(n), reason="x." * 200)) for n in range(1, 297)]
    many += [news(sanction(**device(297))), news(sanction(**device(298), stops=()))]
    title, body, _ = Composer("barn", "https://gw.lan").compose(many, omitted=7)
    assert title == (
        "2 devices sanctioned, 296 devices with an alert, 1 new device, 7 further events at barn"
    )
    assert len(body.encode()) <= MAX_DIGEST_BYTES
    named = list(dict.fromkeys(re.findall(r"10\.0\.\d+\.\d+", body)))
    assert named[:3] == ["10.0.1.98", "10.0.1.97", "10.0.0.1"]
    assert len(named) + int(re.search(r"(\d+) more\.$", body)[1]) == len(many)


def test_an_outage_leads_a_digest():
    outage = OutageTracker({}).begin("firewall", "the firewall fails", NOON)
    title, body, _ = BARN.compose([news(sanction()), *outage])
    assert title == "Fogward cannot fully guard barn"
    assert body.index("the firewall fails") < body.index(CAMERA)


@pytest.mark.parametrize(
    ("mode", "composer", "response"),
    [
        ("enforce", BARN, "dropped the call"),
        ("observe", BARN, "nothing was dropped"),
        ("enforce", Composer("barn", firewall_fails=True), "the call may have passed"),
        ("enforce", Composer("barn", locks_fail=True), "the call may have passed"),
    ],
)
def test_a_refusal_says_whether_the_call_was_dropped_and_how_to_allow_it(mode, composer, response):
    body = composer.compose([news(notice(kind=Kind.REFUSED, mode=mode))]).body
    assert response in body
    (command,) = (line for line in body.splitlines() if "fogward profile" in line)
    assert shlex.split(command) == ["sudo", "fogward", "profile", MAC, "--add", "evil.example"]
    assert "fogward expect" not in body


@pytest.mark.parametrize(
    ("mode", "composer", "response"),
    [
        ("enforce", BARN, "drops its calls"),
        ("observe", BARN, "nothing was dropped"),
        ("enforce", Composer("barn", lists_fail=True), "its calls may pass"),
    ],
)
def test_a_listed_call_says_whether_it_is_dropped(mode, composer, response):
    assert response in composer.compose([news(notice(kind=Kind.LISTED, mode=mode))]).body


def test_news_of_locks_is_one_short_message_and_gives_way_to_an_alert():
    suggested = [
        news(notice("lock-suggested", f"10.0.0.{n}", None, None), Priority.LOCK_SUGGESTED)
        for n in range(199)
    ]
    locks = [*suggested, news(notice("locked", kind=None), Priority.LOCKED)]
    title, body, _ = BARN.compose(locks)
    assert title == "1 device locked, 199 devices ready to be locked at barn"
    assert f"locked by the setting lock_settled: {CAMERA}." in body
    assert len(body.encode()) <= MAX_DIGEST_BYTES
    title, body, _ = BARN.compose([*locks, news(notice())])
    assert title == BARN.compose([news(notice())]).title
    assert "Also: 1 device locked, 199 devices ready to be locked." in body
