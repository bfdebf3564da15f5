import gzip
import io
import zipfile

import pytest

from fogward_agent.blocklists import parsing
from fogward_agent.blocklists.locations import list_locations
from fogward_agent.blocklists.parsing import parse
from fogward_agent.config.loading import load_settings
from fogward_core.errors import InputError
from fogward_core.listed.entries import name_keys

ONE, NETWORK = "203.0.113.9", "198.51.100.0-198.51.100.255"
IPV6 = "2001:db8::-2001:db8:ffff:ffff:ffff:ffff:ffff:ffff"
NAMES = "bad.example.com", "a.bad.example.com", "example.com", "worse.org", "github.com", "win.bot"
EXACT, BELOW = ["bad.example.com"], ["bad.example.com", "a.bad.example.com"]

FORMS = {
    "drop": (
        "; DROP 2027/01/02\n198.51.100.0/24 ; SBL1\n2001:db8::/32;SBL2\n",
        [NETWORK, IPV6],
        [],
    ),
    "drop json": (
        '{"cidr":"198.51.100.0/24","sblid":"SBL1","rir":"arin"}\n{"cidr":"2001:db8::/32"}\n'
        '{"type":"metadata","timestamp":1,"records":2,"terms":"https://example.com/"}\n',
        [NETWORK, IPV6],
        [],
    ),
    "feodo": ("####\n# DstIP\n203.0.113.9\n# END 1 entries", [ONE], []),
    "feodo csv": (
        '#\n"first_seen_utc","dst_ip","dst_port","c2_status","last_online","malware"\n'
        '"2027-01-01 10:00:00","203.0.113.9","443","online","2027-01-02","win.bot"\n',
        [ONE],
        [],
    ),
    "feodo json": (
        '[\n {\n  "ip_address": "203.0.113.9",\n  "port": 443,\n  "hostname": "example.com"\n }\n]',
        [ONE],
        [],
    ),
    "columns moved": ("malware;port;status;ip\nbot;443;online;203.0.113.9\n", [ONE], []),
    "sslbl": ("# Firstseen,DstIP,DstPort\n2027-01-01 10:00:00,203.0.113.9,443\n", [ONE], []),
    "threatfox csv": (
        '# "first_seen_utc","ioc_id","ioc_value","ioc_type","threat_type","fk_malware"\n'
        '"2027-01-01 10:00:00", "1", "203.0.113.9:4444", "ip:port", "botnet_cc", "win.bot"\n'
        '"2027-01-01 10:00:00", "2", "bad.example.com", "domain", "botnet_cc", "win.bot"\n'
        '"2027-01-01 10:00:00", "3", "https://github.com/a,b", "url", "payload", "win.bot"\n'
        f'"2027-01-01 10:00:00", "4", "{"c" * 32}", "md5_hash", "payload", "win.bot"\n',
        [ONE],
        BELOW,
    ),
    "urlhaus": (
        "http://203.0.113.9:81/bin.sh\nhttps://github.com/a/b.exe\nhttp://Bad.Example.com/\n",
        [ONE],
        EXACT,
    ),
    "hosts": (
        "127.0.0.1 localhost localhost.localdomain\n255.255.255.255 broadcasthost\n"
        "::1 ip6-localhost\nfe80::1%lo0 localhost\nff02::1 ip6-allnodes\n0.0.0.0 0.0.0.0\n"
        "127.0.0.1\tbad.example.com  worse.org # not example.com\n0.0.0.0 bad.example.com#why\n",
        [],
        [*EXACT, "worse.org"],
    ),
    "firehol": (
        "#\n# ipv4 hash:net ipset\n0.0.0.0/8\n10.0.0.0/8\n100.64.0.0/10\n127.0.0.0/8\n"
        "169.254.0.0/16\n172.16.0.0/12\n192.168.0.0/16\n198.18.0.0/15\n198.51.100.0/24\n"
        "203.0.113.9\n224.0.0.0/3\n0.0.0.0/0\nfe80::/10\nff02::fb\n",
        [NETWORK, ONE],
        [],
    ),
    "domains": ("BAD.example.com.\n*.worse.org\nnas.lan\n", [], [*BELOW, "worse.org"]),
    "adblock": (
        "[Adblock Plus 2.0]\n! Title\n||bad.example.com^\nexample.com##.ad\n@@||worse.org^\n"
        "||github.com/a/b^\n||example.com^$third-party\n",
        [],
        BELOW,
    ),
    "ranges": ("198.51.100.0 - 198.51.100.255\n::ffff:203.0.113.9\n", [NETWORK, ONE], []),
    "a row of addresses": ("198.51.100.7/255.255.255.0, 203.0.113.9\n", [NETWORK, ONE], []),
}


