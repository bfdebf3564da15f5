"""A member's link to its aggregator. Agents use it, and so do aggregators with a parent."""

import asyncio
import logging
import random
import time
from collections.abc import Callable
from dataclasses import dataclass

from prometheus_client import Counter

from fogward_core.base.tensors import decode_tensors
from fogward_core.detectors.fedavg.updates import unpack
from fogward_core.errors import InputError
from fogward_proto.fedavg.client_replies import RoundBase, RoundLearner, RoundResponder
from fogward_proto.fedavg.stream import HEARTBEAT_SECONDS, PROTOCOL, SILENCE_TIMEOUT, until_one_ends
from fogward_proto.pki.identity import Identity, KeyHolder, Role
from fogward_proto.pki.keyring import Keyring
from fogward_proto.rpc.client import ClientCall
from fogward_proto.rpc.status import RpcError, Status
from fogward_proto.rpc.tls import secure_channel
from fogward_proto.runtime.names import Endpoint
from fogward_proto.v1 import aggregation_pb2 as wire

log = logging.getLogger(__name__)

MIN_RETRY_SECONDS, MAX_RETRY_SECONDS = 0.25, 10.0
NEWS_POLL_SECONDS = 1.0


@dataclass(eq=False, repr=False)
class AggregatorClient:
    """A member's connection to its aggregator, which `run` keeps open until it is cancelled.

    It hands each model to `learner`, answers each round with the learner's update, and reconnects
    with exponential backoff. `problem` says why there is no link, or is None. `outcomes` counts
    what was contributed, received and failed. `warn` takes a subject in our own words, and then
    text that may come from outside.
    """

    learner: RoundLearner
    keyring: Keyring
    peer: tuple[str, Endpoint]
    outcomes: Counter
    warn: Callable[[str, object], None]
    masked_only: bool = False
    on_refusal: Callable[[str], None] | None = None  # takes the reason that the aggregator gave

    def __post_init__(self) -> None:
        self.aggregator, self._endpoint = self.peer
        self.problem: str | None = "connecting"

    async def run(self) -> None:
        pause = MIN_RETRY_SECONDS
        while True:
            began = time.monotonic()
            if problem := await self._connect():
                self.problem = problem
                self.learner.cut_off()
                self.fail(f"no link to the aggregator at {self._endpoint}", problem)
            lasted = not problem or time.monotonic() - began > SILENCE_TIMEOUT
            pause = MIN_RETRY_SECONDS if lasted else min(2 * pause, MAX_RETRY_SECONDS)
            await asyncio.sleep(pause * random.uniform(0.5, 1))

    def fail(self, subject: str, problem: object) -> None:
        """Counts a failure, and warns of it."""
        self.outcomes.labels("failed").inc()
        self.warn(subject, problem)

    async def _connect(self) -> str | None:
        """Runs one stream, and returns why it broke.

        It returns None if our key or revocation list changed, as TLS must then check the server
        again.
        """
        expected = KeyHolder(self.aggregator, Role.AGGREGATOR)
        try:
            identity = self.keyring.identity
            async with (
                secure_channel(identity, self._endpoint, expected) as channel,
                asyncio.timeout(SILENCE_TIMEOUT) as connecting,
                channel.stream("Aggregation.Attend") as call,
            ):
                connecting.reschedule(None)
                await _Stream(self, call, identity).run()
        except RpcError as error:
            if error.status is Status.UNIMPLEMENTED:
                return "it does not know this version's protocol: run one version on both"
            if error.status is not Status.UNAVAILABLE:
                # Under its own subject, or an outage just before would keep it out of the log.
                self.warn(f"{self.aggregator} turned us away", error)
            if error.status is Status.FAILED_PRECONDITION and self.on_refusal:
                self.on_refusal(str(error))
            return str(error)
        except TimeoutError:
            return f"it has been silent for {SILENCE_TIMEOUT:g} s"
        except InputError as error:
            return str(error)
        return None


