"""The file indicators.json."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat

from fogward_agent.store.json_file import JsonFile, VersionedJson

_BASE64 = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")


class SavedStatement(BaseModel):
    """An operator's statement as it was signed, and the time that it had left here."""

    model_config = _BASE64

    sealed: bytes
    seconds_left: FiniteFloat


class SavedIndicators(VersionedJson):
    """The content of indicators.json, which is that of an `IndicatorTable`."""

    model_config = _BASE64

    statements: list[SavedStatement] = Field(default_factory=list)
    ended: list[tuple[bytes, FiniteFloat]] = Field(default_factory=list)
    horizon: FiniteFloat = 0.0


def indicators_file(state_dir: Path) -> JsonFile[SavedIndicators]:
    without = "The node learns the fleet's indicators again from its peers"
    return JsonFile(state_dir / "indicators.json", SavedIndicators, without)
