"""A real console process, and a tab of Chromium on it."""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.command import FOGWARD
from tests.waiting import PATIENCE_SECONDS, free_port

PHONE, DESK = {"width": 360, "height": 740}, {"width": 1280, "height": 800}


@contextmanager
def chromium():
    if not (program := shutil.which("chromium")):
        pytest.skip("needs chromium")
    expect.set_options(timeout=PATIENCE_SECONDS * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@contextmanager
def console_link(folder, *options):
    listen = "--listen", f"127.0.0.1:{free_port()}", "--console-dir", folder / "console"
    command = [*FOGWARD, "console", "--json", "--stop-with-stdin", *listen, *options]
    environment = {key: value for key, value in os.environ.items() if "FOGWARD_" not in key}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=environment, **pipes) as process:
        yield json.loads(process.stdout.readline())["link"]


@contextmanager
def tab(browser, link, **options):
    """A signed-in tab. It fails if a script breaks or is injected, or another host is called."""
    origin, faults = "/".join(link.split("/")[:3]), []
    with browser.new_context(base_url=origin, **{"viewport": DESK} | options) as context:
        page = context.new_page()
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda call: call.url.startswith(origin) or faults.append(call.url))
        page.goto(link)
        yield page
    assert faults == []


def order(page, button, answer, within=None):
    """Presses a button, answers its question, and returns what the question said."""
    (within or page).get_by_role("link", name=button, exact=True).first.click()
    dialog = page.get_by_role("dialog")
    said = dialog.inner_text()
    dialog.get_by_role("button", name=answer, exact=True).click()
    expect(dialog).to_be_hidden()
    return " ".join(said.split())


def undo(page):
    before = page.url
    page.locator("#outcome").get_by_role("button", name="Undo").click()
    expect(page).not_to_have_url(before)
