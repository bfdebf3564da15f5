"""Turns the form of each action into orders. Its question is a template in questions/."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from google.protobuf.message import Message
from starlette.datastructures import QueryParams

from fogward_console.pages.history import split_numbered
from fogward_core.errors import InputError
from fogward_proto.v1 import control_pb2 as wire

LENGTHS = {"1h": 3600, "1d": 86_400, "7d": 7 * 86_400, "30d": 30 * 86_400}


class NodeOrder(NamedTuple):
    """One call of the control service, to one gateway."""

    node: str
    method: str
    request: Message


class ActionFields(QueryParams):
    """The parameters of a question, or the fields of its form."""

    def __getitem__(self, key: str) -> str:
        if key not in self:
            raise InputError(f"the request has no {key}")
        return super().__getitem__(key)

    def get(self, key: str, default: str = "") -> str:  # type: ignore[override]
        return self[key] if key in self else default  # noqa: SIM401


def _confirm(form: ActionFields) -> Iterator[NodeOrder]:
    node, device = form["node"], form["device"]
    request = wire.ConfirmRequest(
        device=device, kind=form["kind"], destination=form.get("to") or None
    )
    yield NodeOrder(node, "Confirm", request)
    if form.get("length"):
        yield from _block(form)


def _expect(form: ActionFields) -> Iterator[NodeOrder]:
    seconds = _seconds(form) if form.get("length") else None
    for request in _exceptions(form, seconds):
        yield NodeOrder(form["node"], "Expect", request)


def _remove_exception(form: ActionFields) -> Iterator[NodeOrder]:
    for request in _exceptions(form, None):
        yield NodeOrder(form["node"], "RemoveExpectation", request)


def _block(form: ActionFields) -> Iterator[NodeOrder]:
    request = wire.BlockRequest(host=form["device"], seconds=_seconds(form))
    request.reason = form.get("reason").strip()
    yield NodeOrder(form["node"], "Block", request)


def _release(form: ActionFields) -> Iterator[NodeOrder]:
    yield NodeOrder(form["node"], "Release", wire.HostRequest(host=form["device"]))


def _rename(form: ActionFields) -> Iterator[NodeOrder]:
    request = wire.NameRequest(device=form["device"], text=form["text"].strip())
    yield NodeOrder(form["node"], "Name", request)


def _lock(form: ActionFields) -> Iterator[NodeOrder]:
    request = wire.LockRequest(device=form["device"], force=bool(form.get("force")))
    request.mud = form.get("mud").strip().encode()
    yield NodeOrder(form["node"], "Lock", request)


def _unlock(form: ActionFields) -> Iterator[NodeOrder]:
    yield NodeOrder(form["node"], "Unlock", wire.HostRequest(host=form["device"]))


def _change_profile(method: str, form: ActionFields) -> Iterator[NodeOrder]:
    protocol, port = _number(form, "protocol", 255), _number(form, "port", 65_535)
    for to in form.getlist("to"):
        request = wire.ProfileRequest(
            device=form["device"], destination=to.strip(), protocol=protocol, port=port
        )
        yield NodeOrder(form["node"], method, request)


def _block_destination(form: ActionFields) -> Iterator[NodeOrder]:
    host, reason, nodes = form["destination"].strip(), form.get("reason"), form.getlist("node")
    request = wire.BlockRequest(host=host, seconds=_seconds(form), reason=reason.strip())
    request.fleet = len(nodes) > 1
    return (NodeOrder(node, "Block", request) for node in nodes)


def _release_destination(form: ActionFields) -> Iterator[NodeOrder]:
    request = wire.HostRequest(host=form["to"])
    return (NodeOrder(node, "Release", request) for node in form.getlist("node"))


def _withdraw(form: ActionFields) -> Iterator[NodeOrder]:
    request = wire.HeldIndicatorsRequest(indicator=form["to"])  # which are then signed away
    yield NodeOrder(form["node"], "HeldIndicators", request)


def _mode(form: ActionFields) -> Iterator[NodeOrder]:
    for node in form.getlist("node"):
        yield NodeOrder(node, "SetMode", wire.ModeRequest(mode=form["mode"]))


def _undo(form: ActionFields) -> Iterator[NodeOrder]:
    for node, number in filter(None, map(split_numbered, reversed(form.getlist("order")))):
        if number:  # 0 would mean the latest order, whoever gave it
            yield NodeOrder(node, "Undo", wire.UndoRequest(order=number))


ACTIONS: dict[str, Callable[[ActionFields], Iterator[NodeOrder]]] = {
    "confirm": _confirm,
    "expect": _expect,
    "remove-exception": _remove_exception,
    "block": _block,
    "release": _release,
    "rename": _rename,
    "lock": _lock,
    "unlock": _unlock,
    "allow": partial(_change_profile, "AddToProfile"),
    "disallow": partial(_change_profile, "RemoveFromProfile"),
    "block-destination": _block_destination,
    "release-destination": _release_destination,
    "withdraw": _withdraw,
    "mode": _mode,
    "undo": _undo,
}
# The rpc that tells an action's question about its device.
ABOUT_DEVICE = {
    **dict.fromkeys(("confirm", "expect", "remove-exception"), "Explain"),
    **dict.fromkeys(("block", "release", "rename"), "Explain"),
    **dict.fromkeys(("lock", "unlock", "allow", "disallow"), "Profile"),
}


def _number(form: ActionFields, key: str, highest: int) -> int | None:
    if not (text := form.get(key).strip()):
        return None
    if not (text.isdecimal() and len(text) <= 5 and int(text) <= highest):
        raise InputError(f"the {key} is a number up to {highest}")
    return int(text)


def _seconds(form: ActionFields) -> int:
    if form["length"] not in LENGTHS:
        raise InputError(f"the length is one of {', '.join(LENGTHS)}")
    return LENGTHS[form["length"]]


def _exceptions(form: ActionFields, seconds: int | None) -> Iterator[wire.ExpectRequest]:
    for to in filter(None, form.getlist("to")) if form.get("to") else [None]:
        yield wire.ExpectRequest(
            device=form["device"], kind=form["kind"], destination=to, seconds=seconds
        )
