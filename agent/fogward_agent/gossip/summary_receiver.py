"""Takes in the summaries that a peer sent. Both ends of an exchange go through here."""

import asyncio
import logging
import time
from collections.abc import Sequence

from fogward_agent.runtime.metrics import AgentMetrics
from fogward_core.errors import InputError
from fogward_core.federation.gossip.exchange import MAX_SUMMARIES, Gossiper
from fogward_proto.pki.keyring import Keyring
from fogward_proto.pki.revocations import RevokedKeyError
from fogward_proto.pki.sealing import unseal
from fogward_proto.runtime.logs import ThrottledLog


class SummaryReceiver:
    """Checks the signature of each summary from a peer, and hands it to the node's ledger."""

    def __init__(self, gossiper: Gossiper, keyring: Keyring, metrics: AgentMetrics) -> None:
        self._gossiper = gossiper
        self._keyring = keyring
        self._metrics = metrics
        self._warnings = ThrottledLog(logging.getLogger(__name__))

    async def accept(self, sealed: Sequence[bytes], peer: str) -> None:
        """Takes in summaries. A bad one is counted and skipped, and does not spoil the others."""
        if len(sealed) > MAX_SUMMARIES:
            raise InputError(f"{len(sealed):,} summaries are over the limit of {MAX_SUMMARIES}")
        for each in sealed:
            try:
                outcome = self._receive(each)
            except InputError as error:
                outcome = "refused"
                if isinstance(error, RevokedKeyError):
                    self._metrics.callers_refused.labels("revoked").inc()
                self._warnings.warn(f"refused a summary that {peer} sent", error)
            self._metrics.summaries.labels(outcome).inc()
            await asyncio.sleep(0)  # verdicts come between summaries

    def _receive(self, sealed: bytes) -> str:
        if not (ledger := self._gossiper.ledger):
            raise InputError("this node's detector does not gossip")
        identity = self._keyring.identity
        summary = unseal(sealed, identity.authority, identity.revocations)
        return str(ledger.receive(summary, time.monotonic()))
