"""Keeps the node in step with its key folder and the fleet's revocation list."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fogward_agent.runtime.metrics import AgentMetrics
from fogward_agent.store.saver import StateSaver
from fogward_core.federation.gossip.summary import Summary
from fogward_core.node import Node
from fogward_proto.pki.keyring import KEY_POLL_SECONDS, Keyring
from fogward_proto.pki.revocations import Revocations
from fogward_proto.pki.sealing import signed_by
from fogward_proto.runtime.tasks import background

log = logging.getLogger(__name__)


@asynccontextmanager
async def follow_keys(
    keyring: Keyring, node: Node, saver: StateSaver, metrics: AgentMetrics
) -> AsyncIterator[None]:
    """Applies each renewed key and each new revocation list to the running node."""

    def follow() -> None:
        identity = keyring.identity
        saver.discard(remove_revoked_summaries(node, identity.revocations))
        saver.identity = identity
        metrics.key_expiry.set(identity.certificate.not_valid_after_utc.timestamp())
        metrics.keys_revoked.set(identity.revocations.number)

    async def report() -> None:
        while True:
            metrics.problems.report("keys", keyring.problem)
            await asyncio.sleep(KEY_POLL_SECONDS)

    follow()
    keyring.listeners.append(follow)
    async with metrics.problems.retrying(
        "the keyring", lambda: background(keyring.watch(), report())
    ):
        yield


def remove_revoked_summaries(node: Node, revocations: Revocations) -> list[Summary]:
    """Takes what revoked keys signed out of the node, and returns it.

    The node's own summary stays, to be signed again when a new key comes.
    """
    revoked = [
        each
        for each in (node.ledger.held() if node.ledger else ())
        if each.origin != node.name and signed_by(each.sealed) in revocations
    ]
    origins = [each.origin for each in revoked]
    node.drop_revoked(origins, revocations.era)
    if origins:
        log.warning("took out what revoked keys signed for %s", ", ".join(sorted(origins)))
    return revoked
