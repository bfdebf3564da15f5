"""The console's main paths in Chromium, against real agents. Each test undoes what it orders."""

import asyncio
import re
import time
from contextlib import AsyncExitStack
from dataclasses import replace
from datetime import datetime
from threading import Thread
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from fogward_agent.control import client
from fogward_core.locks.mud import write_mud
from fogward_core.locks.permits import Permit
from fogward_proto.mqtt.embedded_broker import embedded_broker
from fogward_proto.pki.authority import create_fleet
from tests.agent.harness import Agent, Teacher
from tests.command import FOGWARD
from tests.console.browsing import PHONE, chromium, console_link, order, tab, undo
from tests.console.home import (
    CAMERA,
    CONTROLLER,
    HOSTILE,
    HOSTILE_DOMAIN,
    HOSTILE_NAME,
    PLUG,
    PRINTER,
    play_home,
    scan_now,
)
from tests.findings import requests
from tests.flows import T0
from tests.gateway.testbed import missing
from tests.waiting import free_port

CAMERA_PAGE = f"/device/home/{CAMERA}"
PAGES = "/", "/devices", CAMERA_PAGE, f"/device/home/{HOSTILE}", "/prevention", "/history", "/fleet"


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture(scope="module")
def home(tmp_path_factory, browser):
    """An agent that has watched the home, a peer of it, and its console."""
    folder, loop = tmp_path_factory.mktemp("home"), asyncio.new_event_loop()
    Thread(target=loop.run_forever, daemon=True).start()  # Playwright has this thread's loop

    def wait(coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, loop).result()

    def ask(method, of="home"):
        return wait(client.ask(client.LocalAgent(folder / of), method))

    stack, keys = AsyncExitStack(), folder / "keys"
    create_fleet(keys, ["home", "shed"])
    here, there = (f"127.0.0.1:{free_port()}" for _ in range(2))
    broker = wait(stack.enter_async_context(embedded_broker()))
    teacher = wait(stack.enter_async_context(Teacher(broker)))
    agent = Agent(folder, "home").start(
        broker=broker.url, simulated=True, keys=keys / "home", gossip_listen=here
    )
    peer = Agent(folder, "shed").start(keys=keys / "shed", gossip_listen=there, peers=here)
    fleet = "--fleet", "--peers", f"home@{here},shed@{there}", "--keys", keys / "operator"
    with agent.process, peer.process, console_link(folder, "--state-dir", agent.state_dir) as link:
        wait(agent.ready())
        wait(play_home(teacher, agent))
        wait(teacher.judge(agent, scan_now()))
        yield SimpleNamespace(
            link=link,
            fleet_link=lambda: console_link(folder / "shed", *fleet),
            ask=ask,
            show=lambda flows: wait(teacher.judge(agent, flows)),
        )
    wait(stack.aclose())
    loop.call_soon_threadsafe(loop.stop)


@pytest.fixture
def page(browser, home):
    with tab(browser, home.link) as opened:
        yield opened


def sanctions(home):
    return {each["host"]: each["effect"] for each in home.ask("Sanctions")["sanctions"]}


def test_the_overview_leads_to_the_evidence(page):
    expect(page.get_by_role("heading", level=1)).to_have_text("1 device needs a decision")
    expect(page.locator("#sources")).to_contain_text("Receiving")
    page.locator("#cases").get_by_role("link", name="ipcam-4f2a").click()

    expect(page).to_have_url(re.compile("/device/home/44:19:b6:30:4f:2a$"))
    expect(page.locator("#about")).to_contain_text("Hikvision")
    beacon, scan = page.locator(".rhythm"), page.locator(".spread")
    expect(beacon).to_contain_text("one every 4 min")
    assert beacon.locator(".mark").count() >= 20
    heights = scan.locator(".mark").evaluate_all("all => all.map(dot => dot.cy.baseVal.value)")
    assert len(heights) >= 20 and heights == sorted(heights, reverse=True)
    assert page.locator("#traffic .sent rect").count() >= 5
    destinations = page.locator("#destinations tbody tr")
    expect(destinations.filter(has_text="camera-cloud.example")).to_contain_text("TCP 443")
    expect(destinations.filter(has_text=CONTROLLER)).to_contain_text("Under an alert")
    expect(page.locator("#model")).to_contain_text("The starter prior called such flows attacks")


