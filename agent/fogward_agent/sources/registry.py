"""The list of sources. A source's module is imported only if the settings turn it on."""

from collections.abc import Callable
from pkgutil import resolve_name

from fogward_agent.config.settings import Settings
from fogward_agent.sources.source import Source, SourceContext

# Each source's module and class, and when it runs. They start in this order.
FLOW_SOURCES: dict[str, Callable[[Settings], object]] = {
    "mqtt:MqttSource": lambda settings: settings.broker,
    "conntrack.source:ConntrackSource": lambda settings: settings.reads_conntrack,
    "netflow:NetflowSource": lambda settings: settings.netflow_listen,
    "followed_log:LogSource": lambda settings: settings.follow,
}
NAME_SOURCES: dict[str, Callable[[Settings], object]] = {
    "names:NameSource": lambda settings: settings.read_names and settings.reads_conntrack,
}
LABEL_SOURCES: dict[str, Callable[[Settings], object]] = {
    "followed_log:LogSource": lambda settings: settings.follow_alerts,
    "decoys:DecoySource": lambda settings: settings.decoy_ports,
}


def has_flow_source(settings: Settings) -> bool:
    others = settings.reads_conntrack or settings.netflow_listen or settings.follow
    return bool(others or settings.reads_broker)


def make_sources(context: SourceContext) -> list[Source]:
    """The sources that the settings ask for. None of them is running yet."""
    listed = *FLOW_SOURCES.items(), *NAME_SOURCES.items(), *LABEL_SOURCES.items()
    wanted = dict.fromkeys(name for name, is_on in listed if is_on(context.settings))
    classes: list[type[Source]] = [resolve_name(f"{__package__}.{name}") for name in wanted]
    return [source for each in classes for source in each.instances(context)]
