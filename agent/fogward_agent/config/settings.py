"""Every setting of the agent. The fields' docstrings become docs/reference/settings.md."""

from copy import copy
from dataclasses import MISSING, dataclass, field, fields
from pathlib import Path
from typing import Annotated, Literal, Self

from fogward_agent.config.consistency import ORDERED_SETTINGS, check_consistency
from fogward_agent.config.lookup import default_state_dir
from fogward_agent.config.setting_readers import read_value, text, whole_number
from fogward_agent.config.setting_types import (
    BrokerUrl,
    Count,
    DetectorName,
    FilesOrUrls,
    Interfaces,
    Interval,
    Listen,
    Name,
    OnePeer,
    OwnAddress,
    Password,
    Paths,
    Ports,
    Positive,
    Ranges,
    RangesOrMacs,
    Secret,
    SecretUrls,
    Seeds,
    Services,
    Topic,
    UserName,
    WebAddress,
)
from fogward_agent.netlink.conntrack import why_unreadable
from fogward_core.detectors.fedavg.aggregation_rules import DEFAULT_RULE, AggregationRule
from fogward_core.errors import InputError
from fogward_core.response.policy import Policy
from fogward_proto.mqtt.broker import split_url
from fogward_proto.runtime.names import Endpoint
from fogward_proto.runtime.secret_files import read_secret, read_secret_list

ENV_PREFIX = "FOGWARD_"

_POLICY = Policy()
_LOOPBACK_HTTP = Endpoint("127.0.0.1", 9470)


class BadSettings(InputError):
    """The error for values that are refused. `problems` has the reason for each setting."""

    def __init__(self, problems: dict[str, str]) -> None:
        super().__init__("; ".join(f"{name}: {why}" for name, why in problems.items()))
        self.problems = problems


