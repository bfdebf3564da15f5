"""The unit, bundles and manifests, as far as they can be checked without starting them."""

import shutil
import subprocess
import sys
import tomllib

import pytest
import yaml

from deploy import check_python, check_settings
from fogward_agent.config.loading import load_settings
from fogward_agent.site.servers import HOST_COPY
from fogward_cli.keys import bundles
from fogward_core.errors import InputError
from tests.command import fogward
from tests.conftest import ROOT
from tests.deploy.unit import UNIT, directive


def run(program, *arguments):
    if not shutil.which(program):
        pytest.skip(f"needs {program}")
    return subprocess.run([program, *arguments], capture_output=True, text=True, timeout=60)


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    settings = "--set", "peers=barn.lan:7470,shed.lan:7470", "--set", "max_blocked_devices=3"
    assert fogward("init", folder, "--node", "barn", "--node", "shed", *settings).returncode == 0
    return folder


@pytest.mark.parametrize("shipped", [UNIT, UNIT.with_stem("fogward-console")])
def test_systemd_accepts_the_unit_and_finds_it_confined(tmp_path, shipped):
    unit = tmp_path / shipped.name
    unit.write_text(shipped.read_text().replace(directive("ExecStart").split()[0], sys.executable))
    verified = run("systemd-analyze", "verify", "--recursive-errors=no", unit)
    assert verified.returncode == 0, verified.stderr
    assert unit.name not in verified.stderr
    rated = run("systemd-analyze", "security", "--offline=yes", "--threshold=20", unit)
    assert rated.returncode == 0, rated.stdout


def test_a_bundle_holds_its_own_key_and_settings_that_the_agent_takes(keys):
    files = {path.name: path.read_bytes() for path in (keys / "barn").iterdir()}
    assert set(files) == {"ca.pem", "cert.pem", "key.pem", "crl.pem", "fogward.toml"}
    assert not any((keys / "ca/key.pem").read_bytes() in content for content in files.values())
    settings = load_settings(keys / "barn/fogward.toml", {})
    assert (len(settings.peers), settings.max_blocked_devices) == (2, 3)
    assert str(settings.keys) == "/etc/fogward/keys"
    check_settings.main(keys / "barn/fogward.toml", keys / "barn")
    with pytest.raises(SystemExit, match="has the role operator"):
        check_settings.main(keys / "barn/fogward.toml", keys / "operator")


def test_a_bundles_settings_are_never_replaced(keys):
    before = (keys / "barn/fogward.toml").read_text()
    bundles.check(keys, ["barn"], {"max_blocked_devices": "3"})
    bundles.add_settings(keys, ["barn"], {})
    assert (keys / "barn/fogward.toml").read_text() == before


@pytest.mark.parametrize(
    ("names", "settings", "problem"),
    [
        (["barn"], {"mode": "enforce"}, "has other settings"),
        (["loft"], {"peer": "barn.lan:7470"}, "did you mean peers"),
        (["loft"], {"mode": "on"}, "bad setting: mode"),
        (["loft"], {"state_dir": "/srv"}, "cannot set state_dir"),
        ([], {"mode": "enforce"}, "needs --node"),
    ],
)
def test_settings_that_would_be_wrong_or_lost_are_refused(keys, names, settings, problem):
    with pytest.raises(InputError, match=problem):
        bundles.check(keys, names, settings)


def test_the_compose_file_and_the_daemonset_run_the_agent_as_the_unit_does():
    rendered = run("kubectl", "kustomize", ROOT / "deploy/k3s")
    namespace, daemons = yaml.safe_load_all(rendered.stdout)
    assert daemons["metadata"]["namespace"] == namespace["metadata"]["name"]
    pod = daemons["spec"]["template"]["spec"]
    container, _ = pod["containers"]
    service = yaml.safe_load((ROOT / "deploy/gateway/compose.yml").read_text())["services"]["agent"]

    assert container["image"] == f"localhost/{service['image']}"
    assert container["args"] == service["command"] == directive("ExecStart").split()[1:]
    assert (pod["hostNetwork"], service["network_mode"]) == (True, "host")
    wanted = [name.removeprefix("CAP_") for name in directive("AmbientCapabilities").split()]
    assert container["securityContext"]["capabilities"] == {"drop": ["ALL"], "add": wanted}
    assert (service["cap_drop"], service["cap_add"]) == (["ALL"], wanted)
    assert container["resources"]["limits"]["memory"] == f"{directive('MemoryMax')}i"
    assert service["mem_limit"].upper() == directive("MemoryMax")


def test_in_both_manifests_the_agent_gets_the_hosts_files_and_not_its_root():
    _, daemons = yaml.safe_load_all(run("kubectl", "kustomize", ROOT / "deploy/k3s").stdout)
    pod = daemons["spec"]["template"]["spec"]
    sources = {v["name"]: v.get("hostPath", {}).get("path", v["name"]) for v in pod["volumes"]}
    agent, copier = (
        {each["mountPath"]: sources[each["name"]] for each in container["volumeMounts"]}
        for container in pod["containers"]
    )
    copy = f"/{HOST_COPY}"
    assert copier == {"/host": "/", copy: agent[copy]} and "/" not in agent.values()
    assert agent["/etc/resolv.conf"] == "/etc/resolv.conf"

    services = yaml.safe_load((ROOT / "deploy/gateway/compose.yml").read_text())["services"]
    assert services["host-files"]["entrypoint"] == pod["containers"][1]["command"]
    assert services["host-files"]["entrypoint"][-2:] == ["/host", copy]
    assert services["host-files"]["volumes"] == ["/:/host:ro", f"host-files:{copy}"]
    assert f"host-files:{copy}:ro" in services["agent"]["volumes"]


@pytest.mark.parametrize(
    ("pretence", "problem"),
    [
        ("sys.version_info = (3, 14, 2)", None),
        ("sys.version_info = (3, 15, 0)", "needs Python 3.11 to 3.14"),
        ("sys.version_info = (3, 10, 9)", "needs Python 3.11 to 3.14"),
        ("platform.system, platform.machine = lambda: 'Darwin', lambda: 'arm64'", None),
        ("platform.system, platform.machine = lambda: 'Darwin', lambda: 'x86_64'", "Apple silicon"),
        ("sys.maxsize = 2**31 - 1", "for 32-bit"),
    ],
)
def test_make_demo_refuses_a_python_without_wheels_before_it_installs(tmp_path, pretence, problem):
    for name in ("Makefile", "pyproject.toml", "constraints.txt", "deploy"):
        (tmp_path / name).symlink_to(ROOT / name)
    (tmp_path / "python.py").write_text(
        f"import platform, runpy, sys\n{pretence}\n"
        "if sys.argv[1] == '-m': sys.exit('went on')\n"
        "runpy.run_path(sys.argv[1], run_name='__main__')"
    )
    result = run("make", "-C", tmp_path, "demo", f"PYTHON={sys.executable} python.py")
    assert (problem or "went on") in result.stderr
    assert ("went on" in result.stderr) == (problem is None)


def test_the_package_asks_for_the_same_pythons():
    (major, oldest), (_, newest) = check_python.MIN_PYTHON, check_python.MAX_PYTHON
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert project["requires-python"] == f">={major}.{oldest},<{major}.{newest + 1}"
