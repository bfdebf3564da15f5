"""Loads an agent's settings, keys and name from flags, the environment and a file."""

import os
import socket
from collections.abc import Mapping
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path

from fogward_agent.config.lookup import CONSOLE_VARIABLES, read_toml
from fogward_agent.config.settings import ENV_PREFIX, SETTINGS, BadSettings, Settings
from fogward_agent.runtime.problems import Problems
from fogward_core.base.text import leading_name
from fogward_core.errors import InputError
from fogward_proto.pki.identity import (
    CA_FILE,
    CERTIFICATE_FILE,
    KEY_FILE,
    Identity,
    KeyHolder,
    Role,
    read_certificate,
)
from fogward_proto.pki.keyring import Keyring
from fogward_proto.runtime.names import is_name


class UnusableKeys(InputError):
    """The error for a key folder whose key or revocation list is damaged or expired."""


def load_settings(file: Path | None, flags: Mapping[str, object]) -> Settings:
    """Returns the validated settings. Flags override variables, which override the file."""
    return validate_settings(*given_settings(file, flags))


def given_settings(
    file: Path | None, flags: Mapping[str, object]
) -> tuple[dict[str, object], dict[str, str]]:
    """Returns the values as they were given, and where each came from. Refuses an unknown key."""
    from_file = read_toml(file) if file else {}
    origins = {key: f"{leading_name(key)} in {file}" for key in from_file}
    from_environment = {}
    for variable, value in os.environ.items():
        if variable.upper().startswith(ENV_PREFIX) and variable not in CONSOLE_VARIABLES:
            key = variable[len(ENV_PREFIX) :].lower()
            _require_known(key, f"{variable} in the environment")
            if value:
                from_environment[key], origins[key] = value, f"{key} (from {variable})"
    origins |= {key: f"{leading_name(key)} (from the command line)" for key in flags}
    for key, origin in origins.items():
        _require_known(key, origin)
    return _merge(from_file, from_environment, flags), origins


def validate_settings(values: Mapping[str, object], origins: Mapping[str, str]) -> Settings:
    try:
        return Settings(**values)
    except BadSettings as error:
        problems = (f"{origins[name]}: {why}" for name, why in error.problems.items())
        raise InputError(f"bad setting: {'; '.join(problems)}") from None
    except ValueError as error:
        raise InputError(f"bad setting: {error}") from None


def secret_settings() -> list[str]:
    """The names of the settings that can come from a file instead."""
    return [name for name in SETTINGS if f"{name}_file" in SETTINGS]


def _merge(*layers: Mapping[str, object]) -> dict[str, object]:
    """Later layers override earlier ones. A secret and its file count as one setting."""
    merged: dict[str, object] = {}
    for layer in layers:
        for name in secret_settings():
            twins = {name, f"{name}_file"}
            if twins <= layer.keys():
                raise InputError(f"bad setting: {name} and {name}_file are both set; keep one")
            if twins & layer.keys():
                merged = {key: value for key, value in merged.items() if key not in twins}
        merged |= layer
    return merged


def load_identity(settings: Settings) -> Identity | None:
    keyring = load_keyring(settings)
    return keyring.identity if keyring else None


def load_keyring(settings: Settings) -> Keyring | None:
    """Returns the keys that the setting `keys` names, or None if it is not set."""
    if settings.keys is None:
        return None
    try:
        role = Identity.load(settings.keys).role
    except InputError as error:
        files = CA_FILE, CERTIFICATE_FILE, KEY_FILE
        if any(os.path.lexists(settings.keys / each) for each in files):
            raise UnusableKeys(f"{error}. Copy this node's key folder here again") from None
        raise InputError(f"bad setting: keys: {error}") from None
    if role is not Role.NODE:
        raise InputError(f"bad setting: keys: {settings.keys} has the role {role}, not node")
    try:
        return Keyring(settings.keys, settings.state_dir)
    except InputError as error:  # the key folder is sound, so it is the list in the state folder
        raise UnusableKeys(
            f"{error}. Copy the CA's crl.pem over it, or move it aside and trust revoked keys "
            "until a peer sends the list"
        ) from None


def name_and_keyring(settings: Settings, problems: Problems) -> tuple[str, Keyring | None]:
    """Returns the node's name and keys. With unusable keys it gets none, and guards alone."""
    try:
        keyring = load_keyring(settings)
    except UnusableKeys as error:
        cost = "Until then the node guards alone, without its peers, aggregator or a broker's TLS"
        problems.report("keys", f"{error}; then restart the agent. {cost}")
        names = [settings.name, _name_in_certificate(settings), _host_name(), "gateway"]
        return next(each for each in names if each and is_name(each)), None
    return node_name(settings, keyring.identity if keyring else None), keyring


def node_name(settings: Settings, identity: Identity | None) -> str:
    """Returns the name in the certificate, or else the setting, or else the host's name."""
    if identity and settings.name not in (None, identity.name):
        raise InputError(
            f"bad setting: name is {settings.name}, but the keys belong to {identity.name}"
        )
    name = identity.name if identity else settings.name or _host_name()
    if not is_name(name):
        raise InputError(f"the host's name {name!r} cannot name a node: set {ENV_PREFIX}NAME")
    return name


def _name_in_certificate(settings: Settings) -> str | None:
    with suppress(InputError):
        if settings.keys:
            return KeyHolder.of(read_certificate(settings.keys / CERTIFICATE_FILE)).name
    return None


def _host_name() -> str:
    return socket.gethostname().partition(".")[0].lower()


def _require_known(key: str, origin: str) -> None:
    if key not in SETTINGS:
        alike = get_close_matches(key.lower(), SETTINGS, n=1)
        hint = f"did you mean {alike[0]}?" if alike else "docs/reference/settings.md lists them all"
        raise InputError(f"unknown setting {origin}; {hint}")
