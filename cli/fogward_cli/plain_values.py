"""Converts the command line's plain values without pydantic.

Typer builds a pydantic validator for every option, given or not, and loading pydantic takes a
third of the time of an operator's command.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import typer.core
from typer._coercion import RuntimeParam, TypeDescriptor, build_runtime_param
from typer._param_types import choice_as_str, coerce_cli_path


@dataclass(frozen=True)
class _PlainValue(RuntimeParam):
    """Converts a flag, a text, a path, a choice or a count, or a list of them.

    All else, and each refusal, is Typer's.
    """

    descriptor: TypeDescriptor

    def _coerce_value(self, value: Any, param: Any, ctx: Any) -> Any:
        kind: Any = self.descriptor.validation_annotation
        if self.descriptor.is_variadic and isinstance(value, list | tuple):
            items = [self._plain(each, get_args(kind)[0], param, ctx) for each in value]
            if None not in items:
                return items
        elif (plain := self._plain(value, kind, param, ctx)) is not None:
            return plain
        return build_runtime_param(self.descriptor).coerce(value, param, ctx)

    def _plain(self, value: Any, kind: Any, param: Any, ctx: Any) -> Any:
        """None if it is not plain."""
        info = self.parameter_info
        if not isinstance(value, str | int) or info.parser:
            return None
        if kind is bool and isinstance(value, bool):
            return value
        text = str(value)
        if kind is str:
            return text
        if kind is Path:
            return coerce_cli_path(Path(text), info, path_type=Path, param=param, ctx=ctx)
        if kind is int and text.isascii() and text.isdigit() and len(text) < 20:
            count = int(text)
            if (info.min or 0) <= count and (info.max is None or count <= info.max):
                return count
        choices = self.descriptor.choices or ()
        return next((each for each in choices if choice_as_str(each) == text), None)


def convert_plain_values() -> None:
    """Makes Typer convert values in this way. It has no setting for that."""

    def build(descriptor: TypeDescriptor) -> RuntimeParam:
        return _PlainValue(descriptor.parameter_info, descriptor.annotation, descriptor)

    typer.core.build_runtime_param = build  # type: ignore[attr-defined]
