import json
from contextlib import suppress
from copy import deepcopy
from ipaddress import ip_address, ip_network
from itertools import product
from random import Random

import pytest

from fogward_core.errors import InputError
from fogward_core.locks.mud import MAX_MUD_BYTES, read_mud
from tests.mud_files import LOCAL, entry, mud_file, port

CLOUD = "api.example.com"
HTTPS = (CLOUD, 6, (443, 443))
OUTWARD, INWARD = ({"ietf-mud:direction-initiated": f"{way}-device"} for way in ("from", "to"))


def opened(content):
    return [permit[:3] for permit in read_mud(content)[0]]


def peers(**match):
    return {"ietf-mud:mud": {name.replace("_", "-"): value for name, value in match.items()}}


def test_a_file_as_mudgee_writes_it():
    gateway = peers(controller="urn:ietf:params:mud:gateway")
    broadcast = {"destination-mac-address": "ff:ff:ff:ff:ff:ff", "ethertype": "0x0800"}
    content = mud_file(
        entry(CLOUD, tcp=port(443) | OUTWARD),
        entry("203.0.113.7/32", udp=123),
        entry(udp=3478),
        entry(udp=67, **gateway),
        entry(udp=53, **peers(controller="urn:ietf:params:mud:dns")),
        entry(udp=123, **peers(controller="urn:ietf:params:mud:ntp")),
        entry("255.255.255.255/32", udp=9999, eth=broadcast, **LOCAL),
        entry("239.255.255.250/32", udp=1900, **LOCAL),
        entry(tcp=port(9999, end="source"), **LOCAL),
        entry(tcp=8080, **LOCAL),
        entry("198.51.100.1/32", ipv4={"protocol": 1}, icmp={"type": 8, "code": 0}),
        entry(ipv4={"protocol": 1}, icmp={"type": 0, "code": 0}),
        ethernet=[entry(eth={"ethertype": kind}, **LOCAL) for kind in ("0x888e", "arp", 2054)],
        top="access-lists",
    )
    assert opened(content) == [
        HTTPS,
        ("203.0.113.7", 17, (123, 123)),
        ("0.0.0.0/0", 17, (3478, 3478)),
        ("255.255.255.255", 17, (9999, 9999)),
        ("239.255.255.250", 17, (1900, 1900)),
        ("local", 6, (8080, 8080)),
        ("198.51.100.1", 1, None),
    ]
    assert not any("opens nothing" in remark for remark in read_mud(content)[1])


def test_a_file_of_the_drafts_that_osmud_reads():
    ip = {"ietf-acldns:dst-dnsname": CLOUD, "protocol": 6}
    ip["destination-port-range-or-operator"] = {"operator": "eq", "port": 443}
    content = mud_file(ipv6=[entry(**{"ipv6-acl": ip}, **{"l4": {"tcp": OUTWARD}})])
    for new, old in (('"aces"', '"access-list-entries"'), ('"type"', '"acl-type"')):
        content = content.replace(new.encode(), old.encode())
    assert opened(content) == [HTTPS]


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("443", '"443"').replace(": 6", ': "6"').encode(),
        lambda text: text.replace(CLOUD, "API.Example.com.").encode(),
        lambda text: text.replace('"accept', '"ietf-access-control-list:accept').encode(),
        lambda text: text.replace('"operator": "eq",', "").encode(),
    ],
)
def test_other_spellings_mean_the_same(change):
    assert opened(change(mud_file(entry(CLOUD, tcp=443)).decode())) == [HTTPS]


@pytest.mark.parametrize(
    ("match", "ranges"),
    [
        (port(1023, "lte"), [(0, 1023)]),
        (port(1024, "gte"), [(1024, 65535)]),
        (port(23, "neq"), [(0, 22), (24, 65535)]),
        ({"destination-port": {"lower-port": 5, "upper-port": 9}}, [(5, 9)]),
        (port(123) | port(123, end="source"), [(123, 123)]),
        (port(80) | INWARD, []),
        (port(80, end="source") | OUTWARD, []),
        ({}, [None]),
    ],
)
def test_ports(match, ranges):
    assert opened(mud_file(entry(CLOUD, tcp=match))) == [(CLOUD, 6, each) for each in ranges]


@pytest.mark.parametrize(
    ("match", "named"),
    [
        (peers(my_controller=[None]), "my-controller"),
        (peers(same_manufacturer=[None], local_networks=[None]), "same-manufacturer"),
        (peers(manufacturer="example.org"), "manufacturer 'example.org'"),
        (peers(model="https://example.org/hub"), "model 'https://example.org/hub'"),
        (peers(controller="urn:ietf:params:mud:gateway"), "mud:gateway"),
        (peers(controller="urn:ietf:params:mud:dns"), "mud:dns"),
        (peers(controller="\x1b[2J"), r"\x1b[2J"),
        ({"to": "any"}, "'any'"),
        ({"to": "local"}, "'local'"),
        ({"to": "*.com"}, "'*.com'"),
        ({"to": "8.8.8.8/32", **LOCAL}, "8.8.8.8"),
        ({"ipv4": {"dst-ipv4-network": "10.0.0.1/32"}}, "dst-ipv4-network"),
        ({"ipv4": {"ietf-acldns:src-dnsname": CLOUD}}, "src-dnsname"),
        ({"ietf-acl-tls:client-profiles": {}}, "client-profiles"),
    ],
)
def test_what_cannot_be_resolved_opens_nothing_and_is_named(match, named):
    permits, remarks = read_mud(mud_file(entry(tcp=8443, **match)))
    assert permits == []
    assert all(part in remarks[0] for part in ("'e0'", "TCP port 8443", named, "--port 8443/tcp`"))
    assert remarks[0].isprintable()


