"""The files and URLs of the setting `blocklists`, and the titles under which they are shown."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from urllib.parse import urlsplit

# Short words in lower case, as in drop_v4.json or firehol_level1.netset, which no key looks like.
_PLAIN_FILE = re.compile(r"([a-z]{1,14}\d?[._-]){1,4}(txt|json|csv|netset|ipset|gz|zip)|hosts")


@dataclass(frozen=True, slots=True)
class ListLocation:
    """Where one list comes from. A key may be in a URL's login, path or query, so use `title`."""

    title: str
    place: str = field(repr=False)

    @property
    def is_url(self) -> bool:
        return "://" in self.place

    @property
    def name(self) -> str:
        """Of its cache, its source in `node.listed` and its problem."""
        return f"blocklist-{hashlib.sha256(self.place.encode(errors='replace')).hexdigest()[:16]}"


def list_locations(places: Iterable[str]) -> list[ListLocation]:
    """Each place once, with a title of its own.

    >>> list_locations(["https://me:pw@lists.example/v2/KEY/drop_v4.json?auth=KEY"])
    [ListLocation(title='lists.example/.../drop_v4.json')]
    """
    found: list[ListLocation] = []
    for position, place in enumerate(dict.fromkeys(places), 1):
        title = _title(place) if "://" in place else place
        is_taken = any(each.title == title for each in found)
        found.append(ListLocation(f"{title} ({position})" if is_taken else title, place))
    return found


def _title(url: str) -> str:
    parts = urlsplit(url)
    folder, _, file = parts.path.rpartition("/")
    if not _PLAIN_FILE.fullmatch(file):
        return f"{parts.hostname}/..."
    return f"{parts.hostname}{'/...' if folder else ''}/{file}"
