"""Refuses settings that contradict each other, or that lack another which they need."""

from itertools import combinations
from typing import TYPE_CHECKING

from fogward_core.detectors.fedavg.detector import MODELS
from fogward_proto.mqtt.broker import split_url
from fogward_proto.runtime.names import Endpoint

if TYPE_CHECKING:
    from fogward_agent.config.settings import Settings

# In each pair, the first may not be above the second.
ORDERED_SETTINGS = (
    ("alert_evidence", "rate_limit_evidence"),
    ("alert_evidence", "block_evidence"),
    ("rate_limit_evidence", "block_evidence"),
    ("rate_limit_seconds", "longest_seconds"),
    ("block_seconds", "longest_seconds"),
)


def check_consistency(settings: "Settings") -> None:
    """Raises ValueError for the first contradiction, and says how to mend it."""
    for check in (_check_order, _check_ports, _check_broker, _check_dependencies):
        check(settings)


def _check_order(settings: "Settings") -> None:
    for low, high in ORDERED_SETTINGS:
        lower, higher = getattr(settings, low), getattr(settings, high)
        if {low, high} <= settings.given and lower > higher:
            raise ValueError(
                f"{high} must be at least {low}, but they are {higher:g} and {lower:g}: "
                "change one, or leave one unset"
            )


def _check_ports(settings: "Settings") -> None:
    servers = [("http_listen", settings.http_listen)]
    if settings.gossips:
        servers.append(("gossip_listen", settings.gossip_endpoint))
    servers += [("decoy_ports", Endpoint("::", port)) for port in set(settings.decoy_ports)]
    if settings.broker and (broker := split_url(settings.broker)[0]).is_loopback:
        servers.append(("broker", broker))
    if settings.aggregator and settings.aggregator.endpoint.is_loopback:
        servers.append(("aggregator", settings.aggregator.endpoint))
    for (one, here), (other, there) in combinations(servers, 2):
        if here.collides_with(there):
            raise ValueError(
                f"{one} and {other} both use TCP port {here.port} of this host: "
                "give one of them another"
            )


def _check_broker(settings: "Settings") -> None:
    if settings.broker and settings.broker_ca and not settings.broker_has_tls:
        raise ValueError("broker_ca needs a broker with mqtts://, as mqtt:// has no TLS")
    has_password = settings.broker_password or settings.broker_password_file
    if settings.broker and has_password and not settings.broker_username:
        raise ValueError("broker_password needs broker_username, or it would not be sent")
    if settings.home_assistant and not settings.broker:
        raise ValueError("home_assistant needs broker, the one that Home Assistant uses")


def _check_dependencies(settings: "Settings") -> None:
    if settings.netflow_listen and not settings.netflow_exporters:
        raise ValueError("netflow_listen needs netflow_exporters, the addresses that may send")
    has_real_source = settings.conntrack is not False or settings.netflow_listen or settings.follow
    if settings.simulated and has_real_source:
        raise ValueError("simulated needs conntrack=false, and no source but the broker")
    if settings.decoy_interfaces and not settings.decoy_ports:
        raise ValueError("decoy_interfaces needs decoy_ports, the ports to listen on")
    if settings.gossip_address and not settings.gossips:
        raise ValueError("gossip_address needs peers or gossip_listen, or nothing listens")
    for setting in ("aggregator", "privacy_epsilon"):
        if getattr(settings, setting) and settings.detector not in MODELS:
            raise ValueError(f"{setting} needs the detector {' or '.join(MODELS)}")
    if "privacy_rounds" in settings.given and not settings.privacy_epsilon:
        raise ValueError("privacy_rounds needs privacy_epsilon, or no noise is added")
    if settings.secure_aggregation and not settings.aggregator:
        raise ValueError("secure_aggregation needs an aggregator; gossip cannot be masked")
    needs_keys = {
        "aggregator": settings.aggregator,
        "peers": settings.peers,
        "gossip_listen": settings.gossip_listen,
        "http_listen beyond loopback": not settings.http_listen.is_loopback,
    }
    for setting, is_used in needs_keys.items():
        if is_used and settings.keys is None:
            raise ValueError(
                f"{setting} needs keys: set FOGWARD_KEYS to a folder from `fogward init`"
            )
