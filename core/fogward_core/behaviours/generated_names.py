"""Generated names: many failed look-ups of unrelated domains."""

from collections.abc import Iterator

from fogward_core.base.kinds import Kind, Level
from fogward_core.behaviours.behaviour import MAX_PEERS, Behaviour, Finding
from fogward_core.behaviours.reasons import listed
from fogward_core.devices.profile import Profile

# Different domains that do not exist, in six hours. Typing errors and dead links make a handful.
NOTE_FROM, ALERT_FROM = 12, 25
# Of all its different names. A resolver that blocks advertisements denies about a fifth.
MIN_NOTE_SHARE, MIN_ALERT_SHARE = 0.1, 0.4


class GeneratedNames(Behaviour):
    """Finds a device that tries one made-up domain after another, in search of its controller.

    Only domains that anybody could register count, and each once. That leaves out the single words
    that a browser probes with, and names under a search suffix.
    """

    kind = Kind.GENERATED_NAMES

    def review_names(self, profile: Profile) -> Iterator[Finding]:
        names = profile.names
        count = names.missing_count
        share = count / max(count + names.found_count, 1)
        if count >= NOTE_FROM and share >= MIN_NOTE_SHARE:
            is_much = count >= ALERT_FROM and share >= MIN_ALERT_SHARE
            latest = tuple(reversed(names.missing))[:MAX_PEERS]
            reason = f"looked up {count:,} domains that do not exist, such as {listed(latest[:3])}"
            level = Level.ALERT if is_much else Level.NOTE
            yield Finding(self.kind, level, reason, latest, lookups=tuple(names.missing))
