"""A beacon: calls to one destination that keep coming, at any pace, answered or not."""

from fogward_core.base.kinds import Kind, Level
from fogward_core.behaviours.behaviour import Behaviour, Finding
from fogward_core.behaviours.reasons import describe_duration
from fogward_core.behaviours.signs import ReviewedContact

# Periods of five minutes with a call. Counting those, and not gaps, makes jitter useless.
MIN_PERIODS, MIN_PERIODS_IF_NEW = 8, 4
MAX_MEAN_GAP = 6 * 3600.0  # rarer calls are a daily check
MIN_RAPID_CALLS, MAX_RAPID_GAP = 200, 10.0  # as when somebody works through a backdoor


class Beacon(Behaviour):
    """Finds a device that keeps calling a destination which has signs against it.

    Every device calls its own cloud in this way, and retries when that is down. Such a destination
    was looked up and is in its profile, so it has no sign.
    """

    kind = Kind.BEACON

    def review_contact(self, contact: ReviewedContact) -> Finding | None:
        calls = contact.contact
        seconds = calls.last - calls.first
        is_rapid = calls.calls >= MIN_RAPID_CALLS and contact.gap <= MAX_RAPID_GAP
        is_lasting = calls.periods >= (MIN_PERIODS_IF_NEW if calls.new else MIN_PERIODS)
        if not (is_rapid or is_lasting) or contact.gap > MAX_MEAN_GAP:
            return None
        level = contact.level
        is_working = 2 * calls.answered > calls.calls  # else they are retries during an outage
        if level and not is_lasting:  # it may yet be a client's retries
            level = Level.NOTE
        if level is None and is_rapid and is_working and not calls.is_named:
            level = Level.NOTE
        if level is None:
            return None
        outcome = "" if calls.answered else ", without an answer"
        reason = (
            f"called {contact.where} every {describe_duration(contact.gap)} "
            f"for {describe_duration(seconds)}{outcome}{contact.contrast}"
        )
        return Finding(self.kind, level, reason, contact.peers, calls.name)
