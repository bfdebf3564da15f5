"""The places to which notifications go."""

import hashlib
import re
from dataclasses import dataclass, field

from fogward_agent.config.settings import Settings
from fogward_core.errors import InputError

MAX_ENDPOINTS = 16


@dataclass(frozen=True, slots=True)
class NotifyEndpoint:
    """One URL of the setting `notify`.

    Only its position and its scheme are ever shown. In one service or another, every other part
    of a URL is the secret, and Apprise's own masking leaves ntfy topics and webhook paths in.

    >>> str(NotifyEndpoint(2, "ntfys://my-topic"))
    'endpoint 2 (ntfys)'
    """

    position: int  # from 1
    url: str = field(repr=False)

    @property
    def scheme(self) -> str | None:
        found = re.match(r"([A-Za-z0-9]{1,16})://", self.url)
        return found[1].lower() if found else None

    @property
    def fingerprint(self) -> str:
        """Tells it from the others across restarts, and is too short to reveal the URL."""
        return hashlib.sha256(self.url.encode(errors="replace")).hexdigest()[:8]

    def __str__(self) -> str:
        return f"endpoint {self.position} ({self.scheme or 'no scheme'})"


def read_endpoints(settings: Settings) -> list[NotifyEndpoint]:
    """Returns the endpoints, each URL once. Raises InputError."""
    urls = [url.strip() for url in settings.secrets("notify")]
    if len(urls) > MAX_ENDPOINTS:
        raise InputError(f"notify: {len(urls)} URLs are too many; the limit is {MAX_ENDPOINTS}")
    return [NotifyEndpoint(urls.index(url) + 1, url) for url in dict.fromkeys(urls)]
