"""The file notifications.json: what has yet to be sent, and what need not be said again."""

from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct, field

from fogward_agent.notify.news import News
from fogward_agent.notify.outages import Outage
from fogward_agent.notify.repeats import ToldSanction
from fogward_agent.store.json_file import JsonFile, VersionedJson

MAX_WAITING = 200


class Backlog(Struct, kw_only=True):
    """The news that one endpoint has yet to get. When it is full, the least is only counted."""

    waiting: dict[str, News] = field(default_factory=dict)  # by key, the oldest first
    omitted: int = 0

    def add(self, news: News) -> None:
        self.waiting.pop(news.key, None)
        self.waiting[news.key] = news
        if len(self.waiting) > MAX_WAITING:
            del self.waiting[min(self.waiting, key=lambda key: self.waiting[key].priority)]
            self.omitted += 1

    def copied(self) -> "Backlog":
        return Backlog(waiting=dict(self.waiting), omitted=self.omitted)

    def remove(self, sent: "Backlog") -> None:
        """Takes out what an earlier copy held, and keeps what has come since."""
        self.waiting = {
            key: news for key, news in self.waiting.items() if sent.waiting.get(key) is not news
        }
        self.omitted -= sent.omitted


class NotifyOutbox(VersionedJson, kw_only=True):
    """The content of notifications.json. An endpoint is known in it only by its fingerprint."""

    running: bool = False  # still set at a start if the last run did not stop in order
    backlogs: dict[str, Backlog] = field(default_factory=lambda: {"": Backlog()})
    sanctions: dict[str, ToldSanction] = field(default_factory=dict)
    outages: dict[str, Outage] = field(default_factory=dict)

    def assign(self, fingerprints: Iterable[str]) -> None:
        """Keeps one backlog for each endpoint.

        A new endpoint inherits from one that has gone, since it may be the same with a typo mended.
        """
        wanted = list(fingerprints)
        gone = [backlog for key, backlog in self.backlogs.items() if key not in wanted]
        inherited = max(gone, key=lambda each: len(each.waiting), default=Backlog())
        self.backlogs = {key: self.backlogs.get(key) or inherited.copied() for key in wanted}


def outbox_file(state_dir: Path) -> JsonFile[NotifyOutbox]:
    without = "Notifications that were waiting are not sent; `fogward history` has their events"
    return JsonFile(state_dir / "notifications.json", NotifyOutbox, without)
