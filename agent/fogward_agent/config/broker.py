"""Turns the settings about the broker into what a link needs."""

from collections.abc import Callable
from functools import partial

from fogward_agent.config.settings import Settings
from fogward_proto.mqtt.broker import SYSTEM_CA, Broker, split_url
from fogward_proto.pki.identity import Identity
from fogward_proto.runtime.topics import Topics


def broker_of(settings: Settings, identity: Callable[[], Identity] | None) -> Broker | None:
    """Returns None if no broker is set, or if it is the fleet's and the node has no usable key."""
    if not settings.broker:
        return None
    if settings.broker_is_the_fleets:
        return Broker.parse(settings.broker, identity(), identity) if identity else None
    endpoint, has_tls = split_url(settings.broker)
    return Broker(
        *endpoint,
        ca=(settings.broker_ca or SYSTEM_CA) if has_tls else None,
        username=settings.broker_username,
        read_password=partial(settings.secret, "broker_password"),
    )


def input_topics(settings: Settings, topics: Topics) -> list[str]:
    """The topics from which the agent takes flows, names and feedback."""
    unwanted = () if settings.read_names else topics.name_inputs
    return [each for each in topics.inputs if settings.reads_broker and each not in unwanted]
