"""An upload: far more sent than usual, to an unusual destination."""

from fogward_core.base.kinds import Kind, Level
from fogward_core.base.text import byte_size
from fogward_core.behaviours.behaviour import Behaviour, Finding
from fogward_core.behaviours.signs import ReviewedContact

MIN_UPLOAD_BYTES = 2e7
MIN_EXCESS = 10  # times the most that it has sent to any destination of its profile in a period
MIN_SENT_RATIO = 5  # to what came back; a video call goes both ways


class Upload(Behaviour):
    """Finds a device that sends a great deal to a destination which has signs against it.

    A nightly backup goes to a destination of the profile, which has none.
    """

    kind = Kind.UPLOAD

    def review_contact(self, contact: ReviewedContact) -> Finding | None:
        calls = contact.contact
        if calls.sent < max(MIN_UPLOAD_BYTES, MIN_SENT_RATIO * calls.received):
            return None
        others = (each for each in contact.profile.usual() if each.destination != calls.destination)
        usual = max((each.burst for each in others), default=0.0)
        if calls.sent < MIN_EXCESS * usual or contact.level is None:
            return None
        # For a device that has never done such a thing, the size is a sign of its own.
        level = Level.ALERT if calls.new and not contact.is_shared else contact.level
        reason = (
            f"sent {byte_size(calls.sent)} to {contact.where}, where it usually sends "
            f"{byte_size(usual)} at a time at most{contact.contrast}"
        )
        return Finding(self.kind, level, reason, contact.peers, calls.name)
