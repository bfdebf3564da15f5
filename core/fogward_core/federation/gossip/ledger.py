"""Which summary a node holds from each origin, and what it has to tell a peer."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from fogward_core.base.teachers import corrections_origin, is_corrections
from fogward_core.detectors.feature_versions import is_earlier
from fogward_core.detectors.protocols import (
    AveragesParameters,
    SharesCorrections,
    SharesSummaries,
    TracksOrigins,
)
from fogward_core.errors import InputError
from fogward_core.federation.gossip.release_limit import ReleaseRateLimit
from fogward_core.federation.gossip.summary import Digest, Summary, Version

RELEASE_LABELS = 10
RELEASE_TIMEOUT = 600.0
SILENT_HALF_LIFE = 30 * 86_400.0
FADE_EVERY = 3600.0
MAX_ORIGINS = 512
MAX_INCARNATION = 2**64 - 1  # that the wire can carry; only a stolen key gets there


class MergeResult(StrEnum):
    """What became of a summary that was received."""

    MERGED = "merged"
    STALE = "stale"


@dataclass(frozen=True, slots=True)
class HeldSummary:
    """A summary with its age, in the form that outlasts a restart."""

    summary: Summary
    age: float  # seconds since this version was first seen


class SummaryLedger:
    """The latest summary from each origin, which a node merges and relays.

    It also decides when the node's own learning is due to go out. Sharing that takes three steps:
    `draft`, seal and save it, `publish`. A peer that saw an unsaved version would be ahead of this
    node after a crash.
    """

    def __init__(self, name: str, basis: str, detector: SharesSummaries) -> None:
        self._name = name
        self._basis = basis
        self._detector = detector
        self._pool = detector if isinstance(detector, TracksOrigins) else None
        self._averaged = detector if isinstance(detector, AveragesParameters) else None
        self.pace = ReleaseRateLimit()
        self._corrections = corrections_origin(name)
        self._summaries: dict[str, Summary] = {}
        self._received_at: dict[str, float] = {}
        self._own_version = Version(0, 0)
        self._unreleased = 0
        self._pressing = False
        self._release_by = np.inf
        self._next_fade = -np.inf

    def note_labels(
        self, count: int, now: float, urgent: bool = True, missed: bool = False
    ) -> None:
        """Counts new labels towards the next summary.

        They wait for others, because two summaries that differ by one label reveal its features.
        `missed` says that they showed an attack which the model let pass.
        """
        if count:
            self._release_by = min(self._release_by, now + RELEASE_TIMEOUT)
            self._unreleased += count * urgent
            self._pressing |= missed

    def draft(self, now: float) -> Summary | None:
        """This node's next summary, if one is due. A version is never handed out twice."""
        if not (self._is_due(now) and self.pace.take(now, len(self._summaries), self._pressing)):
            return None
        self._unreleased, self._release_by, self._pressing = 0, np.inf, False
        self._own_version = Version(self._own_version.incarnation, self._own_version.counter + 1)
        return Summary(self._name, self._own_version, self._basis, self._detector.export())

    def draft_corrections(self) -> Summary:
        """All that operators have taught here, for one of them to seal. Then `receive` it."""
        if not isinstance(self._detector, SharesCorrections):
            raise InputError("only the detector pooled shares an operator's corrections")
        held = self._summaries.get(self._corrections)
        incarnation, counter = held.version if held else (0, 0)
        tensors = self._detector.export_corrections()
        return Summary(self._corrections, Version(incarnation, counter + 1), self._basis, tensors)

    def publish(self, summary: Summary, now: float) -> None:
        self._hold(summary, now)
        if self._averaged:
            self._averaged.released(summary.tensors)

    def release_soon(self) -> None:
        """Makes a summary due, as what peers hold from this node is no longer true."""
        if self._name in self._summaries:
            self._release_by, self._pressing = -np.inf, True

    def skip_to(self, counter: int) -> None:
        """Numbers the next summary above `counter`, after the node has lost its own count."""
        self._own_version = max(self._own_version, Version(self._own_version.incarnation, counter))

    def drop_revoked(self, origins: Iterable[str]) -> None:
        """Takes out what these taught, so far as the detector can, and stops passing it on."""
        for origin in origins:
            if self._summaries.pop(origin, None):
                del self._received_at[origin]
                if self._pool:
                    self._pool.forget(origin)

    def held(self) -> list[Summary]:
        return list(self._summaries.values())

    def digest(self) -> Digest:
        return {origin: summary.version for origin, summary in self._summaries.items()}

    def newer_than(self, digest: Digest) -> list[Summary]:
        """What a peer with this digest lacks. A mixed summary is never passed on."""
        return [
            summary
            for origin, summary in self._summaries.items()
            if (self._pool or origin == self._name)
            and (origin not in digest or summary.version > digest[origin])
        ]

    def receive(self, summary: Summary, now: float) -> MergeResult:
        """Takes a summary whose seal was verified. Raises InputError if it cannot be used."""
        if summary.origin == self._name:
            self._raise_incarnation(summary.version)
            return MergeResult.STALE
        held = self._summaries.get(summary.origin)
        if held and summary.version <= held.version:
            return MergeResult.STALE
        if summary.basis != self._basis:
            raise InputError(f"{summary.origin} runs {summary.basis[:60]!r}, not {self._basis!r}")
        if not held and len(self._summaries) >= MAX_ORIGINS:
            raise InputError(f"a node holds summaries from at most {MAX_ORIGINS} origins")
        self._merge(summary, is_news=True)
        self._hold(summary, now)
        if not self._pool and not self._unreleased:
            self._release_by = now  # mixing changed what this node has to tell
        return MergeResult.MERGED

    def note_digest(self, digest: Digest) -> None:
        """Learns from a peer's digest whether this node has lost its count.

        A peer that relays nothing shows that in no other way.
        """
        if not self._pool and self._name in digest:
            claimed = digest[self._name]
            # Digests are unsigned, so one can raise the incarnation by a single step at most.
            self._raise_incarnation(min(claimed, Version(self._own_version.incarnation, 2**63)))

    def fade(self, now: float) -> None:
        """Lowers the weight of origins that have been silent for long."""
        if self._pool and now >= self._next_fade:
            self._next_fade = now + FADE_EVERY
            for origin, received_at in self._received_at.items():
                if origin != self._name and not is_corrections(origin):
                    self._pool.weigh(origin, 0.5 ** ((now - received_at) / SILENT_HALF_LIFE))

    def save(self, now: float) -> list[HeldSummary]:
        return [
            HeldSummary(each, now - self._received_at[name])
            for name, each in self._summaries.items()
        ]

    def load(self, saved: list[HeldSummary], now: float) -> None:
        """Restores saved summaries, but none of another basis. Load the detector first."""
        for held in saved:
            summary = held.summary
            if summary.origin == self._name:
                self._own_version = summary.version
            if summary.basis == self._basis:
                if self._pool and summary.origin != self._name:
                    self._merge(summary)
                elif self._averaged:
                    if not self._averaged.may_repeat(summary.tensors):
                        self._release_by = -np.inf  # what peers hold is to be replaced
                        continue
                    self._averaged.released(summary.tensors)
                self._hold(summary, now - held.age)
        own, exported = self._summaries.get(self._name), self._detector.export()
        told = own.tensors if own else {key: np.zeros_like(each) for key, each in exported.items()}
        if any(not np.array_equal(told[key], exported[key]) for key in exported):
            self.note_labels(1, now)
            if self._averaged:
                self.release_soon()
            elif not own and any(is_earlier(each.summary.basis, self._basis) for each in saved):
                self._release_by = now  # after an upgrade, peers hold nothing from this node

    def _is_due(self, now: float) -> bool:
        if self._averaged:
            return self._averaged.has_news or self._release_by == -np.inf
        return self._unreleased >= RELEASE_LABELS or now >= self._release_by

    def _merge(self, summary: Summary, is_news: bool = False) -> None:
        if summary.origin == self._corrections and isinstance(self._detector, SharesCorrections):
            # This node's own corrections would count twice if merged. If a peer has newer ones,
            # the node has lost them. A saved summary may be newer only because of a rollback.
            self._detector.regain_corrections(summary.tensors, beside_others=is_news)
        else:
            self._detector.merge(summary.origin, summary.tensors)

    def _hold(self, summary: Summary, received_at: float) -> None:
        self._summaries[summary.origin] = summary
        self._received_at[summary.origin] = received_at

    def _raise_incarnation(self, version: Version) -> None:
        """Overtakes a later summary in this node's name, which shows that its state was lost."""
        if version > self._own_version:
            self._own_version = Version(min(version.incarnation + 1, MAX_INCARNATION), 0)
            self.release_soon()
