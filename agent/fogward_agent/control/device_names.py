"""Turns the names in a request into devices, and puts the devices' names into the reply.

So a handler sees only addresses, networks and MACs in their one spelling, and an order binds to
the device that had the name at that moment.
"""

import logging
import re
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from difflib import get_close_matches
from functools import cache
from typing import Any, TypeVar

from google.protobuf.descriptor import Descriptor
from google.protobuf.message import Message

from fogward_agent.control.block_targets import public_name, why_too_wide
from fogward_agent.control.host_fields import destination_field, subject_field
from fogward_agent.control.view import NodeView
from fogward_agent.history.orders import current_call
from fogward_core.base.addresses import parse_network
from fogward_core.base.host_text import looks_like_address, read_mac
from fogward_core.base.macs import is_mac
from fogward_core.base.text import short_name, with_name
from fogward_core.devices.device_names import folded
from fogward_core.devices.hosts import identify, name_of_device
from fogward_core.devices.inventory import Inventory, UnknownName
from fogward_core.errors import InputError
from fogward_core.node import Node
from fogward_proto.v1 import control_pb2 as wire

log = logging.getLogger(__name__)

Handler = Callable[[Any, Any], Awaitable[Message]]  # it takes AgentParts, or any NodeView

_H = TypeVar("_H", bound=Handler)
_TAKE_DOMAINS: set[Handler] = set()
_MIN_LIKENESS = 0.75
_MAX_NAMES_COMPARED = 100  # those with the nearest letters and length, as comparing is slow
# The messages whose `name` is filled in here. The inventory and the history fill in their own.
_NAMED = frozenset(
    each.DESCRIPTOR.name
    for each in (
        *(wire.Allowed, wire.Event, wire.Expectation, wire.ExplainReply),
        *(wire.Finding, wire.LessonReply, wire.Notice, wire.SanctionInForce),
    )
)


def takes_domains(handler: _H) -> _H:
    """Marks a handler whose `host` may be a domain."""
    _TAKE_DOMAINS.add(handler)
    return handler


def with_names(handler: Handler) -> Handler:
    """Returns a handler that also takes names, and gives them in its reply and its refusals."""

    async def handle(agent: NodeView, request: Any) -> Message:
        if handler in _TAKE_DOMAINS and (domain := _domain_meant(agent.node, request.host)):
            request.host = domain
            return await handler(agent, request)
        meant = _resolve_request(agent.node, request)
        if call := current_call.get():
            call.names = meant
            for text, device in meant.items():
                log.info("the name %a means %s", text, device)
        subject = getattr(request, field) if (field := subject_field(request)) else None
        try:
            reply = await handler(agent, request)
        except InputError as error:
            if subject and (name := agent.node.inventory.name_of(subject)):
                raise InputError(_naming(str(error), subject, name)) from None
            raise
        if subject and isinstance(reply, wire.LessonReply):
            identity = identify(subject, agent.node.site)
            reply.MergeFrom(wire.LessonReply(host=identity.host, mac=identity.mac))
        _fill_names(agent.node.inventory, reply)
        return reply

    return handle


def resolve(inventory: Inventory, text: str) -> str:
    """The address, network or MAC that a text means. Raises InputError."""
    if mac := read_mac(text):
        return mac
    if looks_like_address(text):
        try:
            parse_network(text)
        except InputError as error:
            raise InputError(f"{error}, nor a MAC") from None
    try:
        return inventory.resolve(text)
    except UnknownName as error:
        similar = _similar_name(inventory, text)
        raise UnknownName(f"{error}. Did you mean {similar!r}?" if similar else error) from None


def resolve_for_order(inventory: Inventory, text: str) -> str:
    """As `resolve`, but no device can draw an order to itself by announcing a domain."""
    device = resolve(inventory, text)
    if public_name(text) and not inventory.given_names.holder_of(text):
        raise InputError(
            f"{text!r} is a domain, and only a device's own word makes it its name. "
            f"If you mean that device, give {device}, or name it with `fogward name`"
        )
    return device


