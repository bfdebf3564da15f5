"""Decoy ports of a real agent that reads conntrack."""

import os
import sys

import pytest

from tests.command import FOGWARD
from tests.gateway.premises import GatewayAgent, eventually
from tests.gateway.testbed import GATEWAY, GATEWAY6, NEIGHBOUR, UPLINK

_FETCH = """
from http.client import HTTPConnection
connection = HTTPConnection("127.0.0.1", 9470)
connection.request("GET", "/metrics")
print(connection.getresponse().read().decode())
"""
LEARNED = 'fogward_labels_total{outcome="learned",teacher="decoy"}'
ACCEPTED = 'fogward_source_records_total{outcome="read",source="decoys"}'


def metric(bed, name):
    lines = bed.gateway.run(sys.executable, "-S", "-c", _FETCH).stdout.splitlines()
    return next(float(line.split()[1]) for line in lines if line.startswith(name))


def scan(host, *how):
    return host.run("nmap", "-n", "-Pn", "--max-retries", 0, "-p", "23,2323", *how).stdout


@pytest.mark.programs("nmap")
def test_only_a_completed_connection_from_inside_teaches(bed, tmp_path):
    settings = {"decoy_ports": "23,2323", "protected": NEIGHBOUR}
    agent = GatewayAgent(bed, tmp_path / "state", **settings).start()
    assert "decoy ports 23, 2323 on lan\n" in agent.log

    assert scan(bed.device, "-sS", GATEWAY).count(" open ") == 2
    # The server has a route to the LAN, as a neighbour on the uplink can give itself.
    assert scan(bed.server, "-sT", UPLINK, GATEWAY).count(" closed ") == 4
    assert metric(bed, ACCEPTED) == 0

    scan(bed.neighbour, "-sT", GATEWAY)
    scan(bed.device, "-sT", GATEWAY)
    scan(bed.device, "-sT", "-6", GATEWAY6)
    eventually(lambda: metric(bed, LEARNED) >= 4, 20)
    assert (metric(bed, ACCEPTED), metric(bed, LEARNED)) == (6, 4)
    assert agent.sanctioned == set()
    read = {each["name"]: each["read"] for each in agent.command("status")["sources"]}
    assert read["decoys"] == 6


@pytest.mark.programs("setpriv")
def test_without_the_right_to_a_port_or_an_inside_interface_the_agent_runs_on(bed, tmp_path):
    variables = {"STATE_DIR": str(tmp_path), "CONNTRACK": "no", "DECOY_PORTS": "23"}
    environment = os.environ | {f"FOGWARD_{key}": value for key, value in variables.items()}
    without = "setpriv", "--bounding-set", "-net_bind_service"
    agent = *FOGWARD, "agent", "--stop-with-stdin"
    log = bed.gateway.run(*without, *agent, env=environment, input="").stderr
    assert "problem: decoy_ports: cannot listen on port 23 of lan" in log
    assert "CAP_NET_BIND_SERVICE" in log
    assert "decoy_interfaces" in bed.device.run(*agent, env=environment, input="").stderr
