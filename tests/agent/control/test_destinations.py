import pytest

from fogward_agent.control.destinations import parse_destination
from fogward_core.errors import InputError


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("192.0.2.1/32", "192.0.2.1"),
        ("2001:DB8:0::1/48", "2001:db8::/48"),
        ("fe80::1%eth0", "fe80::1"),
        ("*.Example.com", "example.com"),
        ("a.b.example.com.", "example.com"),
        ("x.d1.cloudfront.net", "d1.cloudfront.net"),
        ("bücher.de", "xn--bcher-kva.de"),
        ("nas", "nas"),
    ],
)
def test_a_destination_is_spelled_as_findings_spell_it(given, meant):
    assert parse_destination(given) == meant


@pytest.mark.parametrize(
    "given",
    ["", ".", "192.168.1.300", "10.0.0.0/33", "https://a.com", "a.com:443", "a..com", "a.com\n"],
)
def test_what_could_never_match_is_refused(given):
    with pytest.raises(InputError, match="not an address, a network or a domain"):
        parse_destination(given)


@pytest.mark.parametrize("given", ["com", "co.uk", "cloudfront.net"])
def test_a_public_suffix_is_refused(given):
    with pytest.raises(InputError, match="many owners"):
        parse_destination(given)
