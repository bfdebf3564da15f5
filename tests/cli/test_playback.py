"""The captures that `demo` and `generator` play are read as `flows` reads them."""

from fogward_cli.demo.playback import choose_episodes
from fogward_core.base.flows import SYN
from tests.exports import data, message, record, template
from tests.zeek_logs import header, line


def flows_played(*captures):
    episodes = choose_episodes(list(captures), nodes=1, seed=0, label_share=0, seconds=None)
    return sum(script.flows for _, (script,) in episodes)


def test_a_template_serves_the_files_after_its_own(tmp_path):
    one, other = record(flags=SYN), record(flags=SYN, dst_port=23)
    (first := tmp_path / "first").write_bytes(message(template(one), data([one])))
    (second := tmp_path / "second").write_bytes(message(data([other])))
    assert flows_played(first, second) == 2


def test_the_lines_left_out_are_counted_at_the_end(tmp_path, capsys):
    (log := tmp_path / "conn.log").write_text(header() + "broken\n" * 30 + line())
    assert flows_played(log) == 1
    assert capsys.readouterr().err.endswith("skipped 30 lines; the first 20 are shown\n")
