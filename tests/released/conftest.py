from datetime import UTC, datetime
from unittest.mock import Mock

import pytest

from fogward_proto.pki import identity
from tests.released.archive import unpack


@pytest.fixture
def released(tmp_path, monkeypatch):
    """On a day on which its keys are valid."""
    monkeypatch.setattr(identity, "datetime", Mock(now=lambda _: datetime(2027, 2, 1, tzinfo=UTC)))
    return unpack(tmp_path)
