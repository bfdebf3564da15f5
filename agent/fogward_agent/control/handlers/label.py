"""What an operator teaches this node, and the way from there to the fleet."""

import math
import time

import numpy as np
from google.protobuf.json_format import ParseDict

from fogward_agent.guard import Guard
from fogward_core.base.addresses import parse_network
from fogward_core.base.macs import is_mac
from fogward_core.detectors.protocols import Correctable, Pretrained
from fogward_core.devices.hosts import identify
from fogward_core.errors import InputError
from fogward_core.federation.gossip.summary import Summary
from fogward_core.labels.processor import Lesson
from fogward_core.labels.selection import Selection
from fogward_core.response.sanctions import SanctionEvent
from fogward_proto.pki.keyring import Keyring
from fogward_proto.pki.sealing import encode_summary, unseal
from fogward_proto.v1 import control_pb2 as wire

USUAL_INTERVAL = 3600.0


class Corrector:
    def __init__(self, guard: Guard, keyring: Keyring | None) -> None:
        self._guard = guard
        self._node = guard.node
        self._keyring = keyring

    @property
    def state(self) -> str | None:
        """Whether an operator has signed all of this node's corrections, if it has any to share."""
        if not (self._node.ledger and (draft := self._draft())):
            return None
        held = self._node.ledger.save(time.monotonic())
        return "shared" if any(_say_the_same(each.summary, draft) for each in held) else "unshared"

    def report(self) -> wire.CorrectionsReply:
        reply = wire.CorrectionsReply(node=self._node.name, corrections=self.state)
        if reply.corrections == "unshared" and (draft := self._draft()):
            reply.draft = encode_summary(draft)
        return reply

    async def label(self, request: wire.LabelRequest) -> wire.LessonReply:
        selection = _selection(request)
        identify(request.host, self._node.site)  # a bad address needs no hint
        try:
            lesson = self._node.correct(selection, request.attack, time.monotonic())
        except InputError as error:
            hint = "" if request.HasField("since") else ". Without --since, one hour is searched"
            raise InputError(f"{error}{hint}") from None
        return await self._reply(lesson, [])

    async def release(self, host: str) -> wire.LessonReply:
        """The host goes free even if there is nothing to learn from it."""
        node = self._node
        try:
            events = node.responder.release(host)
        except InputError:
            if is_mac(host):
                raise
            events = node.responder.clear(host)
        if is_mac(host):
            sanction = events[0].sanction
            if identify(sanction.host, node.site).mac not in (None, sanction.mac):
                return await self._reply(None, events)  # those flows may be the next holder's
            host = sanction.host
        try:
            lesson = node.correct(Selection(host, flagged_only=True), False, time.monotonic())
        except InputError:
            lesson = None
        return await self._reply(lesson, events)

    async def share(self, sealed: bytes) -> wire.CorrectionsReply:
        if not (self._keyring and self._node.ledger and (draft := self._draft())):
            raise InputError("this node has no corrections to share")
        signed = unseal(sealed, self._keyring.identity.authority, self._keyring.revocations)
        if not _say_the_same(signed, draft) or signed.version < draft.version:
            raise InputError("what was signed is not the node's present draft; share it again")
        self._node.ledger.receive(signed, time.monotonic())
        await self._guard.carry_out(learning=True)
        return wire.CorrectionsReply(node=self._node.name, corrections=self.state)

    def _draft(self) -> Summary | None:
        node = self._node
        if not (self._keyring and node.ledger and isinstance(node.detector, Correctable)):
            return None
        draft = node.ledger.draft_corrections()
        return draft if any(each.any() for each in draft.tensors.values()) else None

    async def _reply(self, lesson: Lesson | None, events: list[SanctionEvent]) -> wire.LessonReply:
        entries = await self._guard.carry_out(events, learning=True)
        reply = wire.LessonReply(
            node=self._node.name,
            mode=self._guard.mode,
            firewall_problem=self._guard.firewall_problem,
            events=[ParseDict(each, wire.Event()) for each in entries],
            corrections=self.state,
        )
        if isinstance(deciding := self._node.deciding, Pretrained):
            reply.deep_model = deciding.name
        if lesson:
            reply.learned, reply.replaced = len(lesson.learned), len(lesson.replaced)
            reply.repeated, reply.hampered = lesson.repeated, lesson.hampered
        return reply


def _selection(request: wire.LabelRequest) -> Selection:
    now = time.time()
    until = _date(request.until, now, otherwise=math.inf)
    since = _date(request.since, now, otherwise=min(until, now) - USUAL_INTERVAL)
    if not since <= until:
        raise InputError("--since must come before --until")
    peer = str(parse_network(request.to)) if request.HasField("to") else None
    port = request.port if request.HasField("port") else None
    return Selection(request.host, since, until, peer, port)


def _date(moment: wire.Moment, now: float, otherwise: float) -> float:
    if moment.HasField("seconds_ago"):
        return now - moment.seconds_ago
    return moment.date if moment.HasField("date") else otherwise


def _say_the_same(one: Summary, other: Summary) -> bool:
    return (
        (one.origin, one.basis) == (other.origin, other.basis)
        and one.tensors.keys() == other.tensors.keys()
        and all(np.array_equal(each, other.tensors[name]) for name, each in one.tensors.items())
    )
