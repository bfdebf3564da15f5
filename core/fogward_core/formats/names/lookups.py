"""Matches DNS replies to the questions that devices asked."""

from collections import OrderedDict
from dataclasses import dataclass
from typing import NamedTuple

from fogward_core.base.fair_eviction import entries_to_evict
from fogward_core.base.flows import UNKNOWN
from fogward_core.base.names import LookupResult, NameKind, NameRecord

REPLY_TIMEOUT = 6.0  # just over the 5 s after which most resolver libraries ask again
REPEAT_SECONDS = 20.0  # within which the same question, from the same port, is a retransmission
MAX_WAITING = 2048
MAX_WAITING_PER_DEVICE = 256
MAX_ENDED = 1024


class Question(NamedTuple):
    """All that a reply must have in common with the question that it answers."""

    device: bytes
    port: int  # the device's
    resolver: bytes
    id: int
    name: str
    query_type: int


@dataclass(slots=True)
class _Lookup:
    at: float
    mac: int
    sender: int | bytes  # the MAC if known, so that forged addresses share one allowance
    number: int  # how many questions came before it
    expects_reply: bool = True
    outcome: int | None = None  # a hash of what was last reported


class LookupTable:
    """The questions that wait for a reply, and those that ended a moment ago.

    A look-up is reported when it ends, with the time of its question. It is reported again only if
    the device learned something else from it: a reply came after the timeout, or a retransmission
    got another answer. A question that has to make room ends as if its time were up.
    """

    def __init__(self) -> None:
        self._waiting: OrderedDict[Question, _Lookup] = OrderedDict()
        self._by_sender: dict[int | bytes, dict[Question, None]] = {}
        self._ended: OrderedDict[Question, _Lookup] = OrderedDict()
        self._asked = 0

    def __len__(self) -> int:
        return len(self._waiting) + len(self._ended)

    def ask(
        self, question: Question, at: float, mac: int = UNKNOWN, spared: int = 0
    ) -> list[NameRecord]:
        """Notes a question. Returns the look-ups that failed by now, or had to make room.

        The latest `spared` questions go on waiting, for a log whose events are out of order.
        """
        failed = self.expire(at, spared)
        if question in self._waiting and not self._find(question, at):
            failed += self._end(question)
        if known := self._find(question, at):
            known.expects_reply = True
        elif question.name:
            sender = question.device if mac == UNKNOWN else mac
            self._waiting[question] = _Lookup(at, mac, sender, self._asked)
            self._asked += 1
            own = self._by_sender.setdefault(sender, {})
            own[question] = None
            if len(own) > MAX_WAITING_PER_DEVICE:
                failed += self._end(next(iter(own)))
            elif len(self._waiting) > MAX_WAITING:
                newest_first = list(reversed(self._waiting))
                for each in entries_to_evict(newest_first, self._sender_of, MAX_WAITING // 8):
                    failed += self._end(each)
        return failed

    def answer(
        self, question: Question, at: float, result: LookupResult, addresses: tuple[bytes, ...]
    ) -> list[NameRecord]:
        """The look-up that a reply ends, if it ends one."""
        lookup = self._find(question, at)
        if lookup is None or not lookup.expects_reply:
            return []
        lookup.expects_reply = False
        return self._end(question, result, addresses if result is LookupResult.ANSWERED else ())

    def expire(self, now: float, spared: int = 0) -> list[NameRecord]:
        """The look-ups that got no reply in time. A clock that steps back ends them too."""
        failed = []
        while self._waiting:
            question, lookup = next(iter(self._waiting.items()))
            if abs(now - lookup.at) < REPLY_TIMEOUT or self._asked - lookup.number <= spared:
                break
            failed += self._end(question)
        return failed

    def _sender_of(self, question: Question) -> int | bytes:
        return self._waiting[question].sender

    def _find(self, question: Question, now: float) -> _Lookup | None:
        known = self._waiting.get(question) or self._ended.get(question)
        return known if known and abs(now - known.at) < REPEAT_SECONDS else None

    def _end(
        self,
        question: Question,
        result: LookupResult = LookupResult.FAILED,
        addresses: tuple[bytes, ...] = (),
    ) -> list[NameRecord]:
        if lookup := self._waiting.pop(question, None):
            own = self._by_sender[lookup.sender]
            del own[question]
            if not own:
                del self._by_sender[lookup.sender]
            self._ended[question] = lookup
            self._ended.move_to_end(question)
            if len(self._ended) > MAX_ENDED:
                self._ended.popitem(last=False)
        else:
            lookup = self._ended[question]
        before, lookup.outcome = lookup.outcome, hash((result, frozenset(addresses)))
        if before == lookup.outcome:
            return []
        device, _, resolver, _, name, query_type = question
        answer = addresses, result, query_type, resolver
        return [NameRecord(lookup.at, NameKind.LOOKUP, device, name, *answer, lookup.mac)]
