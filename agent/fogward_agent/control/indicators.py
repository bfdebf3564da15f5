"""The operator's side of indicators. It signs them with a key that never leaves this process.

The commands and the console both use it, so it needs no numpy.
"""

import time
from collections.abc import Collection
from ipaddress import ip_address

from fogward_agent.control import Answer
from fogward_agent.control.client import Agent, ask
from fogward_core.base.host_text import looks_like_address, parse_network
from fogward_core.base.shareable import BLAMES_DESTINATION, why_not_shareable
from fogward_core.errors import InputError
from fogward_core.federation.gossip.indicators import DEFAULT_LIFETIME, MAX_PER_MESSAGE
from fogward_proto.pki.identity import Identity
from fogward_proto.pki.indicators import seal_statement, unseal_statement
from fogward_proto.v1 import control_pb2 as wire


async def share_indicators(
    agent: Agent,
    operator: Identity,
    request: wire.ConfirmRequest | wire.LabelRequest,
    answer: Answer,
    seconds: float | None = None,
    only: Collection[str] | None = None,
    via: str = "",
) -> Answer | None:
    """Signs the indicators of a confirmation, given its request and the node's answer to it.

    Returns the node's OrderReply, or None if there is nothing to share. With `only`, no other
    destination is signed. Raises NoAnswer, or InputError if the node proposes what the operator has
    not confirmed.
    """
    proposed = [each for each in answer["proposed"] if not each["why_not"]]
    proposed = [each for each in proposed if only is None or each["destination"] in only]
    if not proposed:
        return None
    if len(proposed) > MAX_PER_MESSAGE:
        raise InputError(f"{answer['node']} asked for {len(proposed):,} signatures at once")
    now, order = time.time(), wire.SignedIndicators(confirmed_host=answer["host"])
    until = now + (seconds or DEFAULT_LIFETIME)
    for destination, kind in ((each["destination"], each["kind"]) for each in proposed):
        findings = (each for each in answer["confirmed"] if _is_meant(request, each))
        is_confirmed = any(e["kind"] == kind and destination in _peers(e) for e in findings)
        if not is_confirmed or kind not in BLAMES_DESTINATION or why_not_shareable(destination):
            raise InputError(
                f"{answer['node']} asked for a signature for {destination[:80]!r}, "
                "which is not what was confirmed"
            )
        order.sealed.append(seal_statement(operator, destination, kind, now, until))
    return await ask(agent, "ShareIndicators", order, via=via)


async def withdraw_indicators(
    agent: Agent, operator: Identity, destination: str = "", order: int = 0, via: str = ""
) -> Answer:
    """Withdraws a destination's indicators, whoever made them, or those of a confirmation's order.

    Returns the node's OrderReply. Raises NoAnswer, or InputError if the node holds none.
    """
    if looks_like_address(destination):
        destination = str(parse_network(destination)).removesuffix("/32").removesuffix("/128")
    destination = destination.lower().removesuffix(".")
    wanted = wire.HeldIndicatorsRequest(indicator=destination, order=order)
    held = await ask(agent, "HeldIndicators", wanted)
    withdrawals = wire.SignedIndicators()
    for each in (unseal_statement(sealed, operator) for sealed in held["sealed"]):
        if each.withdraws or (destination and each.destination != destination):
            raise InputError(f"the node asked for the withdrawal of {each.destination}")
        at = min(max(time.time(), each.at), each.until - 1)
        about = each.destination, each.kind, at, each.until, each.id
        withdrawals.sealed.append(seal_statement(operator, *about))
    return await ask(agent, "ShareIndicators", withdrawals, via=via)


def _peers(finding: Answer) -> list[str]:
    return list(filter(None, [finding["destination"], *finding["peers"]]))


def _is_meant(request: wire.ConfirmRequest | wire.LabelRequest, finding: Answer) -> bool:
    """Whether the finding has the kind and the destination that the operator gave, if any."""
    if isinstance(request, wire.LabelRequest):
        to = request.to
    elif request.kind in ("", finding["kind"]):
        to = request.destination
    else:
        return False
    if not looks_like_address(to):
        domain = f".{to.lower().strip('*.')}"
        return not to or any(f".{each}".endswith(domain) for each in _peers(finding))
    try:
        addresses = map(ip_address, filter(looks_like_address, _peers(finding)))
        # A label may name any address of the finding's domain, and the finding has the latest.
        is_named = not looks_like_address(finding["destination"] or "")
        is_label = isinstance(request, wire.LabelRequest)
        return (is_label and is_named) or any(each in parse_network(to) for each in addresses)
    except ValueError:
        return False
