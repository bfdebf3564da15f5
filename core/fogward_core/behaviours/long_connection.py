"""A long connection: hours of a trickle to one destination."""

from fogward_core.base.kinds import Kind
from fogward_core.base.text import byte_size
from fogward_core.behaviours.behaviour import Behaviour, Finding
from fogward_core.behaviours.reasons import describe_duration
from fogward_core.behaviours.signs import ReviewedContact

MIN_SECONDS, MIN_SECONDS_IF_NEW = 3600.0, 900.0


class LongConnection(Behaviour):
    """Finds a device that holds a quiet connection to a destination which has signs against it.

    That is how a bot waits for orders, and how a miner talks to its pool.
    """

    kind = Kind.LONG_CONNECTION

    def review_contact(self, contact: ReviewedContact) -> Finding | None:
        calls = contact.contact
        if calls.longest < (MIN_SECONDS_IF_NEW if calls.new else MIN_SECONDS) or not calls.answered:
            return None
        if calls.is_stream or contact.level is None:
            return None
        reason = (
            f"held a connection to {contact.where} for {describe_duration(calls.longest)}, "
            f"with {byte_size(calls.sent + calls.received)} in all{contact.contrast}"
        )
        return Finding(self.kind, contact.level, reason, contact.peers, calls.name)
