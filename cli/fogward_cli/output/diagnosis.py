"""Prints what `fogward doctor` found, and leaves out what no operator has to act on."""

from collections.abc import Iterable
from ipaddress import ip_network
from typing import Any

from fogward_cli.output.text import print_table, say
from fogward_core.base.text import counted
from fogward_core.devices.site import NEVER_A_HOST

_GATEWAY = "this gateway"
_MARKS = {"failed": "FAILED", "warning": "warning", "ok": "ok"}  # the worst first
# These confirm what the operator has set up, so they are worth a line even if they pass.
_CONFIRMING = "agent", "keys", "broker", "notify", "model", "privacy", "follow"
# Without nftables these can only repeat that.
_NEED_FIREWALL = "forgeries", "names", "forwarding"


def show_diagnosis(found: dict[str, Any], everything: bool) -> None:
    checks = sorted(found["checks"], key=lambda each: list(_MARKS).index(each["result"]))
    failed = {each["check"] for each in checks if each["result"] == "failed"}
    shown = [each for each in checks if everything or _matters(each, failed)]
    print_table(
        ("Check", "Result", "Detail"),
        [(each["check"], _MARKS[each["result"]], each["detail"]) for each in shown],
    )
    print()
    local = [each for each in found["local"] if not _is_link_local(each)]
    say(f"Local networks: {', '.join(local) or 'none'}")
    obvious = {each.network for each in NEVER_A_HOST}
    spared = [each for each in found["never_blocked"] if each["network"] not in obvious]
    own = {e["network"].partition("/")[0] for e in spared if e["reason"] == _GATEWAY}
    _print_grouped(("Never blocked", "Addresses"), ((e["reason"], e["network"]) for e in spared))
    _print_grouped(
        ("Lifeline", "Where a sanctioned device still reaches it"),
        _services(found["lifelines"], own),
    )
    print()
    say(_summary(shown, len(checks) - len(shown)))


def _matters(check: dict[str, str], failed: set[str]) -> bool:
    if "firewall" in failed and check["check"] in _NEED_FIREWALL and check["result"] != "failed":
        return False
    is_confirming = check["check"] in _CONFIRMING and not check["detail"].startswith("none")
    return check["result"] != "ok" or is_confirming


def _services(lifelines: list[dict[str, Any]], own: set[str]) -> Iterable[tuple[str, str]]:
    """Each service with each of its hosts, as in ("MQTT (1883, 8883)", "this gateway")."""
    ports: dict[tuple[str, str], dict[str, None]] = {}
    for each in lifelines:
        host = _GATEWAY if each["address"] in own else each["address"]
        ports.setdefault((each["purpose"], host), {})[str(each["port"])] = None
    return ((f"{purpose} ({', '.join(at)})", host) for (purpose, host), at in ports.items())


def _print_grouped(heads: tuple[str, str], pairs: Iterable[tuple[str, str]]) -> None:
    """Prints one row for each label, with no link-local address."""
    groups: dict[str, list[str]] = {}
    for label, text in pairs:
        shown = groups.setdefault(label, [])
        if text == _GATEWAY or not _is_link_local(text):
            shown.append(text.removesuffix("/128" if ":" in text else "/32"))
    if groups:
        print()
        print_table(heads, [(k, ", ".join(v) or "a link-local address") for k, v in groups.items()])


def _is_link_local(network: str) -> bool:
    return ip_network(network, strict=False).is_link_local


def _summary(checks: list[dict[str, str]], hidden: int) -> str:
    results = [each["result"] for each in checks]
    failed, warned = results.count("failed"), results.count("warning")
    verdict = f"{counted(failed, 'check')} failed" if failed else "No check failed"
    warnings = f", with {counted(warned, 'warning')}" if warned else ""
    rest = f" --all shows {hidden} more." if hidden else ""
    return f"{verdict}{warnings}.{rest}"
