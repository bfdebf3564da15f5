"""The commands that would excuse an alert or a sanction, to show beside it."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from fogward_core.base.excused_destinations import excused_destinations


def expect_commands(finding: Mapping[str, Any], options: Sequence[str] = ()) -> list[str]:
    """Takes a finding's JSON. The lines are safe in a shell, although devices choose the names."""
    if not finding["kind"]:
        return []
    command = "fogward", "expect", finding["host"], finding["kind"]
    return [
        shlex.join([*command, *(["--to", to] if to else []), *options])
        for to in destinations_to_excuse(finding)
    ]


def destinations_to_excuse(finding: Mapping[str, Any]) -> list[str | None]:
    stopped = [each["address"] for each in finding.get("stops", ())]
    return excused_destinations(finding.get("destination"), finding["peers"], stopped)
