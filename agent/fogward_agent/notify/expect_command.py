"""The commands that would excuse an alert or a sanction, to show beside it."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from fogward_core.base.excused_destinations import excused_destinations


def expect_commands(finding: Mapping[str, Any], options: Sequence[str] = ()) -> list[str]:
    """Takes a finding's JSON. The lines are safe in a shell, although devices choose the names.

    They give the MAC if it is known, as the address may be another device's by now.

    >>> device = {"host": "10.0.0.5", "mac": "b8:27:eb:00:00:05"}
    >>> expect_commands(device | {"kind": "scan", "peers": []})
    ['fogward expect b8:27:eb:00:00:05 scan']
    """
    if not finding["kind"]:
        return []
    command = "fogward", "expect", finding.get("mac") or finding["host"], finding["kind"]
    return [
        shlex.join([*command, *(["--to", to] if to else []), *options])
        for to in destinations_to_excuse(finding)
    ]


def destinations_to_excuse(finding: Mapping[str, Any]) -> list[str | None]:
    stopped = [each["address"] for each in finding.get("stops", ())]
    return excused_destinations(finding.get("destination"), finding["peers"], stopped)
