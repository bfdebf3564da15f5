import logging
import subprocess

import pytest

from fogward_cli.output.run_summary import print_summary
from fogward_generator.scoring import Scoreboard
from fogward_proto.runtime.logs import EscapingFormatter
from tests.agent.harness import fogward_with
from tests.command import fogward
from tests.zeek_logs import header, line

NAME = "a\x1b]0;title\x07\x9b[red]\u202e\nforged"


def assert_is_text(output):
    assert r"a\x1b]0;title\x07\x9b[red]\u202e" in output
    assert output.replace("\n", "").isprintable()
    assert "\nforged" not in output


@pytest.mark.parametrize("command", ["flows", "replay"])
def test_the_name_of_a_damaged_file_stays_text(tmp_path, command):
    (tmp_path / NAME).write_text(header() + line() + line({"id.resp_p": "\x1b[2J"}))
    result = fogward(command, NAME, cwd=tmp_path)
    assert result.returncode == 0
    assert_is_text(result.stdout + result.stderr)


@pytest.mark.parametrize("command", [["flows", NAME], ["init", NAME, "--nodes", "1"]])
def test_a_name_in_an_error_or_a_result_stays_text(tmp_path, command):
    result = fogward(*command, cwd=tmp_path)
    assert_is_text(result.stdout + result.stderr)


@pytest.mark.parametrize("step", ["raise OSError(NAME)", "logging.getLogger('a').error(NAME)"])
def test_a_traceback_and_a_stray_log_line_stay_text(step):
    prelude = f"""
import logging, fogward_cli.main
NAME = {NAME!a}
def build_app(*_): {step}
fogward_cli.main.build_app = build_app"""
    result = subprocess.run(fogward_with(prelude), capture_output=True, text=True, timeout=60)
    assert result.returncode == 1
    assert_is_text(result.stderr)


def test_a_log_record_is_one_line_above_its_traceback():
    failure = OSError, OSError(NAME), None
    record = logging.LogRecord("a", logging.ERROR, "", 0, "cannot read %s", (NAME,), failure)
    first, rest = EscapingFormatter().format(record).split("\n", 1)
    assert first.endswith(r"\nforged")
    assert_is_text(first)
    assert_is_text(rest)


def test_a_host_that_a_broker_names_stays_text(capsys):
    print_summary(Scoreboard(["a"]).summary() | {"unlabelled_hosts_sanctioned": [NAME]}, False)
    assert_is_text(capsys.readouterr().out)
