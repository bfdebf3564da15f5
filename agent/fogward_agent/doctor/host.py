"""Checks that the host's own firewall and its kernel options leave a gateway working."""

import re
import socket
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from fogward_agent.config.settings import Settings
from fogward_agent.doctor.checks import CheckResult
from fogward_agent.doctor.forward_rules import (
    ForwardedPacket,
    ForwardTable,
    dropping_chain,
    read_tables,
)
from fogward_agent.netlink import links
from fogward_agent.site.sides import NO_LAN
from fogward_core.errors import InputError

_FORWARDING = {4: "/proc/sys/net/ipv4/ip_forward", 6: "/proc/sys/net/ipv6/conf/all/forwarding"}


def forwarding(settings: Settings) -> CheckResult:
    """Whether the host's own firewall lets each LAN open connections through an uplink.

    It fails only for Docker's policy, since an operator may have cut a LAN off on purpose.
    """
    try:
        outbound = list(_outbound_packets())
        tables = read_tables() if outbound else []
    except (InputError, OSError) as error:
        return CheckResult("warning", f"cannot tell whether the host forwards for its LAN: {error}")
    if not outbound:
        return CheckResult("ok", "this host routes no network to an uplink")
    docker: dict[str, str] = {}  # each network that Docker cuts off, and the iptables that does it
    others, is_gateway = [], False
    without_docker = list(map(_without_dockers_policy, tables))
    for packets in outbound:
        packet = packets[0]
        is_lan = packet.lan_interface != packet.uplink_interface
        if drop := _drop_on_every(packets, without_docker):
            others += [_cut_off(packet, *drop)] if is_lan else []
        elif drop := _drop_on_every(packets, tables):
            docker[str(packet.lan)] = str(drop[0].program)
            is_gateway |= is_lan
    if not (problems := [*([_docker_advice(docker)] if docker else []), *others]):
        return CheckResult("ok", "no rule of the host's own cuts off the LAN")
    failed = is_gateway and settings.reads_conntrack
    return CheckResult("failed" if failed else "warning", ". ".join(problems))


def memory_cap(root: Path = Path("/")) -> CheckResult:
    """Whether the kernel can hold the service, or a container, to its memory cap."""
    # Under cgroup v2, /proc/cgroups may leave out a controller that works, so it is asked second.
    if (controllers := root / "sys/fs/cgroup/cgroup.controllers").exists():
        is_on = "memory" in controllers.read_text().split()
    else:
        known = root / "proc/cgroups"
        is_on = known.exists() and bool(re.search(r"(?m)^memory\s.*\s1$", known.read_text()))
    if is_on:
        return CheckResult("ok", "the kernel can cap the agent's memory")
    return CheckResult(
        "warning",
        "the memory cgroup is off, so the agent's memory cap does nothing. On a Raspberry Pi, add "
        "cgroup_enable=memory to the end of the one line in /boot/firmware/cmdline.txt. Elsewhere, "
        "take cgroup_disable=memory off the kernel's command line. Then reboot",
    )


def _outbound_packets() -> Iterator[list[ForwardedPacket]]:
    """Yields, for each LAN, a first packet through each uplink of its IP version.

    With no LAN of its own, the host may be the router of the devices on its uplink.
    """
    names = dict(socket.if_nameindex())
    exits = [hop for hop in links.hops() if hop.is_default]
    uplinks = {hop.link for hop in exits}
    attached = {(each.link, each.network) for each in links.interface_addresses()}
    attached = {(link, network) for link, network in attached if not network.is_link_local}
    inside = tuple(network for link, network in attached if link not in uplinks)
    physical = {(link, network) for link, network in attached if not NO_LAN.match(names[link])}
    lans = {(link, network) for link, network in physical if link not in uplinks} or physical
    for link, network in sorted(lans, key=lambda each: (each[1].version, str(each))):
        through = sorted({hop.link for hop in exits if hop.network.version == network.version})
        if through and Path(_FORWARDING[network.version]).read_text().strip() != "0":
            lan = names[link]
            yield [ForwardedPacket(lan, names[each], network, inside, False) for each in through]


def _drop_on_every(
    packets: list[ForwardedPacket], tables: list[ForwardTable]
) -> tuple[ForwardTable, str] | None:
    """Returns the table and the chain that drop the packets, if no uplink lets them through."""
    drops = [
        dropping_chain(tables, packet) or dropping_chain(tables, packet._replace(is_reply=True))
        for packet in packets
    ]
    return drops[0] if all(drops) else None


def _without_dockers_policy(table: ForwardTable) -> ForwardTable:
    is_dockers = table.program and "DOCKER" in table.chains
    return replace(table, policies=table.policies | {"FORWARD": "accept"}) if is_dockers else table


def _docker_advice(programs: dict[str, str]) -> str:
    commands = " and ".join(f"`{each} -P FORWARD ACCEPT`" for each in sorted({*programs.values()}))
    return (
        f"Docker's FORWARD policy is DROP, so devices in {', '.join(programs)} get nowhere through "
        'this host. In /etc/docker/daemon.json, set "ip-forward-no-drop": true, or before '
        f'Docker 28 "ip-forward": false. Then run {commands}. To keep the policy instead, accept '
        "the devices' packets and their replies in the chain DOCKER-USER"
    )


def _cut_off(packet: ForwardedPacket, table: ForwardTable, chain: str) -> str:
    return (
        f"The chain {chain} of the table {table.name} drops what {packet.lan} on "
        f"{packet.lan_interface} sends through {packet.uplink_interface}, or the replies. "
        "Unless that is meant, accept both there"
    )
