import io
import json
import struct
from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fogward_core.base.flows import ACK, ICMP, SYN, UNKNOWN, FlowBatch
from fogward_core.formats.files import read_flows, reader_for
from fogward_core.formats.netflow.datagrams import MAX_EXPORTERS
from fogward_core.formats.netflow.decoder import ExportDecoder
from fogward_core.formats.netflow.messages import bare_datagrams, is_export
from fogward_core.formats.netflow.sets import MAX_TEMPLATES
from fogward_core.formats.netflow.templates import MAX_VARIABLE_FIELDS
from tests.command import fogward
from tests.exports import (
    T0,
    collected,
    data,
    decoded,
    described,
    export,
    flow_set,
    message,
    picked,
    record,
    reply,
    rows,
    template,
    v5,
)

PROBE = record(flags=SYN)
WRAP = 2**32

LOGSTASH_NAMES = {
    "src": ("ipv4_src_addr", "sourceIPv4Address", "sourceIPv6Address"),
    "dst": ("ipv4_dst_addr", "destinationIPv4Address", "destinationIPv6Address"),
    "src_port": ("icmp_type", "l4_src_port", "sourceTransportPort"),
    "dst_port": ("icmp_code", "l4_dst_port", "destinationTransportPort"),
    "protocol": ("protocol", "protocolIdentifier"),
    "packets": ("in_pkts", "out_pkts", "packetDeltaCount", "packetTotalCount"),
    "size": ("in_bytes", "out_bytes", "in_permanent_bytes", "octetDeltaCount", "octetTotalCount"),
    "flags": ("tcp_flags", "tcpControlBits"),
    "mac": ("in_src_mac",),
    "start": ("first_switched", "flowStartMilliseconds", "flowStartMicroseconds"),
    "end": ("last_switched", "flowEndMilliseconds", "flowEndMicroseconds"),
}


def read(content, decoder=None):
    skipped = []
    reader = reader_for(content[:64], decoder)
    batches = reader(io.BytesIO(content), lambda *skip: skipped.append(skip))
    return rows(FlowBatch.concat(list(batches))), skipped


def transcribed(fields):
    """What Logstash read, in our names. It leaves out what is zero."""
    found = {
        ours: next(filter(None, map(fields.get, theirs)), None)
        for ours, theirs in LOGSTASH_NAMES.items()
    }
    if found["protocol"] == ICMP:
        found["src_port"], found["dst_port"] = fields["icmp_type"], fields["icmp_code"]
    if found["mac"]:
        found["mac"] = int(found["mac"].replace(":", ""), 16)
    if found["start"]:
        start, end = (datetime.fromisoformat(found[name]).timestamp() for name in ("start", "end"))
        # Logstash can be a second off, and puts a start before the wrap 49 days after its end.
        found["start"] = pytest.approx(start, abs=1.01) if start <= end else None
        found["end"] = pytest.approx(end, abs=1.01)
    return {name: value for name, value in found.items() if value is not None}


def test_the_published_payloads_read_as_expected(shared_data):
    folder = shared_data / "formats/netflow/datagrams"
    compared = 0
    for case in json.loads((folder / "expected.json").read_text()):
        decoder = ExportDecoder()
        contents = [(folder / name).read_bytes() for name in case["files"]]
        records = described(decoded(*contents, decoder=decoder))
        chosen = [transcribed(each["netflow"]) for each in case["records"].values()]
        for wanted in (each for each in chosen if "src" in each):
            assert wanted in [{name: each[name] for name in wanted} for each in records], case
            compared += 1
        if case["case"] == "Netflow 9 Cisco WLC":  # its records are about stations, not flows
            assert [count for _, count, _ in decoder.problems.skipped] == [case["record_count"]]
        elif case["record_count"] and "YAF" not in case["case"] and "options" not in case["case"]:
            options = case["case"].startswith(("Netflow 9 multiple", "Netflow 9 Forti"))
            assert len(records) + (options or case["case"] == "IPFIX") == case["record_count"]
    assert compared == 31


