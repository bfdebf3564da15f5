import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from fogward_core.errors import InputError
from fogward_proto.pki.authority import create_fleet
from fogward_proto.pki.certificates import covers
from fogward_proto.pki.identity import Identity, Role
from tests.command import fogward

EVERYONE = ["broker", "generator", "node-1", "operator"]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*.pem")}


def identities(folder):
    return [Identity.load(home) for home in sorted(folder.glob("[!.]*")) if home.name != "ca"]


def test_init_makes_named_backdated_private_keys_under_one_ca(tmp_path):
    assert fogward("init", "--nodes", 1, cwd=tmp_path).returncode == 0
    keys = tmp_path / "keys"
    made = identities(keys)
    roles = [Role.BROKER, Role.TEACHER, Role.NODE, Role.OPERATOR]
    assert [identity.holder for identity in made] == list(zip(EVERYONE, roles, strict=True))
    assert len({identity.authority for identity in made}) == 1
    assert {identity.certificate.not_valid_before_utc.year for identity in made} == {1970}
    assert {path.stat().st_mode & 0o777 for path in keys.glob("*/key.pem")} == {0o600}
    assert len({path.read_bytes() for path in keys.glob("*/key.pem")}) == 5
    assert [covers(identity.certificate, "mosquitto") for identity in made] == [True] + [False] * 3


def test_running_again_adds_and_never_replaces(tmp_path):
    create_fleet(tmp_path, 1)
    before = contents(tmp_path)
    assert create_fleet(tmp_path, 1) == []
    assert create_fleet(tmp_path, ["barn", "barn"]) == [("barn", Role.NODE)]
    assert contents(tmp_path).items() > before.items()
    acl = (tmp_path / "broker" / "acl").read_text()
    assert "user barn\n" in acl
    assert "user node-1\n" in acl


def test_a_broker_host_that_comes_too_late_is_not_silently_ignored(tmp_path):
    create_fleet(tmp_path, 1)
    result = fogward("init", tmp_path, "--nodes", 1, "--broker-host", "hub.lan")
    assert result.returncode == 2
    assert "without hub.lan" in result.stderr


def test_the_ca_may_be_kept_elsewhere_but_is_never_made_twice(tmp_path):
    create_fleet(tmp_path, 1)
    shutil.rmtree(tmp_path / "ca")
    assert create_fleet(tmp_path, 1) == []
    with pytest.raises(InputError, match="back first"):
        create_fleet(tmp_path, 2)
    assert sorted(path.name for path in tmp_path.iterdir()) == EVERYONE


@pytest.mark.parametrize("writes", range(0, 36, 3))
def test_a_crash_midway_leaves_nothing_half_made(tmp_path, monkeypatch, writes):
    allowed = iter(range(writes))
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(os, "fsync", lambda _: next(allowed))
        create_fleet(tmp_path, 1)
    survivors = [identity.certificate for identity in identities(tmp_path)]
    create_fleet(tmp_path, 1)
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted([*EVERYONE, "ca"])
    assert set(survivors) <= {identity.certificate for identity in identities(tmp_path)}
    assert len({identity.authority for identity in identities(tmp_path)}) == 1


def test_runs_at_the_same_time_make_one_fleet(tmp_path):
    with ThreadPoolExecutor() as pool:
        made = list(pool.map(create_fleet, [tmp_path] * 4, [1] * 4))
    assert sorted(map(len, made)) == [0, 0, 0, 4]


@pytest.mark.parametrize("name", ["../out", "a b", "#", "ca", "broker", "generator"])
def test_unusable_names_make_nothing(tmp_path, name):
    with pytest.raises(InputError):
        create_fleet(tmp_path / "keys", ["fine", name])
    assert contents(tmp_path) == {}


def test_a_key_without_its_certificate_is_left_alone(tmp_path):
    create_fleet(tmp_path, 1)
    (tmp_path / "node-1" / "cert.pem").unlink()
    before = contents(tmp_path)
    with pytest.raises(InputError, match="restore or remove"):
        create_fleet(tmp_path, 1)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("file", "complaint"),
    [("ca.pem", "not from this fleet"), ("key.pem", "not the key of the certificate")],
)
def test_a_folder_of_mixed_files_is_refused(tmp_path, file, complaint):
    for fleet in ("ours", "theirs"):
        create_fleet(tmp_path / fleet, 1)
    shutil.copy(tmp_path / "theirs" / "node-1" / file, tmp_path / "ours" / "node-1")
    with pytest.raises(InputError, match=complaint):
        Identity.load(tmp_path / "ours" / "node-1")
