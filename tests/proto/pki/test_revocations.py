import asyncio
import shutil
import subprocess
from contextlib import asynccontextmanager
from datetime import UTC, datetime

import pytest

from fogward_core.errors import InputError
from fogward_proto.pki.authority import create_fleet, renew, revoke
from fogward_proto.pki.certificates import CertifiedKey, covers
from fogward_proto.pki.identity import Identity, KeyHolder, Role
from fogward_proto.pki.keyring import Keyring
from fogward_proto.pki.revocations import (
    MAX_LIST_BYTES,
    MAX_REVOKED,
    KeyId,
    Revocations,
    RevokedKey,
)
from fogward_proto.rpc.key_service import KeyService, fleet_channel
from fogward_proto.rpc.status import RpcError, Status
from fogward_proto.rpc.tls import serving_securely
from fogward_proto.runtime.names import Endpoint
from tests.waiting import free_port, in_event_loop

NODE_1 = KeyHolder("node-1", Role.NODE)


@pytest.fixture
def folder(tmp_path):
    create_fleet(tmp_path / "keys", 3, broker_hosts=["hub.lan", "10.0.0.9"])
    return tmp_path / "keys"


@pytest.fixture
def keyring_of(folder, tmp_path):
    """With a copy of the key's folder as it is now, as on a gateway."""

    def keyring(name, gateway=None):
        home = shutil.copytree(folder / name, tmp_path / (gateway or name))
        return Keyring(home, home)

    return keyring


@asynccontextmanager
async def serving(keyring):
    endpoint = Endpoint("127.0.0.1", free_port())
    services = {"Keys": KeyService(keyring)}
    async with serving_securely(lambda: keyring.identity, endpoint, services):
        yield endpoint


async def reaches(keyring, endpoint):
    try:
        async with fleet_channel(keyring, endpoint, NODE_1):
            return True
    except RpcError as error:
        assert error.status is Status.UNAVAILABLE
        return False


def test_revoking_takes_every_key_of_a_name_and_retiring_raises_no_era(folder):
    first = Identity.load(folder / "node-1").certificate
    (second,) = renew(folder, ["node-1"])
    retired = revoke(folder, ["node-1"], only_old=True)
    assert (first in retired, second in retired, retired.era) == (True, False, 0)
    assert "user node-1\n" in (folder / "broker/acl").read_text()

    shutil.rmtree(folder / "node-1")
    create_fleet(folder, 3)
    third = Identity.load(folder / "node-1").certificate
    revoked = revoke(folder, ["node-1"])
    assert (second in revoked, third in revoked, revoked.number, revoked.era) == (True, True, 3, 2)
    assert revoke(folder, ["node-1"]) == revoked == Identity.load(folder / "node-2").revocations
    assert create_fleet(folder, 3) == []
    assert "user node-1\n" not in (folder / "broker/acl").read_text()

    (fourth,) = renew(folder, ["node-1"])
    assert (KeyId.of(fourth), fourth in revoked) == (("node-1", 4), False)
    assert "user node-1\n" in (folder / "broker/acl").read_text()


def test_a_renewed_broker_keeps_its_hosts(folder):
    renew(folder, ["broker"])
    (third,) = renew(folder, ["broker"])
    assert covers(third, "hub.lan") and covers(third, "10.0.0.9")
    assert KeyId.of(third).number == 3


@pytest.mark.parametrize("change", [renew, revoke])
@pytest.mark.parametrize("name", ["node-9", "ca", "../keys", "*"])
def test_one_unknown_name_changes_nothing(folder, change, name):
    before = {path: path.read_bytes() for path in folder.rglob("*.pem")}
    with pytest.raises(InputError, match=r"issued no key|not a valid name"):
        change(folder, ["node-1", name])
    assert {path: path.read_bytes() for path in folder.rglob("*.pem")} == before


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
@pytest.mark.parametrize("date", [1000, 2_000_000_000])
def test_openssl_follows_the_list_whatever_its_clock(folder, date):
    revoke(folder, ["node-1"])
    trust = "-CAfile", "ca/ca.pem", "-CRLfile", "ca/crl.pem", "-crl_check", "-attime", str(date)
    command = "openssl", "verify", *trust, "node-1/cert.pem", "node-2/cert.pem"
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert result.stdout == "node-2/cert.pem: OK\n"
    assert "certificate revoked" in result.stderr


