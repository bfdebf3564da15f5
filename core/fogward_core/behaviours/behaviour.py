"""The interface of a behaviour, and the finding that it yields."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

from fogward_core.arrays import Array
from fogward_core.base.kinds import Kind, Level
from fogward_core.base.traffic_match import TrafficMatch
from fogward_core.behaviours.recent_flows import RecentFlows
from fogward_core.behaviours.signs import ReviewedContact
from fogward_core.devices.profile import Profile
from fogward_core.features.pipeline import FeatureBatch

MAX_PEERS = 8


@dataclass(frozen=True, slots=True)
class Finding:
    """One thing that a host was found to do."""

    kind: Kind
    level: Level
    reason: str  # follows the host's name, as in "tried 254 hosts on TCP port 23"
    peers: tuple[str, ...]  # the addresses and names concerned, at most MAX_PEERS
    destination: str | None = None  # that it is about; None if it is about many
    stops: tuple[TrafficMatch, ...] = ()  # what would stop it; empty if only a whole block does
    flows: RecentFlows | None = None  # of a loud finding: those that it rests on
    lookups: tuple[str, ...] = ()  # of a finding about DNS: examples of its names, the latest last


class Behaviour:
    """Something that a host can be found to do. A subclass overrides the methods that it needs.

    A loud behaviour must be stopped at once. It picks suspects from every batch by `suspects`,
    which is cheap, and is then shown each suspect's recent flows by `examine`.

    A quiet behaviour takes time to show. After every period of five minutes it is shown each
    contact that has something unusual about it, and each device's names.

    A behaviour keeps no state of its own. The flow memory and the profiles hold it, in bounded
    room, and their measures are the model's features too.
    """

    kind: ClassVar[Kind]
    follows_bursts: ClassVar[bool] = False  # if so, a burst is examined often from its start

    def suspects(self, batch: FeatureBatch) -> Array | None:
        """A weight for each report, or a mask. Its sender is examined once they add up to 1.

        Most batches have no suspect. Where `batch.peaks` shows that, return None at once.
        """
        return None

    def examine(self, flows: RecentFlows) -> Finding | None:
        return None

    def review_contact(self, contact: ReviewedContact) -> Finding | None:
        return None

    def review_names(self, profile: Profile) -> Iterator[Finding]:
        return iter(())


def loud_level(*, alert: bool, agreed: bool, beyond_rate: bool) -> Level:
    """The level of a loud finding. `agreed` is that it is enough for a sanction, and the model's
    verdicts say so too."""
    if agreed or beyond_rate:
        return Level.SANCTION
    return Level.ALERT if alert else Level.NOTE
