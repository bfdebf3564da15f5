"""Every setting of the agent. docs/settings.md is generated from this file."""

from dataclasses import fields
from itertools import combinations
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, model_validator

from fogward_agent.config.lookup import default_state_dir
from fogward_agent.config.setting_types import (
    LOWER_CASE,
    BrokerUrl,
    DetectorName,
    Interfaces,
    Listen,
    Name,
    OnePeer,
    OwnAddress,
    Paths,
    Ports,
    Ranges,
    Seeds,
    Services,
)
from fogward_agent.netlink.conntrack import why_unreadable
from fogward_core.detectors.fedavg.aggregation_rules import DEFAULT_RULE, AggregationRule
from fogward_core.detectors.fedavg.detector import MODELS
from fogward_core.response.policy import Policy
from fogward_proto.mqtt.broker import split_url
from fogward_proto.runtime.names import Endpoint

ENV_PREFIX = "FOGWARD_"
GOSSIP_LISTEN = Endpoint("0.0.0.0", 7470)

_POLICY = Policy()
# In each pair, the first may not be above the second.
_ORDERED = (
    ("alert_evidence", "rate_limit_evidence"),
    ("alert_evidence", "block_evidence"),
    ("rate_limit_evidence", "block_evidence"),
    ("rate_limit_seconds", "longest_seconds"),
    ("block_seconds", "longest_seconds"),
)


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
    )

    name: Name | None = None
    """The node's name in topics and summaries. By default the name in its certificate, or else
    the host's name. One that differs from the certificate's is an error."""

    state_dir: Path = Field(default_factory=default_state_dir)
    """Where the model, sanctions, summaries and labelled examples are kept: a few megabytes. By
    default `/var/lib/fogward` for root and `~/.local/state/fogward` for others."""

    keys: Path | None = None
    """This node's folder from `fogward init`. Without it the agent runs alone and listens on
    loopback only, apart from `netflow_listen` and `decoy_ports`."""

    mode: Annotated[Literal["observe", "enforce"], LOWER_CASE] = "observe"
    """`observe` reports sanctions and drops no packet. `enforce` applies them with nftables.
    `fogward mode` overrides it, until this setting next changes."""

    conntrack: bool | None = None
    """Read flows from this host's connection tracking, which needs CAP_NET_ADMIN. By default on,
    unless `netflow_listen` or `follow` is set, or `broker` is and the agent lacks that right. A
    flow that two sources report counts twice."""

    netflow_listen: Listen | None = None
    """Where to collect NetFlow v5, v9 and IPFIX over UDP. Needs `netflow_exporters`."""

    netflow_exporters: Ranges = ()
    """The addresses or networks from which NetFlow is taken. Whoever can send from one of them
    can have any host sanctioned."""

    follow: Paths = ()
    """Zeek conn.log or Suricata eve.json files to read as they grow, from their present end.
    Suricata's alerts there teach the model."""

    follow_alerts: Paths = ()
    """Suricata eve.json files from which only the alerts are taken, to label the flows of another
    source. It leaves `conntrack` on. Whoever can set off a rule can teach this node a little."""

    decoy_ports: Ports = ()
    """Up to 32 TCP ports on which connections are accepted and closed at once. Each completed one
    is learned as an attack, so choose ports that no honest device tries on the gateway."""

    decoy_interfaces: Interfaces = ()
    """Where `decoy_ports` listen, over IPv4 and IPv6. By default the interfaces that have a private
    address and no default route. On the uplink, the whole internet can teach this node."""

    broker: BrokerUrl | None = None
    """Where sanctions are published, and further flows and feedback come from.
    `mqtts://host[:port]` is mutual TLS and needs `keys`.
    With `mqtt://host[:port]`, whoever can publish there can teach this node."""

    detector: DetectorName = "pooled"
    """The model that judges flows. Each keeps a file of its own, so switching loses nothing.
    Only nodes with the same detector can gossip. `transformer` and `hybrid` learn nothing, need the
    extra `onnx`, and without `model` run a small network trained on simulated traffic."""

    model: Path | None = None
    """A [model file](models.md) from `fogward train`. A deep model gives the verdicts while
    `detector` learns on behind it; any other is the detector's start, in place of `prior`.
    `fogward model` overrides it, until this file or `detector` next changes."""

    prior: str = "starter"
    """What `pooled`, `svm` and `ddql` know before their first label: `starter`, the path of a file
    from `fogward prior`, or `demo`, which misses some attacks on purpose. Only nodes with the same
    prior can gossip."""

    seed: int = Field(default=0, ge=0)
    """Seeds the detectors that explore, so that a run can be repeated. A saved model carries on
    from its own random state."""

    local: Ranges = ()
    """The networks of this site's devices. By default the link-local ranges and what is reached
    through interfaces with no default route. With NetFlow or a log as a source, or without both an
    uplink and a LAN, the private ranges too. A device left out counts as a stranger: it has no
    lifelines, a flood can evict its history, and `max_blocked_devices` does not cover it."""

    protected: Ranges = ()
    """Networks that are never sanctioned, beside those that `fogward doctor` lists. Their flows
    are still judged, but an infected host among them goes free."""

    lifelines: Services = ()
    """What a sanctioned device may still reach beside DHCP, DNS, NTP and the broker, each
    `address:port`, over TCP and UDP. An infected device can reach it too."""

    peers: Seeds = ()
    """A few nodes from which this one learns the rest of its fleet. `host:port` is whichever nodes
    answer at that host's addresses, and `name@host:port` only that node. The node passes over
    itself, so a fleet can share one list. Their addresses are never sanctioned. Needs `keys`."""

    gossip_listen: Listen | None = None
    """Where peers reach this node, over mutual TLS. By default `0.0.0.0:7470` if there are
    `peers`, and otherwise nowhere. Needs `keys`."""

    gossip_address: OwnAddress | None = None
    """The `host:port` at which peers should call this node, as behind a forwarded port. By default
    `gossip_listen`, or if that is every address, its port at the one that its calls come from."""

    gossip_interval: float = Field(default=30.0, ge=0.05)
    """Seconds between exchanges with a peer. Shorter spreads learning and finds dead nodes
    sooner; each exchange costs a TLS handshake and whatever summaries changed. Give every node of a
    fleet the same."""

    aggregator: OnePeer | None = None
    """The `fogward aggregator` through which `svm` or `ddql` is averaged in rounds, instead of by
    gossip: `name@host:port`, or `name:port` where the name resolves. Needs `keys`."""

    aggregation_rule: Annotated[AggregationRule, LOWER_CASE] = DEFAULT_RULE
    """How `svm` and `ddql` average their peers' parameters in gossip: `trimmed`, `median` or
    `mean`. The median resists more liars, and is slowest to learn what only one node has met."""

    secure_aggregation: bool = False
    """Send the aggregator nothing but masked parameters, so that it learns only the sum over
    several nodes. It must run with `--secure`, and can then test nobody."""

    privacy_epsilon: PositiveFloat | None = None
    """The differential-privacy budget of `svm` or `ddql`, for the node's whole life. Once it is
    spent the node shares no more. Lower hides a labelled flow better, and teaches peers less."""

    privacy_rounds: int = Field(default=10, ge=1, lt=2**64)
    """Over how many contributions `privacy_epsilon` is spread. With more, each is noisier."""

    http_listen: Listen = Endpoint("127.0.0.1", 9470)
    """Serves `/healthz`, `/readyz` and `/metrics` to anyone who can reach it. Beyond loopback it
    needs `keys`."""

    log_level: Annotated[Literal["debug", "info", "warning", "error"], LOWER_CASE] = "info"
    """`debug`, `info`, `warning` or `error`. Above `info`, sanctions are not logged."""

    queue_flows: int = Field(default=65_536, ge=1)
    """How many reports may wait for a verdict. Beyond it the oldest of the busiest source are
    counted as lost. More rides out longer bursts, and there is always room for 16,384."""

    queue_bytes: int = Field(default=16 * 2**20, ge=2**16)
    """The memory that waiting flows and labels may take, but 4 MiB at least. Beyond it they are
    lost likewise."""

    save_interval: float = Field(default=300.0, ge=0.05)
    """Seconds between saves of whatever has changed. Shorter loses less in a power cut, and wears
    an SD card faster. Sanctions and released summaries are saved at once regardless."""

    max_examples: int = Field(default=20_000, ge=0)
    """How many labelled flows are kept on disk, half of each class, at about 260 bytes each."""

    alert_evidence: PositiveFloat = _POLICY.alert_evidence
    """Flagged flows, fading over ten minutes, that raise an alert about a host and keep its
    traffic from becoming habit. Lower finds quieter attacks, and raises more false alerts."""

    rate_limit_evidence: PositiveFloat = _POLICY.rate_limit_evidence
    """The same for a rate limit. Lower acts sooner, and catches more clean hosts."""

    block_evidence: PositiveFloat = _POLICY.block_evidence
    """The same for a block, which costs a wrongly accused device far more."""

    rate_limit_seconds: PositiveFloat = _POLICY.rate_limit_seconds
    """The length of a first rate limit. Longer holds an attacker, or a mistake, longer."""

    block_seconds: PositiveFloat = _POLICY.block_seconds
    """The length of a first block. Longer holds an attacker, or a mistake, longer."""

    longest_seconds: PositiveFloat = _POLICY.longest_seconds
    """No automatic sanction is longer. Each repeat doubles one up to this, which is how long a
    cured device may wait."""

    unproven_seconds: PositiveFloat = _POLICY.unproven_seconds
    """The longest sanction of an outside address that may be forged. Longer lets a forger shut
    out an innocent host for longer."""

    max_blocked_devices: int = Field(default=_POLICY.max_blocked_devices, ge=0)
    """How many local devices may be blocked at once; further ones are rate-limited. Higher
    contains a wider outbreak, and lets a wrong model take more of the site down."""

    @property
    def reads_conntrack(self) -> bool:
        if self.conntrack is not None:
            return self.conntrack
        return not (self.netflow_listen or self.follow or (self.broker and why_unreadable()))

    @property
    def gossips(self) -> bool:
        return bool(self.peers or self.gossip_listen)

    @property
    def policy(self) -> Policy:
        """A default gives way to a setting that would contradict it."""
        values = {field.name: getattr(self, field.name) for field in fields(Policy)}
        for low, high in _ORDERED:
            if values[low] > values[high]:
                if high in self.model_fields_set:
                    values[low] = values[high]
                elif low != "alert_evidence":  # asking for fewer alerts must not delay sanctions
                    values[high] = values[low]
        return Policy(**values)

    @model_validator(mode="after")
    def _keep_order(self) -> Self:
        for low, high in _ORDERED:
            lower, higher = getattr(self, low), getattr(self, high)
            if {low, high} <= self.model_fields_set and lower > higher:
                raise ValueError(
                    f"{high} must be at least {low}, but they are {higher:g} and {lower:g}: "
                    "change one, or leave one unset"
                )
        return self

    @model_validator(mode="after")
    def _keep_ports_apart(self) -> Self:
        servers = [("http_listen", self.http_listen)]
        if self.gossips:
            servers.append(("gossip_listen", self.gossip_listen or GOSSIP_LISTEN))
        servers += [("decoy_ports", Endpoint("::", port)) for port in set(self.decoy_ports)]
        if self.broker and (broker := split_url(self.broker)[0]).is_loopback:
            servers.append(("broker", broker))
        if self.aggregator and self.aggregator.endpoint.is_loopback:
            servers.append(("aggregator", self.aggregator.endpoint))
        for (one, here), (other, there) in combinations(servers, 2):
            if here.collides_with(there):
                raise ValueError(
                    f"{one} and {other} both use TCP port {here.port} of this host: "
                    "give one of them another"
                )
        return self

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.netflow_listen and not self.netflow_exporters:
            raise ValueError("netflow_listen needs netflow_exporters, the addresses that may send")
        if self.decoy_interfaces and not self.decoy_ports:
            raise ValueError("decoy_interfaces needs decoy_ports, the ports to listen on")
        if self.gossip_address and not self.gossips:
            raise ValueError("gossip_address needs peers or gossip_listen, or nothing listens")
        for setting in ("aggregator", "privacy_epsilon"):
            if getattr(self, setting) and self.detector not in MODELS:
                raise ValueError(f"{setting} needs the detector {' or '.join(MODELS)}")
        if "privacy_rounds" in self.model_fields_set and not self.privacy_epsilon:
            raise ValueError("privacy_rounds needs privacy_epsilon, or no noise is added")
        if self.secure_aggregation and not self.aggregator:
            raise ValueError("secure_aggregation needs an aggregator; gossip cannot be masked")
        needs_keys = {
            "aggregator": self.aggregator,
            "peers": self.peers,
            "gossip_listen": self.gossip_listen,
            "http_listen beyond loopback": not self.http_listen.is_loopback,
            "broker with mqtts://": self.broker and self.broker.startswith("mqtts:"),
        }
        for setting, is_used in needs_keys.items():
            if is_used and self.keys is None:
                raise ValueError(
                    f"{setting} needs keys: set {ENV_PREFIX}KEYS to a folder from `fogward init`"
                )
        return self