def test_from_a_message_s_link_to_a_block_on_a_phone(browser, home):
    before = sanctions(home)
    with tab(browser, home.link, viewport=PHONE) as page:
        page.goto(CAMERA_PAGE)
        beacon = page.locator(".finding", has_text="again and again")
        said = order(page, "This is an attack", "Confirm the attack", beacon)
        assert f"ipcam-4f2a ({CAMERA})" in said and "a block drops nothing until" in said
        expect(beacon).to_contain_text("Confirmed attack")
        assert sanctions(home) == {CAMERA: "blocked whole"}
        expect(page.locator("#events")).to_contain_text("the console at 127.0.0.1")

        undo(page)
        expect(beacon).not_to_contain_text("Confirmed attack")
        assert sanctions(home) == before == {CAMERA: "blocked: TCP port 23"}


def test_expecting_is_narrow_and_can_be_undone_from_the_history(page, home):
    page.goto(CAMERA_PAGE)
    beacon = page.locator(".finding", has_text="again and again")
    assert CONTROLLER in order(page, "This is expected", "Expect it", beacon)
    expect(beacon).to_have_count(0)
    (exception,) = home.ask("Expectations")["exceptions"]
    assert (exception["kind"], exception["destination"]) == ("beacon", CONTROLLER)
    assert CAMERA in sanctions(home)

    order(page, "Remove", "Remove the exception")
    assert home.ask("Expectations")["exceptions"] == []
    undo(page)
    expect(page.locator("#exceptions")).to_contain_text(CONTROLLER)

    page.goto("/history?show=orders")
    page.locator("#list").get_by_role("button", name="Undo").click()
    expect(page.locator("#outcome")).to_be_visible()
    assert home.ask("Expectations")["exceptions"] == []
    assert len(home.ask("Status")["alerts"]) == 2


def test_releasing_and_blocking_by_keyboard(page, home):
    page.keyboard.press("Tab")
    expect(page.locator(":focus")).to_have_text("Skip to the content")
    page.get_by_role("link", name="Release").focus()
    page.keyboard.press("Enter")
    expect(page.locator("dialog :focus")).to_have_text("Cancel")
    page.keyboard.press("Escape")
    expect(page.locator(":focus")).to_have_text("Release")
    page.keyboard.press("Enter")
    expect(page.locator("dialog :focus")).to_have_text("Cancel")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#outcome :focus")).to_have_text("Undo")
    assert sanctions(home) == {}
    page.keyboard.press("Enter")
    expect(page.locator("#sanctions")).to_contain_text("ipcam-4f2a")


def test_renaming_refuses_a_bad_name_and_keeps_what_was_typed(page):
    page.goto(f"/device/home/{PLUG}")
    page.get_by_role("link", name="Rename").click()
    page.get_by_label("Name", exact=True).fill("192.168.1.1")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("address")
    expect(page.get_by_label("Name", exact=True)).to_have_value("192.168.1.1")
    page.get_by_label("Name", exact=True).fill("Küche & <b>Bad</b>")
    page.keyboard.press("Enter")
    expect(page.locator("#heading h1")).to_have_text("Küche & <b>Bad</b>")
    undo(page)
    expect(page.locator("#heading h1")).to_have_text("kitchen-plug")


def test_hostile_names_stay_text(page):
    page.goto("/devices")
    page.get_by_role("link", name=HOSTILE_NAME).click()
    expect(page.locator("#heading h1")).to_have_text(HOSTILE_NAME)
    expect(page).to_have_title(f"{HOSTILE_NAME} · Fogward")
    expect(page.locator("#destinations")).to_contain_text(HOSTILE_DOMAIN)
    assert f"Block {HOSTILE_NAME} ({HOSTILE})?" in order(page, "Block", "Block")
    expect(page.locator("#outcome")).to_contain_text(HOSTILE_NAME)
    outcome = page.url
    for path in "/", "/history", f"/devices?q={HOSTILE_DOMAIN}", f"/device/home/{HOSTILE_DOMAIN}":
        page.goto(path)
        assert page.locator("script").count() == page.locator("img").count() == 1
    page.goto(outcome)
    undo(page)


