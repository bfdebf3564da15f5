"""What an order changed in the sanctions, exceptions and allowlist, and how to put it back."""

import math
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple, TypeVar

from fogward_core.base.kinds import Kind, Level
from fogward_core.devices.allowlist import MAX_ALLOWED, Allowance
from fogward_core.devices.hosts import RecordKey, host_key, identify
from fogward_core.devices.site import Site
from fogward_core.response.expectations import MAX_EXPECTATIONS, Expectation
from fogward_core.response.finding_table import OpenFinding
from fogward_core.response.responder import Responder
from fogward_core.response.sanction_table import Offender
from fogward_core.response.sanctions import SanctionEvent

_K = TypeVar("_K")
_V = TypeVar("_V")


class ResponseState(NamedTuple):
    """A shallow copy of all that an order can change in a responder."""

    records: Mapping[RecordKey, Offender]
    exceptions: Mapping[Expectation, float]
    allowed: Mapping[str, tuple[float, str]]
    unexcused: list[OpenFinding]
    unconfirmed: Mapping[OpenFinding, Level]

    @classmethod
    def of(cls, responder: Responder) -> "ResponseState":
        return cls(
            dict(iter(responder.table)),
            dict(responder.expectations.ends),
            dict(responder.allowlist.ends_and_notes),
            [each for _, each in responder.findings.entries() if not each.excused],
            {e: e.level for _, e in responder.findings.entries() if not e.notice.confirmed},
        )


class Reversal:
    """The difference that one order made, which `apply` takes away again.

    Make it right after the order, from the state right before. Only what is still as the order left
    it is put back, so a sanction that the node has imposed since stays. A lifted sanction returns
    for the time that it had left, and all else keeps its own end. `now` is monotonic seconds.
    """

    def __init__(self, responder: Responder, site: Site, before: ResponseState, now: float) -> None:
        self._responder, self._site, self._given = responder, site, now
        changed = _differences(before.records, dict(iter(responder.table)))
        self._records = {key: pair for key, pair in changed.items() if _is_ordered(*pair)}
        self._exceptions = _differences(before.exceptions, responder.expectations.ends)
        self._allowed = _differences(before.allowed, responder.allowlist.ends_and_notes)
        self._excused = {each for each in before.unexcused if each.excused}
        self.confirmed = {e: was for e, was in before.unconfirmed.items() if e.notice.confirmed}

    @property
    def subjects(self) -> set[Hashable]:
        """The hosts' keys, the exceptions and the allowlist's entries that the order changed."""
        return {*self._records, *self._exceptions, *(("allow", each) for each in self._allowed)}

    def obstacle(self, now: float) -> str | None:
        """Why `apply` would now do nothing or fail, if it would."""
        responder = self._responder
        exceptions, allowed = list(self._open_exceptions(now)), list(self._open_allowances(now))
        returning = sum(each not in responder.expectations.ends for each, _ in exceptions)
        if len(responder.expectations) + returning > MAX_EXPECTATIONS:
            return "there is no room for another exception"
        held = responder.allowlist.ends_and_notes
        if len(held) + sum(each not in held for each, _ in allowed) > MAX_ALLOWED:
            return "the allowlist is full"
        if exceptions or allowed or self._open_confirmations() or next(self._open_records(), None):
            return None
        return "what it did has ended since, or something else has taken its place"

    def apply(self, now: float) -> list[SanctionEvent]:
        responder, events = self._responder, []
        for exception, ends in list(self._open_exceptions(now)):
            if ends is None:
                responder.expectations.remove(exception)
            else:
                events += responder.expect(replace(exception, seconds_left=_left(ends, now)), now)
        for network, entry in list(self._open_allowances(now)):
            if entry is None:
                responder.allowlist.remove(network)
            else:
                events += responder.allow(Allowance(network, _left(entry[0], now), entry[1]), now)
        for key, finding in responder.findings.entries():
            notice = finding.notice
            if finding in self._excused and not self._is_expected(key, notice.kind, finding.peers):
                finding.excused = False
                responder.findings.note_order()
        for finding in self._open_confirmations():
            responder.findings.unconfirm(finding, self.confirmed[finding])
        for key, before, after in list(self._open_records()):
            events += self._put_back(key, before, after, now)
        return events + responder.reconsider()

    def _open_confirmations(self) -> list[OpenFinding]:
        return [each for each in self.confirmed if each.notice.confirmed and not each.excused]

    def _open_exceptions(self, now: float) -> Iterator[tuple[Expectation, float | None]]:
        """Those that are as the order left them, each with the end to return to, if any."""
        for key, (before, after) in self._exceptions.items():
            wanted = before if before and before > now else None
            if self._responder.expectations.ends.get(key) == after != wanted:
                yield key, wanted

    def _open_allowances(self, now: float) -> Iterator[tuple[str, tuple[float, str] | None]]:
        for key, (before, after) in self._allowed.items():
            wanted = before if before and before[0] > now else None
            if self._responder.allowlist.ends_and_notes.get(key) == after != wanted:
                yield key, wanted

    def _open_records(self) -> Iterator[tuple[RecordKey, Offender | None, Offender | None]]:
        table = self._responder.table
        for key, (before, after) in self._records.items():
            mac = self._site.mac_of(key) if isinstance(key, bytes) and not table.get(key) else None
            present = table.get(mac or key)  # a record moves to its device once that is known
            if after and after.sanction:
                if present and present.sanction and present.sanction.at == after.sanction.at:
                    yield mac or key, before, after
            elif before and not (present and present.sanction) and self._may_return(key, before):
                yield key, before, after

    def _put_back(
        self, key: RecordKey, before: Offender | None, after: Offender | None, now: float
    ) -> list[SanctionEvent]:
        table = self._responder.table
        if before and before.sanction:
            ends = before.ends if after else now + before.ends - self._given
            if ends > now and self._may_return(key, before):
                sanction = replace(before.sanction, mac=key if isinstance(key, str) else None)
                table.put(key, replace(before, ends=ends, sanction=sanction))
                return [SanctionEvent("sanction", replace(sanction, seconds=round(ends - now)))]
        events = self._responder.lift(key, "the order was undone") if after else []
        if before:  # its earlier offences count again
            table.put(key, replace(before, sanction=None))
        return events

    def _may_return(self, key: RecordKey, record: Offender) -> bool:
        if not (sanction := record.sanction):
            return True
        identity = identify(sanction.mac or sanction.host, self._site)
        is_exempt = self._responder.exemptions.why(identity)
        return not (is_exempt or self._is_expected(key, sanction.kind, sanction.peers))

    def _is_expected(self, key: RecordKey, kind: Kind | None, peers: tuple[str, ...]) -> bool:
        expected = self._responder.expected_of(host_key(key), kind) if kind else []
        return any(each.excuses(kind, peers) for each in expected)


def _differences(
    before: Mapping[_K, _V], after: Mapping[_K, _V]
) -> dict[_K, tuple[_V | None, _V | None]]:
    pairs = ((key, before.get(key), after.get(key)) for key in {**before, **after})
    return {key: (old, new) for key, old, new in pairs if old is not new and old != new}


def _is_ordered(before: Offender | None, after: Offender | None) -> bool:
    """Whether a record was lifted or blocked anew, and has not merely followed its device."""
    if not (after and after.sanction):
        return True
    return after.by_operator and not (before and before.ends == after.ends)


def _left(ends: float, now: float) -> float | None:
    return None if ends == math.inf else ends - now
