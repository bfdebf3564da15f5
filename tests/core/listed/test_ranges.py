from ipaddress import ip_address, ip_network

import numpy as np
import pytest

from fogward_core.base.addresses import address_column, pack_address
from fogward_core.listed.ranges import AddressRanges


@pytest.mark.parametrize("first", ["0.0.0.0", "255.255.255.0", "::", "2001:db8::"])
def test_ranges_agree_with_sets_of_addresses(first):
    random, base = np.random.default_rng(1), ip_address(first)
    everyone = [base + n for n in range(256)]
    column = address_column(map(str, everyone))

    def some(count):
        lengths = base.max_prefixlen - random.integers(0, 6, count)
        networks = [ip_network((random.choice(everyone), int(n)), strict=False) for n in lengths]
        return AddressRanges.of(map(str, networks)), {a for each in networks for a in each}

    for count in range(24):
        (one, ones), (other, others), (holes, gone) = some(count), some(3), some(count % 7)
        whole = AddressRanges.union([one, other])
        left = whole.without(holes)
        expected = [each in (ones | others) - gone for each in everyone]
        assert left.contains(column).tolist() == expected
        assert [left.has(pack_address(str(each))) for each in everyone] == expected
        ends = [text.split("-") for text in (*whole.v4.texts(), *whole.v6.texts())]
        touched = [any(ip_address(e[0]) <= a <= ip_address(e[-1]) for a in gone) for e in ends]
        assert whole.count_touching(holes) == sum(touched)


def test_the_families_stay_apart():
    both = address_column(["192.0.2.1", "2001:db8::c000:201"])
    assert AddressRanges.of(["::/0"]).contains(both).tolist() == [False, True]
    assert AddressRanges.of(["0.0.0.0/0"]).contains(both).tolist() == [True, False]
