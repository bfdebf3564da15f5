"""Finds settings that have no effect in combination with the others.

They are logged and not refused, because a fleet may share one file among different nodes.
"""

from collections.abc import Iterator

from fogward_agent.config.settings import SETTINGS, Settings
from fogward_core.base.addresses import covers_all
from fogward_core.detectors.fedavg.detector import MODELS
from fogward_core.detectors.registry import NAMES_WITH_PRIOR


def ineffective_settings(settings: Settings, has_flows: bool) -> Iterator[str]:
    """Yields a sentence for each such setting, which says what it lacks."""
    if not has_flows:
        yield (
            "no flows are read, since conntrack is off: turn it on, or set netflow_listen, "
            "follow or broker"
        )
    policy = settings.policy
    if policy.alert_evidence > policy.rate_limit_evidence:
        yield (
            f"alert_evidence is above rate_limit_evidence ({policy.rate_limit_evidence:g}), so a "
            "device is sanctioned before any alert: lower the first or raise the second"
        )
    if settings.local and covers_all(settings.protected, settings.local):
        yield "protected covers all of local, so no device can be sanctioned: narrow protected"
    # A model file brings its own detector, which is not known yet.
    detector = None if settings.model else settings.detector
    needs = {
        "follow_alerts": (has_flows, "a source of flows to label"),
        "decoy_ports": (has_flows, "a source of flows to label"),
        "netflow_exporters": (settings.netflow_listen, "netflow_listen"),
        "console_url": (settings.notifies, "notify"),
        "broker_username": (settings.broker, "broker"),
        "broker_ca": (settings.broker, "broker"),
        "broker_input": (settings.broker, "broker"),
        "home_assistant_prefix": (settings.home_assistant, "home_assistant"),
        "gossip_interval": (settings.gossips, "peers or gossip_listen"),
        "aggregation_rule": (
            settings.gossips and not settings.aggregator and detector in (None, *MODELS),
            f"the detector {' or '.join(MODELS)} in gossip; an aggregator has its own --rule",
        ),
        "privacy_epsilon": (settings.gossips or settings.aggregator, "peers or an aggregator"),
        "prior": (
            detector in (None, *NAMES_WITH_PRIOR),
            f"the detector {' or '.join(NAMES_WITH_PRIOR)}",
        ),
    }
    for name, (is_met, need) in needs.items():
        if not is_met and getattr(settings, name) != SETTINGS[name].default:
            yield f"{name} does nothing here: it needs {need}"
