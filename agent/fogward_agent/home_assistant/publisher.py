"""Keeps Home Assistant's picture of the site up to date."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from itertools import islice

from fogward_agent.config.settings import Settings
from fogward_agent.guard import Guard
from fogward_agent.home_assistant.messages import (
    DeviceState,
    DiscoveryMessages,
    GatewayState,
    Messages,
)
from fogward_agent.runtime.problems import Problems
from fogward_agent.sources.mqtt import MqttSource
from fogward_agent.sources.source import Source
from fogward_core.base.addresses import format_address
from fogward_core.base.macs import device_key, mac_in
from fogward_core.base.notices import Notice
from fogward_core.base.vendors import vendor_of
from fogward_core.base.verdicts import Action
from fogward_core.devices.inventory import MAX_DEVICES
from fogward_core.node import Node
from fogward_core.response.sanctions import Sanction
from fogward_proto.mqtt.link import BrokerLink

LOOK_SECONDS = 1.0  # between looks at the findings and the sanctions
SWEEP_SECONDS = 15.0  # between looks at every device, for what no counter shows
MIN_SECONDS_BETWEEN_BIRTHS = 5.0  # anybody on the broker can say that Home Assistant has started
# A broker drops what a slow subscriber has not taken, so 2,000 devices take about ten seconds.
DEVICES_AT_ONCE, PAUSE_SECONDS, SECONDS_PER_MESSAGE = 25, 0.01, 0.0015
MAX_PENDING = 100  # messages in the outbox, so that no event waits long behind ours

_UNKNOWN = 0  # in place of a digest: the broker may hold anything for this device


def run_discovery(
    guard: Guard, sources: Sequence[Source], settings: Settings, problems: Problems
) -> AbstractAsyncContextManager[None]:
    """Publishes for the length of the block, if the agent has a link to a broker."""

    def failing_parts() -> list[str]:
        # Not the texts, which tell of this host's files and servers to all who read the broker.
        return [each.part for each in problems.listed()] + ["firewall"] * bool(
            guard.firewall_problem
        )

    for link in (each.link for each in sources if isinstance(each, MqttSource)):
        prefix = settings.home_assistant_prefix
        publisher = DiscoveryPublisher(guard.node, link, prefix, failing_parts)
        return problems.looping("home_assistant", publisher.run)
    return nullcontext()


class DiscoveryPublisher:
    """Publishes the gateway and each device whenever what Home Assistant shows of it changes.

    It keeps only a digest for each device, and works through a queue in small steps, at the
    broker's pace. A device whose alerts or sanction have changed goes to the front.
    """

    def __init__(
        self, node: Node, link: BrokerLink, prefix: str, failing_parts: Callable[[], list[str]]
    ) -> None:
        self._node, self._link, self._failing_parts = node, link, failing_parts
        self._messages = DiscoveryMessages(node.name, prefix)
        self._published: dict[bytes, int] = {}  # digests, by host key
        self._gateway: GatewayState | None = None
        self._due: dict[bytes, None] = {}
        self._alerts: dict[bytes, list[Notice]] = {}
        self._sanctions: dict[bytes, Sanction] = {}
        self._troubles: dict[bytes, int] = {}  # digests of those two, and of the lock
        self._locked: set[bytes] = set()
        self._connections, self._has_restarted = 0, False
        self._revision: object = None
        self._next_sweep = self._next_birth = 0.0
        link.listen(self._messages.birth_topic, self._on_birth)
        link.listen(self._messages.device_filter, self._on_config)

    async def run(self) -> None:
        next_look = 0.0
        while True:
            await self._link.wait_connected()
            if (pending := self._link.pending) < MAX_PENDING:
                if (now := time.monotonic()) >= next_look:
                    next_look = now + LOOK_SECONDS
                    self._look(now)
                for key in list(islice(self._due, DEVICES_AT_ONCE)):
                    del self._due[key]
                    self._update(key)
            pause = PAUSE_SECONDS + (self._link.pending - pending) * SECONDS_PER_MESSAGE
            await asyncio.sleep(pause if self._due else LOOK_SECONDS)

    def _on_birth(self, topic: str, payload: bytes, retained: bool) -> None:
        self._has_restarted |= payload == b"online" and not retained

    def _on_config(self, topic: str, payload: bytes, retained: bool) -> None:
        """Learns what an earlier run has left on the broker, whose device may be forgotten."""
        mac = self._messages.mac_in(topic) if retained else None
        if mac and len(self._published) < 2 * MAX_DEVICES:
            self._published.setdefault(device_key(mac), _UNKNOWN)
            self._due[device_key(mac)] = None

    def _look(self, now: float) -> None:
        """Queues the devices that may have changed, and publishes the gateway if it has."""
        inventory = self._node.inventory
        is_birth = self._has_restarted and now >= self._next_birth
        if is_birth or self._connections != self._link.connections:
            self._connections, self._has_restarted = self._link.connections, False
            self._next_birth = now + MIN_SECONDS_BETWEEN_BIRTHS
            self._published = dict.fromkeys(self._published, _UNKNOWN)
            self._gateway = self._revision = None
        revision = len(inventory), inventory.given_names.revision, self._node.enforcing
        if revision != self._revision or now >= self._next_sweep:
            self._revision, self._next_sweep = revision, now + SWEEP_SECONDS
            self._due |= dict.fromkeys([*self._published, *filter(mac_in, inventory.records)])
        self._look_at_troubles(now)

    def _look_at_troubles(self, now: float) -> None:
        node = self._node
        alerts = [each for each in node.findings() if each.event == "alert"]
        sanctions = [each.sanction for _, each in node.responder.table if each.sanction]
        self._alerts = defaultdict(list)
        for alert in alerts:
            if alert.mac:
                self._alerts[device_key(alert.mac)].append(alert)
        self._sanctions = {device_key(each.mac): each for each in sanctions if each.mac}
        self._locked = {device_key(host.mac) for host, _ in node.locks.locked() if host.mac}
        before = self._troubles
        self._troubles = {
            key: self._digest(key) for key in (*self._alerts, *self._sanctions, *self._locked)
        }
        if changed := before.items() ^ self._troubles.items():
            self._due = {key: None for key, _ in changed} | self._due

        actions = Counter(each.action for each in sanctions)
        gateway = GatewayState(
            "enforce" if node.enforcing else "observe",
            sum(bool(each.proof) for each in node.inventory),
            len(alerts),
            actions[Action.BLOCK],
            actions[Action.RATE_LIMIT],
            tuple(sorted(self._failing_parts())),
        )
        if gateway != self._gateway:
            known = self._messages.gateway(self._gateway) if self._gateway else {}
            messages = self._messages.gateway(gateway)
            self._publish(
                {t: payload for t, payload in messages.items() if payload != known.get(t)}
            )
            self._gateway = gateway

    def _digest(self, key: bytes) -> int:
        """Leaves out the reasons, whose figures change all the time."""
        alerts = frozenset((each.kind, each.destination) for each in self._alerts.get(key, ()))
        sanction = self._sanctions.get(key)
        return hash((alerts, key in self._locked, sanction and (sanction.action, sanction.stops)))

    def _update(self, key: bytes) -> None:
        inventory, mac = self._node.inventory, mac_in(key) or ""
        record, sanction = inventory.records.get(key), self._sanctions.get(key)
        if record is None:
            if self._published.pop(key, None) is not None:
                self._publish(self._messages.removal(mac))
            return
        # What nobody has ever answered may be a forged address.
        if not (
            record.proof or sanction or key in self._published or inventory.given_names.get(key)
        ):
            return
        name, addresses = inventory.shown_name(key), inventory.addresses_of(record)[:1]
        enforced = bool(sanction and self._node.enforcing)
        digest = hash((name, *addresses, enforced, self._troubles.get(key)))
        if digest != self._published.get(key):
            self._published[key] = digest
            address = format_address(addresses[0]) if addresses else None
            state = DeviceState(
                name, address, self._alerts.get(key, ()), sanction, enforced, key in self._locked
            )
            self._publish(self._messages.device(mac, vendor_of(mac), state))

    def _publish(self, messages: Messages) -> None:
        for topic, payload in messages.items():
            self._link.publish(topic, payload, retain=True)
