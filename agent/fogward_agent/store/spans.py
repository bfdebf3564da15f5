"""A set of labels, by the numbers that they got in the order of learning."""

import json

# Each is a first number and the one after the last. They ascend, and only a rollback makes a gap.
Spans = tuple[tuple[int, int], ...]


def extended(spans: Spans, start: int, end: int) -> Spans:
    if spans and spans[-1][1] == start:
        return *spans[:-1], (spans[-1][0], end)
    return *spans, (start, end)


def count_missing(spans: Spans, among: Spans) -> int:
    """How many of `spans` are not `among` the others."""
    shared = sum(
        max(min(end, other_end) - max(start, other_start), 0)
        for start, end in spans
        for other_start, other_end in among
    )
    return sum(end - start for start, end in spans) - shared


def spans_from(text: str) -> Spans:
    return tuple((int(start), int(end)) for start, end in json.loads(text))
