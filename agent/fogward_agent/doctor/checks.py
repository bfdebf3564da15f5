"""One function for each thing that an agent needs of its host."""

import ctypes
import os
import shutil
import socket
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Literal, NamedTuple

from fogward_agent.config.loading import load_identity, node_name
from fogward_agent.config.settings import GOSSIP_LISTEN, Settings
from fogward_agent.firewall import labels, nft
from fogward_agent.learning.active_models import lineup_of
from fogward_agent.learning.privacy.setup import privacy_for
from fogward_agent.netlink.conntrack import accounting_enabled, why_unreadable
from fogward_agent.runtime.metrics import Metrics
from fogward_agent.sources.decoys import decoy_interfaces, decoy_listener
from fogward_agent.store.folder import nearest_existing, why_unwritable
from fogward_core.errors import InputError
from fogward_core.models.priors import read_prior
from fogward_proto.pki.revocations import KeyId

RELEASED = date(2026, 12, 1)
ROOM_BYTES = 32 * 2**20
_TIME_ERROR = 5  # adjtimex(2): the clock is not synchronised


class Finding(NamedTuple):
    result: Literal["ok", "warning", "failed"]  # failed: the agent, or a part of it, would not work
    detail: str


def firewall(settings: Settings, enforcing: bool) -> Finding:
    if not (problem := nft.probe()):
        return Finding("ok", "nft is installed, and the kernel takes the rules from this user")
    # The kernel tracks connections only while a rule asks for it.
    if enforcing or settings.reads_conntrack:
        return Finding("failed", problem)
    return Finding("warning", f"enforce mode would not work: {problem}")


def conntrack(settings: Settings) -> Finding:
    if not settings.reads_conntrack:
        return Finding("ok", "not a source")
    if problem := why_unreadable():
        return Finding("failed", problem)
    return Finding("ok", "its events can be read")


def accounting(settings: Settings) -> Finding:
    if not settings.reads_conntrack:
        return Finding("ok", "not needed")
    if accounting_enabled():
        return Finding("ok", "conntrack counts packets and bytes")
    if os.access("/proc/sys/net/netfilter/nf_conntrack_acct", os.W_OK):
        return Finding("ok", "off, and an agent run by this user turns it on")
    return Finding(
        "warning",
        "conntrack counts no packets, so a flood within one flow goes unseen. Run "
        "sysctl -w net.netfilter.nf_conntrack_acct=1",
    )


def forged_sources(settings: Settings) -> Finding:
    if not settings.reads_conntrack:
        return Finding("ok", "not needed")
    if problem := labels.probe():
        return Finding("warning", problem)
    with nft.explained():
        if not labels.present_links().sides:
            return Finding(
                "ok", "no uplink and LAN to tell apart, so what a router forwards is believed"
            )
    return Finding("ok", "a forged source address counts against no other device")


def clock() -> Finding:
    """Never a failure: sanctions run on monotonic time, and the fleet's keys are backdated."""
    now = datetime.now(UTC)
    shown = f"{now:%Y-%m-%d %H:%M} UTC"
    if now.date() < RELEASED:
        return Finding("warning", f"{shown} is before this release, so events get wrong dates")
    only_reading = ctypes.create_string_buffer(512)  # a struct timex whose `modes` is 0
    if ctypes.CDLL(None).adjtimex(only_reading) == _TIME_ERROR:
        return Finding("warning", f"{shown}, and not synchronised: run an NTP client")
    return Finding("ok", shown)


def state_folder(folder: Path) -> Finding:
    if cause := why_unwritable(folder):
        advice = ": use sudo, or another state_dir" if "this user" in cause else ""
        return Finding("failed", f"{cause}, so an agent can save nothing{advice}")
    nearest = nearest_existing(folder)
    if (free := shutil.disk_usage(nearest).free) < ROOM_BYTES:
        return Finding("warning", f"{folder} has {free / 2**20:.0f} MiB free; saves may fail")
    return Finding("ok", f"{folder}" if nearest == folder else f"{folder} will be made")


def keys(settings: Settings) -> Finding:
    identity = load_identity(settings)
    name = node_name(settings, identity)
    if identity is None:
        return Finding("ok", f"none, so {name} runs alone")
    key = KeyId.of(identity.certificate)
    if identity.certificate in identity.revocations:
        entries = [each for each in identity.revocations.entries if each.key.name == name]
        if entries[-1].compromised:
            cure = f"clean this gateway, run `fogward renew {name}` where the CA is, and copy"
        else:  # a key is retired only once it has a successor
            cure = "copy"
        raise InputError(
            f"{key} is revoked, so the fleet refuses it: {cure} the newest key of {name} "
            f"into {settings.keys}"
        )
    return Finding("ok", f"{key}, valid until {identity.certificate.not_valid_after_utc:%Y-%m-%d}")


def privacy(settings: Settings) -> Finding:
    metrics = Metrics("doctor", settings.detector)
    privacy_for(settings, metrics)
    for problem in metrics.problems.listed():
        raise InputError(problem.text)
    left = metrics.registry.get_sample_value("fogward_privacy_epsilon_left")
    return Finding("ok", f"{left:g} of a budget of {settings.privacy_epsilon:g} is left")


def prior(settings: Settings) -> Finding:
    read_prior(settings.prior)
    return Finding("ok", settings.prior)


def model(settings: Settings) -> Finding:
    lineup = lineup_of(settings)
    return Finding("ok", f"{(lineup.front or lineup.detector).name} can run")


def followed(path: Path) -> Finding:
    if os.access(path, os.R_OK) and path.is_file():
        return Finding("ok", str(path))
    return Finding("warning", f"{path} is missing, unreadable or not a regular file")


def ports(settings: Settings) -> Finding:
    """Only while no agent runs, since it would hold them."""
    wanted = {"http_listen": (settings.http_listen, socket.SOCK_STREAM)}
    if settings.peers or settings.gossip_listen:
        wanted["gossip_listen"] = settings.gossip_listen or GOSSIP_LISTEN, socket.SOCK_STREAM
    if settings.netflow_listen:
        wanted["netflow_listen"] = settings.netflow_listen, socket.SOCK_DGRAM
    for setting, (endpoint, kind) in wanted.items():
        try:
            family, *_, address = socket.getaddrinfo(*endpoint, type=kind)[0]
            with socket.socket(family, kind) as trial:
                trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, kind == socket.SOCK_STREAM)
                trial.bind(address)
        except OSError as error:
            raise InputError(f"{setting}: cannot listen on {endpoint}: {error.strerror}") from None
    for name in decoy_interfaces(settings.decoy_interfaces) if settings.decoy_ports else ():
        for port in settings.decoy_ports:
            with decoy_listener(name, port):
                pass
    return Finding("ok", f"free: {', '.join(str(endpoint) for endpoint, _ in wanted.values())}")
