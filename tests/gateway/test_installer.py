"""deploy/install.sh and uninstall.sh, with real pip, systemd and nftables."""

import json
import re
import subprocess
import sys
import tomllib

import pytest

from tests.command import fogward
from tests.conftest import ROOT
from tests.gateway.booted import booted
from tests.gateway.testbed import DEVICE, GATEWAY, SERVER

INSTALL = "PIP_NO_INDEX=1 PIP_FIND_LINKS=/mnt/wheels PIP_COMPILE=0 /media/deploy/install.sh"


@pytest.fixture
def gateway(bed, tmp_path):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wanted = project["project"]["dependencies"] + project["build-system"]["requires"]
    wanted += project["project"]["optional-dependencies"]["console"]
    pip = sys.executable, "-m", "pip", "--python", "/usr/bin/python3", "download", "-qq"
    into = "--dest", tmp_path / "wheels", "--constraint", ROOT / "constraints.txt"
    subprocess.run([*pip, *into, *wanted], check=True, timeout=240)
    # 192.0.2.1 is not the gateway's, which only a starting agent finds out.
    unusable = "--set", "gossip_listen=192.0.2.1:7470", "--set", "mode=enforce"
    assert fogward("init", tmp_path, "--node", "shed", *unusable).returncode == 0
    listening = "--set", f"gossip_listen={GATEWAY}:7470"
    assert fogward("init", tmp_path, "--node", "loft", *listening).returncode == 0
    with booted(bed.gateway, {"/media": ROOT, "/mnt": tmp_path}) as system:
        yield system


@pytest.mark.programs("systemd-nspawn", "nsenter", "unshare", "ping", "curl")
def test_a_gateway_keeps_guarding_through_upgrades_and_is_left_with_no_rule(bed, gateway, tmp_path):
    def reaches_the_server():
        return not bed.device.run("ping", "-c1", "-W0.3", SERVER, check=False).returncode

    def assert_guarding():
        status = json.loads(gateway.run("fogward status --json"))
        assert (status["node"], status["mode"], status["blocked"]) == ("loft", "enforce", 1)
        assert not reaches_the_server()
        version = gateway.run("readlink /opt/fogward/current")
        assert gateway.run("ls -d /opt/fogward/*.??????") == version
        return version

    def on_a_phone(path, *form):
        jar = tmp_path / "cookies"
        curl = "curl", "-sfkL", "--noproxy", "*", "--cookie", jar, "--cookie-jar", jar
        fields = [f"-d{each}" for each in form]
        return bed.device.run(*curl, *fields, f"https://{GATEWAY}:9490{path}").stdout

    def settings_and_keys():
        return gateway.run("find /etc/fogward -type f -printf '%p %g %m ' -exec cksum {} ';' |sort")

    assert "has no fogward.toml" in gateway.run(f"{INSTALL} /mnt/operator", status=2)
    installed = gateway.run(f"{INSTALL} --console-lan /mnt/loft")
    assert "is running. The mode is observe" in installed
    assert f"https://{GATEWAY}:9490/" in installed
    password = re.search(r"The password is (\S+),", installed)[1]
    assert "loft" in on_a_phone("/sign-in", f"password={password}")
    assert password not in gateway.run("journalctl --unit fogward-console")
    assert gateway.run("systemctl is-enabled fogward") == "enabled\n"
    assert "ignores the installed settings" in gateway.run("PATH=$PATH:/usr/sbin fogward doctor")
    assert reaches_the_server()
    # Mutual TLS and gRPC need nothing that the service's sandbox forbids.
    as_operator = "--node", f"loft@{GATEWAY}:7470", "--keys", tmp_path / "operator"
    asked = bed.device.run(sys.executable, "-m", "fogward_cli", "status", "--json", *as_operator)
    assert json.loads(asked.stdout)["node"] == "loft"
    gateway.run(f"fogward mode enforce; fogward block {DEVICE}")
    first, configured = assert_guarding(), settings_and_keys()

    assert "cannot listen on 192.0.2.1" in gateway.run(f"{INSTALL} /mnt/shed", status=2)
    assert (assert_guarding(), settings_and_keys()) == (first, configured)

    assert password in gateway.run(INSTALL)
    assert assert_guarding() != first
    assert settings_and_keys() == configured
    gateway.run(f"fogward release {DEVICE}")
    assert "loft" in on_a_phone("/")  # still signed in
    gateway.run(f"fogward block {DEVICE}")

    bed.gateway.run("nft", "add table ip other")
    gateway.run("systemctl kill --signal=KILL fogward; /opt/fogward/uninstall.sh")
    assert bed.gateway.run("nft", "list", "tables").stdout == "table ip other\n"
    assert reaches_the_server()
    assert settings_and_keys() == configured
    traces = "find /etc /opt /usr/local/bin /var/lib -name 'fogward*' -prune"
    assert sorted(gateway.run(traces).split()) == [
        "/etc/fogward",
        "/var/lib/fogward",
        "/var/lib/fogward-console",
    ]
    gateway.run("/media/deploy/uninstall.sh --purge")
    assert gateway.run(f"{traces}; ! id fogward 2>/dev/null") == ""
