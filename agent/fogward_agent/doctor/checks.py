"""The doctor's checks, one function for each thing that an agent needs of its host.

A check may also fail by raising InputError.
"""

import ctypes
import os
import shutil
import socket
import stat
from contextlib import suppress
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Literal, NamedTuple

from fogward_agent.config.loading import load_identity, node_name, secret_settings
from fogward_agent.config.lookup import read_toml
from fogward_agent.config.settings import Settings
from fogward_agent.firewall import conntrack_labels, name_rules, nft
from fogward_agent.learning.active_models import configured_models
from fogward_agent.learning.privacy.setup import privacy_for
from fogward_agent.netlink.conntrack import accounting_enabled, why_unreadable
from fogward_agent.runtime.metrics import AgentMetrics
from fogward_agent.sources.decoys import decoy_interfaces, decoy_listener
from fogward_agent.sources.followed_log import log_at
from fogward_core.errors import InputError
from fogward_core.models.priors import read_prior
from fogward_proto.pki.revocations import KeyId
from fogward_proto.runtime.state_folder import nearest_existing, why_unwritable

RELEASED = date(2026, 12, 1)
MIN_FREE_BYTES = 32 * 2**20
_TIME_ERROR = 5  # adjtimex(2): the clock is not synchronised


class CheckResult(NamedTuple):
    """The result of one check, with a sentence that says what was found and what to do."""

    result: Literal["ok", "warning", "failed"]  # failed: the agent, or a part of it, would not work
    detail: str


def firewall(settings: Settings, enforcing: bool) -> CheckResult:
    if not (problem := nft.probe()):
        return CheckResult("ok", "nft is installed, and the kernel takes the rules from this user")
    # The kernel tracks connections only while a rule asks for it.
    if enforcing or settings.reads_conntrack:
        return CheckResult("failed", problem)
    return CheckResult("warning", f"enforce mode would not work: {problem}")


def conntrack(settings: Settings) -> CheckResult:
    if not settings.reads_conntrack:
        return CheckResult("ok", "not a source")
    if problem := why_unreadable():
        return CheckResult("failed", problem)
    return CheckResult("ok", "its events can be read")


def accounting(settings: Settings) -> CheckResult:
    """Checks that conntrack counts packets and bytes."""
    if not settings.reads_conntrack:
        return CheckResult("ok", "not needed")
    if accounting_enabled():
        return CheckResult("ok", "conntrack counts packets and bytes")
    if os.access("/proc/sys/net/netfilter/nf_conntrack_acct", os.W_OK):
        return CheckResult("ok", "off, and an agent run by this user turns it on")
    return CheckResult(
        "warning",
        "conntrack counts no packets, so a flood within one flow goes unseen. Run "
        "sysctl -w net.netfilter.nf_conntrack_acct=1",
    )


def forged_sources(settings: Settings) -> CheckResult:
    """Checks that the firewall can tell a forged source address from a true one."""
    if not settings.reads_conntrack:
        return CheckResult("ok", "not needed")
    if problem := conntrack_labels.probe():
        return CheckResult("warning", problem)
    with nft.plain_errors():
        if not conntrack_labels.present_links().sides:
            detail = "no uplink and LAN to tell apart, so what a router forwards is believed"
            return CheckResult("ok", detail)
    return CheckResult("ok", "a forged source address counts against no other device")


def names(settings: Settings) -> CheckResult:
    """Checks that the names which devices look up can be read."""
    if not settings.read_names:
        return CheckResult("ok", "not read, as read_names is off")
    if settings.reads_conntrack:
        if problem := name_rules.probe():
            return CheckResult("warning", problem)
        return CheckResult("ok", "read from the packets that pass this host or end at it")
    if settings.follow or settings.broker:
        return CheckResult("ok", "read if a followed log or a sender on the broker has them")
    return CheckResult(
        "warning", "no source has names, so destinations are known only by their addresses"
    )


def clock() -> CheckResult:
    """Checks that the date is plausible and synchronised.

    It never fails: sanctions run on monotonic time, and the keys of the fleet are backdated.
    """
    now = datetime.now(UTC)
    shown = f"{now:%Y-%m-%d %H:%M} UTC"
    if now.date() < RELEASED:
        return CheckResult("warning", f"{shown} is before this release, so events get wrong dates")
    only_reading = ctypes.create_string_buffer(512)  # a struct timex whose `modes` is 0
    if ctypes.CDLL(None).adjtimex(only_reading) == _TIME_ERROR:
        return CheckResult("warning", f"{shown}, and not synchronised: run an NTP client")
    return CheckResult("ok", shown)


