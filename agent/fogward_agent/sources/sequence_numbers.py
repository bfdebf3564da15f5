"""What the numbers on one topic's batches reveal about loss and repetition."""

from typing import NamedTuple

from fogward_proto.mqtt.codec import Numbered

MAX_STREAMS = 1024


class SequenceCheck(NamedTuple):
    duplicate: bool = False
    gap: int = 0  # batches missing since the stream's previous one
    joined_late: int = 0  # batches before the first that this run of the agent saw


class SequenceTracker:
    """Relies on MQTT keeping a topic's order: a number that does not rise is a repeat."""

    def __init__(self) -> None:
        self._latest: dict[int, int] = {}  # by stream, the longest silent first

    def place(self, numbered: Numbered) -> SequenceCheck:
        stream, sequence = numbered
        latest = self._latest.pop(stream, None)
        self._latest[stream] = max(sequence, latest or 0)
        if len(self._latest) > MAX_STREAMS:
            del self._latest[next(iter(self._latest))]
        if latest is None:
            return SequenceCheck(joined_late=sequence)
        return (
            SequenceCheck(duplicate=True)
            if sequence <= latest
            else SequenceCheck(gap=sequence - latest - 1)
        )
