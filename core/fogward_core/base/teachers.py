"""The sources of labels, called teachers, and how much each one's label weighs."""

from dataclasses import dataclass
from enum import IntEnum


class Teacher(IntEnum):
    """A source of labels. A label gives way to one from a higher teacher. It is stored by name."""

    QUIET = 0
    SURICATA = 1
    DECOY = 2
    FEEDBACK = 3
    OPERATOR = 4


# Signatures misfire, a decoy sees one flow of an attack, and nobody looks at a quiet period.
WEIGHTS = {Teacher.QUIET: 0.5, Teacher.SURICATA: 0.3, Teacher.DECOY: 0.5, Teacher.FEEDBACK: 1.0}

# An order is shared among its flows. It outweighs all that other teachers and peers can add up to.
ORDER_WEIGHT = 1500.0
MAX_FLOW_WEIGHT = 150.0

_CORRECTIONS = "operator@"


@dataclass(frozen=True, slots=True)
class UntrustedLabel:
    """A sensor's claim that the flow with this five-tuple and time is an attack.

    Its two ends may be in either order, unless it is `one_way`.
    """

    teacher: Teacher
    src: str
    dst: str
    src_port: int
    dst_port: int
    protocol: int
    at: float  # Unix seconds
    age: float = 0.0  # the flow was under way at some time in so many seconds up to `at`
    one_way: bool = False  # it blames `src`, and a label blames whoever opened the flow


def corrections_origin(node: str) -> str:
    """The name under which what operators taught a node travels. No node's name has an @."""
    return _CORRECTIONS + node


def is_corrections(origin: str) -> bool:
    return origin.startswith(_CORRECTIONS)
