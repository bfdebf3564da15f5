"""A MUD file's JSON, read so that every error names its place."""

import json
import re
from typing import Any, NamedTuple

from fogward_core.errors import InputError


class Element(NamedTuple):
    """A value of the file, and the path to it. One that is absent has the value None."""

    value: Any
    path: str = ""

    def error(self, problem: str) -> InputError:
        return InputError(f"the MUD file cannot be used: {self.path or 'it'} {problem}")

    def members(self) -> dict[str, "Element"]:
        """An object's members by name, without the module before it, which many files omit."""
        if not isinstance(self.value, dict | None):
            raise self.error("must be a JSON object")
        found = {}
        for key, value in (self.value or {}).items():
            name = key.rpartition(":")[2]
            if name in found:
                raise self.error(f"has {name[:60]!r} twice")
            found[name] = Element(value, f"{self.path}/{ascii(name[:60])[1:-1]}")
        return found

    def member(self, *names: str) -> "Element":
        """The member that has the first name, or one of the names that drafts gave it."""
        members = self.members()
        found = (members[name] for name in names if name in members)
        return next(found, Element(None, f"{self.path}/{names[0]}"))

    def items(self, limit: int) -> list["Element"]:
        if not isinstance(self.value, list | None):
            raise self.error("must be a JSON list")
        if len(self.value or ()) > limit:
            raise self.error(f"has more than {limit:,} items")
        return [Element(each, f"{self.path}[{at}]") for at, each in enumerate(self.value or ())]

    def text(self) -> str:
        if not isinstance(self.value, str):
            raise self.error("is missing" if self.value is None else "must be text")
        return self.value.strip()

    def identity(self) -> str:
        """A keyword, such as "accept" of "ietf-access-control-list:accept"."""
        return self.text().rpartition(":")[2].lower()

    def number(self, maximum: int) -> int:
        digits = str(self.value).strip() if isinstance(self.value, int | float | str) else ""
        if not (found := re.fullmatch(r"([0-9]{1,9})(\.0)?", digits)) or int(found[1]) > maximum:
            raise self.error(f"must be a whole number from 0 to {maximum}")
        return int(found[1])


def parse_document(content: bytes) -> Element:
    try:
        return Element(json.loads(content, object_pairs_hook=_without_repeats))
    except json.JSONDecodeError as error:
        problem = f"is not JSON at line {error.lineno}, column {error.colno} ({error.msg})"
    except RecursionError:
        problem = "is nested too deeply"
    except UnicodeDecodeError as error:
        problem = f"is not UTF-8 text at byte {error.start}"
    except InputError:
        raise
    except ValueError:
        problem = "has a number with too many digits"
    raise Element(None).error(problem)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Refuses a repeated key, of which a person may read the first and a program the last."""
    found = {}
    for key, value in pairs:
        if key in found:
            raise Element(None).error(f"has {key[:60]!r} twice in one object")
        found[key] = value
    return found
