"""From a command's options to the agents that it is meant for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from fogward_agent.config.lookup import find_state_dir, look_up
from fogward_agent.control.client import (
    Agent,
    Answer,
    LocalAgent,
    NoAnswer,
    NotRunning,
    RemoteAgent,
    ask,
)
from fogward_core.errors import InputError
from fogward_proto.pki.identity import Identity, Role

_PATIENCE = 5.0  # seconds, while there are others to ask


@dataclass(frozen=True, slots=True)
class Targets:
    state_dir: Path | None
    config: Path | None
    node: str | None
    fleet: bool
    peers: str | None
    keys: Path | None

    @classmethod
    def of(cls, options: Mapping[str, Any], signs: bool = False) -> Self:
        paths = {
            name: None if options[name] is None else Path(options[name])
            for name in ("state_dir", "config", "keys")
        }
        node, fleet, peers = options["node"], options["fleet"], options["peers"]
        # Or a command that was meant for another node would be carried out on this one.
        if "" in (node, peers):
            raise InputError("--node and --peers cannot be empty")
        if peers and not fleet:
            raise InputError("--peers needs --fleet; for one node, use --node")
        if paths["keys"] and not (node or fleet or signs):
            raise InputError("--keys is for other nodes: add --node or --fleet")
        return cls(node=node, fleet=fleet, peers=peers, **paths)

    def signer(self) -> Identity | None:
        """On a gateway the setting `keys` is the node's own, so there only the flag counts."""
        keys = look_up("keys", self.keys, self.config) if self.node or self.fleet else self.keys
        signer = Identity.load(Path(keys)) if keys else None
        if signer and signer.role is not Role.OPERATOR:
            raise InputError(
                f"{signer.name} has the role {signer.role}; only operators sign corrections: "
                "pass an operator's folder as --keys"
            )
        return signer

    async def agents(self) -> list[Agent]:
        if not self.fleet:
            return [self._first()]
        known: Sequence[Agent]
        if self.peers:
            known = [*self._remote(self.peers), *([self._first()] if self.node else [])]
        elif seeds := look_up("peers", None, self.config):
            known = await self._from_seeds(seeds)
        else:
            known = self._fleet_of(first := self._first(), await ask(first, "Peers"))
        by_name = {agent.name or "": agent for agent in known}
        if not by_name:
            raise InputError("the list of peers names no node")
        return [by_name[name] for name in sorted(by_name, key=lambda name: (len(name), name))]

    def _first(self) -> Agent:
        if not self.node:
            return LocalAgent(find_state_dir(self.state_dir, self.config))
        if len(named := self._remote(self.node)) != 1:
            raise InputError("--node names one node; for several, use --fleet --peers")
        return named[0]

    async def _from_seeds(self, listed: str) -> list[Agent]:
        """The seeds are asked only if the local agent or the `--node` gives no answer."""
        from fogward_agent.config.setting_types import Seed
        from fogward_cli.control.seeds import ask_seeds

        seeds = [Seed.parse(each.strip()) for each in listed.split(",") if each.strip()]
        first, operator = self._first(), self._operator()
        silent: list[Agent] = []
        answers: Sequence[tuple[Agent, Answer]]
        try:
            answers = [(first, await ask(first, "Peers", patience=_PATIENCE))]
        except NoAnswer as error:
            if not isinstance(error, NotRunning):
                silent = [first]  # to be reported like any other node that fails
            answers = await ask_seeds(seeds, operator, _PATIENCE)
        gone = {each["name"] for _, answer in answers for each in answer["peers"] if _is_gone(each)}
        known: list[Agent] = [
            RemoteAgent(name, at, operator) for name, at in seeds if name and name not in gone
        ]
        members = [each for agent, answer in answers for each in self._fleet_of(agent, answer)]
        known += sorted(members, key=is_absent, reverse=True)  # the last word on a name counts
        if not known + silent:
            raise NoAnswer("no agent runs here, and no seed in the setting peers answers")
        return known + silent

    def _fleet_of(self, agent: Agent, answer: Answer) -> list[Agent]:
        """The dead are tried too, as they may only be cut off from that agent."""
        members = {
            f"{each['name']}@{each['address']}": each["absent"]
            for each in answer["peers"]
            if each["address"] and each["state"] != "aggregator" and not _is_gone(each)
        }
        listed = zip(self._remote(",".join(members)), members.values(), strict=True)
        peers = [replace(peer, absent=absent) for peer, absent in listed]
        return [*peers, replace(agent, name=answer["node"])]

    def _remote(self, listed: str) -> list[RemoteAgent]:
        from fogward_agent.config.setting_types import Peer

        peers = [Peer.parse(each.strip()) for each in listed.split(",") if each.strip()]
        if not peers:
            return []
        operator = self._operator()
        return [RemoteAgent(peer.name, peer.endpoint, operator) for peer in peers]

    def _operator(self) -> Identity:
        if not (keys := look_up("keys", self.keys, self.config)):
            raise InputError("another node needs --keys, an operator's folder from `fogward init`")
        return Identity.load(Path(keys))


def is_absent(agent: Agent) -> bool:
    return isinstance(agent, RemoteAgent) and agent.absent


def _is_gone(peer: Answer) -> bool:
    """One that lives may have a new key, which this agent has yet to see."""
    return bool(peer["revoked"]) and peer["state"] != "alive"