def test_devices_are_searched_and_sorted_without_reloading(page):
    page.goto("/devices")
    page.evaluate("window.sameDocument = true")
    names = page.locator("tbody .name")
    expect(names).to_have_text(["ipcam-4f2a", HOSTILE_NAME, "kitchen-plug", "printer"])
    page.get_by_role("link", name="Address").click()
    expect(names).to_have_text(["kitchen-plug", "printer", HOSTILE_NAME, "ipcam-4f2a"])
    page.get_by_role("link", name="Address").click()
    expect(names.first).to_have_text("ipcam-4f2a")
    page.keyboard.press("/")
    page.keyboard.type("PRINT")
    expect(names).to_have_text(["printer"])
    page.keyboard.type("x")
    expect(page.locator("#list")).to_contain_text("No device matches")
    assert page.evaluate("window.sameDocument")


def test_the_history_is_filtered_and_in_the_reader_s_time(browser, home):
    with tab(browser, home.link, timezone_id="Asia/Kathmandu") as page:
        page.goto("/history")
        page.get_by_label("Show").select_option("Alerts and sanctions")
        page.get_by_label("Kind").select_option("beacon")
        expect(page.locator("#list li")).to_have_count(1)
        (entry,) = (
            e
            for e in home.ask("History")["entries"]
            if e["event"] == "alert" and e["kind"] == "beacon"
        )
        local = datetime.fromtimestamp(entry["time"], ZoneInfo("Asia/Kathmandu"))
        expect(page.locator("#list time")).to_have_text(f"{local:%H:%M}")
        page.get_by_role("searchbox").fill("printer")
        page.keyboard.press("Enter")
        expect(page.locator("#list")).to_contain_text("Nothing fits these filters")


def test_every_page_fits_a_phone_in_light_and_dark(browser, home):
    with tab(browser, home.link, viewport=PHONE) as page:
        for path in PAGES:
            assert page.goto(path).status == 200
            assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"], path
        expect(page.locator("body")).to_have_css("background-color", "rgb(244, 246, 249)")
        page.emulate_media(color_scheme="dark")
        expect(page.locator("body")).to_have_css("background-color", "rgb(14, 18, 24)")


def test_actions_work_without_the_script_and_lead_nowhere_else(browser, home):
    with tab(browser, home.link, java_script_enabled=False) as page:
        page.goto(f"/act/block?node=home&device={PLUG}&back=//example.com/")
        assert PLUG not in sanctions(home)
        page.get_by_role("button", name="Block").click()
        assert re.fullmatch(r"http://127.0.0.1:\d+/\?done=.+", page.url)
        assert PLUG in sanctions(home)
        undo(page)
        assert PLUG not in sanctions(home)
        # A private address means another device at another gateway.
        assert page.goto(f"/act/block?node=barn&device={PLUG}").status == 404


def test_a_lock_s_question_is_answered_with_one_click(page, home):
    page.goto(f"/device/home/{PLUG}?profile=1")
    lock = page.locator("#lock")
    expect(lock.locator("#entries")).to_contain_text("plugs.example")
    lock.get_by_role("link", name="Lock", exact=True).click()
    page.get_by_role("button", name="Lock", exact=True).click()
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("settled")
    page.get_by_label("Lock it all the same").check()
    page.get_by_role("button", name="Lock", exact=True).click()
    expect(lock).to_contain_text("Locked, and only reporting")

    home.show(requests(1, "192.0.2.44", time.time() - T0, src=PLUG))
    expect(lock.locator("#refusals")).to_contain_text("192.0.2.44")
    assert "192.0.2.44" in order(page, "Allow it", "Allow")
    expect(page.locator(".finding")).to_have_count(0)
    added = lock.locator("#entries li", has_text="192.0.2.44")
    order(page, "Remove", "Remove", added)
    expect(added).to_have_count(0)

    page.get_by_role("link", name="Prevention").click()
    order(page, "Unlock", "Unlock", page.locator("#locked li", has_text="kitchen-plug"))
    assert home.ask("Locks")["locked"] == []

    page.goto(f"/device/home/{PLUG}")
    lock.get_by_role("link", name="Lock", exact=True).click()
    mud = write_mud([Permit(f"{n}.plugs.example") for n in range(100)], "plug", T0).encode()
    file = {"name": "plug.json", "mimeType": "application/json", "buffer": mud}
    page.get_by_label("MUD file").set_input_files(file)
    expect(page.locator("input[name=mud]")).not_to_have_value("")
    page.get_by_role("button", name="Lock", exact=True).click()
    expect(lock).to_contain_text("its maker's MUD file")
    order(page, "Unlock", "Unlock", lock)


