"""Reads the destination of an exception, and spells it as findings do."""

import re
from contextlib import suppress

from fogward_core.base.addresses import parse_network
from fogward_core.base.domains import is_public, registrable_domain
from fogward_core.base.host_text import read_mac
from fogward_core.errors import InputError

# A last label of digits alone is a mistyped address.
_DOMAIN = re.compile(r"([a-z0-9_][a-z0-9_-]{0,62}\.)*(?![0-9]+$)[a-z0-9_][a-z0-9_-]{0,62}")


def parse_destination(text: str) -> str:
    """Returns an address, a network, a MAC or a registrable domain.

    Findings cannot tell the names of one domain apart, so a name stands for its whole domain.

    >>> list(map(parse_destination, ["::ffff:10.0.0.1", "10.0.0.9/24", "API.Example.co.uk."]))
    ['10.0.0.1', '10.0.0.0/24', 'example.co.uk']
    """
    with suppress(InputError):
        return spell_network(text)
    try:
        name = text.removeprefix("*.").removesuffix(".").encode("idna").decode().lower()
    except UnicodeError:
        name = ""
    if not _DOMAIN.fullmatch(name):
        raise InputError(f"{text[:60]!r} is not an address, a network or a domain")
    if not is_public(name) and is_public(f"example.{name}"):
        raise InputError(
            f"{name} holds the domains of many owners; name one, such as example.{name}"
        )
    return registrable_domain(name)


def spell_network(text: str) -> str:
    """Returns a network in its shortest form, a network of one as its address, or a MAC."""
    if mac := read_mac(text):
        return mac
    network = parse_network(text)
    return str(network if network.num_addresses > 1 else network.network_address)
