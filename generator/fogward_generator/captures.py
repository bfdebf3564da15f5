"""Real flow logs as scripts for a fleet. Their truth is unknown, so they bring no labels."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from fogward_core.base.addresses import words
from fogward_core.base.clock import TrafficClock
from fogward_core.base.flows import FlowBatch, Phase
from fogward_core.base.hashing import hash_combine
from fogward_generator.script import UNKNOWN_KIND, Episodes, TrafficScript

MAX_PAUSE = 600.0  # of traffic time; the records keep their own stamps


def capture_episodes(
    batches: Iterable[FlowBatch], nodes: int, seconds: float | None, salt: int
) -> Episodes:
    """Turns batches of real flows into episodes, in which all flows of a source go to one node.

    `salt` changes the ids, so that agents take a second replay's flows for new ones.
    """
    clock, previous, end = TrafficClock(), None, 0.0
    for flows in batches:
        _, times = clock.advance(flows.observed)
        pauses = np.diff(times, prepend=times[0] if previous is None else previous)
        due = end + np.minimum(pauses, MAX_PAUSE).cumsum()
        previous, end, size = times[-1], float(due[-1]), len(flows)
        script = TrafficScript(
            replace(flows, id=flows.id ^ np.uint64(salt)),
            due,
            kind=np.full(size, UNKNOWN_KIND, np.uint8),
            last=flows.phase == Phase.END,
            unseen=np.zeros(size, bool),
            label_due=np.full(size, np.inf),
        )
        home = hash_combine(*words(flows.src).T) % np.uint64(nodes)
        in_time = due <= (seconds or np.inf)
        yield min(end, seconds or end), [script[in_time & (home == n)] for n in range(nodes)]
        if not in_time.all():
            return
