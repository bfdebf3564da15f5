"""An experiment's settings, which are also the keys of its TOML file."""

import difflib
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Final, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from fogward_core.detectors.fedavg.rules.rule import Rule
from fogward_core.errors import InputError
from fogward_lab.datasets.options import ONLY_FOR
from fogward_lab.federated import NumpyDetector, TorchDetector

MAX_POINTS = 256
MAX_NODES = 500
DEFAULT_NODES = 8
BASELINES: Final = "alone", "central", "best_central"

Baseline = Literal["alone", "central", "best_central"]
Count = Annotated[int, Field(strict=True)]
Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]


class NamedObject(str):
    """The name of a detector or a rule that Python code gave, with that object itself."""

    value: Any

    def __repr__(self) -> str:
        return f"<{self} at {id(self.value):#x}>"  # two may have the same name


def object_of(name: str) -> Any:
    """The object that a name carries, or else the name."""
    return name.value if isinstance(name, NamedObject) else name


def _named(value: Any, taken: Sequence[object] = ()) -> Any:
    """An object with its name, which is numbered if that is `taken`. Other values stay."""
    if not (callable(value) or isinstance(value, Rule | NumpyDetector | TorchDetector)):
        return value
    plain = value.name if isinstance(value, Rule) else type(value).__name__
    plain = getattr(value, "__name__", plain)
    name = NamedObject(f"{plain}-{len(taken) + 1}" if plain in taken else plain)
    name.value = value
    return name


