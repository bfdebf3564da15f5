"""Changes of habit that are too quiet for the model to flag, and still worth an alert."""

from fogward_core.arrays import Mask
from fogward_core.features.pipeline import Described

LEAST_ACQUAINTANCE = 4
SINGLE_PURPOSE_PEERS = 15  # a phone has new peers all day
REGULAR = 0.8
TIMES_THE_USUAL, LEAST_UPLOAD = 20, 2e7


def departures(described: Described) -> Mask:
    """A settled device beacons, or uploads in bulk, to a server that no device here has used."""
    unknown = (described["new_peer"] == 1) & (described["peer_friends"] == 0)
    unknown &= (described["to_local"] == 0) & (described["to_group"] == 0)
    settled = described["acquaintance"] >= LEAST_ACQUAINTANCE
    settled &= described["usual_peers"] <= SINGLE_PURPOSE_PEERS
    beacon = (described["regularity"] >= REGULAR) & (described["repeats_failed"] < 2)
    upload = described["repeats_sent"] >= LEAST_UPLOAD
    upload &= described["excess_sent"] >= TIMES_THE_USUAL
    departed: Mask = unknown & settled & ~described.as_usual & (beacon | upload)
    return departed
