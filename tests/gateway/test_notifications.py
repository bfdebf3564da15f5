"""A real scan, from the first packet to a webhook and a mail server on the gateway's loopback."""

import json
import sys
from pathlib import Path

import pytest

from tests.conftest import ROOT
from tests.gateway.premises import GatewayAgent, eventually
from tests.gateway.testbed import DEVICE, DEVICE_MAC, SERVER, STRANGER, UPLINK

PROMISED_SECONDS = 5
NMAP = "nmap -n -Pn -sS --max-retries 0 --min-rate 500 --max-rate 500 -p 1-3000"
HANGING = "import socket, time; s = socket.create_server(('127.0.0.1', 8081)); time.sleep(300)"
URLS = (
    "json://127.0.0.1:8081/hangs?rto=200",
    "json://127.0.0.1:8080/hook",
    "mailto://127.0.0.1:2525?from=gateway@example.org&to=me@example.org",
)


@pytest.mark.programs("nmap")
def test_a_scan_reaches_a_webhook_and_a_mailbox_within_five_seconds(bed, tmp_path):
    def received(text):
        lines = Path(inbox.name).read_text().split("\n")[:-1]
        return {json.loads(line)["by"]: json.loads(line) for line in lines if text in line}

    with (tmp_path / "inbox").open("w") as inbox:
        bed.gateway.start(sys.executable, ROOT / "tests/inboxes.py", 8080, 2525, stdout=inbox)
    bed.gateway.start(sys.executable, "-IS", "-c", HANGING)
    settings = {"mode": "enforce", "name": "barn", "notify": ",".join(URLS)}
    agent = GatewayAgent(bed, tmp_path / "state", **settings).start()
    eventually(lambda: received("ready"))

    bed.server.start(*NMAP.split(), "-S", STRANGER, "-e", "eth0", UPLINK)
    eventually(lambda: len(received(f"Outside host: {STRANGER}")) == 2)

    bed.device.start(*NMAP.split(), SERVER)
    blocked = f"did: blocked its traffic to {SERVER}"
    eventually(lambda: len(received(blocked)) == 2)
    sanction = next(e for e in agent.events if (e["event"], e["host"]) == ("sanction", DEVICE))
    for each in received(blocked).values():
        assert each["title"] == f"Scanning other hosts: {DEVICE} at barn"
        assert each["time"] - sanction["time"] < PROMISED_SECONDS
        assert f"fogward expect {DEVICE_MAC} scan --to {SERVER}" in each["message"]