class Experiment(BaseModel):
    """What to federate, on which data, in which fleet and under which faults.

    From Python, `detector` may also be a class or an instance, and `rule` a function or a `Rule`.

    `sweep` gives keys a list of values each, and every combination is run:

    >>> experiment = Experiment(detector="svm", dataset="generator", sweep={"nodes": [4, 8]})
    >>> [(swept, point.nodes) for swept, point in experiment.points()]
    [({'nodes': 4}, 4), ({'nodes': 8}, 8)]
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    detector: str = Field(
        "pooled", description="A gateway's detector, such as `pooled` or `svm`, or `FILE.py:CLASS`."
    )

    dataset: str | None = Field(
        None, description="The kind of data set, as for `fogward evaluate`, such as `csv`."
    )
    train: tuple[Path, ...] = Field((), description="The files or folders to deal to the nodes.")
    test: tuple[Path, ...] = Field(
        (), description="The files to score on; without them, a fifth of the rows is set aside."
    )
    captures: dict[str, tuple[Path, ...]] = Field(
        {},
        description="In place of `dataset` and `train`: each node's name with its labelled flow "
        "logs, which it meets in their order of time and whose last fifth is the test.",
    )
    label: str = Field("label", description="For `csv`: the column of labels.")
    benign: tuple[str, ...] = Field((), description="For `csv`: the labels that are no attack.")
    keep: tuple[str, ...] = Field(
        (), description="For `csv`: columns to use although their names suggest a leak."
    )
    drop: tuple[str, ...] = Field((), description="Columns to leave out.")
    classes: tuple[str, ...] = Field(
        (), description="The attack families to keep beside the benign rows; by default all."
    )
    local: tuple[str, ...] = Field(
        (), description="For flow logs: the site's networks; by default the private ranges."
    )
    sample: Number = Field(1.0, gt=0, le=1, description="The share of each file's rows to read.")

    nodes: Count | None = Field(
        None,
        ge=1,
        le=MAX_NODES,
        description=f"How many nodes there are, liars included; by default {DEFAULT_NODES}, or one "
        "for each entry of `captures` or each value of the partition's column.",
    )
    partition: str = Field(
        "even",
        description="How rows are dealt: `even`, `family` (each node meets other attacks), "
        "`dirichlet:ALPHA` (smaller is more uneven) or `column:NAME` (equal values together).",
    )
    topology: Literal["gossip", "server", "tiers"] = Field(
        "gossip",
        description="How nodes share: by `gossip`, through one `server`, or through `tiers` of "
        "fog nodes under one root.",
    )
    fog_nodes: Count = Field(
        2, ge=1, le=MAX_NODES, description="For `tiers`: the aggregators under the root."
    )
    rule: str | None = Field(
        None,
        description="How parameters are averaged: a built-in rule such as `mean`, or "
        "`FILE.py:NAME`; by default as on a gateway.",
    )
    adapt: bool = Field(
        False,
        description="Under a server: whether each node adapts the shared model to its own labels "
        "before it decides, as a gateway does and as gossip always does.",
    )
    prior: bool = Field(
        True,
        description="On a gateway's own features (flow logs and `generator`): whether nodes start "
        "from the starter prior, on whose flows a server also tests updates.",
    )
    rounds: Count = Field(
        16, ge=1, le=10_000, description="How many rounds run; in each, a node trains once."
    )
    arrival_rounds: Count | None = Field(
        None,
        ge=1,
        description="Over how many of the first rounds a node's rows arrive, by default half; "
        "with 1 it trains on its whole partition, and otherwise on a gateway's small buffer.",
    )

    label_share: Number = Field(1.0, gt=0, le=1, description="The share of rows that get a label.")
    label_delay: Count = Field(
        0, ge=0, description="How many rounds after its row a label arrives."
    )
    drift: Literal["none", "families", "rotation"] = Field(
        "none",
        description="How traffic changes while rows arrive: with `families` a node meets its "
        "attack families one after another, and with `rotation` it gets its neighbour's traffic "
        "from half-way.",
    )
    loss: Number = Field(0.0, ge=0, le=1, description="The share of messages that are lost.")
    churn: Number = Field(
        0.0, ge=0, le=1, description="Each node's chance of being cut off for a round."
    )
    liars: Count = Field(0, ge=0, description="How many of the nodes lie; they are the last ones.")
    lie: str = Field(
        "flipped",
        description="What liars do: `flipped`, `benign`, `attack`, `scaled`, `noise` or `hidden`; "
        "or, adapting to the test, `tuned-hidden`, `tuned-attack`, `disguised` or `little`.",
    )

    seed: Count = Field(0, ge=0, lt=2**31, description="The first seed.")
    seeds: Count = Field(1, ge=1, le=100, description="How many seeds run, from `seed` on.")
    baselines: tuple[Baseline, ...] = Field(
        BASELINES, description="What runs beside the fleet; leave some out to save time."
    )
    curve_rows: Count = Field(
        2000,
        ge=0,
        description="On how many test rows the curves by round are scored, at up to 16 nodes and "
        "40 rounds; the final figures use every row and node.",
    )
    sweep: dict[str, list[Any]] = Field(
        {},
        description="A list of values for any other key; every combination runs, "
        f"up to {MAX_POINTS}.",
    )

    @classmethod
    def of(cls, settings: Mapping[str, object]) -> Self:
        """As the constructor, but a fault is an InputError that names the key."""
        try:
            return cls.model_validate(settings)
        except ValidationError as error:
            raise InputError("; ".join(map(_in_words, error.errors()))) from None

    def points(self) -> list[tuple[dict[str, Any], Self]]:
        """Each combination of the sweep: its values, and the experiment that has them."""
        if not self.sweep:
            return [({}, self)]
        fixed = {key: getattr(self, key) for key in self.model_fields_set - {"sweep"}}
        combinations = itertools.product(*self.sweep.values())
        swept = [dict(zip(self.sweep, values, strict=True)) for values in combinations]
        return [(each, self.of(fixed | each)) for each in swept]

    @property
    def all_seeds(self) -> range:
        return range(self.seed, self.seed + self.seeds)

    @property
    def column(self) -> str | None:
        """The column by which rows are dealt, if any."""
        kind, _, name = self.partition.partition(":")
        return name if kind == "column" else None

    @property
    def batches(self) -> int:
        """In how many rounds rows arrive."""
        return self.arrival_rounds or math.ceil(self.rounds / 2)

    @field_validator("detector", "rule", mode="wrap")
    @classmethod
    def _name_or_object(cls, value: object, as_text: Callable[[object], object]) -> object:
        return named if isinstance(named := _named(value), NamedObject) else as_text(value)

    @field_validator("sweep")
    @classmethod
    def _objects_by_name(cls, sweep: dict[str, list[Any]]) -> dict[str, list[Any]]:
        named: dict[str, list[Any]] = {key: [] for key in sweep}
        for key, values in sweep.items():
            for value in values:
                named[key].append(_named(value, taken=named[key]))
        return named

    @field_validator("train", "test", "benign", "keep", "drop", "classes", "local", mode="before")
    @classmethod
    def _one_as_list(cls, value: object) -> object:
        values = [value] if isinstance(value, str | Path | int) else value
        if not isinstance(values, list | tuple):
            return values
        return [str(each) if isinstance(each, int) else each for each in values]  # the label 0

    @field_validator("captures", mode="before")
    @classmethod
    def _named_lists(cls, value: object) -> object:
        if isinstance(value, list | tuple):
            value = {f"node-{number}": files for number, files in enumerate(value)}
        if isinstance(value, dict):
            return {name: cls._one_as_list(files) for name, files in value.items()}
        return value

    @field_validator("partition")
    @classmethod
    def _known_partition(cls, partition: str) -> str:
        kind, _, argument = partition.partition(":")
        if kind == "dirichlet":
            try:
                alpha = float(argument)
            except ValueError:
                alpha = math.nan
            if not 0 < alpha <= 1e9:
                raise ValueError("dirichlet takes a number above 0, as in dirichlet:0.5")
        elif partition not in ("even", "family") and not (kind == "column" and argument):
            raise ValueError("choose from even, family, dirichlet:ALPHA and column:NAME")
        return partition

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.sweep:
            self._check_sweep()
        elif problem := self._problem():
            raise ValueError(problem)
        return self

    def _check_sweep(self) -> None:
        for key, values in self.sweep.items():
            if key == "sweep" or key not in type(self).model_fields:
                raise ValueError(f"sweep: {_unknown(key)}")
            if not values:
                raise ValueError(f"sweep: {key} needs at least one value")
        if (count := math.prod(map(len, self.sweep.values()))) > MAX_POINTS:
            raise ValueError(f"the sweep has {count:,} combinations, and the most is {MAX_POINTS}")
        try:
            self.points()
        except InputError as error:
            raise ValueError(str(error)) from None

    def _problem(self) -> str | None:
        if not self.captures and not self.dataset:
            return "give `dataset` with its files in `train`, or else `captures`"
        for key, dataset in ONLY_FOR.items():
            is_set = getattr(self, key) != type(self).model_fields[key].default
            if is_set and (self.dataset or "flows") != dataset:
                return f"{key} is only for the dataset {dataset}"
        if self.captures:
            if self.train or self.dataset not in (None, "flows") or self.partition != "even":
                return "`captures` takes the place of `dataset`, `train` and `partition`"
            if lacking := [name for name, files in self.captures.items() if not (name and files)]:
                return f"captures: the node {lacking[0]!r} needs a name and a file"
            if self.nodes not in (None, len(self.captures)):
                return f"nodes is {self.nodes}, and `captures` names {len(self.captures)}"
        if self.liars >= (nodes := self.nodes or len(self.captures) or MAX_NODES):
            return f"liars is {self.liars}, which leaves none of {nodes} nodes honest"
        if self.batches > self.rounds:
            return f"arrival_rounds is {self.batches}, and there are only {self.rounds} rounds"
        if self.label_delay >= self.rounds:
            return f"with that label_delay, no label arrives within {self.rounds} rounds"
        if self.drift != "none" and self.batches == 1:
            return "drift needs rows that arrive over 2 rounds or more; raise arrival_rounds"
        return None


def _unknown(key: str) -> str:
    close = difflib.get_close_matches(key, Experiment.model_fields.keys() - {key}, 1)
    return f"no key is called {key!r}" + (f"; did you mean {close[0]}?" if close else "")


def _in_words(error: Mapping[str, Any]) -> str:
    key = ".".join(map(str, error["loc"]))
    if error["type"] == "extra_forbidden":
        return _unknown(key)
    problem: str = error["msg"].removeprefix("Value error, ").removeprefix("Input ")
    return f"{key}: {problem}" if key else problem
