import pytest

from fogward_agent.control.handlers.status import MAX_LISTED, alerts_to_list
from fogward_core.base.kinds import Kind
from fogward_core.base.notices import Notice


def alert(host, at, confirmed=False):
    return Notice("alert", f"192.168.1.{host}", at, "why", kind=Kind.BEACON, confirmed=confirmed)


@pytest.mark.parametrize(
    "newer",
    [
        [alert(2, 1000 - each) for each in range(150)],
        [alert(2 + each, 1000 - each, confirmed=True) for each in range(150)],
    ],
    ids=["of one device", "confirmed"],
)
def test_a_crowd_of_alerts_does_not_hide_an_older_one_that_needs_a_decision(newer):
    oldest = alert(1, 0)
    assert alerts_to_list([*newer, oldest]) == [*newer[: MAX_LISTED - 1], oldest]