@dataclass(frozen=True, init=False, kw_only=True)
class Settings:
    """The validated settings of one agent. Unknown and contradictory ones are refused.

    A secret setting holds a `Secret`, and has a twin whose name ends in `_file`. The part that
    needs it asks `secret` or `secrets`, so a file that cannot be read costs only that part.
    """

    name: Name | None = None
    """The node's name in MQTT topics and in what it shares. The default is the name in its
    certificate, or else the host's name. It is an error to set a name that differs from the
    certificate's."""

    state_dir: Path = field(default_factory=default_state_dir)
    """The folder in which the agent keeps its model, sanctions, summaries and labelled examples,
    which take a few megabytes. The default is `/var/lib/fogward` for root and
    `~/.local/state/fogward` for other users."""

    keys: Path | None = None
    """The key folder that `fogward init` made for this node. Without it the agent runs alone and
    listens only on loopback, except for `netflow_listen` and `decoy_ports`."""

    mode: Literal["observe", "enforce"] = "observe"
    """In `observe` mode the agent reports sanctions and drops no packet. In `enforce` mode it
    applies them with nftables. The command `fogward mode` overrides this setting until you next
    change the setting."""

    lock_settled: bool = False
    """Whether to [lock](../locks.md) a device unasked once it has been settled for a week. Without
    it Fogward only suggests the lock. A device that you have unlocked is never locked again."""

    conntrack: bool | None = None
    """Whether to read flows from this host's connection tracking, which needs CAP_NET_ADMIN. It is
    on by default, unless `netflow_listen` or `follow` is set, or `broker` is set and the agent
    lacks that capability. A flow that two sources report counts twice."""

    simulated: bool = False
    """Whether the site is made up, as in the demo. The agent then leaves this host's firewall alone
    in either mode, and believes the MAC that the broker gives with a device's name."""

    read_names: bool = True
    """Whether to read the [names](../sources.md#names) that devices look up or state: from the
    gateway's packets if `conntrack` is on, and from its leases, followed logs and the broker.
    Without them, destinations are known only by address, and misuse of DNS goes unseen."""

    netflow_listen: Listen | None = None
    """The `host:port` on which to collect NetFlow v5, v9, IPFIX and sFlow v5 over UDP. It needs
    `netflow_exporters`."""

    netflow_exporters: Ranges = ()
    """The addresses or networks from which NetFlow and sFlow are accepted. Anyone who can send
    from one of them can get any host sanctioned."""

    follow: Paths = ()
    """Zeek conn.log or Suricata eve.json files to read as they grow, starting at their present end.
    A folder stands for its conn.log, and the dns.log, ssl.log and dhcp.log beside one give names.
    Suricata's events give names too, and its alerts teach the model."""

    follow_alerts: Paths = ()
    """Suricata eve.json files from which to take only the alerts, as labels for the flows of
    another source. Unlike `follow`, it leaves `conntrack` on. Anyone who can set off a Suricata
    rule can teach this node a little."""

    decoy_ports: Ports = ()
    """Up to 32 TCP ports on which the agent accepts connections and closes them at once. Each
    completed connection is learned as an attack, so choose ports that no honest device tries on the
    gateway."""

    decoy_interfaces: Interfaces = ()
    """The interfaces on which `decoy_ports` listen, over IPv4 and IPv6. The default is those that
    have a private address and no default route. If you add the uplink, the whole internet can teach
    this node."""

    broker: BrokerUrl | None = None
    """The MQTT broker to which the agent publishes its events, as `mqtt://host[:port]`, or
    `mqtts://host[:port]` for TLS. With `keys`, and neither `broker_username` nor `broker_ca`,
    `mqtts://` means the fleet's mutual TLS. See [a site's own broker](../home-assistant.md)."""

    broker_username: UserName | None = None
    """The user as whom the agent logs in to the broker. Over `mqtt://` the login travels in clear
    text."""

    broker_password: Password | None = None
    """The password of `broker_username`. Other users of this host can read a command line, so
    prefer `broker_password_file`."""

    broker_password_file: Path | None = None
    """A file that holds `broker_password`, such as a Docker secret or a systemd credential. It is
    read again whenever the broker refuses it, so a new password needs no restart."""

    broker_ca: Annotated[str, text(min_length=1)] | None = None
    """The PEM file of the CA that issued the broker's certificate; no other CA then counts. The
    word `system` means the public CAs that this host trusts, which is the default for any broker
    but the fleet's. It needs `mqtts://`."""

    broker_input: bool | None = None
    """Whether to take flows, names and feedback from the broker. Anyone who can publish there can
    then teach this node, and get any host sanctioned. It is on by default, unless the agent has
    another source of flows and the broker is a site's own: one with a login, with TLS other than
    the fleet's, or with `home_assistant`."""

    home_assistant: bool = False
    """Whether to show this gateway and its devices in [Home Assistant](../home-assistant.md),
    through MQTT discovery. Whoever can read the broker then sees each device's MAC, name and
    alerts."""

    home_assistant_prefix: Topic = "homeassistant"
    """The discovery prefix that is set in Home Assistant's MQTT integration."""

    blocklists: FilesOrUrls = field(default=(), repr=False)
    """Up to 32 files or URLs with addresses, networks or domains that no device may call. See
    [blocklists](../blocklists.md). A key in a URL is never shown."""

    notify: SecretUrls = ()
    """Up to 16 Apprise URLs, such as `ntfys://TOPIC`, to which [notifications](../notifications.md)
    go. They are secrets, so prefer `notify_file` where others can read the settings."""

    notify_file: Path | None = None
    """A file that holds `notify`, with one URL on each line. It is read at the start."""

    console_url: WebAddress | None = None
    """The address under which you reach the console, such as `https://gateway.lan:9490`. With it a
    notification links to the device's page, and without it gives the commands to paste."""

    detector: DetectorName = "pooled"
    """The detector that judges flows. Each keeps its own file, so switching loses nothing, but only
    nodes with the same detector can gossip. `transformer` and `hybrid` do not learn and need the
    extra `onnx`; without `model` they run a small network trained on simulated traffic."""

    model: Path | None = None
    """A [model file](../formats.md) from `fogward train`. A deep model gives the verdicts while
    `detector` goes on learning behind it; any other model is the detector's starting point, in
    place of `prior`. The command `fogward model` overrides this setting until the file or
    `detector` next changes."""

    prior: str = "starter"
    """What `pooled`, `svm` and `ddql` know before their first label. It is `starter`, the path of a
    file from `fogward prior`, or `demo`, which misses some attacks on purpose. `starter-1` is the
    starter of release 0.1.0. Only nodes with the same prior can gossip."""

    seed: Count = 0
    """The random seed of the detectors that explore, so that a run can be repeated. A saved model
    carries on from its own random state."""

    local: Ranges = ()
    """The networks of this site's devices. The default is the link-local ranges and every network
    behind an interface that has no default route. The private ranges are added if NetFlow or a log
    is a source, or if the gateway does not have both an uplink and a LAN. A device that is left out
    counts as an outside host: it has no lifelines, a flood can evict its history, and
    `max_blocked_devices` does not cover it."""

    protected: RangesOrMacs = ()
    """Networks, addresses and MACs that are never sanctioned, in addition to those that
    `fogward doctor` lists. A MAC protects its device at whatever address it has. Their flows are
    still judged, but an infected host among them is not stopped."""

    lifelines: Services = ()
    """Services that a sanctioned device may still reach, in addition to DHCP, DNS, NTP and the
    broker. Each is an `address:port`, open over TCP and UDP. An infected device can reach them too.
    """

    peers: Seeds = ()
    """A few nodes from which this one learns the rest of its fleet; it needs `keys`. `host:port`
    means any nodes that answer at that host's addresses, and `name@host:port` means only that node.
    A node skips itself, so a fleet can share one list. These addresses are never sanctioned."""

    gossip_listen: Listen | None = None
    """The `host:port` on which this node answers its peers, over mutual TLS; it needs `keys`. The
    default is `0.0.0.0:7470` if there are `peers`, and otherwise the node does not listen."""

    gossip_address: OwnAddress | None = None
    """The `host:port` at which peers should call this node, for example behind a forwarded port.
    The default is `gossip_listen`. If that listens on every address, peers use its port at the
    address from which this node calls them."""

    gossip_interval: Interval = 30.0
    """The seconds between exchanges with a peer; give every node of a fleet the same. A shorter
    interval spreads learning and finds dead nodes sooner. Each exchange costs a TLS handshake and
    the summaries that have changed."""

    aggregator: OnePeer | None = None
    """The `fogward aggregator` that averages `svm` or `ddql` in rounds, instead of gossip; it needs
    `keys`. Write `name@host:port`, or `name:port` if the name resolves."""

    aggregation_rule: AggregationRule = DEFAULT_RULE
    """How `svm` and `ddql` average their peers' parameters in gossip: `trimmed`, `mean`,
    `median`, `krum`, `multi-krum`, `fedprox` or `fedadam`. `median` and `krum` resist the most
    lying peers, and are the slowest to learn what only one node has seen. `mean`, `fedprox` and
    `fedadam` leave no update out."""

    secure_aggregation: bool = False
    """Whether to send the aggregator only masked parameters, so that it learns nothing but the sum
    over several nodes. The aggregator must run with `--secure`, and then cannot test any node's
    update."""

    privacy_epsilon: Positive | None = None
    """The differential-privacy budget of `svm` or `ddql`, for the node's whole life. Once it is
    spent, the node shares nothing more. A lower value hides a labelled flow better, and teaches
    peers less."""

    privacy_rounds: Annotated[int, whole_number(1, 2**64 - 1)] = 10
    """The number of contributions over which `privacy_epsilon` is spread. With more of them, each
    is noisier."""

    http_listen: Listen = _LOOPBACK_HTTP
    """The `host:port` that serves `/healthz`, `/readyz` and `/metrics` to anyone who can reach it.
    An address other than loopback needs `keys`."""

    log_level: Literal["debug", "info", "warning", "error"] = "info"
    """How much is logged: `debug`, `info`, `warning` or `error`. At the last two levels, sanctions
    are not logged."""

    queue_flows: Annotated[int, whole_number(1)] = 65_536
    """How many flow reports may wait for a verdict; there is always room for 16,384. When the queue
    is full, the busiest source loses its oldest reports, which are counted as lost. A larger queue
    absorbs longer bursts."""

    queue_bytes: Annotated[int, whole_number(2**16)] = 16 * 2**20
    """How many bytes of memory the waiting flows and labels may take; there is always room for 4
    MiB. Beyond it they are lost, as with `queue_flows`."""

    save_interval: Interval = 300.0
    """The seconds between saves of whatever has changed. A shorter interval loses less in a power
    cut, and wears an SD card faster. Sanctions and the summaries that the node shares are always
    saved at once."""

    max_examples: Count = 20_000
    """How many labelled flows are kept on disk, half of them attacks and half benign. Each takes
    about 260 bytes."""

    alert_evidence: Positive = _POLICY.alert_evidence
    """The evidence at which a host raises an alert and its traffic stops being learned as habit.
    Evidence is the number of its flagged flows, which fades over ten minutes. A lower value finds
    quieter attacks, and raises more false alerts."""

    rate_limit_evidence: Positive = _POLICY.rate_limit_evidence
    """The evidence at which a host is rate-limited. A lower value acts sooner, and catches more
    clean hosts."""

    block_evidence: Positive = _POLICY.block_evidence
    """The evidence at which a host is blocked. A block costs a wrongly accused device far more than
    a rate limit does."""

    rate_limit_seconds: Positive = _POLICY.rate_limit_seconds
    """The length of a host's first rate limit. A longer one holds an attacker longer, and also a
    wrongly accused host."""

    block_seconds: Positive = _POLICY.block_seconds
    """The length of a host's first block. A longer one holds an attacker longer, and also a wrongly
    accused host."""

    longest_seconds: Positive = _POLICY.longest_seconds
    """The length of the longest automatic sanction. Each repeat doubles a sanction up to this
    limit, so it is how long a repaired device may have to wait."""

    unproven_seconds: Positive = _POLICY.unproven_seconds
    """The length of the longest sanction on an outside address that may be forged. A higher value
    lets a forger shut out an innocent host for longer."""

    max_blocked_devices: Count = _POLICY.max_blocked_devices
    """How many local devices may be blocked at once; further ones are rate-limited instead. A
    higher value contains a wider outbreak, and lets a wrong model take down more of the site."""

    def __init__(self, **given: object) -> None:
        """Raises BadSettings, or ValueError for a contradiction."""
        values = vars(self)  # as the fields are frozen
        problems = dict.fromkeys(given.keys() - SETTINGS.keys(), "there is no such setting")
        for name, each in SETTINGS.items():
            if name in given:
                try:
                    values[name] = read_value(each.type, given[name])
                except ValueError as error:
                    problems[name] = str(error)
            elif each.default_factory is not MISSING:
                values[name] = each.default_factory()
        if problems:
            raise BadSettings(problems)
        values["_given"] = frozenset(given)
        check_consistency(self)

    @property
    def given(self) -> frozenset[str]:
        """The names of the settings that were set, even if to their default."""
        return frozenset(vars(self)["_given"])

    def changed(self, **values: object) -> Self:
        """A copy with these values, which are not checked."""
        other = copy(self)
        vars(other).update(values, _given=self.given.union(values))
        return other

    def secret(self, name: str) -> str | None:
        """Returns a secret setting, from its file if it has one. Raises InputError."""
        if file := getattr(self, f"{name}_file"):
            return read_secret(file, f"{name}_file")
        given: Secret | None = getattr(self, name)
        return given.value if given and given.value else None

    def secrets(self, name: str) -> tuple[str, ...]:
        """Does what `secret` does, for a list. Its file has one entry on each line."""
        if file := getattr(self, f"{name}_file"):
            return read_secret_list(file, f"{name}_file")
        return tuple(each.value for each in getattr(self, name))

    @property
    def notifies(self) -> bool:
        return bool(self.notify or self.notify_file)

    @property
    def reads_conntrack(self) -> bool:
        if self.conntrack is not None:
            return self.conntrack
        return not (self.netflow_listen or self.follow or (self.broker and why_unreadable()))

    @property
    def broker_has_tls(self) -> bool:
        return bool(self.broker and split_url(self.broker)[1])

    @property
    def broker_is_the_fleets(self) -> bool:
        """Whether the link is mutual TLS under the fleet's CA."""
        return bool(
            self.broker_has_tls and self.keys and not (self.broker_username or self.broker_ca)
        )

    @property
    def reads_broker(self) -> bool:
        if not self.broker or self.broker_input is not None:
            return bool(self.broker and self.broker_input)
        # The devices that the agent judges have logins at a site's broker too.
        is_the_sites = self.broker_username or self.broker_has_tls or self.home_assistant
        has_flows = self.netflow_listen or self.follow or self.reads_conntrack
        return self.broker_is_the_fleets or not (is_the_sites and has_flows)

    @property
    def gossips(self) -> bool:
        return bool(self.peers or self.gossip_listen)

    @property
    def gossip_endpoint(self) -> Endpoint:
        """Where the node listens if it gossips."""
        return self.gossip_listen or Endpoint("0.0.0.0", 7470)

    @property
    def policy(self) -> Policy:
        """The response policy. A default gives way to a setting that would contradict it."""
        values = {each.name: getattr(self, each.name) for each in fields(Policy)}
        for low, high in ORDERED_SETTINGS:
            if values[low] > values[high]:
                if high in self.given:
                    values[low] = values[high]
                elif low != "alert_evidence":  # asking for fewer alerts must not delay sanctions
                    values[high] = values[low]
        return Policy(**values)


SETTINGS = {each.name: each for each in fields(Settings)}