def test_payloads_back_to_back_in_a_file_lose_no_packet(shared_data):
    folder = shared_data / "formats/netflow/datagrams"
    for case in json.loads((folder / "expected.json").read_text()):
        contents = [(folder / name).read_bytes() for name in case["files"]]
        flows, skipped = read(b"".join(contents))
        apart = [each for one in contents for each in bare_datagrams(io.BytesIO(one), pytest.fail)]
        sent = decoded(*(each.payload for each in apart)).packets.clip(0).sum()
        last = {flow["id"]: flow for flow in flows}.values()
        counted = sum(
            max(flow[name], 0) for flow in last for name in ("src_packets", "dst_packets")
        )
        assert counted == sent, case["case"]
        assert bool(skipped) == (case["case"].endswith("WLC") or "Netscaler" in case["case"])


def test_yafs_reverse_counters_are_the_replies(shared_data):
    folder = shared_data / "formats/netflow/datagrams"
    names = "tpls_option_tpl", "tpl45841", "data45841"
    (flow,), _ = read(b"".join((folder / f"ipfix_test_yaf_{n}.dat").read_bytes() for n in names))
    assert picked(flow, "src dst_port src_bytes dst_bytes") == ("172.16.32.201", 53, 132, 200)


@pytest.mark.parametrize(
    ("names", "flows", "sampling"),
    [
        (["data+templates"], 20, 100),
        (["icmp-template", "icmp-data"], 2, UNKNOWN),
        (["nat"], 9, UNKNOWN),
        (["nfv5"], 29, 1),
        (["samplingrate-template", "samplingrate-data"], 6, 2048),
    ],
)
def test_a_capture_of_exports_yields_the_exported_flows(shared_data, names, flows, sampling):
    decoder, found = ExportDecoder(), []
    for name in names:
        read_now, skipped = read(
            (shared_data / f"formats/netflow/pcap/{name}.pcap").read_bytes(), decoder
        )
        found += read_now
        assert not skipped
    assert (len(found), {flow["sampling"] for flow in found}) == (flows, {sampling})


def test_the_command_reads_a_datagram_and_names_a_missing_template(tmp_path):
    (tmp_path / "whole").write_bytes(export(PROBE))
    (tmp_path / "data").write_bytes(message(data([PROBE])))
    flow = json.loads(fogward("flows", tmp_path / "whole").stdout)
    assert picked(flow, "start dst_port src_packets") == (T0, 443, 1)
    refused = fogward("flows", tmp_path / "data")
    assert refused.returncode and "before their template" in refused.stderr


def test_a_file_of_templates_says_why_it_has_no_flow(tmp_path):
    (tmp_path / "templates").write_bytes(message(template(PROBE)))
    causes = []
    assert not list(read_flows(tmp_path / "templates", pytest.fail, on_no_flows=causes.append))
    assert "only templates" in causes[0].reason


@pytest.mark.parametrize("other", [("b", 1), ("a", 2)])
def test_templates_are_per_exporter(other):
    decoder = ExportDecoder()

    def ports(content, address, port):
        return decoded(message(content), decoder=decoder, address=address, port=port).dst_port

    backwards = dict(reversed(record(dst_port=23).items()))
    ports(template(PROBE), "a", 1)
    assert not len(ports(data([backwards]), *other))
    assert decoder.problems.lacks_template[other[0]]
    ports(template(backwards), *other)
    assert (*ports(data([PROBE]), "a", 1), *ports(data([backwards]), *other)) == (443, 23)


def test_templates_and_exporters_are_bounded_and_one_exporter_evicts_only_its_own():
    decoder = ExportDecoder()

    def knows(exporter):
        return len(decoded(message(data([PROBE])), decoder=decoder, address=exporter)) == 1

    decoded(export(PROBE), decoder=decoder, address="quiet")
    for number in range(256, 257 + MAX_TEMPLATES):
        decoded(message(template(PROBE, number=number)), decoder=decoder, address="busy")
    assert (knows("quiet"), knows("busy")) == (True, False)
    for number in range(MAX_EXPORTERS):
        decoded(export(PROBE), decoder=decoder, address=str(number))
    assert not knows("quiet")


