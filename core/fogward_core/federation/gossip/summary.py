"""The one message in which a node's learning travels."""

from dataclasses import dataclass
from typing import NamedTuple

from fogward_core.arrays import Tensors


class Version(NamedTuple):
    """Orders one origin's summaries. The incarnation rises when the origin has lost its count."""

    incarnation: int
    counter: int


Digest = dict[str, Version]


@dataclass(frozen=True, slots=True, eq=False)
class Summary:
    """What one origin has learned, at one version."""

    origin: str
    version: Version
    basis: str  # the detector and feature version; summaries add up only within one basis
    tensors: Tensors
    sealed: bytes = b""  # the origin's signed form of all the above, relayed untouched