def state_folder(folder: Path) -> CheckResult:
    if cause := why_unwritable(folder):
        advice = ": use sudo, or another state_dir" if "this user" in cause else ""
        return CheckResult("failed", f"{cause}, so an agent can save nothing{advice}")
    nearest = nearest_existing(folder)
    if (free := shutil.disk_usage(nearest).free) < MIN_FREE_BYTES:
        return CheckResult("warning", f"{folder} has {free / 2**20:.0f} MiB free; saves may fail")
    return CheckResult("ok", f"{folder}" if nearest == folder else f"{folder} will be made")


def keys(settings: Settings) -> CheckResult:
    identity = load_identity(settings)
    name = node_name(settings, identity)
    if identity is None:
        return CheckResult("ok", f"none, so {name} runs alone")
    key = KeyId.of(identity.certificate)
    if identity.certificate in identity.revocations:
        entries = [each for each in identity.revocations.entries if each.key.name == name]
        if entries[-1].compromised:
            advice = f"clean this gateway, run `fogward renew {name}` where the CA is, and copy"
        else:  # a key is retired only once it has a successor
            advice = "copy"
        raise InputError(
            f"{key} is revoked, so the fleet refuses it: {advice} the newest key of {name} "
            f"into {settings.keys}"
        )
    expiry = identity.certificate.not_valid_after_utc
    return CheckResult("ok", f"{key}, valid until {expiry:%Y-%m-%d}")


def secrets(settings: Settings, config: Path | None) -> CheckResult:
    """Checks that no file which holds a secret is open to every user."""
    in_config = read_toml(config) if config and config.is_file() else {}
    for name in secret_settings():
        if config and in_config.get(name) and _is_public(config):
            advice = f"move it to a file of its own, and set {name}_file"
            return CheckResult("warning", f"every user can read {name} in {config}: {advice}")
        file = getattr(settings, f"{name}_file")
        # Docker makes its secrets so, in a container that has one user.
        if file and not file.is_relative_to("/run/secrets") and _is_public(file):
            advice = "give it to the agent's user, and run chmod o-r on it"
            return CheckResult("warning", f"every user can read {file}: {advice}")
    return CheckResult("ok", "no secret lies in a file that every user can read")


def _is_public(file: Path) -> bool:
    with suppress(OSError, ValueError):
        path = file.resolve()
        is_reached = all(each.stat().st_mode & stat.S_IXOTH for each in path.parents)
        return is_reached and bool(path.stat().st_mode & stat.S_IROTH)
    return False


def privacy(settings: Settings) -> CheckResult:
    metrics = AgentMetrics("doctor", settings.detector)
    privacy_for(settings, metrics)
    for problem in metrics.problems.listed():
        raise InputError(problem.text)
    left = metrics.registry.get_sample_value("fogward_privacy_epsilon_left")
    return CheckResult("ok", f"{left:g} of a budget of {settings.privacy_epsilon:g} is left")


def prior(settings: Settings) -> CheckResult:
    read_prior(settings.prior)
    return CheckResult("ok", settings.prior)


def model(settings: Settings) -> CheckResult:
    active = configured_models(settings)
    return CheckResult("ok", f"{(active.pretrained or active.detector).name} can run")


def followed(path: Path) -> CheckResult:
    """Checks that a log which the agent is to follow can be read."""
    path = log_at(path)
    if os.access(path, os.R_OK) and path.is_file():
        return CheckResult("ok", str(path))
    return CheckResult("warning", f"{path} is missing, unreadable or not a regular file")


def ports(settings: Settings) -> CheckResult:
    """Checks that the agent's ports are free, which makes sense only while no agent runs."""
    wanted = {"http_listen": (settings.http_listen, socket.SOCK_STREAM)}
    if settings.gossips:
        wanted["gossip_listen"] = settings.gossip_endpoint, socket.SOCK_STREAM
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
    return CheckResult("ok", f"free: {', '.join(str(endpoint) for endpoint, _ in wanted.values())}")