@pytest.mark.parametrize(
    ("datagram", "problem"),
    [
        (b"GET / HTTP/1.1\r\n", "not NetFlow"),
        (export(PROBE)[:-1], "cut short"),
        (v5(PROBE)[:-1], "cut short"),
        (export({"packets": 1}), "no source"),
        (export(PROBE | {"nat_event": 12}), "about no connection"),
        (message(flow_set(2, struct.pack("!HH", 256, 99) + bytes(396))), "empty"),
        (message(flow_set(2, template(PROBE)[4:-4])), "template is cut short"),
        (message(struct.pack("!HH", 256, 0), data([PROBE])), "impossible length"),
    ],
)
def test_what_cannot_be_used_is_named(datagram, problem):
    decoder = ExportDecoder()
    assert not len(decoded(datagram, decoder=decoder))
    ((_, count, reason),) = decoder.problems.skipped
    assert count == 1 and problem in reason


def test_records_keep_their_order_and_their_template_within_one_batch():
    first, second, third, fourth = (record(dst_port=port) for port in (1, 2, 3, 4))
    backwards = dict(reversed(second.items()))
    late_template = message(data([fourth], 300), template(fourth, number=300))
    records = decoded(export(first), export(backwards), v5(third), late_template, export(first))
    assert records.dst_port.tolist() == [1, 2, 3, 4, 1]


ADDRESSES = [(8, 4), (12, 4)], bytes([10, 0, 0, 1, 10, 0, 0, 2])


@pytest.mark.parametrize("version", [9, 10])
@pytest.mark.parametrize(
    ("fields", "values", "padding"),
    [
        ([(1, 3)], b"\0\1\2", 2),
        ([(1, 2)], b"\1\2", 100),
        ([(0, 0), (1, 0), (1, 2), *[(210, 0)] * 200], b"\1\2", 0),
        ([(1, 4), (1, 2), (1, 8)], b"\7\7\7\7\1\2" + bytes(8), 0),
        ([(236, 0xFFFF), (1, 2)], b"\3red\1\2", 3),
        ([(1, 2), (236, 0xFFFF)], b"\1\2\xff\1\0" + b"x" * 256, 40),
        ([(1, 0xFFFF), (27, 0xFFFF)], b"\2\1\2\0", 0),
    ],
    ids=["odd width", "padded", "no length", "repeated", "variable", "long", "variable number"],
)
def test_fields_of_any_length_are_read(version, fields, values, padding):
    fields = ADDRESSES[0] + fields
    layout = b"".join(struct.pack("!HH", *each) for each in [(256, len(fields)), *fields])
    body = (ADDRESSES[1] + values) * 2 + bytes(padding)
    sets = flow_set(2 if version == 10 else 0, layout + bytes(4)), flow_set(256, body)
    records = described(decoded(message(*sets, version=version)))
    assert [picked(each, "src dst size") for each in records] == [("10.0.0.1", "10.0.0.2", 258)] * 2


def test_a_file_may_have_padding_empty_messages_and_very_long_ones():
    probes = [record(flags=SYN, dst_port=port) for port in range(1003)]
    content = message() + export(probes[0], version=9) + bytes(2) + message(version=9)
    content += export(probes[1], version=9) + bytes(500_000) + export(*probes[2:]) + bytes(1)
    flows, skipped = read(content)
    assert (len(flows), skipped) == (1003, [])


@pytest.mark.parametrize("form", ["v5", "v9", "IPFIX", "IPFIX without a boot time"])
@pytest.mark.parametrize(("first", "last"), [(WRAP - 4000, 6000), (WRAP - 13_000, WRAP - 3000)])
def test_a_flow_across_the_wrap_of_uptime_has_the_right_length(form, first, last):
    flow = record(flags=SYN, start=None, end=None, first=first, last=last)
    uptime = 7000
    datagram = {
        "v5": v5(flow, uptime=uptime),
        "v9": export(flow, version=9, uptime=uptime),
        "IPFIX": export(flow | {"boot": T0 * 1000 - WRAP - uptime}),
        "IPFIX without a boot time": export(flow),
    }[form]
    ended_ago = 0 if "without" in form else (uptime - last) % WRAP / 1000
    (row,) = rows(collected(datagram))
    assert picked(row, "start duration") == pytest.approx((T0 - ended_ago - 10, 10), abs=1e-3)


