"""Finds the agents that a command's options mean."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from fogward_agent.config.lookup import find_state_dir, look_up
from fogward_agent.config.peers import Peer, Seed
from fogward_agent.control import Answer
from fogward_agent.control.client import Agent, LocalAgent, NoAnswer, NotRunning, RemoteAgent, ask
from fogward_cli.control.targets import Targets
from fogward_core.errors import InputError

if TYPE_CHECKING:
    from fogward_proto.pki.identity import Identity

_DISCOVERY_TIMEOUT = 5.0  # seconds, while there are others to ask


async def find_agents(targets: Targets) -> list[Agent]:
    """Returns the one agent that is meant or, with `--fleet`, all of them in the order of names."""
    if not targets.fleet:
        return [_named_or_local(targets)]
    known: Sequence[Agent]
    if targets.peers:
        listed = _remote_agents(targets, targets.peers)
        known = [*listed, _named_or_local(targets)] if targets.node else listed
    elif seeds := look_up("peers", None, targets.config):
        known = await _from_seeds(targets, seeds)
    else:
        known = _fleet_of(targets, first := _named_or_local(targets), await ask(first, "Peers"))
    by_name = {agent.name or "": agent for agent in known}
    if not by_name:
        raise InputError("the list of peers names no node")
    return [by_name[name] for name in sorted(by_name, key=lambda name: (len(name), name))]


def _named_or_local(targets: Targets) -> Agent:
    if not targets.node:
        return LocalAgent(find_state_dir(targets.state_dir, targets.config))
    if len(named := _remote_agents(targets, targets.node)) != 1:
        raise InputError("--node names one node; for several, use --fleet --peers")
    return named[0]


async def _from_seeds(targets: Targets, listed: str) -> list[Agent]:
    """Finds the fleet with the setting `peers`.

    The seeds are asked only if the local agent or the `--node` gives no answer.
    """
    from fogward_cli.control.seeds import ask_seeds

    seeds = [Seed.parse(each.strip()) for each in listed.split(",") if each.strip()]
    first, operator = _named_or_local(targets), _load_operator(targets)
    silent: list[Agent] = []
    answers: Sequence[tuple[Agent, Answer]]
    try:
        answers = [(first, await ask(first, "Peers", timeout_seconds=_DISCOVERY_TIMEOUT))]
    except NoAnswer as error:
        if not isinstance(error, NotRunning):
            silent = [first]  # to be reported like any other node that fails
        answers = await ask_seeds(seeds, operator, _DISCOVERY_TIMEOUT)
    gone = {each["name"] for _, answer in answers for each in answer["peers"] if _is_revoked(each)}
    known: list[Agent] = [
        RemoteAgent(name, at, operator) for name, at in seeds if name and name not in gone
    ]
    members = [each for agent, answer in answers for each in _fleet_of(targets, agent, answer)]
    known += sorted(members, key=is_absent, reverse=True)  # the last word on a name counts
    if not known + silent:
        raise NoAnswer("no agent runs here, and no seed in the setting peers answers")
    return known + silent


def _fleet_of(targets: Targets, agent: Agent, answer: Answer) -> list[Agent]:
    """Returns an agent and its peers, the dead too, as they may only be cut off from it."""
    members = {
        f"{each['name']}@{each['address']}": each["absent"]
        for each in answer["peers"]
        if each["address"] and each["state"] != "aggregator" and not _is_revoked(each)
    }
    listed = zip(_remote_agents(targets, ",".join(members)), members.values(), strict=True)
    peers = [replace(peer, absent=absent) for peer, absent in listed]
    return [*peers, replace(agent, name=answer["node"])]


def _remote_agents(targets: Targets, listed: str) -> list[RemoteAgent]:
    peers = [Peer.parse(each.strip()) for each in listed.split(",") if each.strip()]
    if not peers:
        return []
    operator = _load_operator(targets)
    return [RemoteAgent(peer.name, peer.endpoint, operator) for peer in peers]


def _load_operator(targets: Targets) -> "Identity":
    from fogward_proto.pki.identity import Identity

    if not (keys := look_up("keys", targets.keys, targets.config)):
        raise InputError("another node needs --keys, an operator's folder from `fogward init`")
    return Identity.load(Path(keys))


def is_absent(agent: Agent) -> bool:
    return isinstance(agent, RemoteAgent) and agent.absent


def _is_revoked(peer: Answer) -> bool:
    """Whether a peer has left the fleet. A live one may have a new key, not yet seen here."""
    return bool(peer["revoked"]) and peer["state"] != "alive"
