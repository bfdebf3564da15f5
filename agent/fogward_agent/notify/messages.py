"""Words the news for a person: one device in full, or several as a digest."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple
from urllib.parse import quote

from fogward_agent.notify.advice import ADVICE, Advice
from fogward_agent.notify.news import MAX_TEXT, News, Priority
from fogward_agent.notify.plain_text import plain_text
from fogward_core.base.kinds import Kind
from fogward_core.base.macs import is_mac
from fogward_core.base.text import counted
from fogward_core.base.vendors import vendor_of
from fogward_core.behaviours.reasons import describe_duration

MAX_DIGEST_BYTES = 3000  # ntfy and Telegram take about 4,000
MAX_DETAILED, MAX_FURTHER_FINDINGS = 5, 3
MAX_NAME, MAX_DIGEST_REASON = 48, 120

_NEW_DEVICE = Advice(
    "New device",
    "It has not been seen on this network before.",
    "If you know it, give it a name. If not, block it and change the Wi-Fi password.",
)
_OUTSIDE_ACTION = (
    "Nothing, unless the host is yours. Such attempts are routine on the internet, so you will "
    "hear of this kind once a day at most."
)
_AGENT_TITLES = {
    "outage": "Fogward cannot fully guard {}",
    "recovery": "Fogward is guarding {} again",
    "restart": "Fogward on {} stopped unexpectedly, and has started again",
}
_ABOUT_LOCKS = {
    Priority.LOCKED: "Settled for a week, and now locked by the setting lock_settled",
    Priority.LOCK_SUGGESTED: "Settled for a week, so Fogward suggests a lock",
}
_COUNTED_AS = {
    Priority.SANCTION: ("device", "sanctioned"),
    Priority.ALERT: ("device", "with an alert"),
    Priority.NEW_DEVICE: ("new device", ""),
    Priority.OUTSIDE_HOST: ("outside host", "sanctioned"),
    Priority.LOCKED: ("device", "locked"),
    Priority.LOCK_SUGGESTED: ("device", "ready to be locked"),
}


class Notification(NamedTuple):
    """One message, in plain text."""

    title: str
    body: str
    type: Literal["info", "success", "warning", "failure"]  # Apprise's, for a colour or an icon


@dataclass(frozen=True, slots=True)
class Composer:
    """Writes the messages of one gateway. All outside text passes through `plain_text`."""

    node: str
    console_url: str | None = None
    firewall_fails: bool = False  # when the message is sent
    locks_fail: bool = False
    lists_fail: bool = False

    def test(self) -> Notification:
        lines = [f"This is a test. Fogward on {self.node} will send its notifications here."]
        lines += [f"The console: {self.console_url}/"] if self.console_url else []
        return Notification(f"Test from Fogward on {self.node}", "\n".join(lines), "info")

    def compose(self, news: Iterable[News], omitted: int = 0) -> Notification:
        """`omitted` counts further news that is no longer held."""
        news = sorted(news, key=_worst_first)
        locks = [each for each in news if each.priority <= Priority.LOCKED]
        if len(locks) == len(news):
            title = f"{', '.join(_counts(locks, omitted))} at {self.node}"
            return Notification(title, "\n".join(self._about_locks(locks)), "info")
        subjects: dict[str, list[News]] = {}
        for each in news[: len(news) - len(locks)]:
            subjects.setdefault(each.subject, []).append(each)
        groups = list(subjects.values())
        worst = groups[0][0]
        if len(groups) > 1 or omitted:
            title, lines = self._digest(groups, omitted)
        elif worst.priority is Priority.AGENT:
            title, lines = self._agent_title(worst), list(self._about_agent(worst))
        else:
            title = f"{_advice(worst).title}: {_short_name(worst)} at {self.node}"
            lines = list(self._about_host(groups[0]))
            if worst.priority is Priority.OUTSIDE_HOST:
                title = f"Outside host sanctioned ({worst.kind}): {worst.host} at {self.node}"
        if locks:  # in few words, as they must not crowd out what matters more
            lines += ["", f"Also: {', '.join(_counts(locks))}. See sudo fogward lock"]
        return Notification(title, "\n".join(lines), _type(worst))

    def _about_locks(self, news: Sequence[News]) -> Iterator[str]:
        for priority, text in _ABOUT_LOCKS.items():
            if devices := [each for each in news if each.priority is priority]:
                yield _listed(devices, MAX_DIGEST_BYTES // 3, text)
        yield "A locked device may open only what its profile has, so malware cannot call home."
        if not news[-1].enforced:
            yield "In observe mode a lock only reports, and nothing is dropped."
        yield ""
        if self.console_url:
            yield self._link(news[0]) if len(news) == 1 else f"{self.console_url}/"
            return
        device = news[0].subject if len(news) == 1 else "DEVICE"
        yield "On the gateway, to read a profile:"
        yield f"sudo fogward profile {device}"
        if news[-1].priority is Priority.LOCK_SUGGESTED:
            yield from ("To lock the device:", f"sudo fogward lock {device}")
        if news[0].priority is Priority.LOCKED:
            yield from ("To lift a lock:", f"sudo fogward unlock {device}")

    def _about_host(self, group: Sequence[News]) -> Iterator[str]:
        worst, *others = group
        advice, is_outside = _advice(worst), worst.priority is Priority.OUTSIDE_HOST
        yield f"{'Outside host' if is_outside else 'Device'}: {_full_name(worst)}, at {self.node}"
        yield f"What it did: {plain_text(worst.reason, MAX_TEXT)} ({_local_time(worst.time)})."
        # The alert that led up to a sanction says nothing more.
        others = [each for each in others if each.kind != worst.kind or not worst.effect]
        for each in others[:MAX_FURTHER_FINDINGS]:
            yield f"Also: {plain_text(each.reason, MAX_DIGEST_REASON)}."
        if rest := others[MAX_FURTHER_FINDINGS:]:
            yield f"Also: {counted(len(rest), 'more finding')}."
        yield f"What Fogward did: {self._response(worst)}."
        if worst.repeats:
            whose = "of outside hosts " if is_outside else ""
            more = counted(worst.repeats, "more sanction")
            yield f"Since the last such message, there were {more} {whose}of this kind."
        yield ""
        yield f"What to do: {_OUTSIDE_ACTION if is_outside else advice.action}"
        if not is_outside:
            yield f"Why: {advice.meaning}"
        yield ""
        yield from [self._link(worst)] if self.console_url else _commands(worst)

    def _response(self, news: News) -> str:
        if news.kind == Kind.REFUSED and not news.effect:
            if not news.enforced:
                return "nothing was dropped, as a lock only reports in observe mode"
            if self.firewall_fails or self.locks_fail:
                return "the firewall does not have the device's lock, so the call may have passed"
            return "dropped the call, as the device is locked"
        if news.kind == Kind.LISTED and not news.effect:
            if not news.enforced:
                return "nothing was dropped, as it is in observe mode"
            if self.lists_fail:
                return "the firewall does not have the listed destinations, so its calls may pass"
            return "drops its calls to that destination, and lets its other traffic pass"
        if not news.effect:
            return "only reported it, so nothing was dropped"
        action, _, stopped = news.effect.partition(": ")
        action = action.replace("blocked whole", "blocked all its traffic")
        action = action.replace("rate-limited", "slowed its traffic").replace(", and", " and")
        done = f"{action} its traffic to {stopped}" if stopped else action
        done += f" for {describe_duration(news.seconds)}"
        if not news.enforced:
            return f"nothing was dropped, as it is in observe mode. It would have {done}"
        if self.firewall_fails:
            return f"the firewall failed, so the traffic may still pass. It should have {done}"
        return f"{done}, until {_local_time(news.time + news.seconds)}"

    def _link(self, news: News) -> str:
        return f"{self.console_url}/device/{quote(self.node)}/{quote(news.subject, safe='')}"

    def _agent_title(self, news: News) -> str:
        return _AGENT_TITLES.get(news.kind or "", "Fogward on {}").format(self.node)

    def _about_agent(self, news: News) -> Iterator[str]:
        yield self._agent_sentence(news)
        if news.kind != "recovery":
            yield ""
            yield "What to do: on the gateway, look for the cause with these commands."
            yield "sudo fogward status"
            yield "sudo journalctl -u fogward -n 50"
        if self.console_url:
            yield ""
            yield f"{self.console_url}/"

    def _agent_sentence(self, news: News) -> str:
        reason, when = plain_text(news.reason, MAX_TEXT), _local_time(news.time)
        if news.kind == "recovery":
            lasted = describe_duration(news.seconds)
            return f"The outage at {self.node} ended on {when}, after {lasted}. It was: {reason}."
        if news.kind == "restart":
            return f"At {self.node}, {reason}. It started again on {when}."
        return f"At {self.node}, since {when}: {reason}. You will be told when that is over."

    def _digest(self, groups: Sequence[Sequence[News]], omitted: int) -> tuple[str, list[str]]:
        """The counts come first, because some services cut a message short."""
        heads = [group[0] for group in groups]
        hosts = [each for each in heads if each.priority is not Priority.AGENT]
        parts = _counts(hosts, omitted)
        title = f"{', '.join(parts)} at {self.node}"
        times = [each.time for group in groups for each in group]
        period = " to ".join(dict.fromkeys(map(_local_time, (min(times), max(times)))))
        lines = [f"{title} ({period})."] if parts else []
        if heads[0].priority is Priority.AGENT:
            title = self._agent_title(heads[0])
        sanctions = [each for each in hosts if each.effect]
        if any(not each.enforced for each in sanctions):
            lines.append("In observe mode, nothing was dropped.")
        where = f"{self.console_url}/" if self.console_url else "sudo fogward history"
        lines.append(f"What to do: start with the first below, and see them all with {where}")
        shown = 0
        for each in heads[:MAX_DETAILED]:
            if _size(lines + (entry := ["", *self._digest_entry(each)])) > MAX_DIGEST_BYTES - 100:
                break
            lines, shown = lines + entry, shown + 1
        if rest := heads[shown:]:
            lines += ["", _listed(rest, MAX_DIGEST_BYTES - _size(lines) - 2)]
        return title, lines

    def _digest_entry(self, news: News) -> Iterator[str]:
        if news.priority is Priority.AGENT:
            yield f"{self._agent_title(news)}. {self._agent_sentence(news)}"
            return
        yield f"{_full_name(news)}: {plain_text(news.reason, MAX_DIGEST_REASON)}."
        yield f"What Fogward did: {self._response(news)}."
        yield self._link(news) if self.console_url else f"sudo fogward explain {news.subject}"


def _counts(news: Iterable[News], omitted: int = 0) -> list[str]:
    counts = Counter(each.priority for each in news)
    parts = [
        f"{counted(counts[priority], noun)} {state}".rstrip()
        for priority, (noun, state) in _COUNTED_AS.items()
        if counts[priority]
    ]
    return parts + [counted(omitted, "further event")] * bool(omitted)


def _worst_first(news: News) -> tuple[int, bool, bool, float]:
    return -news.priority, news.kind == "recovery", news.effect != "blocked whole", news.time


def _type(news: News) -> Literal["info", "success", "warning", "failure"]:
    if news.kind == "recovery":
        return "success"
    if news.priority >= Priority.SANCTION:
        return "failure"
    return "warning" if news.priority is Priority.ALERT else "info"


def _advice(news: News) -> Advice:
    return ADVICE.get(news.kind or "", _NEW_DEVICE)


def _short_name(news: News) -> str:
    """It has the address too, because a device can give itself another's name."""
    address = plain_text(news.host or news.subject, MAX_NAME)
    return f"{plain_text(news.name, MAX_NAME)} ({address})" if news.name else address


