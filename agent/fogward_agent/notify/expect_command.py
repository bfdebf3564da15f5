"""The commands that would excuse an alert or a sanction, to show beside it."""

import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from fogward_core.base.excused_destinations import excused_destinations
from fogward_core.base.ip_protocols import protocol_name
from fogward_core.base.kinds import Kind


def expect_commands(finding: Mapping[str, Any], options: Sequence[str] = ()) -> list[str]:
    """Takes a finding's JSON. The lines are safe in a shell, although devices choose the names.

    They give the MAC if it is known, as the address may be another device's by now.

    >>> device = {"host": "10.0.0.5", "mac": "b8:27:eb:00:00:05"}
    >>> expect_commands(device | {"kind": "scan", "peers": []})
    ['fogward expect b8:27:eb:00:00:05 scan']
    """
    if not finding["kind"]:
        return []
    device = finding.get("mac") or finding["host"]
    if finding["kind"] == Kind.REFUSED:  # an exception would silence it, and open nothing
        wanted = (to for to in destinations_to_excuse(finding) if to and can_be_allowed(to))
        return [allow_command(device, to, options=options) for to in wanted]
    command = "fogward", "expect", device, finding["kind"]
    return [
        shlex.join([*command, *(["--to", to] if to else []), *options])
        for to in destinations_to_excuse(finding)
    ]


def can_be_allowed(destination: str) -> bool:
    """Whether a profile can hold it. A device may look up any text."""
    return re.fullmatch(r"[\w.:/*-]+", destination, re.ASCII) is not None


def allow_command(
    device: str,
    destination: str,
    protocol: int | None = None,
    port: int | None = None,
    options: Sequence[str] = (),
) -> str:
    """The command that adds a destination to a profile. It is safe in a shell too.

    >>> allow_command("10.0.0.5", "*.example.com", 6, 443)
    "fogward profile 10.0.0.5 --add '*.example.com' --port 443/tcp"
    """
    service = ["--port", f"{port}/{protocol_name(protocol).lower()}"] if protocol and port else []
    return shlex.join(["fogward", "profile", device, "--add", destination, *service, *options])


def destinations_to_excuse(finding: Mapping[str, Any]) -> list[str | None]:
    stopped = [each["address"] for each in finding.get("stops", ())]
    return excused_destinations(finding.get("destination"), finding["peers"], stopped)
