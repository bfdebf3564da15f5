import asyncio
import contextlib
import json
import os
import tracemalloc
from pathlib import Path

import pytest

from fogward_agent.sources import followed_log
from fogward_agent.sources.followed_log import LogSource
from fogward_agent.sources.queue import QueuedNames
from tests.agent.sources.context import context
from tests.flow_texts import WRITERS, json_lines, netflow_events, numbered
from tests.waiting import in_event_loop, until
from tests.zeek_logs import header


class Log:
    """A log in one format, whose flows are told apart by their source ports."""

    def __init__(self, path, write, follow=None, **settings):
        self.path = path
        self.header = header() if write is WRITERS["Zeek TSV"] else ""
        follow = follow or path
        self.source = LogSource(context(4096, follow=[follow], **settings), follow)
        self.queue = self.source.context.queue
        self._write = write
        self._ports = []

    def rows(self, *ports):
        lines = self._write(numbered(ports)).splitlines(keepends=True)
        return "".join(line for line in lines if not line.startswith("#"))

    def begin(self, *ports):
        self.path.write_text(self.header + self.rows(*ports))

    def append(self, text, path=None):
        with (path or self.path).open("a") as file:
            file.write(text)

    async def gives(self, *ports):
        """Since the last call."""

        def has_enough():
            for reports in self.queue.take(2**30):
                self._ports += reports.flows.src_port.tolist()
            return len(self._ports) >= len(ports)

        await until(has_enough)
        assert self._ports == list(ports)
        self._ports = []

    @contextlib.asynccontextmanager
    async def followed(self):
        task = asyncio.create_task(self.source.run())
        await asyncio.sleep(0)
        yield
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert self.open_files() == 0

    def open_files(self):
        descriptors = Path("/proc/self/fd").iterdir()
        return sum(link.resolve().parent == self.path.parent for link in descriptors)


@pytest.fixture(params=["Zeek TSV", "Zeek JSON", "EVE"])
def log(request, tmp_path):
    return Log(tmp_path / "conn.log", WRITERS[request.param])


@in_event_loop
async def test_history_is_left_out_and_half_a_line_waits_for_its_rest(log):
    log.begin(*range(2000))
    log.append(log.rows(1)[:40])
    async with log.followed():
        log.append(log.rows(1)[40:] + log.rows(2)[:-1])
        await log.gives(1)
        log.append("\n")
        await log.gives(2)
    assert (log.source.read, log.source.skipped, log.source.note) == (2, 0, "")


@in_event_loop
async def test_a_renamed_log_is_finished_first_and_read_while_its_writer_stays(log):
    log.begin()
    async with log.followed():
        log.append(log.rows(1))
        old = log.path.rename(log.path.with_suffix(".1"))
        log.begin(2)
        await log.gives(1, 2)
        log.append(log.rows(3), old)
        await log.gives(3)
    assert log.source.skipped == 0


@pytest.mark.parametrize("count", [1, 3, 50], ids=["shorter", "as long", "longer"])
@in_event_loop
async def test_a_truncated_log_is_read_again_though_it_has_grown_back_with_no_header(log, count):
    log.begin(11, 12, 13)
    async with log.followed():
        log.path.write_text(log.rows(*range(20, 20 + count)))
        await log.gives(*range(20, 20 + count))
    assert log.source.skipped == 0


@in_event_loop
async def test_a_writer_may_keep_its_place_in_a_truncated_log(log):
    with log.path.open("w", buffering=1) as writer:
        writer.write(log.header + log.rows(*range(2000)))
        async with log.followed():
            os.truncate(log.path, 0)
            writer.write(log.rows(1))
            writer.close()
            await log.gives(1)
    assert log.source.skipped == 0


@in_event_loop
async def test_a_deleted_log_is_let_go_and_its_successor_read(log, monkeypatch):
    monkeypatch.setattr(followed_log, "LINGER_SECONDS", 0.2)
    log.begin()
    async with log.followed():
        log.append(log.rows(1) + log.rows(2)[:40])
        log.path.unlink()
        await log.gives(1)
        await until(lambda: log.open_files() == 0)
        assert "No such file" in log.source.note
        log.begin(3)
        await log.gives(3)
    assert (log.source.skipped, log.source.note) == (1, "")


@in_event_loop
async def test_it_waits_through_no_file_a_pipe_and_an_unknown_format(log):
    async with log.followed():
        await until(lambda: "No such file" in log.source.note)
        os.mkfifo(log.path)
        await until(lambda: "not a regular file" in log.source.note)
        log.path.unlink()
        log.path.write_text("hello\n")
        await until(lambda: "not a known format" in log.source.note)
        log.append(log.header + log.rows(1))
        await log.gives(1)
        await until(lambda: not log.source.note)


@in_event_loop
async def test_damaged_lines_are_counted_and_named(log, caplog):
    async with log.followed():
        log.begin(1)
        log.append("broken\n" + "x" * 200_000 + "\n" + log.rows(2))
        await log.gives(1, 2)
    assert log.source.skipped == 2
    assert f"conn.log:{log.header.count(chr(10)) + 2}: " in caplog.text


@in_event_loop
async def test_an_endless_line_is_not_held(log):
    async with log.followed():
        log.begin(1)
        await log.gives(1)
        for _ in range(20):
            log.append("x" * 2**20)
        log.append("\n" + log.rows(2))
        tracemalloc.start()
        try:
            await log.gives(2)
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    assert log.source.skipped == 1
    assert peak < 2 * 2**20


