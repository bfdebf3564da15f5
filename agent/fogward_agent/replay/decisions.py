"""What a replayed node did: sanctions and notices under one name."""

from dataclasses import dataclass
from typing import Literal, Self

from fogward_core.base.notices import Notice
from fogward_core.base.verdicts import Action
from fogward_core.devices.hosts import Suspect, identify
from fogward_core.devices.site import Site
from fogward_core.response.sanctions import SanctionEvent

Kind = Literal["drift", "alert", "rate_limit", "block"]
KINDS: tuple[Kind, ...] = ("drift", "alert", "rate_limit", "block")  # the mildest first
SANCTIONS: tuple[Kind, ...] = ("rate_limit", "block")


@dataclass(frozen=True, slots=True)
class ReplayDecision:
    kind: Kind
    suspect: Suspect | None  # a drift is about many
    at: float  # Unix seconds
    seconds: float  # 0 for a notice
    reason: str
    json: dict[str, str | float | None]  # as the agent would have published it

    @classmethod
    def of_sanction(cls, event: SanctionEvent, site: Site) -> Self:
        sanction = event.sanction
        kind: Kind = "block" if sanction.action is Action.BLOCK else "rate_limit"
        suspect = identify(sanction.host, site)
        return cls(kind, suspect, sanction.at, sanction.seconds, sanction.reason, event.as_json())

    @classmethod
    def of_notice(cls, notice: Notice, site: Site) -> Self:
        suspect = identify(notice.host, site) if notice.host else None
        return cls(notice.kind, suspect, notice.at, 0.0, notice.reason, notice.as_json())
