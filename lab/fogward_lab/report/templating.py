"""What every HTML page shares. Each value is escaped, and a report may load and run nothing."""

from base64 import b64encode
from hashlib import sha256
from importlib.metadata import version
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from fogward_core.base.text import escape_unprintable


def templates_of(package: str) -> Environment:
    return Environment(
        loader=PackageLoader(package),
        autoescape=True,
        finalize=visible,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )


def report_values(package: str, *style_sheets: str) -> dict[str, object]:
    """What a page in one file needs: its style, the hash that its CSP allows, and the version."""
    style = "".join((files(package) / name).read_text("utf-8") for name in style_sheets)
    style_hash = b64encode(sha256(style.encode()).digest()).decode()
    return {"style": Markup(style), "style_hash": style_hash, "version": version("fogward")}


def visible(value: object) -> object:
    """A value as text that is safe to show.

    A file's name may hold controls, marks that reorder text, or bytes that are not UTF-8.
    """
    if isinstance(value, Markup):
        return value
    return escape_unprintable(str(value))