def test_whole_seconds_in_a_header_do_not_put_a_reply_before_its_request():
    request = record(src_port=53, dst_port=50000, flags=SYN | ACK | 8, start=None, end=None)
    request |= {"first": 5000, "last": 5000}
    answer = reply(request, first=5010, last=5010)
    datagrams = export(request, version=9, uptime=6000), export(answer, version=9, uptime=6900)
    assert collected(*datagrams).src_port.tolist() == [53]


def test_the_sampling_rate_comes_from_the_header_the_record_or_its_sampler():
    def rates(*datagrams):
        return collected(*datagrams).sampling.tolist()

    assert rates(v5(PROBE, sampling=0x4000 | 64)) == rates(v5(PROBE, sampling=64)) == [64]
    assert rates(export(PROBE | {"interval": 8})) == [8]
    samplers = [{"sampler": 1, "interval": 10}, {"sampler": 2, "interval": 500}]
    probes = [record(flags=SYN, dst_port=n, sampler=n) for n in (1, 2)]
    for version in (9, 10):
        layout = template(samplers[0], version, 300, options=True)
        options = message(layout, data(samplers, 300), version=version)
        assert rates(options, export(*probes, version=version)) == [10, 500]


def test_a_gap_in_the_numbering_is_loss_and_a_missing_template_is_not():
    decoder = ExportDecoder()
    datagrams = [export(PROBE, PROBE, sequence=n) for n in (0, 2, 4, 10)]
    datagrams += [message(data([PROBE] * 2, 999), sequence=12), export(PROBE, PROBE, sequence=14)]
    decoded(*datagrams, decoder=decoder)
    assert [(datagram.number, count) for datagram, count in decoder.problems.lost] == [(4, 4)]


UPTIMED = record(start=None, end=None, first=5, last=9, interval=3)
WHOLE = [
    v5(UPTIMED, reply(UPTIMED)),
    export(UPTIMED, reply(UPTIMED), version=9),
    export(PROBE | {"reverse_packets": 1, "reverse_size": 40, "reverse_flags": ACK}),
]


@st.composite
def damaged(draw):
    datagram = bytearray(draw(st.sampled_from(WHOLE)))
    for _ in range(draw(st.integers(0, 6))):
        datagram[draw(st.integers(0, len(datagram) - 1))] = draw(st.integers(0, 255))
    return bytes(datagram[: draw(st.none() | st.integers(0, len(datagram)))])


@st.composite
def oddly_laid_out(draw):
    """The elements that we read, at any length and with any value."""
    read_by_us = [1, 2, 4, 6, 7, 8, 11, 21, 22, 27, 32, 34, 56, 85, 86, 150, 152, 153, 154, 158]
    read_by_us += [23, 160, 161, 176, 225, 226, 228, 230, 231, 232, 233, 282, 298, 305, 306, 323]
    field = st.tuples(st.sampled_from(read_by_us), st.sampled_from([0, 1, 3, 4, 6, 8, 16, 200]))
    fields = [(8, 4), (12, 4), *draw(st.lists(field, max_size=8))]
    size = sum(length for _, length in fields)
    values = draw(st.binary(min_size=size, max_size=size) | st.just(b"\xff" * size))
    layout = b"".join(struct.pack("!HH", *each) for each in [(256, len(fields)), *fields])
    return message(flow_set(2, layout), flow_set(256, values * 2))


@settings(max_examples=200, deadline=None)
@given(st.lists(damaged() | oddly_laid_out() | st.binary(max_size=80), min_size=1, max_size=4))
def test_no_datagram_raises_or_makes_an_impossible_flow(datagrams):
    collected(*datagrams).check()
    content = b"".join(datagrams)
    if is_export(content):
        read(content)


@pytest.mark.parametrize("excess", [0, 1])
def test_a_template_with_too_many_fields_of_variable_length_is_refused(excess):
    count, decoder = MAX_VARIABLE_FIELDS + excess, ExportDecoder()
    layout = struct.pack("!6H", 256, 2 + count, 8, 4, 12, 4) + b"\0\x60\xff\xff" * count
    sets = flow_set(2, layout), flow_set(256, b"\n\0\0\1\n\0\0\2" + bytes(count))
    assert len(decoded(message(*sets), decoder=decoder)) == 1 - excess
    assert sum("variable length" in why for *_, why in decoder.problems.skipped) == excess