def _domain_meant(node: Node, text: str) -> str | None:
    """The domain that a text means, or None if it means a device. Raises InputError.

    Of the devices' names only an operator's count, so no device can capture or deflect an order.
    """
    inventory = node.inventory
    if inventory.given_names.holder_of(text):
        return None
    if not (domain := public_name(text)):
        try:
            resolve(inventory, text)
        except UnknownName as error:
            if refusal := why_too_wide(text.lower()):
                raise InputError(f"{str(error).rstrip('.')}; as a domain, {refusal}") from None
        return None
    if refusal := why_too_wide(domain):
        raise InputError(refusal)
    given = inventory.given_names.save().values()
    if not text.startswith("*.") and (similar := _most_similar(given, text)):
        raise InputError(f"did you mean the device {similar!r}? For the domain, write '*.{domain}'")
    return domain


def _naming(refusal: str, host: str, name: str) -> str:
    """Puts the name where the refusal first speaks of the host, but never into a `command`."""
    if found := re.match(rf"([^`]*? )??({re.escape(host)})(?=[;,.]?( |$))", refusal):
        return f"{refusal[: found.start(2)]}{with_name(host, name)}{refusal[found.end(2) :]}"
    return f"{refusal} ({host} is {short_name(name)})"


def _resolve_request(node: Node, request: Any) -> dict[str, str]:
    """Rewrites the request. Returns each name that it held, with the MAC or address meant."""
    meant = {}
    for field in filter(None, (subject_field(request), destination_field(request))):
        text = getattr(request, field)
        if field == "destination":
            device = _resolve_destination(node, text)
        else:
            device = (resolve_for_order if current_call.get() else resolve)(node.inventory, text)
        if device != text and not read_mac(text):
            if getattr(request, "fleet", False):
                raise InputError(
                    f"{text!r} may be another device at each site: here it is {device}. "
                    "Give that instead, or use --node instead of --fleet"
                )
            meant[text] = device
        if field == "destination" and isinstance(request, wire.ConfirmRequest) and is_mac(device):
            device = name_of_device(device, node.site)  # as a finding has it
        setattr(request, field, device)
    return meant


def _resolve_destination(node: Node, text: str) -> str:
    """As `resolve`, where a domain may be meant. No device can take its place by announcing it."""
    inventory = node.inventory
    if read_mac(text) or inventory.given_names.holder_of(text):
        return resolve(inventory, text)
    if "." in text or looks_like_address(text) or _is_known_destination(node, text):
        return text
    with suppress(UnknownName):
        return inventory.resolve(text)
    # A name without a dot may be one that devices look up, unless it is a slip for a device's.
    return resolve(inventory, text) if _similar_name(inventory, text) else text


def _is_known_destination(node: Node, text: str) -> bool:
    excused = (each.destination for each in node.responder.expectations.entries(0))
    return text in excused or any(text in each.peers for each in node.findings())


def _similar_name(inventory: Inventory, text: str) -> str | None:
    given = (inventory.given_names.get(each.key) or each.own_name for each in inventory)
    return _most_similar(given, text)


def _most_similar(given: Iterable[str | None], text: str) -> str | None:
    names = {name.lower(): name for name in given if name}
    wanted = folded(text)
    letters = set(wanted)
    nearest = sorted(names, key=lambda e: len(letters ^ set(e)) + abs(len(e) - len(wanted)))
    found = get_close_matches(wanted, nearest[:_MAX_NAMES_COMPARED], 1, _MIN_LIKENESS)
    return names[found[0]] if found else None


def _fill_names(inventory: Inventory, message: Any) -> None:
    descriptor = message.DESCRIPTOR
    if descriptor.name in _NAMED and getattr(message, "local", True):
        # Never by the address if the MAC is known, as another device may have that address now.
        _set(message, "name", inventory.name_of(message.mac or message.host))
    if isinstance(message, wire.Expectation) and message.destination:
        _set(message, "destination_name", inventory.name_of(message.destination))
    elif isinstance(message, wire.StatusReply):
        message.noted_names[:] = [inventory.name_of(each) or "" for each in message.noted_hosts]
    for field in _fields_with_names(descriptor):
        content = getattr(message, field)
        if not isinstance(content, Message):
            for each in content:
                _fill_names(inventory, each)
        elif message.HasField(field):
            _fill_names(inventory, content)


def _set(message: Message, field: str, name: str | None) -> None:
    if name:
        setattr(message, field, name)


@cache
def _fields_with_names(descriptor: Descriptor) -> list[str]:
    """The fields under which there is a name to fill in, so that other lists are not walked."""
    return [
        field.name
        for field in descriptor.fields
        if (inner := field.message_type) and (inner.name in _NAMED or _fields_with_names(inner))
    ]
