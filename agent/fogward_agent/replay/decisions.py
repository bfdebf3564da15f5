"""The sanctions and notices of a replayed node, and the log that keeps them."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from tempfile import SpooledTemporaryFile
from typing import IO, Any, Literal, Self, get_args

from fogward_core.base.notices import NameOf, Notice, named
from fogward_core.base.verdicts import Action
from fogward_core.devices.hosts import HostIdentity, identify
from fogward_core.devices.site import Site
from fogward_core.errors import InputError
from fogward_core.response.sanctions import Sanction, SanctionEvent

Response = Literal["drift", "note", "alert", "rate_limit", "block"]  # the mildest first
RESPONSES: tuple[Response, ...] = get_args(Response)
SANCTIONS: tuple[Response, ...] = ("rate_limit", "block")

MAX_BYTES_IN_MEMORY = 4 * 2**20


@dataclass(frozen=True, slots=True)
class ReplayDecision:
    """A sanction, an alert, a note or a drift notice from a replay, in one common form."""

    response: Response
    suspect: HostIdentity | None  # a drift is about many
    finding: Sanction | Notice
    json: dict[str, Any]  # as the agent would have published it

    @classmethod
    def of_sanction(cls, event: SanctionEvent, site: Site) -> Self:
        sanction = event.sanction
        response: Response = "block" if sanction.action is Action.BLOCK else "rate_limit"
        return cls(response, identify(sanction.host, site), sanction, event.as_json())

    @classmethod
    def of_notice(cls, notice: Notice, site: Site) -> Self:
        assert notice.event in ("note", "alert", "drift")  # only an agent has the others
        suspect = identify(notice.host, site) if notice.host else None
        return cls(notice.event, suspect, notice, notice.as_json())

    @property
    def at(self) -> float:
        return self.finding.at

    @property
    def seconds(self) -> float:
        return self.finding.seconds if isinstance(self.finding, Sanction) else 0.0

    @property
    def reason(self) -> str:
        return self.finding.reason


class DecisionLog:
    """The JSON of every decision of a replay, in a temporary file.

    Names are added on reading, as a device may announce its own only after a decision.
    """

    def __init__(self, file: IO[str], name_of: NameOf) -> None:
        self._file = file
        self._name_of = name_of

    def add(self, decisions: Iterable[ReplayDecision]) -> None:
        try:
            self._file.writelines(f"{json.dumps(each.json)}\n" for each in decisions)
            self._file.flush()
        except OSError as error:
            raise InputError(f"cannot keep the results in TMPDIR: {error.strerror}") from None

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Yields the decisions in order. It serves one reader at a time, after the last `add`."""
        self._file.seek(0)
        return (named(json.loads(line), self._name_of) for line in self._file)


@contextmanager
def open_decision_log(name_of: NameOf) -> Iterator[DecisionLog]:
    """Opens a log that starts in memory, and moves to the disk once it is large."""
    file = SpooledTemporaryFile(MAX_BYTES_IN_MEMORY, "w+")  # noqa: SIM115
    try:
        yield DecisionLog(file, name_of)
    finally:
        with suppress(OSError):  # closing tries once more to write what a full disk refused
            file.close()
