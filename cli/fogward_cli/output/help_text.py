"""What `--help` shows beside a parameter's name, where Typer would show its Python type."""

from typing import Any

from typer.core import TyperArgument, TyperOption


def hide_python_types() -> None:
    """Makes `--help` show an option's metavar or choices in place of its Python type.

    Typer has no setting for this, and makes `--help` and the arguments' rows by itself.
    """
    for kind in (TyperArgument, TyperOption):
        kind.display_type_rich = _placeholder  # type: ignore[method-assign]


def _placeholder(self: Any, ctx: Any) -> str | None:
    if isinstance(self, TyperArgument) or self.is_flag:
        return None
    if self.metavar:
        return str(self.metavar)
    if choices := self.type_descriptor.choices:
        return "|".join(choices)
    return "N" if self.bare_type() == "int" else "NUMBER"
