"""Tries each endpoint once, for `fogward notify` and `fogward doctor`. It needs no agent."""

import asyncio
from collections.abc import Sequence

from fogward_agent.notify.apprise_process import AppriseProcess, DeliveryResult
from fogward_agent.notify.endpoints import NotifyEndpoint
from fogward_agent.notify.messages import Notification


async def try_endpoints(
    endpoints: Sequence[NotifyEndpoint], message: Notification | None = None, *, probe: bool = False
) -> list[tuple[NotifyEndpoint, DeliveryResult]]:
    """Sends the message to all at once, or without one only checks them."""
    apprise = AppriseProcess()
    calls = (
        apprise.send(each, message) if message else apprise.check(each, probe=probe)
        for each in endpoints
    )
    return list(zip(endpoints, await asyncio.gather(*calls), strict=True))
