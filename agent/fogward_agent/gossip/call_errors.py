"""Explains in an operator's words why a call to another node failed."""

import re

from fogward_proto.pki.revocations import Revocations

_UNCONNECTED = re.compile(r"failed to connect to all addresses; last error: \w+: \S+: (.*)")
_OTHER_NAME = "Hostname Verification Check failed"


def describe_call_error(details: str, name: str, revocations: Revocations) -> str:
    """Rewords gRPC's `details`, which report a revoked key as a mismatch of host names."""
    if _OTHER_NAME in details:
        impostor = f"what answers there is not the node {name}"
        if (number := revocations.first_good(name)) > 1:
            return f"its keys before key {number} are revoked: it shows one of those, or {impostor}"
        return impostor
    if found := _UNCONNECTED.fullmatch(details):
        return found[1].replace("Failed to connect to remote host", "cannot connect")
    return details
