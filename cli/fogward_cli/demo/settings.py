"""The settings of the demo's agents: the user's own, checked before any agent starts."""

from dataclasses import dataclass
from fnmatch import fnmatch
from typing import Literal

from fogward_agent.config.ineffective_settings import ineffective_settings
from fogward_agent.config.loading import given_settings, validate_settings
from fogward_agent.config.settings import Settings
from fogward_cli.output.text import warn
from fogward_core.errors import InputError
from fogward_core.federation.fedavg.rounds import RoundPolicy
from fogward_proto.fedavg.masking import MIN_PARTICIPANTS

GOSSIP_SECONDS = 0.75

SharingMode = Literal["gossip", "aggregator"] | None

# The settings that the user may not change, by the reason.
_RESERVED = {
    "makes its own names, keys and folders": "name keys state_dir",
    "connects its agents itself": "peers gossip_listen gossip_address aggregator http_listen",
    "runs its own broker": "broker* home_assistant*",
    "keeps off this host's traffic and firewall": "conntrack simulated netflow_* follow* decoy_*",
    "calls no outside service": "notify* console_url blocklists",
}
# These stand in for what `run_fleet` sets, in the checks of one setting against another.
_STAND_INS: dict[SharingMode, dict[str, str]] = {
    "gossip": {"keys": "keys", "peers": "127.0.0.1:1"},
    "aggregator": {"keys": "keys", "aggregator": "aggregator@127.0.0.1:1"},
    None: {},
}


@dataclass(frozen=True)
class DemoSettings:
    """What all agents of a demo have in common, and the aggregator's flags that go with it."""

    agents: dict[str, str]
    seed: int  # of the first agent
    aggregator_flags: list[str]


def why_reserved(setting: str) -> str | None:
    for reason, patterns in _RESERVED.items():
        if any(fnmatch(setting, pattern) for pattern in patterns.split()):
            return f"the demo {reason}"
    return None


def wanted_settings(flags: dict[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """Returns the settings from the flags and the variables, and where each came from.

    A reserved flag is refused. A reserved variable is left out, as it may be a real agent's.
    """
    values, origins = given_settings(None, flags)
    wanted = {}
    for key, value in values.items():
        if not (reason := why_reserved(key)):
            wanted[key] = str(value)
        elif key in flags:
            raise InputError(f"--set cannot change {key}, as {reason}; `fogward agent` takes it")
        else:
            warn(f"left out {origins[key]}, as {reason}")
    if inherited := [origins[key] for key in wanted if key not in flags]:
        warn(f"the agents take {', '.join(inherited)}")
    return wanted, origins


def check_settings(
    settings: dict[str, str], origins: dict[str, str], sharing: SharingMode, nodes: int
) -> DemoSettings:
    """Refuses what an agent would refuse, and warns of what would have no effect."""
    agents = settings | {"conntrack": "false", "simulated": "true"}
    if sharing == "gossip":
        agents.setdefault("gossip_interval", str(GOSSIP_SECONDS))
    checked = validate_settings(agents | _STAND_INS[sharing], origins)
    flags = _aggregator_flags(checked, nodes) if sharing == "aggregator" else []
    for remark in ineffective_settings(checked, has_flows=True):
        setting = remark.split()[0]
        if setting in origins and not (flags and setting == "aggregation_rule"):
            warn(remark)
    return DemoSettings(agents, checked.seed, flags)


def _aggregator_flags(agents: Settings, nodes: int) -> list[str]:
    flags = [f"--detector={agents.detector}", f"--prior={agents.prior}"]
    flags.append(f"--interval={GOSSIP_SECONDS}")
    has_rule = "aggregation_rule" in agents.given
    if not agents.secure_aggregation:
        flags.append(f"--quorum={min(nodes, RoundPolicy().quorum)}")
        return flags + [f"--rule={agents.aggregation_rule}"] * has_rule
    if nodes < MIN_PARTICIPANTS:
        raise InputError(f"secure_aggregation needs --nodes {MIN_PARTICIPANTS} or more")
    if has_rule and agents.aggregation_rule != "mean":
        raise InputError("secure_aggregation shows only a sum, so leave out aggregation_rule")
    return [*flags, "--secure"]
