"""The types of the settings, each with the function that reads it from text."""

import re
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from fogward_agent.config.peers import Peer, Seed
from fogward_agent.config.setting_readers import items, number, path, text, whole_number
from fogward_core.base.addresses import Networks, pack_address, spell_mac_or_network
from fogward_core.detectors.registry import DETECTOR_NAMES
from fogward_core.errors import InputError
from fogward_proto.mqtt.broker import split_url
from fogward_proto.runtime.names import Endpoint, check_name

MAX_PORTS = 32
MAX_URL = 200
MAX_BLOCKLISTS = 32


@dataclass(frozen=True, slots=True)
class Secret:
    """A text that no log or traceback shows."""

    value: str = field(repr=False)


def _own_address(text: str) -> Endpoint:
    from fogward_proto.rpc.gossip_messages import callable_address

    if not callable_address(text, same_host=True):
        raise InputError(f"{text[:80]!r} is not a host:port that a peer could call")
    return Endpoint.parse(text)


def _from_toml_list(value: object) -> object:
    """Reads a list that a flag or a variable spells as the file would. `[::1]:80` is none."""
    if not (isinstance(value, str) and re.match(r"""\s*\[\s*["'\]]""", value)):
        return value
    try:
        return tomllib.loads(f"items = {value}")["items"]
    except tomllib.TOMLDecodeError:
        raise ValueError('it starts as a list, and is not one such as ["a", "b"]') from None


def _split(value: object) -> object:
    if isinstance(value := _from_toml_list(value), str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return value


def _split_urls(value: object) -> object:
    """Splits only where another URL starts, because a URL may hold commas of its own."""
    if isinstance(value := _from_toml_list(value), str):
        parts = re.split(r"[,\s](?=[A-Za-z][A-Za-z0-9+.-]{0,31}://)", value)
        return [url for part in parts if (url := part.strip(", \t\r\n"))]
    return value


def _split_places(value: object) -> object:
    """Splits at commas. In a URL's login or query, it does so only before a URL or a full path."""
    if isinstance(value := _from_toml_list(value), str):
        query = r"\?(?:[^,]|,(?![\s/,]|\w+://|$))*"
        one = rf"\w+://(?:[^/]*@)?[^,?]*(?:{query})?|[^,]+"
        return [part for each in re.findall(rf"\s*({one})", value) if (part := each.strip())]
    return value


def _files_or_urls(places: tuple[str, ...]) -> tuple[str, ...]:
    if len(places) > MAX_BLOCKLISTS:
        raise InputError(f"{len(places)} lists are too many; the limit is {MAX_BLOCKLISTS}")
    for position, place in enumerate(places, 1):
        if not (place and place.isprintable()) or ("://" in place and not _is_web_url(place)):
            raise InputError(f"entry {position} is neither a file nor an http or https URL")
    return places


def _is_web_url(text: str) -> bool:
    try:
        parts = urlsplit(text)
        has_server = bool(parts.hostname) and parts.port != 0
    except ValueError:  # whose text may quote a password
        return False
    return parts.scheme in ("http", "https") and has_server and " " not in text


def _networks(ranges: tuple[str, ...]) -> tuple[str, ...]:
    Networks(ranges)
    return ranges


def _networks_or_macs(entries: tuple[str, ...]) -> tuple[str, ...]:
    for each in entries:
        spell_mac_or_network(each)
    return entries


def _broker_url(url: str) -> str:
    split_url(url)
    return url


def _web_address(url: str) -> str:
    # It goes into every notification, so it must hold no login and no secret link's query.
    if not (re.fullmatch(r"https?://[^\s/?#@]+/?", url) and len(url) <= MAX_URL):
        raise InputError("should be http(s)://host[:port], without a login, a path or a query")
    return url.rstrip("/")


def _service(text: str) -> Endpoint:
    endpoint = Endpoint.parse(text)
    pack_address(endpoint.host)
    if not endpoint.port:
        raise InputError(f"{text!r} needs a port")
    return endpoint


def _port(value: object) -> int:
    text = str(value)
    if not (text.isdecimal() and len(text) <= 5 and 0 < int(text) < 2**16):
        raise InputError(f"{text[:60]!r} is not a port from 1 to 65535")
    return int(text)


def _few_ports(ports: tuple[int, ...]) -> tuple[int, ...]:
    if len(ports) > MAX_PORTS:
        raise InputError(f"{len(ports)} ports are too many; the limit is {MAX_PORTS}")
    return ports


def _topic(topic: str) -> str:
    if not re.fullmatch(r"[\w-]+(/[\w-]+)*", topic):
        raise InputError("should be letters, digits, _ and -, with a / between levels")
    return topic


def _utf8(login: str) -> str:
    if login.encode(errors="replace").decode() != login:
        raise InputError("should be text in UTF-8")
    return login


def _detector(name: str) -> str:
    if name not in DETECTOR_NAMES:
        raise InputError(f"{name[:60]!r} is not one of {', '.join(DETECTOR_NAMES)}")
    return name


Count = Annotated[int, whole_number(0)]
Positive = Annotated[float, number(above=0)]
Interval = Annotated[float, number(at_least=0.05)]
Name = Annotated[str, text(check_name)]
BrokerUrl = Annotated[str, text(_broker_url)]
UserName = Annotated[str, text(_utf8, min_length=1, max_length=1024)]
Password = Annotated[Secret, text(Secret, max_length=4096)]
Topic = Annotated[str, text(_topic, max_length=100)]
WebAddress = Annotated[str, text(_web_address)]
DetectorName = Annotated[str, text(_detector)]
Listen = Annotated[Endpoint, text(Endpoint.parse)]
Ranges = Annotated[tuple[str, ...], items(_split, text(), _networks)]
RangesOrMacs = Annotated[tuple[str, ...], items(_split, text(), _networks_or_macs)]
Paths = Annotated[tuple[Path, ...], items(_split, path)]
Interfaces = Annotated[tuple[str, ...], items(_split, text())]
Ports = Annotated[tuple[int, ...], items(_split, _port, _few_ports)]
OnePeer = Annotated[Peer, text(Peer.parse)]
Seeds = Annotated[tuple[Seed, ...], items(_split, text(Seed.parse))]
OwnAddress = Annotated[Endpoint, text(_own_address)]
Services = Annotated[tuple[Endpoint, ...], items(_split, text(_service))]
SecretUrls = Annotated[tuple[Secret, ...], items(_split_urls, text(Secret))]
FilesOrUrls = Annotated[tuple[str, ...], items(_split_places, text(), _files_or_urls)]