def _full_name(news: News) -> str:
    vendor = vendor_of(news.subject) if is_mac(news.subject) else None
    known = dict.fromkeys(filter(None, (news.name, news.host, vendor, news.subject)))
    first, *others = (plain_text(each, MAX_NAME) for each in known)
    return f"{first} ({', '.join(others)})" if others else first


def _commands(news: News) -> Iterator[str]:
    device = news.subject
    yield "On the gateway, to see more:"
    yield f"sudo fogward explain {device}"
    if news.priority is Priority.NEW_DEVICE:
        yield "If you know it:"
        yield f'sudo fogward name {device} "a name"'
    # A destination that would need quoting is left to `explain`, which shows these commands too.
    elif all(re.fullmatch(r"\w[\w.:/-]*", to or "any", re.ASCII) for to in news.destinations):
        yield "If this is expected:"
        for to in news.destinations:
            # The shell drops the backslashes, which keep a domain from becoming a link.
            unlinked = re.sub(r"\.(?=[A-Za-z])", r"\\.", to or "")
            if news.kind != Kind.REFUSED:
                yield f"sudo fogward expect {device} {news.kind}" + f" --to {unlinked}" * bool(to)
            else:  # without a destination, the command lists one for each
                yield f"sudo fogward profile {device}" + f" --add {unlinked}" * bool(to)
    yield "To block it for a day:" if news.enforced else "To block it for a day, in enforce mode:"
    yield f"sudo fogward block {device} --for 1d"


def _listed(news: Sequence[News], room: int, lead: str = "Also") -> str:
    """Names as many as fit in `room` bytes, and counts the rest."""
    names: list[str] = []
    for each in news:
        room -= len((name := _short_name(each)).encode()) + 2
        if room < len(f"{lead}: and 1,000 more."):
            names.append(f"{'and ' * bool(names)}{len(news) - len(names):,} more")
            break
        names.append(name)
    return f"{lead}: {', '.join(names)}."


def _size(lines: Sequence[str]) -> int:
    return len("\n".join(lines).encode())


def _local_time(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds).astimezone():%a %-d %b %H:%M %Z}"
