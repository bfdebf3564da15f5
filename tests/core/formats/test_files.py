import bz2
import gzip
import lzma
import random
import tracemalloc
import zlib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fogward_core.base.flows import FlowBatch
from fogward_core.errors import InputError
from fogward_core.formats.files import read_flows
from fogward_core.formats.json_messages import flows_to_json_lines
from fogward_core.formats.junk_limit import FREE_LINES
from fogward_core.formats.text.splitters import MAX_LINE_LENGTH, LineSplitter
from tests.captures import pcap_file
from tests.untimed import untimed
from tests.zeek_logs import HEADER_LINES, ROW, header, line, log, numbered_log


def read_path(path):
    skips = []
    return FlowBatch.concat(list(read_flows(path, skips.append))), skips


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("logs") / "conn.log"


@pytest.fixture(scope="module")
def read(path):
    def read(content):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_path(path)

    return read


SAVED_AS = {
    "gzip": lambda text: gzip.compress(text.encode()),
    "two gzip members": lambda t: gzip.compress(t[:400].encode()) + gzip.compress(t[400:].encode()),
    "xz": lambda text: lzma.compress(text.encode()),
    "commas": lambda text: text.replace("\t", ","),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "BOM": lambda text: "\ufeff" + text,
    "BOM before a later header": lambda text: header() + "\ufeff" + text,
    "empty rows": lambda text: "\n" + text.replace("\n", "\n\n \n" + "\t" * (len(ROW) - 1) + "\n"),
    "no last line break": lambda text: text.partition("\n#close")[0],
    "padded by a spreadsheet": lambda text: text.replace("\n", "\t\n"),
    "counters as floats": lambda text: text.replace("\t420\t", "\t420.0\t"),
    "Latin-1 in an unread cell": lambda text: text.replace("ssl", "sé").encode("latin-1"),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, way):
    expected, _ = read(numbered_log(3))
    flows, skips = read(SAVED_AS[way](numbered_log(3)))
    assert (flows_to_json_lines(flows), skips) == (flows_to_json_lines(expected), [])


def test_batches_are_full_and_in_order(path):
    path.write_text(numbered_log(5000))
    batches = list(read_flows(path, pytest.fail, batch_size=1200))
    assert [len(batch) for batch in batches] == [1200, 1200, 1200, 1200, 200]
    assert FlowBatch.concat(batches).src_port.tolist() == list(range(5000))


def test_a_damaged_line_deep_in_a_file_is_reported_with_its_number(read, path):
    flows, skips = read(header() + line() * 4000 + "\n" + line({"id.resp_p": "ssh"}) + line())
    assert len(flows) == 4001
    reason = "id.resp_p is 'ssh', not a whole number from 0 to 65535"
    assert list(map(str, skips)) == [f"{path}:{HEADER_LINES + 4002}: {reason}"]


def test_a_huge_line_is_skipped_without_being_held(path):
    with gzip.open(path, "wt", compresslevel=1) as file:
        file.writelines([header(), *["1" * 2**20] * 40, "\n", line(), "broken\n"])
    tracemalloc.start()
    try:
        flows, skips = read_path(path)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert len(flows) == 1
    assert [skip.line for skip in skips] == [HEADER_LINES + 1, HEADER_LINES + 3]
    assert "longer than 65,536" in skips[0].reason
    assert peak < 5 * 2**20


def test_an_endless_first_line_is_refused():
    with pytest.raises(InputError, match="longer than 65,536"):
        read_path(Path("/dev/zero"))


