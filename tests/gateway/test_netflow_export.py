import json
import sys

import pytest

from tests.gateway.exporter import start_pmacctd
from tests.gateway.premises import eventually
from tests.gateway.testbed import DEVICE, DEVICE_MAC, NEIGHBOUR, SERVER

VERSIONS = {5: 2005, 9: 2009, 10: 2010, "sflow": 6343}  # and their collectors' ports
PORTS = 200


def reports_in(path):
    lines = path.read_text().split("\n")[1:-1]
    return [flow for flow in map(json.loads, lines) if SERVER in (flow["src"], flow["dst"])]


def flows_from(host, path):
    return list({flow["id"]: flow for flow in reports_in(path) if flow["src"] == host}.values())


@pytest.mark.programs("pmacctd", "nmap", "iperf3", "ping")
def test_pmacctd_exports_a_scan_and_a_download_with_the_right_initiators(bed, tmp_path):
    outputs = {version: tmp_path / f"flows-{version}" for version in VERSIONS}
    script = "-m", "tests.gateway.print_netflow"
    for version, path in outputs.items():
        with path.open("w") as output:
            bed.gateway.start(sys.executable, *script, VERSIONS[version], stdout=output)
    eventually(lambda: all(path.read_text() for path in outputs.values()))
    for version in VERSIONS:
        start_pmacctd(bed.gateway, "lan", f"127.0.0.1:{VERSIONS[version]}", tmp_path, version)
    bed.server.start("iperf3", "-s", "-B", SERVER)
    eventually(lambda: ":5201" in bed.server.run("ss", "-ltn").stdout)

    bed.neighbour.start("iperf3", "-c", SERVER, "-R", "-t", "8", "-b", "2M")
    bed.device.run("nmap", "-n", "-Pn", "-sS", "-p", f"1-{PORTS}", SERVER)
    bed.device.run("nmap", "-n", "-Pn", "-sU", "-p", "9", SERVER)
    bed.device.run("ping", "-c", "1", SERVER)

    def downloaded(path):
        return [each["phase"] for each in flows_from(NEIGHBOUR, path)] == ["end", "end"]

    eventually(lambda: all(map(downloaded, outputs.values())))
    for version, path in outputs.items():
        assert {each["src"] for each in reports_in(path)} == {DEVICE, NEIGHBOUR}
        probes = flows_from(DEVICE, path)
        assert {each["dst_port"] for each in probes if each["refused"]} == {*range(1, PORTS + 1)}
        assert [each["handshake"] for each in probes if each["protocol"] == 1] == [True]
        assert probes[0]["src_mac"] == (None if version == 5 else DEVICE_MAC)
        download = max(flows_from(NEIGHBOUR, path), key=lambda flow: flow["dst_bytes"])
        assert download["handshake"] and download["duration"] > 7 and download["dst_bytes"] > 1.5e6
        assert sum(each["id"] == download["id"] for each in reports_in(path)) > 1
