"""Converts the command line's plain values without pydantic.

Typer builds a pydantic validator for every option, given or not, and loading pydantic takes a
third of the time of an operator's command.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import typer.core
from typer._coercion import RuntimeParam, TypeDescriptor, build_runtime_param
from typer._param_types import choice_as_str, coerce_cli_path


@dataclass(frozen=True)
class _PlainValue(RuntimeParam):
    """Converts a text, a path, a choice or a count. All else, and each refusal, is Typer's."""

    descriptor: TypeDescriptor

    def _coerce_value(self, value: Any, param: Any, ctx: Any) -> Any:
        kind, info = self.descriptor.validation_annotation, self.parameter_info
        if isinstance(value, str | int) and not info.parser:
            text = str(value)
            if kind is str:
                return text
            if kind is Path:
                return coerce_cli_path(Path(text), info, path_type=Path, param=param, ctx=ctx)
            if kind is int and text.isascii() and text.isdigit() and len(text) < 20:
                count = int(text)
                if (info.min or 0) <= count and (info.max is None or count <= info.max):
                    return count
            if not self.descriptor.is_variadic:
                for choice in self.descriptor.choices or ():
                    if choice_as_str(choice) == text:
                        return choice
        return build_runtime_param(self.descriptor).coerce(value, param, ctx)


def convert_plain_values() -> None:
    """Makes Typer convert values in this way. It has no setting for that."""

    def build(descriptor: TypeDescriptor) -> RuntimeParam:
        return _PlainValue(descriptor.parameter_info, descriptor.annotation, descriptor)

    typer.core.build_runtime_param = build  # type: ignore[attr-defined]