@pytest.mark.parametrize("packing", [gzip, lzma])
def test_a_truncated_archive_keeps_the_lines_before_the_cut(read, packing):
    packed = packing.compress(numbered_log(1000).encode())
    flows, [skip] = read(packed[: len(packed) // 2])
    assert len(flows) > 100
    assert flows.src_port.tolist() == list(range(len(flows)))
    assert (skip.line, skip.ends_file) == (HEADER_LINES + len(flows) + 1, True)
    assert "cut short" in skip.reason


def test_a_gzip_with_a_wrong_checksum_is_reported(read):
    flows, [skip] = read(gzip.compress(numbered_log(3).encode())[:-8] + bytes(8))
    assert len(flows) == 3
    assert "damaged" in skip.reason


def test_a_log_with_no_rows_has_no_flows(read):
    flows, skips = read(log())
    assert (len(flows), skips) == (0, [])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("\n\n", "empty"),
        ("a,b\n1,2\n", "not a known format"),
        (line(), "begins with its header"),
        (log({}).encode("utf-32"), "UTF-8"),
        (random.Random(1).randbytes(5000), "not a known format"),
        (bytes(3 * MAX_LINE_LENGTH), "not a known format"),
        ("# Notes\n", "not a known format"),
        ("#!/bin/sh\necho\n", "not a known format"),
        ('{"ts":1.5,"id.orig_h":"10.0.0.1"}\n', "lacks id.orig_p, .*conn.log has"),
        (header([*list(ROW)[:7], "query"], "dns"), "Zeek 'dns' log"),
        (gzip.compress(log({}).encode())[:12], "cut short"),
        (lzma.compress(log({}).encode())[:30], "xz data is cut short"),
        ("prose\n" * 30 + log({}), "not a known format"),
        ('{"name": "package"}\n', "not a known format"),
        ("src,dst,start\n", "lacks protocol"),
        ("src,dst,protocol,start,Start\n", "more than one column 'start'"),
    ],
    ids=range(17),
)
def test_what_is_no_conn_log_is_refused_by_name(read, path, content, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        read(content)
    assert str(refusal.value).startswith(f"{path}: ")


def test_a_missing_file_and_an_empty_folder_are_refused(tmp_path):
    with pytest.raises(InputError, match="absent: cannot be read: No such file"):
        read_path(tmp_path / "absent")
    with pytest.raises(InputError, match="the folder holds no Zeek conn"):
        read_path(tmp_path)


@untimed
@given(st.booleans(), st.integers(0, 700), st.integers(0, 30), st.binary(max_size=30))
def test_damage_anywhere_gives_valid_flows_or_a_refusal(read, path, packed, at, lost, junk):
    content = numbered_log(3).encode()
    content = gzip.compress(content, mtime=0) if packed else content
    try:
        flows, _ = read(content[:at] + junk + content[at + lost :])
    except InputError as refusal:
        assert str(refusal).startswith(f"{path}: ")
    else:
        flows.check()


@untimed
@given(st.lists(st.text("aé€\t")), st.sampled_from(["\n", "\r\n", "\r"]), st.integers(1, 9))
def test_lines_do_not_depend_on_how_the_bytes_arrive(lines, line_break, size):
    content = "".join(text + line_break for text in lines).encode("utf-8-sig")
    splitter = LineSplitter()
    pieces = (content[at : at + size] for at in range(0, len(content), size))
    assert [text for piece in pieces for text in splitter.feed(piece)] + splitter.finish() == lines


@pytest.mark.parametrize(
    ("name", "rows"),
    {
        "iot23/malware-34-1.conn.log.labeled.gz": 23145,
        "iot23/malware-42-1.conn.log.labeled.gz": 4426,
        "iot23/honeypot-4-1.conn.log.labeled": 452,
        "iot23/benign-rerun/hue-two-captures.conn.log": 1209,
        "iot23/benign-rerun/somfy-01.conn.log": 130,
        "iot23/benign-rerun/somfy-02.conn.log": 52,
        "iot23/benign-rerun/somfy-03.conn.log": 25,
        "iot23/benign-rerun/somfy-05.conn.log": 53,
        "stratosphere/001-njrat.conn.log.labeled.gz": 992,
        "stratosphere/006-ssh-honeypot.conn.log": 18,
        "stratosphere/008-normal-40.conn.log.labeled.gz": 5663,
        "stratosphere/010-normal-42.conn.log.labeled.gz": 5347,
        "stratosphere/012-normal-44.conn.log.labeled.gz": 4740,
        "stratosphere/sme11-remcos.conn.log.labeled.gz": 766,
        "stratosphere/002-nmap-scans.conn.log.gz": 4504,
        "iot23/malware-20-1.conn.log.labeled.csv.gz": 3209,
        "iot23/malware-44-1.conn.log.labeled.csv": 237,
        "formats/suricata/eve-home-network.json.gz": 3512,
        "formats/suricata/eve-one-of-each.json": 1,
        "formats/argus/test2-malicious.binetflow.gz": 6751,
        "formats/argus/test5-mixed.binetflow": 296,  # of 300 rows, four are not about IP
        "formats/zeek/conn-iso.json.gz": 729,
        "formats/zeek/conn-epoch.json": 50,
        "formats/zeek/conn-epoch-vertical-scan.json": 50,
        "formats/zeek/conn-old-bro.log": 360,
        "formats/zeek/conn-proxy.log": 463,
    }.items(),
)
def test_real_logs_read_whole(shared_data, name, rows):
    flows, skips = read_path(shared_data / name)
    flows.check()
    assert (len(flows), len(set(flows.id.tolist())), skips) == (rows, rows, [])


def test_both_labelled_forms_of_one_capture_give_the_same_flows(shared_data):
    spaces, _ = read_path(shared_data / "iot23/malware-34-1.conn.log.labeled.gz")
    tabs, _ = read_path(shared_data / "formats/zeek/iot23-34-1-tab-labels.log.gz")
    assert spaces.id.tolist() == tabs.id.tolist()


def xz_with_dictionary(code):
    """The first block's header names the dictionary, and ends in a checksum."""
    packed = bytearray(lzma.compress(numbered_log(3).encode()))
    packed[16] = code
    packed[20:24] = zlib.crc32(packed[12:20]).to_bytes(4, "little")
    return bytes(packed)


def test_an_xz_dictionary_is_limited(read):
    assert len(read(xz_with_dictionary(32))[0]) == 3  # 256 MiB
    with pytest.raises(InputError, match="needs a dictionary of over 256 MiB"):
        read(xz_with_dictionary(40))  # 4 GiB
    flows, [skip] = read(lzma.compress(numbered_log(2).encode()) + xz_with_dictionary(40))
    assert (len(flows), skip.ends_file) == (2, True)


def test_xz_streams_may_be_joined_and_padded(read):
    flows, skips = read((lzma.compress(numbered_log(3).encode()) + bytes(20_000)) * 2)
    assert (len(flows), skips) == (6, [])


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (bz2.compress(b"text"), "bzip2 data"),
        (b"PK\x03\x04" + bytes(40), "zip data"),
        (gzip.compress(lzma.compress(b"text")), "xz data inside gzip"),
    ],
    ids=range(3),
)
def test_other_archives_are_refused_by_their_kind(read, content, kind):
    with pytest.raises(InputError, match=f"it is {kind}, which must be unpacked first"):
        read(content)


