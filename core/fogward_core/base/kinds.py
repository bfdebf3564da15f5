"""The kinds of finding, and the three levels of response to one."""

from enum import IntEnum, StrEnum


class Kind(StrEnum):
    """What a host was found to do. All kinds but `refused` and `listed` are in `behaviours/`."""

    SCAN = "scan"
    FLOOD = "flood"
    GUESSING = "guessing"
    SPAM = "spam"
    FORGERY = "forgery"
    BEACON = "beacon"
    LONG_CONNECTION = "long-connection"
    DNS_TUNNEL = "dns-tunnel"
    GENERATED_NAMES = "generated-names"
    UPLOAD = "upload"
    NEW_DESTINATION = "new-destination"
    REFUSED = "refused"
    LISTED = "listed"
    LEARNED = "learned"


LOUD = frozenset({Kind.SCAN, Kind.FLOOD, Kind.GUESSING, Kind.SPAM, Kind.FORGERY})
ABOUT_NAMES = frozenset({Kind.DNS_TUNNEL, Kind.GENERATED_NAMES})  # and not about flows


class Level(IntEnum):
    """How a node responds to a finding."""

    NOTE = 0  # listed when somebody looks, and never pushed
    ALERT = 1  # an event and a metric
    SANCTION = 2  # packets are dropped
