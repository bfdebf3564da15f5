"""Adds to the revocation list, and hands it to running nodes."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cryptography import x509

from fogward_agent.control.client import Agent, NoAnswer
from fogward_cli.control.discovery import find_agents
from fogward_cli.control.targets import Targets
from fogward_cli.output.text import warn
from fogward_core.errors import InputError
from fogward_proto.pki import authority
from fogward_proto.pki.identity import KeyHolder, Role
from fogward_proto.pki.issuer import Issuer
from fogward_proto.pki.revocations import Revocations
from fogward_proto.rpc.key_service import SWAP_TIMEOUT
from fogward_proto.rpc.status import RpcError, Status
from fogward_proto.v1 import keys_pb2 as wire


@dataclass(slots=True)
class _Recipient:
    agent: Agent
    held: Revocations | None = None
    error: str | None = None

    async def swap(self, offer: Revocations, ca: x509.Certificate) -> None:
        """Offers a list and gets the node's own back, as proof of what it took."""
        if self.error:
            return
        try:
            async with self.agent.channel() as channel:
                request = wire.RevocationList(crl=offer.pem)
                reply = await channel.call("Keys.SwapLists", request, SWAP_TIMEOUT)
            self.held = Revocations.parse(reply.crl, ca) if reply.crl else Revocations()
        except (NoAnswer, InputError) as error:
            self.error = str(error)
        except RpcError as error:
            keyless = error.status is Status.UNIMPLEMENTED
            why = "it runs without keys" if keyless else error
            self.error = f"{self.agent}: {why}"


def revoke_and_send(
    folder: Path, names: Sequence[str], only_old: bool, targets: Targets
) -> dict[str, Any]:
    """Revokes the keys, sends the new list to the targets, and returns what `--json` prints."""
    revocations, recipients = asyncio.run(_revoke(folder, names, only_old, targets))
    return {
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


async def _revoke(
    folder: Path, names: Sequence[str], only_old: bool, targets: Targets
) -> tuple[Revocations, list[_Recipient]]:
    """First learns the nodes' own lists, so that the new one leaves out nothing that they hold."""
    ca = Issuer(folder / authority.CA_FOLDER).certificate
    try:
        recipients = [_Recipient(agent) for agent in await find_agents(targets)]
    except NoAnswer as error:
        warn(f"cannot learn the fleet, so list it with --peers: {error}")
        recipients = []
    await asyncio.gather(*(each.swap(Revocations(), ca) for each in recipients))
    heard = {entry for each in recipients if each.held for entry in each.held.entries}
    revocations = authority.revoke(folder, names, only_old=only_old, heard=list(heard))
    await asyncio.gather(*(each.swap(revocations, ca) for each in recipients))
    for each in recipients:
        if not each.error and each.held and each.held.number < revocations.number:
            each.error = f"{each.agent} kept another list: run this again"
    return revocations, recipients


def operators_among(folder: Path, names: Sequence[str]) -> list[str]:
    issuer = Issuer(folder / authority.CA_FOLDER)
    return [
        name for name in names if KeyHolder.of(issuer.issued_to(name)[-1]).role is Role.OPERATOR
    ]
