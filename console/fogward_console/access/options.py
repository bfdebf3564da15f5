"""Where a console listens and what guards it there. Unsafe combinations are refused."""

from dataclasses import dataclass, field
from ipaddress import IPv4Network, IPv6Network
from pathlib import Path
from typing import NamedTuple, Self
from urllib.parse import urlsplit

from fogward_core.errors import InputError
from fogward_proto.runtime.names import Endpoint, check_host

PORT = 9490
LOOPBACK = Endpoint("127.0.0.1", PORT)
MIN_PASSWORD_LENGTH = 12
MAX_PASSWORD_LENGTH = 1024

_DEFAULT_PORTS = {"http": 80, "https": 443}
_GIVE_PASSWORD = "give --password-file or set FOGWARD_CONSOLE_PASSWORD"


class Origin(NamedTuple):
    """A scheme, a host and a port, which is what a browser means by one site's address."""

    scheme: str
    endpoint: Endpoint

    @classmethod
    def parse(cls, url: str) -> Self:
        """Reads a URL that has no path.

        >>> str(Origin.parse("https://Gateway.lan:443/"))
        'https://gateway.lan'
        """
        try:
            parts = urlsplit(url)
            endpoint = Endpoint(
                check_host(parts.hostname or ""), parts.port or _DEFAULT_PORTS[parts.scheme]
            )
            if "@" in parts.netloc or parts.path.strip("/") or parts.query or parts.fragment:
                raise ValueError
        except (ValueError, KeyError, InputError):
            raise InputError(
                "the console's URL must be like https://gateway.lan:9490, with no user and no path"
            ) from None
        return cls(parts.scheme, endpoint)

    def __str__(self) -> str:
        return f"{self.scheme}://{self.endpoint}".removesuffix(f":{_DEFAULT_PORTS[self.scheme]}")


@dataclass(frozen=True)
class ConsoleOptions:
    """How a console is reached. The defaults give one on loopback, behind a secret link."""

    listen: Endpoint = LOOPBACK
    or_any_port: bool = False  # take a free port if that of `listen` is busy
    folder: Path | None = None  # keeps the sessions across a restart
    password: str | None = field(default=None, repr=False)  # in place of the secret link
    certificate: Path | None = None
    key: Path | None = None  # by default in the certificate's file
    url: Origin | None = None  # what browsers open, if that is not `listen`
    proxies: tuple[IPv4Network | IPv6Network, ...] = ()
    published: bool = False  # in a container, whose port only the host's loopback reaches
    private_clients_only: bool = False
    hosts: tuple[str, ...] = ()  # further names that the Host header may have

    def __post_init__(self) -> None:
        if problem := self._problem():
            raise InputError(f"{problem}. See docs/console-access.md")

    def _problem(self) -> str | None:
        if self.password is not None and not (
            MIN_PASSWORD_LENGTH <= len(self.password) <= MAX_PASSWORD_LENGTH
        ):
            return f"the password needs {MIN_PASSWORD_LENGTH} to {MAX_PASSWORD_LENGTH} characters"
        if self.key and not self.certificate:
            return "--key needs --cert"
        if self.proxies:
            if not self.url or self.url.scheme != "https":
                return "--proxy needs --url, the https:// address that the proxy serves"
            return None if self.password else f"--proxy needs a password: {_GIVE_PASSWORD}"
        named_elsewhere = self.url and not self.url.endpoint.is_loopback
        if (self.listen.is_loopback or self.published) and not named_elsewhere:
            return None
        place = self.url if named_elsewhere else self.listen
        if not self.certificate:
            return (
                f"{place} is beyond loopback, so the console needs a password and TLS. Add --lan, "
                "which makes both; or give --password-file with --cert and --key; or, behind a "
                "reverse proxy, give --password-file with --proxy and --url"
            )
        return None if self.password else f"{place} needs a password: {_GIVE_PASSWORD}"
