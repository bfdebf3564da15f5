"""From a rule's name, built in or `FILE.py:NAME`, to the rule."""

from fogward_core.arrays import Floats, Tensors
from fogward_core.detectors.fedavg.aggregation_rules import RuleLike, as_rule
from fogward_core.detectors.fedavg.rules.rule import Rule
from fogward_core.errors import InputError
from fogward_lab.plugins.own_file import instance_of, is_own, load_own, own_code


def load_rule(rule: RuleLike) -> Rule:
    """As `as_rule`, and also a function, a `Rule` or its class, named as `FILE.py:NAME`."""
    if not (isinstance(rule, str) and is_own(rule)):
        return as_rule(rule)
    (file, found), name = load_own(rule), rule.rpartition(":")[2]
    if isinstance(found, type):
        found = instance_of(found, file) if issubclass(found, Rule) else None
    if not (isinstance(found, Rule) or callable(found)):
        raise InputError(
            f"{file} defines no rule called {name!r}: write a function of `updates` and "
            "`weights`, or a subclass of Rule from fogward_lab.federated"
        )
    return OwnRule(as_rule(found), name, file)


class OwnRule(Rule):
    """A researcher's rule, whose exceptions name the line of its file."""

    def __init__(self, rule: Rule, name: str, file: str) -> None:
        self._rule, self._name, self._file = rule, name, file
        self.max_times_median = rule.max_times_median

    @property
    def name(self) -> str:
        return self._name

    def proximal(self, radius: float) -> float:
        with own_code(f"the rule {self.name}", self._file):
            return float(self._rule.proximal(radius))

    def combine(self, updates: Floats, weights: Floats) -> Floats:
        with own_code(f"the rule {self.name}", self._file):
            return self._rule.combine(updates, weights)

    def step(self, update: Floats, state: Tensors, radius: float) -> Floats:
        with own_code(f"the rule {self.name}", self._file):
            return self._rule.step(update, state, radius)

    @property
    def needs_single_updates(self) -> bool:
        return self._rule.needs_single_updates

    @property
    def has_step(self) -> bool:
        return self._rule.has_step
