"""Findings and exceptions as the messages of control.proto."""

from collections.abc import Iterable

from fogward_agent.control.view import NodeView
from fogward_core.base.kinds import Kind
from fogward_core.base.macs import is_mac
from fogward_core.base.notices import Notice
from fogward_core.devices.hosts import identify
from fogward_core.errors import InputError
from fogward_core.response.expectations import Expectation
from fogward_proto.v1 import control_pb2 as wire


def parse_kind(text: str) -> Kind:
    try:
        return Kind(text)
    except ValueError:
        raise InputError(f"{text[:40]!r} is not a kind: {', '.join(Kind)}") from None


def finding_message(finding: Notice) -> wire.Finding:
    fields = finding.as_json()
    return wire.Finding(level=fields.pop("event"), confirmed=finding.confirmed, **fields)


def exception_messages(agent: NodeView, entries: Iterable[Expectation]) -> list[wire.Expectation]:
    return [
        wire.Expectation(
            host=identify(each.device, agent.node.site).host
            if is_mac(each.device)
            else each.device,
            mac=each.device if is_mac(each.device) else None,
            kind=each.kind,
            destination=each.destination,
            seconds_left=each.seconds_left,
        )
        for each in entries
    ]


def exceptions_of(agent: NodeView, host: str) -> list[Expectation]:
    """The exceptions that are bound to a host's MAC or to its address."""
    identity = identify(host, agent.node.site)
    names = identity.mac, identity.host, host.lower()
    entries = agent.node.responder.expectations.entries(agent.now())
    return [each for each in entries if each.device in names]


def exceptions_added(agent: NodeView, before: list[Expectation], now: float) -> list[Expectation]:
    """The exceptions that have come since `entries(now)` gave `before`."""
    earlier = set(before)
    return [each for each in agent.node.responder.expectations.entries(now) if each not in earlier]
