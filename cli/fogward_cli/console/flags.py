"""Turns the flags of `fogward console` into its options, and says how to reach it."""

import os
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path

from fogward_agent.config.lookup import CONSOLE_VARIABLES, look_up, user_state_home
from fogward_console.access import lan
from fogward_console.access.certificate import fingerprint, keep_self_signed
from fogward_console.access.options import LOOPBACK, PORT, ConsoleOptions, Origin
from fogward_core.errors import InputError
from fogward_proto.runtime.names import Endpoint, check_host
from fogward_proto.runtime.secret_files import read_secret

_EVERY_ADDRESS = Endpoint("0.0.0.0", PORT)


@dataclass(frozen=True)
class ConsoleFlags:
    """The flags of `fogward console` as they were typed. Its `--help` explains them."""

    listen: str | None
    lan: bool
    password_file: Path | None
    cert: Path | None
    key: Path | None
    url: str | None
    proxy: str | None
    published: int | None
    allow_host: list[str]
    console_dir: Path | None
    config: Path | None

    @property
    def folder(self) -> Path:
        return self.console_dir or user_state_home() / "fogward-console"

    def options(self) -> ConsoleOptions:
        """Returns the checked options. For `--lan` it first makes what is missing."""
        if self.published and (self.lan or self.proxy or self.url):
            raise InputError(
                "--published is for the host's loopback: drop --lan, --proxy and --url"
            )
        listen = _EVERY_ADDRESS if self.lan or self.published else LOOPBACK
        listen = listen if self.listen is None else Endpoint.parse(self.listen)
        hosts = [check_host(each) for each in self.allow_host]
        url = Origin.parse(self.url) if self.url else None
        if setting := look_up("console_url", None, self.config):
            if self.proxy and not url:
                url = Origin.parse(setting)
            with suppress(InputError):  # it is the agent's setting, and the agent checks it
                hosts.append(Origin.parse(setting).endpoint.host)
        if self.published:
            url = Origin("https" if self.cert else "http", LOOPBACK._replace(port=self.published))
        password, certificate = self._given_password(), self.cert
        if self.lan:
            hosts += lan.own_names()
            password, certificate = self._make_credentials(password, hosts)
        return ConsoleOptions(
            listen=listen,
            folder=self.folder,
            password=password,
            certificate=certificate,
            key=self.key,
            url=url,
            proxies=tuple(map(_network, self.proxy.split(","))) if self.proxy else (),
            published=bool(self.published),
            private_clients_only=self.lan,
            hosts=tuple(hosts),
        )

    def links(self, options: ConsoleOptions, link: str) -> list[str]:
        """Returns the link or, where the console listens on every address, one for each."""
        if options.url or options.listen.host != _EVERY_ADDRESS.host:
            return [link]
        return [link.replace(LOOPBACK.host, each) for each in lan.private_addresses()] or [link]

    def greeting(self, options: ConsoleOptions, links: list[str], is_private: bool) -> str:
        """Says how to sign in. A password that `--lan` made is shown only if `is_private`."""
        lines = [f"The console is at {links[0]}", *(f"           and at {e}" for e in links[1:])]
        if not options.password:
            lines.append("The link signs you in, so keep it to yourself.")
        elif self.lan and self._given_password() is None:
            shown = f"{options.password}, which is " if is_private else ""
            lines.append(f"The password is {shown}in {self.folder / lan.PASSWORD_FILE}")
        if options.certificate and not self.cert:
            lines.append("A browser warns of the self-signed certificate. Its SHA-256 is")
            lines.append(fingerprint(options.certificate))
        return "\n".join(lines)

    def _given_password(self) -> str | None:
        if self.password_file:
            return read_secret(self.password_file, "--password-file")
        password, file = (os.environ.get(each) or None for each in CONSOLE_VARIABLES)
        if password and file:
            raise InputError(f"{' and '.join(CONSOLE_VARIABLES)} are both set; keep one")
        return read_secret(Path(file), CONSOLE_VARIABLES[1]) if file else password

    def _make_credentials(self, password: str | None, hosts: list[str]) -> tuple[str, Path]:
        certificate = self.cert or self.folder / lan.CERTIFICATE_FILE
        if self.key and not self.cert:
            raise InputError("--key needs --cert")
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not self.cert:
                loopback = ["localhost", LOOPBACK.host]
                keep_self_signed(certificate, [*hosts, *lan.private_addresses(), *loopback])
            if password is None:
                lan.keep_password(file := self.folder / lan.PASSWORD_FILE)
                password = read_secret(file, "--lan")
        except OSError as error:
            raise InputError(
                f"--lan cannot keep its password and certificate in {self.folder}: "
                f"{error.strerror}. Name another folder with --console-dir"
            ) from None
        return password, certificate


def _network(text: str) -> IPv4Network | IPv6Network:
    try:
        network = ip_network(text.strip(), strict=False)
    except ValueError:
        raise InputError(f"--proxy: {text[:80]!r} is not an address or a network") from None
    if network.prefixlen == 0:
        raise InputError("--proxy must name the proxy, or any client could claim any address")
    return network
