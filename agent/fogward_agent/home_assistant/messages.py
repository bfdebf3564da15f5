"""The retained messages by which Home Assistant discovers a gateway and its devices.

Ids and topics are made of the node's name and MACs alone. Outside text appears only as a JSON
value that Home Assistant shows, and never where it expects a template.
"""

import json
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from fogward_core.base.notices import Notice
from fogward_core.response.sanctions import Sanction
from fogward_proto.runtime.topics import Topics

MAX_LISTED_ALERTS = 10  # Home Assistant records at most 16 KiB of attributes
MAX_REASON_LENGTH = 300

Messages = dict[str, bytes]
"""Payloads by topic, in the order of publishing."""

_PROBLEM = {"name": "Problem", "device_class": "problem"}
_COUNT = {"state_class": "measurement"}


class GatewayState(NamedTuple):
    """What the gateway's sensors show. Each field but the last is a sensor."""

    mode: str
    devices: int
    alerts: int
    blocked: int
    rate_limited: int
    failing_parts: tuple[str, ...]


_SENSORS: dict[str, Mapping[str, object]] = {
    "mode": {"name": "Mode", "device_class": "enum", "options": ["observe", "enforce"]},
    "devices": {"name": "Devices", **_COUNT},
    "alerts": {"name": "Open alerts", **_COUNT},
    "blocked": {"name": "Blocked hosts", **_COUNT},
    "rate_limited": {"name": "Rate-limited hosts", **_COUNT},
}


class DeviceState(NamedTuple):
    """What a device's sensor shows."""

    name: str | None
    address: str | None
    alerts: Sequence[Notice]
    sanction: Sanction | None
    enforced: bool  # whether the sanction drops packets
    locked: bool = False


class DiscoveryMessages:
    """Writes the topics and payloads of one node."""

    def __init__(self, node: str, prefix: str) -> None:
        self._node, self._prefix, self._topics = node, prefix, Topics(node)
        self._id = f"fogward_{node}"
        self.birth_topic = f"{prefix}/status"
        self.device_filter = self._config_topic("binary_sensor", "+")

    def mac_in(self, topic: str) -> str | None:
        """The MAC of the device whose discovery topic this is."""
        digits = topic.removesuffix("/config").rpartition("/")[2]
        return bytes.fromhex(digits).hex(":") if re.fullmatch("[0-9a-f]{12}", digits) else None

    def gateway(self, state: GatewayState) -> Messages:
        name = f"Fogward {self._node}"
        device = {"identifiers": [self._id], "name": name, "manufacturer": "Fogward"}
        base = self._topics.gateway
        messages: Messages = {}
        for sensor, options in _SENSORS.items():
            messages |= self._config("sensor", sensor, f"{base}/{sensor}", device, options)
            messages[f"{base}/{sensor}"] = str(getattr(state, sensor)).encode()
        has_problem = bool(state.alerts or state.failing_parts)
        attributes = {"open_alerts": state.alerts, "failing_parts": state.failing_parts}
        return messages | self._problem_sensor("problem", base, device, has_problem, attributes)

    def device(self, mac: str, vendor: str | None, state: DeviceState) -> Messages:
        digits = mac.replace(":", "")
        device = {
            "identifiers": [f"{self._id}_{digits}"],
            "connections": [["mac", mac]],
            "name": state.name or f"{vendor or 'Device'} {mac[-8:]}",
            "via_device": self._id,
        } | ({"manufacturer": vendor} if vendor else {})
        findings = [
            {"kind": e.kind, "reason": e.reason[:MAX_REASON_LENGTH], "destination": e.destination}
            for e in state.alerts[:MAX_LISTED_ALERTS]
        ]
        attributes = {
            "mac": mac,
            "address": state.address,
            "findings": findings,
            "sanction": state.sanction.effect if state.sanction else None,
            "enforced": state.enforced,
            "locked": state.locked,
        }
        base, has_problem = f"{self._topics.devices}/{digits}", bool(findings or state.sanction)
        return self._problem_sensor(digits, base, device, has_problem, attributes)

    def removal(self, mac: str) -> Messages:
        """Empty payloads, which remove the device from Home Assistant and from the broker."""
        return dict.fromkeys(self.device(mac, None, DeviceState(None, None, (), None, False)), b"")

    def _problem_sensor(
        self, sensor: str, base: str, device: object, is_on: bool, attributes: object
    ) -> Messages:
        state_topic, attributes_topic = f"{base}/problem", f"{base}/attributes"
        options = _PROBLEM | {"json_attributes_topic": attributes_topic}
        # The attributes come first, so that an automation that the state sets off finds them.
        return self._config("binary_sensor", sensor, state_topic, device, options) | {
            attributes_topic: json.dumps(attributes).encode(),
            state_topic: b"ON" if is_on else b"OFF",
        }

    def _config(
        self, component: str, sensor: str, topic: str, device: object, options: Mapping[str, object]
    ) -> Messages:
        config = {
            **options,
            "unique_id": f"{self._id}_{sensor}",
            "state_topic": topic,
            "availability_topic": self._topics.status,
            "device": device,
            "origin": {"name": "Fogward"},
        }
        return {self._config_topic(component, sensor): json.dumps(config).encode()}

    def _config_topic(self, component: str, sensor: str) -> str:
        return f"{self._prefix}/{component}/{self._id}/{sensor}/config"
