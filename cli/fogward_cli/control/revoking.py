"""Adds to the revocation list, and hands it to running nodes."""

import asyncio
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc
from cryptography import x509

from fogward_agent.control.client import Agent, NoAnswer, why_failed
from fogward_cli.control.layout import complain, say, table
from fogward_cli.control.targets import Targets
from fogward_core.errors import InputError
from fogward_proto.pki import authority
from fogward_proto.pki.identity import KeyHolder, Role
from fogward_proto.pki.issuer import Issuer
from fogward_proto.pki.revocations import LIST_FILE, Revocations
from fogward_proto.rpc.key_service import SWAP_TIMEOUT
from fogward_proto.v1 import keys_pb2 as wire
from fogward_proto.v1 import keys_pb2_grpc as rpc


@dataclass(slots=True)
class _Recipient:
    agent: Agent
    held: Revocations | None = None
    error: str | None = None

    async def swap(self, offer: Revocations, ca: x509.Certificate) -> None:
        """Claiming to hold none gets the node's own list back, as proof of what it took."""
        if self.error:
            return
        try:
            async with self.agent.channel() as channel:
                request = wire.RevocationList(crl=offer.pem)
                reply = await rpc.KeysStub(channel).SwapLists(request, timeout=SWAP_TIMEOUT)
            self.held = Revocations.parse(reply.crl, ca) if reply.crl else Revocations()
        except (NoAnswer, InputError) as error:
            self.error = str(error)
        except grpc.aio.AioRpcError as error:
            keyless = error.code() is grpc.StatusCode.UNIMPLEMENTED
            why = "it runs without keys" if keyless else why_failed(error, self.agent)
            self.error = f"{self.agent}: {why}"


def revoke_and_send(
    folder: Path, names: Sequence[str], only_old: bool, targets: Targets, as_json: bool
) -> bool:
    """Whether a node that stays in the fleet now holds the list."""
    revocations, recipients = asyncio.run(_revoke(folder, names, only_old, targets))
    report: dict[str, Any] = {
        "number": revocations.number,
        "era": revocations.era,
        "revoked": [
            {
                "name": each.key.name,
                "key": each.key.number,
                "serial": f"{each.serial:x}",
                "date": f"{each.date:%Y-%m-%d}",
                "reason": "compromised" if each.compromised else "retired",
            }
            for each in revocations.entries
        ],
        "nodes": [{"node": each.agent.name, "error": each.error} for each in recipients],
    }
    if as_json:
        print(json.dumps(report))
    else:
        _show(report, folder)
        if only_old:
            _ask_for_new_signatures(folder, names)
    shut_out = () if only_old else names
    if any(not (each.error or each.agent.name in shut_out) for each in recipients):
        return True
    complain(
        "the list is written, but no node that stays in the fleet has it: "
        "run `fogward revoke --node NAME@HOST:PORT` to send it"
    )
    return False


async def _revoke(
    folder: Path, names: Sequence[str], only_old: bool, targets: Targets
) -> tuple[Revocations, list[_Recipient]]:
    ca = Issuer(folder / authority.CA_FOLDER).certificate
    try:
        recipients = [_Recipient(agent) for agent in await targets.agents()]
    except NoAnswer as error:
        complain(f"cannot learn the fleet, so list it with --peers: {error}")
        recipients = []
    await asyncio.gather(*(each.swap(Revocations(), ca) for each in recipients))
    heard = {entry for each in recipients if each.held for entry in each.held.entries}
    revocations = authority.revoke(folder, names, only_old=only_old, heard=list(heard))
    await asyncio.gather(*(each.swap(revocations, ca) for each in recipients))
    for each in recipients:
        if not each.error and each.held and each.held.number < revocations.number:
            each.error = f"{each.agent} kept another list: run this again"
    return revocations, recipients


def _show(report: dict[str, Any], folder: Path) -> None:
    columns = "name", "key", "date", "reason"
    table(
        [column.title() for column in columns],
        [[each[column] for column in columns] for each in report["revoked"]],
    )
    if not report["revoked"]:
        say("No key is revoked.")
    for each in report["nodes"]:
        say(each["error"] or f"{each['node'] or 'The local agent'} has list {report['number']}.")
    if report["revoked"]:
        acl, crl = (folder / authority.BROKER / name for name in ("acl", LIST_FILE))
        say(f"Give Mosquitto {acl} and {crl} (its crlfile), and restart it.")


def _ask_for_new_signatures(folder: Path, names: Sequence[str]) -> None:
    issuer = Issuer(folder / authority.CA_FOLDER)
    for name in names:
        if KeyHolder.of(issuer.issued_to(name)[-1]).role is Role.OPERATOR:
            say(
                f"Peers drop the corrections that the old keys of {name} signed. Sign them again: "
                f"`fogward label --share --fleet --keys {folder / name}`."
            )