def zipped(content):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("full.csv", content)
    return packed.getvalue()


@pytest.mark.parametrize(("text", "ranges", "names"), FORMS.values(), ids=FORMS)
def test_each_form_gives_its_entries_however_it_is_saved(text, ranges, names):
    plain, windows = text.encode(), text.replace("\n", "\r\n")
    saved = windows.encode("utf-8-sig"), windows.encode("utf-16")
    for content in (plain, *saved, gzip.compress(plain), zipped(plain)):
        entries = (found := parse(content)).entries
        assert [*entries.ranges.v4.texts(), *entries.ranges.v6.texts()] == ranges
        assert [each for each in NAMES if entries.has_name(name_keys(each))] == names
        assert not found.unreadable


def test_lines_that_cannot_be_read_are_counted():
    found = parse(b"203.0.113.9\n203.0.113.300\n203.0.113.0/33\n10.0.0.0/8\nworse.org\n")
    assert (len(found), found.left_out, found.unreadable) == (2, 1, 2)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b" \n", "empty"),
        (b"date,hash,kind,malware\n2027-01-01,cc,md5,bot\n", "table without"),
        (b"<!DOCTYPE html>\n203.0.113.9\n", "web page"),
        (b"Unknown key SECRET\n", "such as line 1"),
        (b'{"query_status": "SECRET"}', "without an address"),
        (b'[{"ip_address": "203.0.113.9"},', "cut off"),
        (b'{"a":' * 1000, "cut off"),
        (gzip.compress(b"203.0.113.9\n")[:-6], "cut off"),
        (gzip.compress(b"\n" * 2**21), "larger than 1 MiB"),
        (zipped(b"\n" * 2**21), "larger than 1 MiB"),
        (b"203.0.113.9\n" * 101, "more than 100 entries"),
        (bytes(range(1, 256)) * 4, "no address"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_what_is_no_list_is_refused_with_its_cause(content, cause, monkeypatch):
    monkeypatch.setattr(parsing, "MAX_LIST_BYTES", 2**20)
    monkeypatch.setattr(parsing, "MAX_LIST_ENTRIES", 100)
    with pytest.raises(InputError, match=cause) as refusal:
        parse(content)
    assert "SECRET" not in str(refusal.value)


def test_the_setting_is_a_list_whose_keys_are_never_shown():
    places = [
        "own.txt",
        "https://me:SE,CRET@a.example/drop.txt",
        "b.txt",
        "https://a.example/v2/SECRET/hostfile.txt?ids=1,2&key=SECRET",
        "https://a.example/SECRET",
        "https://a.example/0123456789abcdef.txt",
    ]
    for given in (",".join(places), ", ".join(places), str(places), places):
        settings = load_settings(None, {"blocklists": given})
        assert settings.blocklists == tuple(places)
    assert "CRET" not in repr(settings)
    assert [each.title for each in list_locations(places)][1:] == [
        "a.example/drop.txt",
        "b.txt",
        "a.example/.../hostfile.txt",
        "a.example/...",
        "a.example/... (6)",
    ]
    for wrong in ("ftp://me:SECRET@a.example/x", "https://me:SECRET/x", "https:///SECRET"):
        with pytest.raises(InputError, match="entry 1 is neither") as refusal:
            load_settings(None, {"blocklists": wrong})
        assert "SECRET" not in str(refusal.value)
