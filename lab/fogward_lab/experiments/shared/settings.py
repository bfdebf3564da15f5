"""How an experiment was asked for, and how its report says so."""

from collections.abc import Callable
from dataclasses import dataclass

_SMALL = "This is the small form, on very little data: its figures only show that it works."


@dataclass(frozen=True, slots=True)
class ExperimentSettings:
    """The options that every paper's experiment takes."""

    seeds: int
    small: bool
    tell: Callable[[str], None]  # hears of each learner as it is done

    def command(self, name: str) -> str:
        """The command that runs the experiment again."""
        return f"fogward experiment {name} --seeds {self.seeds}" + " --small" * self.small

    @property
    def notice(self) -> str:
        return _SMALL if self.small else ""
