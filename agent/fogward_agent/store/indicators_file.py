"""The file indicators.json."""

from pathlib import Path

from msgspec import Struct, field

from fogward_agent.store.json_file import Base64, JsonFile, VersionedJson
from fogward_core.base.validation import FiniteFloat


class SavedStatement(Struct, kw_only=True):
    """An operator's statement as it was signed, and the time that it had left here."""

    sealed: Base64
    seconds_left: FiniteFloat


class SavedIndicators(VersionedJson, kw_only=True):
    """The content of indicators.json, which is that of an `IndicatorTable`."""

    statements: list[SavedStatement] = field(default_factory=list)
    ended: list[tuple[Base64, FiniteFloat]] = field(default_factory=list)
    horizon: FiniteFloat = 0.0


def indicators_file(state_dir: Path) -> JsonFile[SavedIndicators]:
    without = "The node learns the fleet's indicators again from its peers"
    return JsonFile(state_dir / "indicators.json", SavedIndicators, without)
