"""The handlers of `fogward devices`."""

import asyncio
import time
from collections import defaultdict
from functools import lru_cache
from itertools import islice

import numpy as np

from fogward_agent.control.findings import finding_message
from fogward_agent.control.service import query
from fogward_agent.control.view import NodeView
from fogward_core.base.addresses import format_address
from fogward_core.base.macs import is_random_mac, mac_in
from fogward_core.base.notices import Notice
from fogward_core.base.vendors import vendor_of
from fogward_core.devices.contacts import Contact, Destination
from fogward_core.devices.destinations import Ports, UsualDestinations, contacts_now, standing_of
from fogward_core.devices.device_record import DeviceRecord
from fogward_core.devices.hosts import identify
from fogward_core.devices.profile import Profile
from fogward_proto.v1 import control_pb2 as wire

MAX_CONTACTS_LISTED = 200
MAX_COUNT = 2**63  # that the reply can hold, whatever a source has claimed
MAX_TURN_SECONDS = 0.01  # for which a long list keeps flows waiting


@query("Devices")
async def devices(agent: NodeView, request: wire.DevicesRequest) -> wire.DevicesReply:
    reply, describer = wire.DevicesReply(node=agent.node.name), _Describer(agent)
    limit = request.max_destinations if request.HasField("max_destinations") else None
    inventory, began = agent.node.inventory, time.monotonic()
    for record in sorted(inventory, key=lambda each: each.address or each.key):
        if time.monotonic() - began > MAX_TURN_SECONDS:
            await asyncio.sleep(0)
            began = time.monotonic()
        if inventory.records.get(record.key) is record:  # it may have gone meanwhile
            describer.fill(reply.devices.add(), record, 0 if request.brief else limit)
    return reply


@query("Device")
async def device(agent: NodeView, request: wire.HostRequest) -> wire.DeviceReply:
    reply, describer = wire.DeviceReply(node=agent.node.name), _Describer(agent)
    inventory = agent.node.inventory
    host = inventory.resolve(request.host)
    identify(host, agent.node.site)  # refuses what is no host at all
    if not (record := inventory.find(host)):
        return reply
    describer.fill(reply.device, record, limit=None)
    if profile := describer.profile_of(record):
        reply.contacts.extend(map(_contact_message, contacts_now(profile)[:MAX_CONTACTS_LISTED]))
    for start, step_seconds, amounts in inventory.series_of(record):
        sent, received, connections = amounts.tolist()
        reply.traffic.add(
            start=start,
            step_seconds=step_seconds,
            sent=sent,
            received=received,
            connections=connections,
        )
    return reply


class _Describer:
    """Joins the inventory to the profiles, findings and sanctions, each of which it reads once."""

    def __init__(self, agent: NodeView) -> None:
        self._agent, node = agent, agent.node
        self._inventory = inventory = node.inventory
        inventory.catch_up()
        self._usual = UsualDestinations(node.profiles.contacts)
        self._destination = lru_cache(256)(_destination_message)  # devices share their clouds
        self._totals = inventory.traffic.totals.clip(max=MAX_COUNT).astype(np.uint64)
        self._findings = defaultdict[DeviceRecord | None, list[Notice]](list)
        for finding in sorted(node.findings(), key=lambda each: each.event != "alert"):
            self._findings[inventory.find(finding.mac or finding.host or "")].append(finding)
        self._locked = {inventory.find(host.mac or host.host) for host, _ in node.locks.locked()}
        self._sanctions = {
            inventory.find(each.sanction.mac or each.sanction.host): each.sanction
            for each in agent.sanctions()
            if each.local
        }

    def profile_of(self, record: DeviceRecord) -> Profile | None:
        profiles, address = self._agent.node.profiles, record.address
        if profile := profiles.of(record.key):
            return profile
        # Only a lease has tied this address to the MAC.
        is_own = address and self._inventory.key_of(address) == record.key
        return profiles.of(address) if address and is_own else None

    def fill(self, message: wire.KnownDevice, record: DeviceRecord, limit: int | None) -> None:
        """`limit` is the most destinations to list."""
        inventory, key = self._inventory, record.key
        addresses = inventory.addresses_of(record)
        message.host = inventory.host_of(record, addresses)
        message.addresses.extend([format_address(each) for each in addresses])
        if mac := mac_in(key):
            message.mac = mac
            if vendor := vendor_of(mac):
                message.vendor = vendor
            else:
                message.random_mac = is_random_mac(mac)
        if name := inventory.shown_name(key):
            message.name = name
        if inventory.given_names.get(key):
            message.named_by_operator = True
        if record.own_name:
            message.own_name = record.own_name
        if record.first_seen and record.last_seen:
            message.first_seen, message.last_seen = record.first_seen, record.last_seen
        message.sent, message.received, message.connections = self._totals[record.row].tolist()
        if inventory.is_new(record):
            message.is_new = True
        if record in self._locked:
            message.locked = True
        if sanction := self._sanctions.get(record):
            message.sanction, message.effect = sanction.action.name.lower(), sanction.effect
            message.enforced = self._agent.mode == "enforce" and not self._agent.firewall_problem
        for finding in self._findings.get(record, ()):
            message.findings.append(finding_message(finding))
        if profile := self.profile_of(record):
            message.settled = profile.settled
            if limit == 0:
                message.destination_count = self._usual.count(profile)
            else:
                usual = self._usual.of(profile)
                listed = islice(usual.items(), limit)
                message.destinations.extend([self._destination(*each) for each in listed])
                message.destination_count = len(usual)


def _destination_message(destination: Destination, ports: Ports) -> wire.DeviceDestination:
    if isinstance(destination, str):
        return wire.DeviceDestination(name=destination, ports=sorted(ports))
    return wire.DeviceDestination(address=format_address(destination), ports=sorted(ports))


def _contact_message(contact: Contact) -> wire.DeviceContact:
    return wire.DeviceContact(
        name=contact.name if contact.is_named else None,
        address=format_address(contact.address),
        protocol=contact.protocol,
        port=contact.port,
        local=contact.local,
        standing=standing_of(contact),
        first_seen=contact.first,
        last_seen=contact.last,
        connections=round(contact.calls),
        answered=round(contact.answered),
        sent=min(round(contact.sent), MAX_COUNT),
        received=min(round(contact.received), MAX_COUNT),
    )