def test_a_fleet_confirms_withdraws_and_blocks_together(browser, home):
    with home.fleet_link() as link, tab(browser, link) as page:
        page.goto(CAMERA_PAGE)
        beacon = page.locator(".finding", has_text="again and again")
        assert f"share {CONTROLLER}" in order(
            page, "This is an attack", "Confirm the attack", beacon
        )
        outcome = page.url
        page.get_by_role("link", name="Prevention").click()
        indicator = page.locator("#indicators li")
        expect(indicator).to_contain_text("at 2 of 2 gateways")
        expect(indicator).to_contain_text("ipcam-4f2a")
        order(page, "Withdraw", "Withdraw")
        expect(indicator).to_have_count(0)

        page.get_by_role("link", name="Block one").click()
        page.get_by_label("What to block").fill("evil.example.com")
        page.keyboard.press("Enter")
        expect(page.locator("#blocked li")).to_contain_text("at 2 of 2 gateways")
        order(page, "Release", "Release")
        assert home.ask("BlockedDestinations", "shed")["blocked"] == []

        page.goto("/fleet?open=shed")
        expect(page.locator("#node-shed tbody tr")).to_contain_text("Alive")
        page.goto(outcome)
        undo(page)
        expect(beacon).not_to_contain_text("Confirmed attack")


def test_a_new_alert_appears_without_reloading(page, home):
    page.get_by_role("link", name="All history").focus()
    home.show(scan_now(PRINTER))
    expect(page.get_by_role("heading", level=1)).to_have_text("2 devices need a decision")
    expect(page).to_have_title("(2) Overview · Fogward")
    expect(page.locator(":focus")).to_have_text("All history")
    order(page, "This is expected", "Expect it", page.locator("#cases li", has_text="printer"))
    expect(page.get_by_role("heading", level=1)).to_have_text("1 device needs a decision")
    assert PRINTER not in sanctions(home)


def test_an_outside_host_is_offered_only_what_works(page, home):
    outsider = "203.0.113.77"
    scan = scan_now(outsider)
    home.show(replace(scan, dst=scan_now(PLUG).src, dst_port=scan.src_port - 39_000))
    page.goto(f"/device/home/{outsider}")
    expect(page.locator(".finding .actions a")).to_have_text(["Block", "This is expected"])
    order(page, "Block", "Block", page.locator(".finding"))
    assert sanctions(home)[outsider] == "blocked whole"
    order(page, "Release", "Release")


def test_an_agent_that_is_down_then_empty_then_enforces(browser, tmp_path):
    if reason := missing():
        pytest.skip(reason)
    # In a network namespace of its own, as enforcing changes the firewall.
    alone = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-", *FOGWARD]
    agent = Agent(tmp_path, "barn")
    with (
        console_link(tmp_path, "--state-dir", agent.state_dir) as link,
        tab(browser, link) as page,
    ):
        headline = page.get_by_role("heading", level=1)
        expect(headline).to_have_text("The agent does not answer")
        with agent.start(alone).process:
            expect(headline).to_have_text("No traffic is being seen")
            expect(page.locator("#recent")).to_contain_text("Nothing has happened yet")
            assert "No host is under one" in order(page, "Start enforcing", "Start enforcing")
            expect(page.locator(".where")).to_contain_text("Enforcing")
            undo(page)
            expect(page.locator(".where")).to_contain_text("Observing")
            page.get_by_role("link", name="Fleet").click()
            expect(page.locator("main")).to_contain_text("This gateway works alone")
            page.get_by_role("link", name="Devices", exact=True).click()
            expect(page.locator("main")).to_contain_text("No devices yet")
        expect(headline).to_have_text("The agent does not answer")
        page.context.set_offline(True)
        expect(page.get_by_role("alert")).to_contain_text("The console does not answer")