def test_a_list_that_the_from_device_policy_does_not_name_opens_nothing():
    assert opened(mud_file(entry()).replace(b"from-device-policy", b"to-device-policy")) == []


def test_a_drop_takes_from_later_entries_only():
    content = mud_file(
        entry("10.0.0.1/32", tcp=23),
        entry(tcp=23, action="drop"),
        entry("10.0.0.0/8", tcp=port(100, "lte")),
        entry(action="reject"),
        entry("192.0.2.0/24", tcp=443),
        ipv6=[entry("2001:db8::/32", tcp=23, version=6)],
    )
    assert opened(content) == [
        ("10.0.0.1", 6, (23, 23)),
        ("10.0.0.0/8", 6, (0, 22)),
        ("10.0.0.0/8", 6, (24, 100)),
        ("2001:db8::/32", 6, (23, 23)),
    ]


@pytest.mark.parametrize(
    "drop", [{"to": "10.0.0.0/8"}, {"to": CLOUD}, {"tcp": 23}, LOCAL, peers(my_controller=[None])]
)
def test_a_drop_that_cannot_be_honoured_refuses_the_file(drop):
    with pytest.raises(InputError, match="'e0' may drop a part of what entry 'e1' accepts"):
        read_mud(mud_file(entry(action="drop", **drop), entry()))


def test_a_name_for_one_version_of_ip_is_remarked_on_and_refused_if_the_other_drops_it():
    ipv6 = [entry(CLOUD, tcp=443, version=6)]
    assert read_mud(mud_file(entry(CLOUD, tcp=443), ipv6=ipv6))[1] == []
    assert "both IPv4 and IPv6" in read_mud(mud_file(entry(action="drop"), ipv6=ipv6))[1][0]
    with pytest.raises(InputError, match="may drop a part"):
        read_mud(mud_file(entry(CLOUD, action="drop"), ipv6=ipv6))


def test_permits_open_exactly_what_the_first_matching_entry_accepts():
    random, compared = Random(1), 0
    networks = ["0.0.0.0/0", "10.0.0.0/8", "10.1.0.0/16", "192.0.2.1/32"]
    tests = {"eq": int.__eq__, "neq": int.__ne__, "lte": int.__le__, "gte": int.__ge__}
    choices = list(product(networks, ["tcp", "udp"], tests, [22, 80], ["accept", "drop"]))
    addresses = list(map(ip_address, ["10.1.0.1", "10.2.0.1", "192.0.2.1", "192.0.2.2"]))
    for _ in range(100):
        rules = random.sample(choices, 4)
        entries = [entry(to, action=act, **{l4: port(n, op)}) for to, l4, op, n, act in rules]
        try:
            permits = opened(mud_file(*entries))
        except InputError:
            continue
        compared += 1
        for host, header, number in product(addresses, ["tcp", "udp"], [21, 22, 23, 80, 81]):
            actions = (
                act
                for to, l4, op, n, act in rules
                if host in ip_network(to) and l4 == header and tests[op](number, n)
            )
            assert (next(actions, "drop") == "accept") == any(
                host in ip_network(to)
                and protocol == {"tcp": 6, "udp": 17}[header]
                and ports[0] <= number <= ports[1]
                for to, protocol, ports in permits
            )
    assert compared > 70


GOOD = mud_file(entry(CLOUD, tcp=443))
BAD = {
    "line 2, column 1": b"{\n<html>",
    "not UTF-8": b'{"a": "\xff"}',
    "must be a JSON object": b"[]",
    "no 'ietf-mud:mud'": b"{}",
    "nested too deeply": b"[" * 500_000,
    "too many digits": b"1" * 5000,
    "larger than": b" " * (MAX_MUD_BYTES + 1),
    "mud-version must be 1": GOOD.replace(b'version": 1', b'version": 2'),
    "no such list": GOOD.replace(b"from-ipv4", b"other", 1),
    "'port' twice": GOOD.replace(b'"port": 443', b'"port": 443, "port": 23'),
    "'matchs', and no matches": GOOD.replace(b"matches", b"matchs"),
    "/acls/acl[0]/aces/ace[0]/matches/tcp/destination-port/port must": mud_file(entry(tcp=65536)),
    "must be eq, neq": mud_file(entry(tcp=port(1, "lt"))),
    "not '10.0.0.0/33'": mud_file(entry("10.0.0.0/33")),
    "must be accept, drop or reject": mud_file(entry(action="log")),
    "more than 2,048": mud_file(*[entry()] * 2049),
    "ipv4 must not be null": mud_file(entry(ipv4=None)),
    "entries that drop": mud_file(*[entry(action="drop")] * 51),
}


@pytest.mark.parametrize("cause", BAD)
def test_a_bad_file_is_refused_with_its_cause(cause):
    with pytest.raises(InputError) as refusal:
        read_mud(BAD[cause])
    assert cause in str(refusal.value)


def test_a_value_of_any_type_anywhere_is_read_or_refused():
    def spoiled(value):
        yield from (None, True, -1, 1.5, "", "\x00", [], [[]], {}, {"x": {}})
        if isinstance(value, dict | list):
            for key in value if isinstance(value, dict) else range(len(value)):
                for other in spoiled(value[key]):
                    copy = deepcopy(value)
                    copy[key] = other
                    yield copy

    for document in spoiled(json.loads(GOOD)):
        with suppress(InputError):
            assert all(map(str.isprintable, read_mud(json.dumps(document).encode())[1]))
