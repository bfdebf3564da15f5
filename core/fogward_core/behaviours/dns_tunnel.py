"""A DNS tunnel: many different long names under one domain."""

from collections.abc import Iterator

from fogward_core.base.kinds import Kind, Level
from fogward_core.behaviours.behaviour import Behaviour, Finding
from fogward_core.behaviours.reasons import describe_duration
from fogward_core.devices.profile import Profile

# Different names in six hours, and their characters before the domain, which are the data sent.
NOTE_FROM, ALERT_FROM = (8, 150), (20, 300)
# Questions for text and the like, which fetch data. An update check asks a few, for one name.
MIN_DATA_QUESTIONS, MIN_DATA_NAMES = 20, 2
# Where the device also calls the domain: a CDN's names are long, but not this long.
MIN_NAMES_IF_CALLED, MIN_MEAN_LENGTH_IF_CALLED = 100, 60


class DnsTunnel(Behaviour):
    """Finds a device that asks for many long names under a domain which it never calls.

    A CDN has many long names too, but they are looked up in order to be called. Questions to a
    reputation service are left out of the tally.
    """

    kind = Kind.DNS_TUNNEL

    def review_names(self, profile: Profile) -> Iterator[Finding]:
        for domain, tally in profile.names.subdomains.items():
            fetches = tally.data_questions >= MIN_DATA_QUESTIONS and tally.names >= MIN_DATA_NAMES
            if not fetches and (tally.names < NOTE_FROM[0] or tally.characters < NOTE_FROM[1]):
                continue
            is_long = tally.characters >= MIN_MEAN_LENGTH_IF_CALLED * tally.names
            is_called = any(destination == domain for destination, _ in profile.rows)
            if is_called and not (is_long and tally.names >= MIN_NAMES_IF_CALLED):
                continue
            is_much = tally.names >= ALERT_FROM[0] and tally.characters >= ALERT_FROM[1]
            lasted = describe_duration(tally.last - tally.first)
            reason = (
                f"looked up {tally.names:,} different names under {domain} in {lasted}, "
                f"such as {_shortened(tally.example)}"
            )
            if fetches:
                reason += f", and asked {tally.data_questions:,} times for text or other data"
            level = Level.ALERT if is_much or fetches else Level.NOTE
            latest = (each for each in profile.names.long_names if each.endswith(f".{domain}"))
            examples = tally.example, *latest
            yield Finding(self.kind, level, reason, (domain,), domain, lookups=examples)


def _shortened(name: str) -> str:
    return name if len(name) <= 70 else f"{name[:30]}...{name[-35:]}"
