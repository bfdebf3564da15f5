"""The bounded table in which one-way records meet their replies and their earlier slices."""

from collections import OrderedDict
from collections.abc import Iterator
from math import inf

from fogward_core.base.flows import FlowBatch
from fogward_core.formats.netflow.conversation import Conversation, ConversationKey, batch_of
from fogward_core.formats.netflow.records import End, OneWayRecord

PAIRING_TIMEOUT = 1.0
MAX_CONVERSATIONS = 32_768
_FIRST_SECONDS = 2.0  # of a recording, in which a packet may answer one from before it


class ConversationTable:
    """The open conversations. When it is full, it forgets the one that has been silent longest.

    No unreported record is lost by that.
    """

    def __init__(self) -> None:
        self._known: OrderedDict[ConversationKey, Conversation] = OrderedDict()
        self.unreported: OrderedDict[Conversation, float] = OrderedDict()  # and since when
        self._began = inf

    def __len__(self) -> int:
        return len(self._known)

    def add(self, exporter: str, record: OneWayRecord, now: float, observed: float) -> Conversation:
        if quoted := record.quoted:
            key, sender = _key_and_sender(exporter, quoted)
            if (conversation := self._known.get(key)) and conversation.continues_with(quoted):
                conversation.add_error(record, sender, observed)
                self.unreported.setdefault(conversation, now)
                return conversation
        key, sender = _key_and_sender(exporter, record)
        self._began = min(self._began, record.start)
        conversation = self._known.pop(key, None)
        if conversation is None or not conversation.continues_with(record):
            conversation = Conversation(key, record, record.start - self._began < _FIRST_SECONDS)
        self._known[key] = conversation
        if len(self._known) > MAX_CONVERSATIONS:
            self._known.popitem(last=False)
        conversation.add(record, sender, observed)
        self.unreported.setdefault(conversation, now)
        return conversation

    def due(self, now: float) -> Iterator[Conversation]:
        """Those that have been held long enough. A clock that steps back releases them too."""
        while self.unreported:
            conversation, since = next(iter(self.unreported.items()))
            if abs(now - since) < PAIRING_TIMEOUT and len(self.unreported) <= MAX_CONVERSATIONS:
                return
            del self.unreported[conversation]
            yield conversation

    def forget(self, conversation: Conversation) -> None:
        if self._known.get(conversation.key) is conversation:
            del self._known[conversation.key]


def _key_and_sender(exporter: str, record: OneWayRecord) -> tuple[ConversationKey, End]:
    sender, receiver = record.ends()
    return (exporter, record.protocol, min(sender, receiver), max(sender, receiver)), sender


class LivePairing:
    """Pairs live records. A flow is ready once it has both directions, or after a timeout."""

    def __init__(self) -> None:
        self._table = ConversationTable()
        self._paired: dict[Conversation, None] = {}

    def add(self, exporter: str, records: list[OneWayRecord], now: float, unix_time: float) -> None:
        """`now` is monotonic seconds, and `unix_time` becomes `observed`."""
        for record in records:
            conversation = self._table.add(exporter, record, now, unix_time)
            if conversation.paired:
                del self._table.unreported[conversation]
                self._paired[conversation] = None

    def take(self, now: float) -> FlowBatch:
        """The flows that are ready. An answer waits for its request, however long that takes.

        Alone, it would make a source either of a scan's target, or of the victim of forged answers.
        """
        unpaired = [each for each in self._table.due(now) if not each.only_an_answer]
        ready, self._paired = [*unpaired, *self._paired], {}
        return batch_of([each.report() for each in ready])