@pytest.mark.parametrize(
    ("start", "junk", "kept"),
    [
        (header().encode(), b"x\n", 0),
        (header().encode(), b"\n", 0),
        ((header() + line()).encode(), b"{\n", 1),
        (b'[{"src":"::1","dst":"::2","protocol":6,"start":1},', b"1,", 1),
        (pcap_file([]), bytes(2), 0),
    ],
    ids=["rows", "empty lines", "after a flow", "an array", "a capture"],
)
def test_a_small_archive_of_junk_is_not_read_to_its_end(read, start, junk, kept):
    flows, skips = read(gzip.compress(start + junk * 2**21))
    assert len(flows) == kept
    assert len(skips) < 2 * FREE_LINES
    assert skips[-1].reason == "too little of the file is flows; the rest is lost"


def test_a_plain_file_of_damaged_rows_is_not_read_to_its_end(read):
    _, skips = read(header() + "a damaged row\n" * 10 * FREE_LINES)
    assert len(skips) < 2 * FREE_LINES
    assert skips[-1].ends_file


def test_a_packed_log_is_read_whole_past_a_long_run_of_bad_lines(read):
    numbers = random.Random(1)
    bad = [f"{numbers.getrandbits(48)}\tof another log\n" for _ in range(3 * FREE_LINES)]
    flows, skips = read(gzip.compress("".join([header(), line(), *bad, line()]).encode(), 1))
    assert (len(flows), len(skips)) == (2, len(bad))
