"""The sources of a fleet's data, and running one trial for each seed on every core."""

import multiprocessing
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from fogward_lab.experiments.fleet.partitions import FleetData, partition_simulated

FIRST_SEED = 31  # settings were chosen on seeds from 1000

_Result = TypeVar("_Result")


@dataclass(frozen=True, slots=True)
class GeneratorTraffic:
    """A fleet's data from simulated sites, with the name of the prior that its nodes start from."""

    prior: str

    @property
    def title(self) -> str:
        return f"Generator traffic, from the {self.prior} prior"

    def partition(self, seed: int, nodes: int, outsiders: int = 0) -> FleetData:
        return partition_simulated(self.prior, seed, nodes, outsiders)


@dataclass(frozen=True, slots=True)
class NslKddTraffic:
    """A fleet's data from a file of NSL-KDD."""

    path: Path
    title: str = "NSL-KDD"

    def partition(self, seed: int, nodes: int, outsiders: int = 0) -> FleetData:
        # These need the extra `lab`.
        from fogward_lab.datasets.nsl_kdd import read_nsl_kdd
        from fogward_lab.experiments.fleet.nsl_kdd import partition_nsl_kdd

        return partition_nsl_kdd(read_nsl_kdd(self.path), seed, nodes, outsiders)


FleetTraffic = GeneratorTraffic | NslKddTraffic


def seeds_for(count: int) -> range:
    return range(FIRST_SEED, FIRST_SEED + count)


def for_each_seed(trial: Callable[[int], _Result], seeds: Sequence[int]) -> list[_Result]:
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        return list(pool.map(trial, seeds))
