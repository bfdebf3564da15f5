"""Runs aggregators as their servers would, in memory. Nobody is late, so no time passes."""

from collections.abc import Callable, Collection, Mapping, Sequence

from fogward_core.arrays import Array, Tensors
from fogward_core.detectors.fedavg.averaging import Contribution
from fogward_core.detectors.fedavg.updates import pack, unpack
from fogward_core.errors import InputError
from fogward_core.federation.fedavg.rounds import FedAvgRounds

AGGREGATOR = ""  # in place of a sender's name

# A member's update, from its name, the round's base and FedProx's μ. None if it has no labels.
Train = Callable[[str, Array, float], Tensors | None]
# Whether a message of that sender arrives.
Link = Callable[[str, Tensors], bool]
# The mean that secure aggregation shows, from the round's base and the updates by member.
MaskedMean = Callable[[Array, Mapping[str, Contribution]], Contribution]


class AggregatorTree:
    """Members under one server, or dealt in turn to `fogs` under that root.

    A member sends one update in a round, and only if it holds its aggregator's model. So call
    `hand_down` between two rounds. With `masked_mean`, the members' aggregator sees only that mean.
    """

    def __init__(
        self,
        members: Sequence[str],
        root: FedAvgRounds,
        fogs: Sequence[FedAvgRounds] = (),
        arrives: Link = lambda sender, message: True,
        masked_mean: MaskedMean | None = None,
    ) -> None:
        self.root, self._fogs = root, {f"fog-{at}": fog for at, fog in enumerate(fogs)}
        self._arrives, self._masked_mean = arrives, masked_mean
        servers = fogs or [root]
        self._members = {each: members[at :: len(servers)] for at, each in enumerate(servers)}
        for name, fog in self._fogs.items():
            root.join(name, root.basis)
            fog.follow(root.shared)
        for server, names in self._members.items():
            for name in names:
                server.join(name, root.basis)
        self.held = dict.fromkeys(members, root.shared)  # which of the root's models each has
        self._relayed = dict.fromkeys([root, *fogs], root.shared)  # likewise
        self.trust: dict[str, float] = {}  # what each member's latest update earned
        self.refusals: set[str] = set()  # the reasons

    def run_round(self, train: Train, away: Collection[str] = ()) -> None:
        """Averages the updates of all members but those that are `away`."""
        root = self.root
        proximal = root.open(0.0).proximal
        for name, fog in self._fogs.items():
            if self._relayed[fog] is root.shared:
                fog.open(0.0, proximal=proximal)
                average = self._average(fog, train, away)
                if average and self._arrives(AGGREGATOR, update := pack(average, 0)):
                    self._submit(root, name, update)
        if self._fogs:
            root.close()
        else:
            self._average(root, train, away)
        self._relayed[root] = root.shared

    def hand_down(self, away: Collection[str] = ()) -> list[str]:
        """Sends the latest model to whoever lacks it. Returns the members that it has reached."""
        latest, reached = self.root.shared, []
        for fog in self._fogs.values():
            if self._relayed[fog] is not latest and self._arrives(AGGREGATOR, pack(latest, 0)):
                fog.follow(latest)
                self._relayed[fog] = latest
        for server, names in self._members.items():
            message = pack(model := self._relayed[server], 0)
            for name in names:
                lacks = self.held[name] is not model and name not in away
                if lacks and self._arrives(AGGREGATOR, message):
                    self.held[name] = model
                    reached.append(name)
        return reached

    def _average(
        self, server: FedAvgRounds, train: Train, away: Collection[str]
    ) -> Contribution | None:
        """Closes the server's open round with the updates that reach it."""
        assert server.current
        base, proximal, updates = server.current.base, server.current.proximal, {}
        for name in self._members[server]:
            if name in away or self.held[name] is not self._relayed[server]:
                continue
            if (update := train(name, base, proximal)) and self._arrives(name, update):
                updates[name] = update
        if self._masked_mean:
            trained = {name: unpack(update, base)[0] for name, update in updates.items()}
            average = server.close_on_mean(self._masked_mean(base, trained), trained)
        else:
            for name, update in updates.items():
                self._submit(server, name, update)
            average = server.close()
        self.trust |= {name: server.members[name].weight for name in updates}
        return average

    def _submit(self, server: FedAvgRounds, name: str, update: Tensors) -> None:
        try:
            server.submit(name, server.number, server.basis, update, 0.0)
        except InputError as error:
            self.refusals.add(str(error))