def test_the_longest_list_fits_and_a_longer_one_is_not_made():
    ca, now = CertifiedKey.new_authority(), datetime.now(UTC)
    entries = [
        RevokedKey(KeyId(f"{n:063}", 100), 2**158 + n, now, True) for n in range(MAX_REVOKED)
    ]
    assert Revocations.sign(entries, ca.certificate, ca.key).number == MAX_REVOKED
    with pytest.raises(InputError, match="at most 4,096"):
        Revocations.sign([*entries, entries[0]], ca.certificate, ca.key)


@in_event_loop
async def test_only_the_ca_adds_to_the_list_and_nothing_takes_from_it(folder, keyring_of, tmp_path):
    keyring, operator = keyring_of("node-3"), Identity.load(folder / "operator")
    backup = shutil.copytree(folder, tmp_path / "backup")
    older, newer = revoke(folder, ["node-1"]), revoke(folder, ["node-2"])
    await keyring.take(newer.pem)
    await keyring.take(older.pem)

    forked = revoke(backup, ["node-1", "operator", "generator"])
    longer = [*newer.entries, *forked.entries]
    for pem, complaint in (
        (forked.pem, "lacks key 1 of node-2"),
        (Revocations.sign(longer, operator.certificate, operator.key).pem, "not from this fleet"),
        (newer.pem[:200], "not a PEM CRL"),
        (bytes(MAX_LIST_BYTES + 1), "at most"),
    ):
        with pytest.raises(InputError, match=complaint):
            await keyring.take(pem)
    home = keyring.identity.folder
    assert keyring.revocations == Keyring(home, home).revocations == newer

    await keyring.take(revoke(backup, [], heard=newer.entries).pem)
    assert keyring.era == 4


@in_event_loop
async def test_a_list_holds_though_it_cannot_be_saved_and_is_saved_later(folder, tmp_path, caplog):
    home, state = shutil.copytree(folder / "node-2", tmp_path / "node-2"), tmp_path / "state"
    keyring = Keyring(home, state)
    await keyring.take(revoke(folder, ["node-1"]).pem)
    assert keyring.era == 1 and "cannot save" in caplog.text
    state.mkdir()
    await keyring.refresh()
    assert Keyring(home, state).era == 1


@in_event_loop
async def test_only_a_whole_good_key_of_the_same_name_is_taken_up(folder, keyring_of, tmp_path):
    keyring = keyring_of("node-1")
    home, first = keyring.identity.folder, keyring.identity.certificate
    old = shutil.copytree(home, tmp_path / "old")
    (second,) = renew(folder, ["node-1"])
    pem = (folder / "node-1/key.pem").read_bytes()

    async def in_use_after(_step):
        await keyring.refresh()
        return keyring.identity.certificate

    def copy(source):
        shutil.copytree(source, home, dirs_exist_ok=True)

    assert await in_use_after(copy(folder / "node-2")) == first
    assert await in_use_after((home / "key.pem").unlink()) == first
    assert await in_use_after(shutil.copy(folder / "node-1/cert.pem", home)) == first
    assert await in_use_after((home / "key.pem").write_bytes(pem[:100])) == first
    assert await in_use_after((home / "key.pem").write_bytes(pem)) == second
    revoke(folder, ["node-1"], only_old=True)
    assert await in_use_after(copy(folder / "node-1")) == second
    assert await in_use_after(copy(old)) == second
    assert keyring.revocations.number == 1


@in_event_loop
async def test_a_caller_refuses_a_revoked_server_and_reaches_its_next_key(folder, keyring_of):
    server, caller = keyring_of("node-1"), keyring_of("node-2")
    behind, further_behind = keyring_of("node-3"), keyring_of("operator")
    async with serving(server) as endpoint:
        assert await reaches(caller, endpoint)
        revoked = revoke(folder, ["node-1"])
        await caller.take(revoked.pem)
        assert not await reaches(caller, endpoint)

        await server.take(revoked.pem)
        assert not await reaches(behind, endpoint)  # it learns why from the server itself
        assert behind.era == 1

        renew(folder, ["node-1"])
        shutil.copytree(folder / "node-1", server.identity.folder, dirs_exist_ok=True)
        await server.refresh()
        callers = [caller, further_behind] * 10
        assert all(await asyncio.gather(*(reaches(each, endpoint) for each in callers)))
