import os
import tempfile
import traceback
from functools import partial
from pathlib import Path

import pytest

from fogward_agent.config.loading import load_settings, secret_settings
from fogward_agent.config.setting_readers import read_value
from fogward_agent.config.setting_types import SecretUrls, Seeds
from fogward_agent.config.settings import SETTINGS
from fogward_agent.doctor import checks
from fogward_cli.keys import bundles
from fogward_core.errors import InputError
from fogward_proto.runtime.secret_files import MAX_BYTES, read_secret, read_secret_list
from tests.command import fogward

SECRET = "hunter2"
LOGIN = {"broker": "mqtt://127.0.0.1", "broker_username": "fogward"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["", "\n", "\r\n", "\r", "\n\n"])
def test_a_file_is_read_however_it_was_saved(tmp_path, encoding, ending):
    file = tmp_path / "secret"
    file.write_bytes(f"#pä ss, {ending}".encode(encoding))
    assert read_secret(file, "x_file") == "#pä ss, "
    file.write_bytes(f"# mine\r\n a://b?to=c,d \r\n\r\ne://f#g{ending}".encode(encoding))
    assert read_secret_list(file, "x_file") == ("a://b?to=c,d", "e://f#g")


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"\n", "is empty"),
        (b"user\nhunter2\n", "has 2 lines"),
        (b"hunter2\xe4", "save it as UTF-8"),
        (b"hunter2" * MAX_BYTES, "over the limit"),
    ],
    ids=["empty", "two lines", "latin-1", "large"],
)
def test_a_bad_file_is_refused_without_its_content(tmp_path, content, complaint):
    (file := tmp_path / "secret").write_bytes(content)
    with pytest.raises(InputError, match=f"x_file: {file} .*{complaint}") as refusal:
        read_secret(file, "x_file")
    assert SECRET not in "".join(traceback.format_exception(refusal.value))


def test_what_is_no_file_is_refused_at_once(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path, complaint in [
        (tmp_path / "pipe", "is empty"),
        (tmp_path, "Is a directory"),
        (tmp_path / "gone", "gone: No such file"),
        (Path(SECRET), "cannot read the file that it names"),
    ]:
        with pytest.raises(InputError, match=complaint):
            read_secret(path, "x_file")


def test_a_secret_and_its_file_are_one_setting(tmp_path, monkeypatch):
    (file := tmp_path / "secret").write_text("from the file\n")
    (config := tmp_path / "agent.toml").write_text(f'broker_password = "{SECRET}"')
    settings = load_settings(config, LOGIN)
    assert settings.secret("broker_password") == SECRET
    assert SECRET not in f"{settings!r} {settings} {vars(settings)}"
    monkeypatch.setenv("FOGWARD_BROKER_PASSWORD_FILE", str(file))
    assert load_settings(config, LOGIN).secret("broker_password") == "from the file"
    flags = LOGIN | {"broker_password": "flag"}
    assert load_settings(config, flags).secret("broker_password") == "flag"
    monkeypatch.setenv("FOGWARD_BROKER_PASSWORD", SECRET)
    with pytest.raises(InputError, match="both set"):
        load_settings(None, LOGIN)


def test_every_secret_setting_has_a_file():
    assert secret_settings() == [n for n in SETTINGS if "Secret" in str(SETTINGS[n].type)]


def test_a_list_of_urls_keeps_the_commas_inside_one():
    urls = read_value(SecretUrls, "a://b?to=c,d, e://f,g://h\ni://j,")
    assert [each.value for each in urls] == ["a://b?to=c,d", "e://f", "g://h", "i://j"]


def test_a_flag_or_a_variable_may_spell_a_list_as_the_file_does():
    urls = read_value(SecretUrls, """["a://b?to=c,d", 'e://f']""")
    assert [each.value for each in urls] == ["a://b?to=c,d", "e://f"]
    seeds = partial(read_value, Seeds)
    assert seeds('["[::1]:7470", "a:1"]') == seeds("[::1]:7470,a:1")
    with pytest.raises(ValueError, match="starts as a list"):
        seeds('["a:1"')


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("broker_password = hunter2", "not TOML.*line 1"),
        ('broker_password = "hunter2', "not TOML"),
        ('broker_password = ["hunter2"]', "broker_password in .*should be text"),
        ('broker_pasword = "hunter2"', "did you mean broker_password"),
        ('"broker_password: hunter2" = 1', "unknown setting broker_password[.]{3} in"),
        ('broker = "mqtt://me:hunter2@hub"', "a login goes in broker_username"),
        ('broker_password = "hunter2"\npeers = "a:1"', "peers needs keys"),
    ],
)
def test_no_error_quotes_a_secret(tmp_path, line, complaint):
    (config := tmp_path / "agent.toml").write_text(line)
    with pytest.raises(InputError, match=complaint) as refusal:
        load_settings(config, {})
    assert SECRET not in "".join(traceback.format_exception(refusal.value))


@pytest.mark.parametrize("typed", [f"broker_password:{SECRET}", f"broker_password {SECRET}"])
def test_a_mistyped_flag_does_not_show_its_secret(typed):
    refused = fogward("doctor", "--set", *typed.split())
    assert "KEY=VALUE" in refused.stderr
    assert SECRET not in refused.stderr + refused.stdout


def test_a_secret_that_every_user_could_read_is_pointed_out(tmp_path):
    with tempfile.NamedTemporaryFile("w", dir="/tmp") as file:  # tmp_path is closed to others
        print(f'broker_password = "{SECRET}"', file=file, flush=True)
        config = Path(file.name)
        assert checks.secrets(load_settings(config, {}), config).result == "ok"
        config.chmod(0o644)
        assert (
            "set broker_password_file" in checks.secrets(load_settings(config, {}), config).detail
        )
        beside = load_settings(None, {"broker_password_file": config})
        assert checks.secrets(beside, None).result == "warning"
    with pytest.raises(InputError, match="Set broker_password_file"):
        bundles.check(tmp_path, ["node-1"], {"broker_password": SECRET})
