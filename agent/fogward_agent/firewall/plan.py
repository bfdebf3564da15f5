"""What the kernel's rules should be, at one moment."""

from collections.abc import Sequence
from dataclasses import dataclass

from fogward_agent.site.lifelines import Lifeline
from fogward_core.response.sanctions import Standing


@dataclass(frozen=True, slots=True)
class FirewallPlan:
    enforce: bool  # if not, no packet may be dropped
    standing: Sequence[Standing]
    exempt: Sequence[str]  # networks whose packets are never dropped; they may overlap
    local: Sequence[str]
    lifelines: Sequence[Lifeline]
    track: bool  # conntrack is a source, and the kernel tracks only while a rule asks for it
