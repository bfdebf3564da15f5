"""`fogward devices`: the local devices, or one of them in detail."""

import time
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Annotated

import typer

from fogward_agent.control import Answer
from fogward_cli.control.options import require_utf8
from fogward_cli.control.targets import Targets, operator_command
from fogward_cli.output.findings import first_few, local_time
from fogward_cli.output.text import print_table, say
from fogward_core.base.ip_protocols import protocol_name
from fogward_core.base.text import byte_size, counted, duration

MAX_VENDOR_LENGTH = 20
MAX_CONTACTS_SHOWN = 25

_DESTINATIONS = 4  # a row names three, and says whether there are more
_BARS = " ▁▂▃▄▅▆▇█"


@operator_command
def devices(
    targets: Targets,
    device: Annotated[
        str | None,
        typer.Argument(
            metavar="DEVICE", callback=require_utf8, help="An address, a MAC or a name."
        ),
    ] = None,
) -> None:
    """List the local devices, or show one in detail.

    Example: fogward devices

    Example: fogward devices "Front door camera"
    """
    from fogward_proto.v1 import control_pb2 as wire

    if device is None:
        request = wire.DevicesRequest(max_destinations=None if targets.as_json else _DESTINATIONS)
        targets.call("Devices", _show_devices, request, json_rows=_json_rows)
    else:
        targets.call("Device", partial(_show_device, device), wire.HostRequest(host=device))


def _json_rows(answers: Sequence[Answer]) -> list[Answer]:
    rows = [device | {"node": each["node"]} for each in answers for device in each["devices"]]
    for device in rows:
        for destination in device["destinations"]:
            del destination["address" if destination["name"] else "name"]
    return rows


def _show_devices(answer: Answer) -> None:
    listed = sorted(answer["devices"], key=_urgent_first)
    now = time.time()
    rows = [
        (
            each["name"] or "",
            each["addresses"][0] if each["addresses"] else "",
            each["mac"] or "",
            _short(_vendor(each)),
            local_time(each["first_seen"]) if each["first_seen"] else "",
            _last_seen(each, now),
            byte_size(each["sent"]),
            byte_size(each["received"]),
            "; ".join(filter(None, (*_state(each), _destinations(each)))),
        )
        for each in listed
    ]
    heads = "Name", "Address", "MAC", "Vendor", "First seen", "Last seen", "Sent", "Received"
    print_table((*heads, "Findings and destinations"), rows)
    if not rows:
        say("No device has been seen yet. `fogward status` shows whether flows arrive.")


def _show_device(asked: str, answer: Answer) -> None:
    if not (device := answer["device"]):
        say(f"{asked} is not a local device that this node has seen.")
        return
    source = "an operator's" if device["named_by_operator"] else "its own"
    facts = {
        "Name": device["name"] and f"{device['name']} ({source})",
        "Calls itself": device["named_by_operator"] and device["own_name"],
        "Addresses": ", ".join(device["addresses"]),
        "MAC": device["mac"],
        "Vendor": _vendor(device),
        "First seen": device["first_seen"] and local_time(device["first_seen"]),
        "Last seen": _last_seen(device, time.time()),
        "Traffic": f"{byte_size(device['sent'])} sent and "
        f"{byte_size(device['received'])} received, "
        f"in {counted(device['connections'], 'connection')}",
        **dict(map(_chart, answer["traffic"][1:] if device["connections"] else ())),
        "Profile": "settled" if device["settled"] else "not settled",
        "State": "; ".join(_state(device)),
    }
    first, *rest = [(label, text) for label, text in facts.items() if text]
    print_table(first, rest)
    if findings := device["findings"]:
        print()
        rows = [(local_time(e["at"]), e["level"], e["kind"], e["reason"]) for e in findings]
        print_table(("Since", "Level", "Kind", "Finding"), rows)
    if contacts := answer["contacts"]:
        print()
        heads = "Destination", "Service", "Connections", "Answered", "Sent", "Received", "Last"
        print_table((*heads, "Standing"), list(map(_contact, contacts[:MAX_CONTACTS_SHOWN])))
        if len(contacts) > MAX_CONTACTS_SHOWN:
            say("These are the most used. --json lists more.")


def _urgent_first(device: Answer) -> tuple[bool, bool]:
    return not device["sanction"], all(each["level"] != "alert" for each in device["findings"])


def _state(device: Answer) -> list[str]:
    state = ["new"] * device["is_new"] + ["locked"] * device["locked"]
    if device["sanction"]:
        state.append(device["effect"] if device["enforced"] else f"would be {device['effect']}")
    if device["findings"]:
        kinds = Counter(f"{each['kind']} {each['level']}" for each in device["findings"])
        state += [kind if count == 1 else counted(count, kind) for kind, count in kinds.items()]
    return state


def _destinations(device: Answer) -> str:
    return first_few(
        [each["name"] or each["address"] for each in device["destinations"][:_DESTINATIONS]]
    )


def _vendor(device: Answer) -> str:
    return "random MAC" if device["random_mac"] else device["vendor"] or ""


def _short(vendor: str) -> str:
    return vendor if len(vendor) <= MAX_VENDOR_LENGTH else f"{vendor[: MAX_VENDOR_LENGTH - 1]}…"


def _last_seen(device: Answer, now: float) -> str:
    if (at := device["last_seen"]) is None:
        return "not yet"
    return f"{duration(max(now - at, 0))} ago" if abs(now - at) < 3600 else local_time(at)


def _contact(contact: Answer) -> tuple[str | int, ...]:
    protocol = protocol_name(contact["protocol"])
    return (
        contact["name"] or contact["address"],
        f"{protocol} {contact['port']}" if protocol in ("TCP", "UDP") else protocol,
        contact["connections"],
        contact["answered"],
        byte_size(contact["sent"]),
        byte_size(contact["received"]),
        local_time(contact["last_seen"]),
        contact["standing"],
    )


def _chart(series: Answer) -> tuple[str, str]:
    """A series' label and its bars, or no bars while it has one step or no traffic."""
    amounts = [a + b for a, b in zip(series["sent"], series["received"], strict=True)]
    label, most = f"Last {duration(len(amounts) * series['step_seconds'])}", max(amounts)
    if len(amounts) < 2 or not most:
        return label, ""
    bars = "".join(_BARS[-int(-8 * each // most)] for each in amounts)
    return label, f"|{bars}| at most {byte_size(most)} in {duration(series['step_seconds'])}"
