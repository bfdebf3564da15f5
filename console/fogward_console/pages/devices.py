"""The list of devices, with its search and its orders."""

from collections.abc import Callable
from contextlib import suppress
from ipaddress import ip_address
from math import ceil
from typing import Any, NamedTuple

from starlette.responses import Response

from fogward_agent.control import Answer
from fogward_console.pages.context import PageContext
from fogward_proto.v1 import control_pb2 as wire

PAGE_SIZE = 50


class DeviceOrder(NamedTuple):
    """One way to sort the devices."""

    label: str
    key: Callable[[Answer], Any]
    descending: bool  # unless the reader reverses it


def _urgency(device: Answer) -> tuple[bool, ...]:
    levels = {each["level"] for each in device["findings"]}
    return "alert" in levels, bool(device["sanction"]), device["is_new"], "note" in levels


def _name(device: Answer) -> tuple[bool, str]:
    return not device["name"], (device["name"] or "").casefold()


def _address(device: Answer) -> tuple[int, int]:
    with suppress(ValueError):  # a device without an address goes by its MAC
        address = ip_address(device["host"])
        return address.version, int(address)
    return 7, 0


ORDERS = {
    "state": DeviceOrder("State", _urgency, True),
    "name": DeviceOrder("Name", _name, False),
    "address": DeviceOrder("Address", _address, False),
    "traffic": DeviceOrder("Traffic", lambda each: each["sent"] + each["received"], True),
    "destinations": DeviceOrder("Destinations", lambda each: each["destination_count"], True),
    "first": DeviceOrder("First seen", lambda each: each["first_seen"] or 0, True),
    "last": DeviceOrder("Last seen", lambda each: each["last_seen"] or 0, True),
}


async def devices(page: PageContext) -> Response:
    given, found = page.request.query_params, []
    modes = {each.name: each.status["mode"] for each in page.gateways}
    for answer in await page.query_each("Devices", wire.DevicesRequest(brief=True)):
        where = {"node": answer["node"], "mode": modes.get(answer["node"])}
        found += [each | where for each in answer["devices"]]
    total = len(found)
    if words := given.get("q", "").casefold().split():
        found = [each for each in found if _matches(each, words)]
    sort = given["sort"] if given.get("sort") in ORDERS else "state"
    descending = ORDERS[sort].descending != bool(given.get("reverse"))
    found.sort(key=lambda each: (_name(each), len(each["host"]), each["host"]))
    found.sort(key=ORDERS[sort].key, reverse=descending)
    pages, asked = max(ceil(len(found) / PAGE_SIZE), 1), given.get("page", "")[:9]
    number = min(max(int(asked) if asked.isdecimal() else 1, 1), pages)
    return page.render(
        "devices.html",
        devices=found[(number - 1) * PAGE_SIZE : number * PAGE_SIZE],
        matching=len(found),
        total=total,
        number=number,
        pages=pages,
        sort=sort,
        descending=descending,
        orders=ORDERS,
    )


def _matches(device: Answer, words: list[str]) -> bool:
    texts = [device[key] for key in ("name", "own_name", "mac", "vendor", "node")]
    texts += device["addresses"] + [each["kind"] for each in device["findings"]]
    text = " ".join(filter(None, texts)).casefold()
    return all(word in text for word in words)
