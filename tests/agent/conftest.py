import os

import pytest

from fogward_proto.pki.authority import create_fleet
from tests.agent.harness import Agent


@pytest.fixture(autouse=True)
def no_settings_from_outside(monkeypatch):
    for variable in list(os.environ):
        if variable.startswith("FOGWARD_"):
            monkeypatch.delenv(variable)


@pytest.fixture
def start_agent(tmp_path):
    agents = []

    def start(name="node-1", **settings):
        agents.append(Agent(tmp_path, name).start(**settings))
        return agents[-1]

    yield start
    for agent in agents:
        agent.process.kill()
        agent.process.wait()
        agent.process.stdin.close()
        print(agent.log)


@pytest.fixture(scope="session")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    create_fleet(folder, 4)
    return folder


@pytest.fixture(scope="session")
def foreign_keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("foreign-keys")
    create_fleet(folder, 4)
    return folder
