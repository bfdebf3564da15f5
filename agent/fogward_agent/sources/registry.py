"""The list of sources. A source's module is imported only if the settings turn it on."""

from collections.abc import Callable
from pkgutil import resolve_name

from fogward_agent.config.settings import Settings
from fogward_agent.sources.source import Source, SourceContext

# Each source's module and class, and when it runs. They start in this order.
SOURCES: dict[str, Callable[[Settings], object]] = {
    "mqtt:MqttSource": lambda settings: settings.broker,
    "conntrack.source:ConntrackSource": lambda settings: settings.reads_conntrack,
    "netflow:NetflowSource": lambda settings: settings.netflow_listen,
    "followed_log:LogSource": lambda settings: settings.follow or settings.follow_alerts,
    "decoys:DecoySource": lambda settings: settings.decoy_ports,
}


def make_sources(context: SourceContext) -> list[Source]:
    """The sources that the settings ask for. None of them is running yet."""
    wanted = (name for name, is_on in SOURCES.items() if is_on(context.settings))
    classes: list[type[Source]] = [resolve_name(f"{__package__}.{name}") for name in wanted]
    return [source for each in classes for source in each.instances(context)]
