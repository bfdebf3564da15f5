"""What a replay was given."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fogward_agent.blocklists.state import ListState
from fogward_core.base.text import counted, escape_unprintable


@dataclass(frozen=True, slots=True)
class ReplayInputs:
    """The replay's files and options, as the operator gave them."""

    files: Sequence[Path]
    protected: Sequence[str]
    prior: str
    model: Path | None = None
    blocklists: Sequence[ListState] = ()

    @property
    def title(self) -> str:
        """As in "conn.log and 2 more files"."""
        first, *others = self.files
        name = escape_unprintable(first.resolve().name if not first.name else first.name)
        return (name or "/") + f" and {counted(len(others), 'more file')}" * bool(others)
