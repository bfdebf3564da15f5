from ipaddress import ip_address, ip_network

import pytest

from fogward_core.base.addresses import Networks, address_column, is_ipv4

HOSTS = [host for n in range(100) for host in (f"10.0.{n}.0", f"fd00::{n}:0")]


@pytest.mark.parametrize("singles", [0, 4, len(HOSTS)])
@pytest.mark.parametrize("wide", [[], ["192.168.0.0/16", "fd00:1::/32"]])
def test_networks_agree_with_the_standard_library(singles, wide):
    ranges = [*wide, *HOSTS[:singles:3]]
    asked = [*HOSTS, "10.0.0.1", "192.168.7.7", "fd00:1::9", "::", "0.0.0.0", "ffff::"]
    expected = [any(ip_address(each) in ip_network(r) for r in ranges) for each in asked]
    assert Networks(ranges).contains(address_column(asked)).tolist() == expected


def test_only_the_mapped_form_is_ipv4():
    asked = address_column(["0.0.0.0", "255.1.2.3", "::ffff:1.2.3.4", "::1.2.3.4", "1::ffff:0:0"])
    assert is_ipv4(asked).tolist() == [True, True, True, False, False]
