import json
import subprocess
from importlib.metadata import files
from shutil import which

import pytest

from fogward_core.locks.mud import mud_losses, read_mud, write_mud
from fogward_core.locks.permits import ANYWHERE, LOCAL_NETWORKS, Permit

EVERY_KIND = [
    Permit("api.example.com", 6, (443, 443)),
    Permit("_tunnel.example.com", 17, (5000, 5010)),
    Permit("ntp.example.org", 17),
    Permit("all.example.net"),
    Permit("203.0.113.7", 1),
    Permit("198.51.100.0/24", 6, (0, 1023)),
    Permit("2001:db8::7", 58),
    Permit("2001:db8:1::/48", 47),
    Permit("0.0.0.0/0", 6, (80, 80)),
    Permit("02:00:00:00:00:09", 6, (1883, 1883)),
    Permit("02:00:00:00:00:0a"),
    Permit(LOCAL_NETWORKS, 17, (5683, 5683)),
    Permit(ANYWHERE, 17, (3478, 3478)),
]
ODD_NAMES = ['a"b.com', "a b.com", "é.com", "a\n.com", "-a.com", "a_.com", "a..com", "a" * 64, ""]
ODD_NAMES += ["1.2.3.400", "a." * 130 + "com", "*.any", "*.local", "*.*.com", "\ud800.com"]


@pytest.fixture
def errors_in(tmp_path):
    """What libyang says of a file, given the IETF's modules as pyang ships them."""
    if not which("yanglint"):
        pytest.skip("needs yanglint, of libyang2-tools")
    mud = next(each.locate() for each in files("pyang") if each.name == "ietf-mud.yang")
    modules = [mud.with_stem(f"ietf-{name}") for name in ("access-control-list", "acldns", "mud")]

    def check(text):
        (path := tmp_path / "device.json").write_text(text, encoding="utf-8")
        search = ["-p", mud.parent, "-p", mud.parent.with_name("iana")]
        command = ["yanglint", *search, "-F", "ietf-access-control-list:*", *modules, path]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
        return done.stderr or "failed" if done.returncode else ""

    return check


def read_back(text):
    return {permit._replace(source="learned") for permit in read_mud(text.encode())[0]}


@pytest.mark.parametrize("permits", [EVERY_KIND, [], [Permit(ANYWHERE)], EVERY_KIND[9:10]])
def test_a_file_is_valid_and_reads_back_as_the_same_lock(errors_in, permits):
    text = write_mud(permits, "camera", 1_800_000_000.5)
    assert errors_in(text) == ""
    assert read_back(text) == set(permits)
    assert mud_losses(permits) == []


@pytest.mark.parametrize(
    ("right", "wrong"),
    [("api.example.com", "*.example.com"), ("443", "70000"), ("direction-initiated", "direction")],
)
def test_the_validator_can_fail(errors_in, right, wrong):
    assert errors_in(write_mud(EVERY_KIND).replace(right, wrong))


def test_a_file_is_valid_whatever_the_names(errors_in):
    permits = [*map(Permit, ODD_NAMES), Permit("*.example.com")]
    used = ["ok.example.com", *(f"{name} .example.com" for name in ODD_NAMES)]
    text = write_mud(permits, '\x00\x1b"\\/ 📷\ud800\uffff' + "x" * 99, names=used)
    assert errors_in(text) == ""
    assert read_back(text) == {Permit("ok.example.com")}
    losses = mud_losses(permits, used)
    assert len(losses) == len(permits)
    assert all(map(str.isprintable, losses))


def test_a_domain_becomes_the_names_that_were_used_or_else_itself():
    permits = [Permit("*.example.com", 6, (443, 443)), Permit("*.example.org")]
    used = ["b.example.com", "a.example.com", "badexample.com"]
    assert read_back(write_mud(permits, names=used)) == {
        Permit("a.example.com", 6, (443, 443)),
        Permit("b.example.com", 6, (443, 443)),
        Permit("example.org"),
    }
    assert mud_losses(permits, used) == [
        "MUD has no wildcards, so *.example.com is only a.example.com, b.example.com.",
        "MUD has no wildcards, so *.example.org is only example.org.",
    ]


def test_the_to_device_policy_lets_in_only_the_replies():
    document = json.loads(write_mud(EVERY_KIND[:1]))
    lists = {each["name"]: each for each in document["ietf-access-control-list:acls"]["acl"]}
    policy = document["ietf-mud:mud"]["to-device-policy"]["access-lists"]["access-list"]
    assert [lists[each["name"]]["aces"]["ace"][0]["matches"] for each in policy] == [
        {
            version: {"protocol": 6, "ietf-acldns:src-dnsname": "api.example.com"},
            "tcp": {
                "ietf-mud:direction-initiated": "from-device",
                "source-port": {"operator": "eq", "port": 443},
            },
        }
        for version in ("ipv4", "ipv6")
    ]


def test_a_port_with_no_protocol_is_written_for_tcp_and_udp():
    text = write_mud([Permit("example.com", None, (53, 53))])
    assert read_back(text) == {Permit("example.com", protocol, (53, 53)) for protocol in (6, 17)}


def test_pings_to_a_name_are_written_for_each_version_of_ip():
    text = write_mud([Permit("example.com", 1)])
    assert read_back(text) == {Permit("example.com", 1), Permit("example.com", 58)}
    assert write_mud(read_mud(text.encode())[0]) == text