class _Stream:
    """One gRPC stream. It answers only the latest request, so a slow member builds no backlog."""

    def __init__(self, client: AggregatorClient, call: ClientCall, identity: Identity) -> None:
        self._client, self._call = client, call
        self._identity = identity
        self._responder = RoundResponder(
            client.learner, identity, client.aggregator, client.masked_only
        )
        self._requests = asyncio.Queue[tuple[wire.FromAggregator, RoundBase | None]](1)
        self._writing = asyncio.Lock()
        self._news_sent, self._news_pending = 0, False

    async def run(self) -> None:
        greeting = wire.Greeting(
            protocol=PROTOCOL,
            basis=self._client.learner.basis,
            masked_only=self._client.masked_only,
            revocations=self._identity.revocations.pem,
        )
        async with asyncio.timeout(SILENCE_TIMEOUT):
            await self._send(wire.FromMember(greeting=greeting))
        await until_one_ends(
            self._listen(), self._answer(), self._send_news_and_heartbeats(), self._watch_keys()
        )

    async def _listen(self) -> None:
        client, base = self._client, None
        while not self._is_outdated():
            async with asyncio.timeout(SILENCE_TIMEOUT):
                message = await self._call.read()
            if message is None:
                raise InputError("it ended the stream")
            self._news_pending = False
            match message.WhichOneof("kind"):
                case "revocations":
                    try:
                        await client.keyring.take(message.revocations)
                    except InputError as error:
                        client.fail("ignoring the aggregator's revocation list", error)
                case "model":
                    base = self._take(message.model)
                case "summons" | "roster" | "unmask":
                    if self._requests.full():
                        self._requests.get_nowait()
                    self._requests.put_nowait((message, base))
                case "refusal":
                    client.fail("the aggregator refused an answer", message.refusal)

    def _take(self, encoded: bytes) -> RoundBase:
        client = self._client
        model, era = unpack(decode_tensors(encoded), client.learner.starter)
        if era != client.keyring.era:
            raise InputError(f"it knows of {era} revoked keys, and we of {client.keyring.era}")
        if client.problem:
            log.info("joined the rounds of %s", client.aggregator)
        client.problem = None
        client.learner.take(model, era)
        client.outcomes.labels("received").inc()
        return RoundBase(encoded, model.parameters, era)

    async def _answer(self) -> None:
        client = self._client
        while True:
            request, base = await self._requests.get()
            try:
                answer = await self._responder.reply(request, base)
            except InputError as error:
                client.fail("declined the aggregator's request", error)
                answer = wire.FromMember(decline=True)
            answer.round = request.round
            await self._send(answer)
            if answer.WhichOneof("kind") in ("update", "seed"):
                client.outcomes.labels("contributed").inc()

    async def _send_news_and_heartbeats(self) -> None:
        """Tells the aggregator of new labels, and that this member is alive.

        Further news waits until the aggregator has spoken again, so that it cannot count the
        labels.
        """
        beat_at = time.monotonic()
        while True:
            if not self._news_pending and (news := self._client.learner.news()) != self._news_sent:
                self._news_sent, self._news_pending = news, True
                await self._send(wire.FromMember(news=True))
            if time.monotonic() - beat_at > HEARTBEAT_SECONDS:
                beat_at = time.monotonic()
                await self._send(wire.FromMember())
            await asyncio.sleep(NEWS_POLL_SECONDS)

    async def _watch_keys(self) -> None:
        changed = asyncio.Event()
        listeners = self._client.keyring.listeners
        listeners.append(changed.set)
        try:
            if not self._is_outdated():
                await changed.wait()
        finally:
            listeners.remove(changed.set)

    def _is_outdated(self) -> bool:
        held, now = self._identity, self._client.keyring.identity
        return (held.certificate, held.revocations) != (now.certificate, now.revocations)

    async def _send(self, message: wire.FromMember) -> None:
        async with self._writing:
            await self._call.write(message)
