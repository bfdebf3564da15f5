"""Signs a node's corrections with the operator's key, which never leaves this process."""

import time
from dataclasses import replace

from fogward_agent.control.client import Agent, ask
from fogward_core.base.teachers import corrections_origin
from fogward_core.errors import InputError
from fogward_proto.pki.identity import Identity
from fogward_proto.pki.sealing import decode_summary, seal
from fogward_proto.v1 import control_pb2 as wire


async def sign_corrections(agent: Agent, operator: Identity) -> str | None:
    """Fetches a node's draft, sends it back signed, and returns the state of its corrections."""
    answer = await ask(agent, "Corrections")
    if answer["draft"]:
        draft, node = decode_summary(answer["draft"]), agent.name or answer["node"]
        if draft.origin != corrections_origin(node):
            raise InputError(f"{node} asked for a signature for {draft.origin[:80]!r}")
        # Counting by the date outbids what peers hold from before the node lost its state.
        counter = max(draft.version.counter, time.time_ns() // 1_000_000)
        signed = seal(replace(draft, version=draft.version._replace(counter=counter)), operator)
        answer = await ask(agent, "Share", wire.ShareRequest(sealed=signed.sealed))
    state: str | None = answer["corrections"]
    return state
