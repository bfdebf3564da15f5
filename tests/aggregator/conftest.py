import pytest

from fogward_proto.pki.authority import create_fleet
from tests.agent.conftest import no_settings_from_outside, start_agent  # noqa: F401
from tests.aggregator.harness import Server


@pytest.fixture
def keys(tmp_path):
    create_fleet(tmp_path / "keys", 5, aggregators=["hub", "fog"])
    return tmp_path / "keys"


@pytest.fixture
def start_server(keys):
    servers = []

    def start(*flags, name="hub"):
        servers.append(Server(keys, name, flags).start())
        return servers[-1]

    yield start
    for server in servers:
        server.kill()
        print(server.log)
