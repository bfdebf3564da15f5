"""Starts the sources that the settings ask for, apart from MQTT, and imports no others."""

from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from fogward_agent.config.settings import Settings
from fogward_agent.runtime.problems import Problems
from fogward_agent.sources.conntrack.source import read_conntrack
from fogward_agent.sources.source import Source
from fogward_core.labels.untrusted import Claims


@asynccontextmanager
async def open_sources(
    settings: Settings, intake_for: Callable[[str], Source], claims: Claims, problems: Problems
) -> AsyncIterator[None]:
    async with AsyncExitStack() as stack:
        start = stack.enter_async_context
        if settings.reads_conntrack:
            await start(read_conntrack(intake_for("conntrack")))
        if listen := settings.netflow_listen:
            from fogward_agent.sources.netflow import collect_netflow

            terms = listen, settings.netflow_exporters, intake_for("netflow")
            await start(problems.retrying("netflow_listen", partial(collect_netflow, *terms)))
        for path in dict.fromkeys((*settings.follow, *settings.follow_alerts)):
            from fogward_agent.sources.followed_log import follow_log
            from fogward_agent.sources.suricata_alerts import Alerts

            alerts = Alerts(claims, alone=path not in settings.follow)
            follow = partial(follow_log, path, intake_for(str(path)), alerts)
            await start(problems.looping(f"following {path}", follow))
        yield
