"""What can be checked without an engine, which is all that can be checked of Grafana."""

import json
import tomllib
from pathlib import Path

import yaml

from deploy.grafana import dashboards
from tests.deploy.panels import DASHBOARDS, PANELS

ROOT = Path(__file__).parents[2]
PROVISIONING = ROOT / "deploy/grafana/provisioning"


def read_yaml(path):
    return yaml.safe_load(path.read_text())


SERVICES = read_yaml(ROOT / "docker-compose.yml")["services"]
PROMETHEUS = read_yaml(ROOT / "deploy/prometheus/prometheus.yml")


def test_the_committed_dashboards_are_not_stale():
    committed = {path.stem: path.read_text() for path in dashboards.FOLDER.glob("*.json")}
    fresh = {name: dashboards.render(name) for name in dashboards.DASHBOARDS}
    assert committed == fresh, "run `make dashboards`"


def test_each_dashboard_links_to_the_others_above_its_panels():
    for dashboard in DASHBOARDS.values():
        (link,) = dashboard["links"]
        assert all(link["tags"] == other["tags"] for other in DASHBOARDS.values())
        assert "inControlsMenu" not in json.dumps(dashboard)


def test_the_node_dashboard_shows_the_chosen_node_alone():
    (variable,) = DASHBOARDS["node"]["templating"]["list"]
    for panel in DASHBOARDS["node"]["panels"]:
        for target in panel.get("targets", ()):
            assert f'node="${variable["name"]}"' in target["expr"]


def test_every_panel_answers_a_question_in_a_unit_from_the_provisioned_source():
    (source,) = read_yaml(PROVISIONING / "datasources/prometheus.yml")["datasources"]
    assert source["jsonData"]["timeInterval"] == PROMETHEUS["global"]["scrape_interval"]
    assert PANELS
    for panel in PANELS:
        assert "? " in panel["description"]
        assert panel["fieldConfig"]["defaults"]["unit"]
        assert panel["targets"]
        assert panel["datasource"] == {"type": source["type"], "uid": source["uid"]}


def test_grafana_opens_on_the_provisioned_dashboard():
    (volume,) = SERVICES["grafana"]["volumes"]
    mounted = (
        Path(volume.split(":")[1]) / dashboards.FOLDER.relative_to(PROVISIONING) / "fleet.json"
    )
    (provider,) = read_yaml(PROVISIONING / "dashboards/fogward.yml")["providers"]
    settings = SERVICES["grafana"]["environment"]
    assert provider["options"]["path"] == str(mounted.parent)
    assert settings["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"] == str(mounted)


def test_grafana_has_viewers_and_no_admin():
    settings = SERVICES["grafana"]["environment"]
    assert settings["GF_AUTH_ANONYMOUS_ORG_ROLE"] == "Viewer"
    assert settings["GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION"] == "true"


def test_no_service_publishes_beyond_loopback_or_mounts_a_host_path():
    for service in SERVICES.values():
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", ()))
        assert all(volume[0].isalpha() for volume in service["volumes"])


def test_one_service_builds_our_image_and_none_pulls_it():
    image = SERVICES["setup"]["image"]
    assert [name for name, service in SERVICES.items() if "build" in service] == ["setup"]
    assert {each["pull_policy"] for each in SERVICES.values() if each["image"] == image} == {
        "never"
    }


def test_the_build_is_given_every_package_of_the_wheel():
    wheel = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]
    admitted = (ROOT / ".dockerignore").read_text().splitlines()
    assert {f"!{package}" for package in wheel["targets"]["wheel"]["packages"]} <= set(admitted)