@in_event_loop
async def test_a_backlog_waits_for_room_in_the_queue(log):
    async with log.followed():
        log.begin(*range(6000))
        await log.gives(*range(6000))
    assert log.source.lost == 0


PLUG, RESOLVER, CLOUD = "192.168.1.20", "192.168.1.1", "203.0.113.7"


def zeek_record(**fields):
    ends = {"id.orig_h": PLUG, "id.orig_p": 4000, "id.resp_h": RESOLVER, "id.resp_p": 53}
    return json.dumps({"ts": 1.7e9, **ends, **fields}) + "\n"


def zeek_lookup(name):
    return zeek_record(query=name, qtype=1, rcode=0, answers=[CLOUD])


def eve_dns(name, kind, **fields):
    ends = {"src_ip": PLUG, "src_port": 4000, "dest_ip": RESOLVER, "dest_port": 53}
    body = {"version": 2, "type": kind, "id": 1, "rrname": name, "rrtype": "A", **fields}
    event = {"timestamp": "2023-11-14T22:13:20+0000", "event_type": "dns", **ends, "dns": body}
    return json.dumps(event) + "\n"


async def arrivals(log, count):
    """Each name, and each flow's source port, in the order in which the node would get them."""
    found = []

    def has_enough():
        for each in log.queue.take(2**30):
            is_names = isinstance(each, QueuedNames)
            found.extend([n.name for n in each.names] if is_names else each.flows.src_port.tolist())
        return len(found) >= count

    await until(has_enough)
    return found


@pytest.mark.parametrize("setting", ["conn.log", ""], ids=["the log", "its folder"])
@in_event_loop
async def test_zeek_s_logs_of_names_are_followed_too_and_read_first(tmp_path, setting):
    log = Log(tmp_path / "conn.log", WRITERS["Zeek JSON"], follow=tmp_path / setting)
    log.begin(9)
    log.append(zeek_lookup("history.example"), dns := tmp_path / "dns.log")
    many = [f"{number}.example" for number in range(1000)]  # several blocks
    async with log.followed():
        log.append(log.rows(1))
        log.append("".join(map(zeek_lookup, many)), dns)
        log.append(zeek_record(server_name="stated.example"), tmp_path / "ssl.log")
        assert await arrivals(log, 1002) == [*many, "stated.example", 1]
        dns.rename(tmp_path / "dns.1.log")
        log.append(zeek_lookup("rotated.example"), dns)
        assert await arrivals(log, 1) == ["rotated.example"]
    assert (log.source.skipped, log.source.lost, log.source.note) == (0, 0, "")


@in_event_loop
async def test_a_flood_of_names_does_not_hold_up_the_flows(tmp_path, monkeypatch):
    monkeypatch.setattr(followed_log, "MAX_NAME_BLOCKS", 1)
    log = Log(tmp_path / "conn.log", WRITERS["Zeek JSON"])
    async with log.followed():
        log.begin(1)
        log.append("".join(zeek_lookup(f"{n}.example") for n in range(1000)), tmp_path / "dns.log")
        assert 0 < (await arrivals(log, 1001)).index(1) < 500


@pytest.mark.parametrize(("read_names", "names"), [(True, ["a.example", "b.example"]), (False, [])])
@in_event_loop
async def test_suricata_s_look_ups_are_read_answered_or_not(
    tmp_path, monkeypatch, read_names, names
):
    monkeypatch.setattr(followed_log, "REPLY_TIMEOUT", 0.1)
    log = Log(tmp_path / "eve.json", WRITERS["EVE"], read_names=read_names)
    log.append(eve_dns("history.example", "query"))
    async with log.followed():
        answer = eve_dns("a.example", "answer", rcode="NOERROR", grouped={"A": [CLOUD]})
        log.append(eve_dns("a.example", "query") + answer + eve_dns("b.example", "query"))
        log.append(log.rows(1))
        assert await arrivals(log, len(names) + 1) == [*names[:1], 1, *names[1:]]
    assert log.source.skipped == 0


@in_event_loop
async def test_netflow_events_are_joined_and_a_log_without_flows_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(followed_log, "PAIRING_TIMEOUT", 0.1)
    log = Log(tmp_path / "eve.json", WRITERS["EVE"])
    log.begin()
    async with log.followed():
        log.append('{"event_type":"stats"}\n')
        await until(lambda: "events of stats, but none of flow" in log.source.status_note)
        first, second = numbered([1, 2])
        log.append(json_lines(netflow_events(first, 1) + netflow_events(second, 2)))
        await log.gives(1, 2)
        await until(lambda: not log.source.status_note)


@in_event_loop
async def test_a_log_of_which_every_line_is_skipped_says_why(log):
    log.begin()
    async with log.followed():
        log.append(log.rows(1).replace("203.0.113.9", "nowhere"))
        await until(lambda: "'nowhere', not an IP address" in log.source.status_note)


@in_event_loop
async def test_nfdumps_records_are_paired(tmp_path):
    log = Log(tmp_path / "flows.csv", WRITERS["CSV"])
    log.append("ts,pr,sa,da,sp,dp,ipkt,ibyt\n")
    async with log.followed():
        log.append("1700000000,UDP,10.0.0.1,10.0.0.2,40000,53,1,60\n")
        log.append("1700000000,UDP,10.0.0.2,10.0.0.1,53,40000,1,90\n")
        await log.gives(40000)
