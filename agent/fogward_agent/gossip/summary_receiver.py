"""Takes in the summaries that a peer sent. Both ends of an exchange go through here."""

import asyncio
import logging
import time
from collections.abc import Sequence

from fogward_agent.runtime.logs import Complaints
from fogward_agent.runtime.metrics import Metrics
from fogward_core.errors import InputError
from fogward_core.federation.gossip.exchange import MOST_SUMMARIES, Gossiper
from fogward_proto.pki.keyring import Keyring
from fogward_proto.pki.revocations import RevokedKeyError
from fogward_proto.pki.sealing import unseal


class Holdings:
    def __init__(self, gossiper: Gossiper, keyring: Keyring, metrics: Metrics) -> None:
        self._gossiper = gossiper
        self._keyring = keyring
        self._metrics = metrics
        self._complaints = Complaints(logging.getLogger(__name__))

    async def accept(self, sealed: Sequence[bytes], peer: str) -> None:
        """A bad summary is counted and skipped, and does not spoil those beside it."""
        if len(sealed) > MOST_SUMMARIES:
            raise InputError(f"{len(sealed):,} summaries are over the limit of {MOST_SUMMARIES}")
        for each in sealed:
            try:
                outcome = self._receive(each)
            except InputError as error:
                outcome = "refused"
                if isinstance(error, RevokedKeyError):
                    self._metrics.callers_refused.labels("revoked").inc()
                self._complaints.warn(f"refused a summary that {peer} sent", error)
            self._metrics.summaries.labels(outcome).inc()
            await asyncio.sleep(0)  # verdicts come between summaries

    def _receive(self, sealed: bytes) -> str:
        if not (ledger := self._gossiper.ledger):
            raise InputError("this node's detector does not gossip")
        identity = self._keyring.identity
        summary = unseal(sealed, identity.authority, identity.revocations)
        return str(ledger.receive(summary, time.monotonic()))
