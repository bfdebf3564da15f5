"""What the numbers on one topic's batches reveal about loss and repetition."""

from typing import NamedTuple

from cachetools import LRUCache

from fogward_proto.mqtt.codec import BatchNumber

MAX_STREAMS = 1024


class SequenceCheck(NamedTuple):
    """What a batch's number shows."""

    duplicate: bool = False
    gap: int = 0  # batches missing since the stream's previous one
    joined_late: int = 0  # batches before the first that this run of the agent saw


class SequenceTracker:
    """Finds lost and repeated batches by their numbers. MQTT keeps a topic's order."""

    def __init__(self) -> None:
        self._latest: LRUCache[int, int] = LRUCache(MAX_STREAMS)  # by stream

    def check(self, numbered: BatchNumber) -> SequenceCheck:
        stream, sequence = numbered
        latest = self._latest.get(stream)
        self._latest[stream] = max(sequence, latest or 0)
        if latest is None:
            return SequenceCheck(joined_late=sequence)
        if sequence <= latest:
            return SequenceCheck(duplicate=True)
        return SequenceCheck(gap=sequence - latest - 1)
