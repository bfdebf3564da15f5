import pytest

from fogward_core.formats.text.parser import LogParser
from tests.flow_texts import (
    FLOW,
    as_dicts,
    eve_record,
    json_lines,
    netflow_events,
    numbered,
    only_flow,
    read_text,
)

UNANSWERED = FLOW | {"dst_packets": 0, "dst_bytes": 0}


@pytest.mark.parametrize(
    ("flow", "flags"), [(FLOW, ("1b", "1b")), (FLOW, ("02", "14")), (UNANSWERED, ("02", "00"))]
)
def test_the_events_of_both_directions_give_what_a_flow_event_does(tmp_path, flow, flags):
    tcp = dict(zip(("tcp_flags_ts", "tcp_flags_tc"), flags, strict=True))
    expected = only_flow(json_lines([eve_record(flow) | {"flow_id": 7, "tcp": tcp}]))
    text = json_lines(netflow_events(flow, 7, flags))
    assert read_text(tmp_path / "eve.json", text) == ([expected], [])


@pytest.mark.parametrize("lines_at_once", [7, 1000])
def test_each_flow_counts_once_however_its_events_are_ordered_and_cut(lines_at_once):
    events = []
    for number, flow in enumerate(numbered(range(300))):
        whole, ways = [eve_record(flow) | {"flow_id": number}], netflow_events(flow, number)
        events += [ways, ways + whole, ways, whole + ways][number % 4]
        if number % 10 == 2:  # another thread comes between
            events[-3], events[-2] = events[-2], events[-3]
    lines, parser, flows = json_lines(events).splitlines(), LogParser(), []
    for first in range(0, len(lines), lines_at_once):
        flows += as_dicts(parser.parse(lines[first : first + lines_at_once]).flows)
    flows += as_dicts(parser.take_waiting())
    found = sorted((each["src_port"], each["dst_bytes"]) for each in flows)
    assert found == [(port, FLOW["dst_bytes"]) for port in range(300)]
