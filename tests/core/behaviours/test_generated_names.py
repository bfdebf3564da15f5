from hashlib import sha256

import pytest

from fogward_core.base.kinds import Kind
from fogward_core.base.names import LookupResult
from tests.findings import CLOUD, DEVICE, NOTHING, failed_lookups, lookups, show, untaught


def made_up(count, suffix=".com"):
    return [sha256(bytes([n])).hexdigest()[:12] + suffix for n in range(count)]


def test_many_domains_that_do_not_exist_get_one_alert_with_their_true_count():
    domains = made_up(70)
    (alert,) = show(untaught(), failed_lookups(domains * 2, gap=0.1)).alerts
    assert (alert.host, alert.kind) == (DEVICE, Kind.GENERATED_NAMES)
    assert alert.reason.startswith(f"looked up 70 domains that do not exist, such as {domains[-1]}")
    assert set(alert.peers) < set(domains)


def test_a_slow_search_climbs_from_a_note_to_an_alert():
    found = show(untaught(), failed_lookups(made_up(40), gap=120))
    assert [len(each) for each in found] == [0, 1, 1]


def test_a_resolver_that_denies_advertisements_raises_no_alert():
    found = show(
        untaught(), failed_lookups(made_up(30)), lookups(made_up(150, ".org"), CLOUD, gap=0.2)
    )
    assert found.alerts == []


@pytest.mark.parametrize(
    "names",
    [
        pytest.param(failed_lookups(made_up(60, "")), id="a browser's probes"),
        pytest.param(failed_lookups(made_up(60, ".lan")), id="a private search suffix"),
        pytest.param(
            failed_lookups(made_up(60, ".com.office.firm.com")), id="a public search suffix"
        ),
        pytest.param(failed_lookups(["gone.maker.com"] * 60), id="one dead name"),
        pytest.param(lookups(made_up(60), result=LookupResult.FAILED), id="an outage"),
    ],
)
def test_ordinary_failures_are_nothing(names):
    assert show(untaught(), names) == NOTHING
