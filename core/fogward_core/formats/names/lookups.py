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


_Key = tuple[
    bytes, int, bytes, int, str, int
]  # a Question, or a plain tuple, which is quicker to make
_LOOKUP, _ANSWERED, _FAILED = NameKind.LOOKUP, LookupResult.ANSWERED, LookupResult.FAILED


@dataclass(slots=True)
class _Lookup:
    question: _Key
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
        self._waiting: OrderedDict[_Key, _Lookup] = OrderedDict()
        self._by_sender: dict[int | bytes, dict[_Key, _Lookup]] = {}
        self._ended: OrderedDict[_Key, _Lookup] = OrderedDict()
        self._asked = 0

    def __len__(self) -> int:
        return len(self._waiting) + len(self._ended)

    def ask(
        self, question: _Key, at: float, mac: int = UNKNOWN, spared: int = 0
    ) -> list[NameRecord]:
        """Notes a question. Returns the look-ups that failed by now, or had to make room.

        The latest `spared` questions go on waiting, for a log whose events are out of order.
        """
        failed = self.expire(at, spared)
        waiting = self._waiting.get(question)
        if (known := waiting or self._ended.get(question)) and abs(at - known.at) < REPEAT_SECONDS:
            known.expects_reply = True
            return failed
        if waiting:
            failed += self._end(waiting)
        device, _, _, _, name, _ = question
        if not name:
            return failed
        sender = device if mac == UNKNOWN else mac
        own = self._by_sender.setdefault(sender, {})
        own[question] = self._waiting[question] = _Lookup(question, at, mac, sender, self._asked)
        self._asked += 1
        if len(own) > MAX_WAITING_PER_DEVICE:
            failed += self._end(next(iter(own.values())))
        elif len(self._waiting) > MAX_WAITING:
            newest_first = list(reversed(self._waiting))
            for each in entries_to_evict(newest_first, self._sender_of, MAX_WAITING // 8):
                failed += self._end(self._waiting[each])
        return failed

    def answer(
        self, question: _Key, at: float, result: LookupResult, addresses: tuple[bytes, ...]
    ) -> list[NameRecord]:
        """The look-up that a reply ends, if it ends one."""
        lookup = self._waiting.get(question) or self._ended.get(question)
        if not (lookup and lookup.expects_reply and abs(at - lookup.at) < REPEAT_SECONDS):
            return []
        lookup.expects_reply = False
        return self._end(lookup, result, addresses if result is _ANSWERED else ())

    def expire(self, now: float, spared: int = 0) -> list[NameRecord]:
        """The look-ups that got no reply in time. A clock that steps back ends them too."""
        failed = []
        while self._waiting:
            lookup = next(iter(self._waiting.values()))
            if abs(now - lookup.at) < REPLY_TIMEOUT or self._asked - lookup.number <= spared:
                break
            failed += self._end(lookup)
        return failed

    def _sender_of(self, question: _Key) -> int | bytes:
        return self._waiting[question].sender

    def _end(
        self, lookup: _Lookup, result: LookupResult = _FAILED, addresses: tuple[bytes, ...] = ()
    ) -> list[NameRecord]:
        question, before = lookup.question, lookup.outcome
        if before is None:  # it was waiting
            own = self._by_sender[lookup.sender]
            del own[question], self._waiting[question]
            if not own:
                del self._by_sender[lookup.sender]
            self._ended[question] = lookup
            self._ended.move_to_end(question)
            if len(self._ended) > MAX_ENDED:
                self._ended.popitem(last=False)
        lookup.outcome = hash((result, frozenset(addresses)))
        if before == lookup.outcome:
            return []
        device, _, resolver, _, name, query_type = question
        at, mac = lookup.at, lookup.mac
        return [NameRecord(at, _LOOKUP, device, name, addresses, result, query_type, resolver, mac)]
