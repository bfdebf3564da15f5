"""How narrow an exception can be and still excuse a finding. It loads no numpy."""

from collections.abc import Sequence
from ipaddress import ip_address


def excused_destinations(
    destination: str | None, peers: Sequence[str], stopped: Sequence[str | None] = ()
) -> list[str | None]:
    """The destinations of the exceptions, of which None stands for any.

    `destination` is what the finding is about, and `stopped` the address of each of a sanction's
    stops. `peers` may be a sample, so it counts only if it is one host, with or without its name.

    >>> excused_destinations(None, ["192.0.2.1", "example.com"]), excused_destinations(None, [])
    (['example.com'], [None])
    """
    names = [each for each in peers if not _is_address(each)]
    if destination:
        return [destination]
    if len(peers) - len(names) == 1 and len(names) <= 1:
        return [(names or peers)[0]]
    return list(dict.fromkeys(stopped)) if stopped and all(stopped) else [None]


def _is_address(peer: str) -> bool:
    try:
        ip_address(peer)
    except ValueError:
        return False
    return True
