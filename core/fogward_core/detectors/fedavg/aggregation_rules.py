"""The names of the rules by which FedAvg combines several nodes' updates into one.

The simplest rule is one function. It takes the updates, one in each row, and their weights, which
add up to 1, and returns the combined update. A subclass of `Rule` may also keep state between
rounds, or change local training. To add a rule, write it in `rules/` and give it a line in
`AggregationRule`. The settings, the command line and the aggregator then accept its name.

The command line reads the names as it starts, so numpy is loaded only when a rule runs.
"""

from enum import StrEnum
from typing import Self

from fogward_core.detectors.fedavg.rules.fedadam import FedAdam
from fogward_core.detectors.fedavg.rules.fedprox import FedProx
from fogward_core.detectors.fedavg.rules.krum import krum, multi_krum
from fogward_core.detectors.fedavg.rules.rule import FunctionRule, Mean, Rule, RuleFunction
from fogward_core.detectors.fedavg.rules.trimmed import Median, trimmed_mean
from fogward_core.errors import InputError

RuleLike = str | Rule | RuleFunction


class AggregationRule(StrEnum):
    """The registry of rules. A member is the rule's name, and its `rule` is the rule."""

    MEAN = "mean", Mean()
    TRIMMED = "trimmed", trimmed_mean
    MEDIAN = "median", Median()
    KRUM = "krum", krum
    MULTI_KRUM = "multi-krum", multi_krum
    FEDPROX = "fedprox", FedProx()
    FEDADAM = "fedadam", FedAdam()

    _rule: Rule

    def __new__(cls, name: str, *definition: Rule | RuleFunction) -> Self:
        member, (given,) = str.__new__(cls, name), definition
        rule = given if isinstance(given, Rule) else FunctionRule(given, name)
        member._value_, member._rule = name, rule
        return member

    @property
    def rule(self) -> Rule:
        return self._rule


DEFAULT_RULE = AggregationRule.TRIMMED


def as_rule(rule: RuleLike) -> Rule:
    """The `Rule` for a name, a function, or a `Rule` or its class. Raises InputError otherwise.

    >>> as_rule("multi-krum").name, as_rule(FedProx(mu=0.1)).name
    ('multi-krum', 'fedprox')
    """
    if isinstance(rule, Rule):
        return rule
    if isinstance(rule, type):
        if issubclass(rule, Rule):
            return rule()
    elif callable(rule):
        return FunctionRule(rule)
    elif isinstance(rule, str) and rule in list(AggregationRule):
        return AggregationRule(rule).rule
    raise InputError(
        f"{rule!r} is no aggregation rule: choose from {', '.join(AggregationRule)}, "
        "or give a function or a subclass of Rule"
    )
