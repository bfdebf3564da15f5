"""A new destination: a settled device keeps using one that is not in its profile."""

from fogward_core.base.kinds import Kind, Level
from fogward_core.base.text import counted
from fogward_core.behaviours.behaviour import Behaviour, Finding
from fogward_core.behaviours.reasons import describe_duration
from fogward_core.behaviours.signs import ReviewedContact


class NewDestination(Behaviour):
    """Finds a lasting contact that is new to a settled device, whatever its calls look like."""

    kind = Kind.NEW_DESTINATION

    def review_contact(self, contact: ReviewedContact) -> Finding | None:
        calls = contact.contact
        if not (calls.new and calls.is_lasting):
            return None
        seconds = max(calls.last - calls.first, calls.longest)
        reason = (
            f"began to use {contact.where}, with {counted(calls.calls, 'connection')} "
            f"in {describe_duration(seconds)}{contact.contrast}"
        )
        return Finding(self.kind, contact.level or Level.NOTE, reason, contact.peers, calls.name)
