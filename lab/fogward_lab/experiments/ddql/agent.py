"""The agent of the DDQL paper (its Table 2), and the form in which a gateway runs it.

Alturfi, Mohammed and Shakir (2025) apply double deep Q-learning (van Hasselt, Guez and Silver,
2016) to the social IoT. A flow is a state, and the actions are to allow it and to stop it.

>>> from fogward_lab.learning.protocol import no_progress
>>> rows, attack = np.eye(2, dtype=np.float32), np.array([0, 1])
>>> agent = PaperAgent(Recipe(), episodes=2)
>>> agent.learn(Lesson(rows, attack, rows, attack, ("benign", "attack"), 0, no_progress))
>>> agent.probabilities(rows).argmax(axis=1)
array([0, 1])
"""

from dataclasses import dataclass, field

import numpy as np

from fogward_core.arrays import Array, Floats
from fogward_core.detectors.fedavg.ddql import BATCH, REWARDS, SOFT_UPDATE, Ddql
from fogward_core.detectors.fedavg.q_network import ACTIONS, Adam
from fogward_core.detectors.labelled_rows import LabelledRows
from fogward_core.detectors.rewards import logistic
from fogward_lab.learning.protocol import Learner, Lesson
from fogward_lab.preprocessing import Recipe

EPISODES, SMALL_EPISODES, EPISODE_STEPS = 500, 2, 200
LEARNING_RATE = 1e-4
FINAL_EPSILON = 0.01  # reached half-way; the paper gives no pace
REPLAY_LENGTH = 10**6

_GRADIENT_OFFSET = 1e-15  # or Adam's means for idle units fade into denormal floats, which are slow


@dataclass(frozen=True, slots=True)
class EpisodeHistory:
    """How training went, with one value for each episode."""

    reward: list[float] = field(default_factory=list)  # its sum
    loss: list[float] = field(default_factory=list)  # the mean squared error
    validation_accuracy: list[float] = field(default_factory=list)
    value: list[float] = field(default_factory=list)  # of the better action, over validation rows


class _Episodic(Ddql):
    """Learns only what the action that it took has earned, by one batch from replay a step.

    An episode is a run of random flows. Its end cuts the run short and is no terminal state.
    """

    def run(self, lesson: Lesson, episodes: int, start: float, history: EpisodeHistory) -> Array:
        random, states = np.random.default_rng(lesson.seed), lesson.features
        online = self.untrained()
        online[-ACTIONS:] = start  # the output layer's biases
        target = online.copy()
        adam, steps = Adam(online), episodes * EPISODE_STEPS
        # The replay buffer: step t met flow met[t] and took taken[t], and met[t + 1] came next.
        met, taken = random.integers(len(states), size=steps + 1), random.integers(2, size=steps)
        explores = random.random(steps) < FINAL_EPSILON ** np.linspace(0, 2, steps).clip(max=1)
        earned, each = REWARDS[lesson.targets[met]], np.arange(BATCH)
        for episode in np.arange(steps).reshape(episodes, EPISODE_STEPS):
            loss = 0.0
            for step in episode.tolist():
                if not explores[step]:
                    taken[step] = self.network.values(online, states[met[step]]).argmax()
                batch = random.integers(max(step + 1 - REPLAY_LENGTH, 0), step + 1, BATCH)
                seen, actions = states[met[batch]], taken[batch]
                wanted = earned[batch, actions]
                if self._discount:  # equation 1
                    wanted += self._discount * self._future(online, target, states[met[batch + 1]])
                    target += SOFT_UPDATE * (online - target)
                values = self.network.values(online, seen)
                error = values[each, actions] - wanted
                values[each, actions] = wanted  # the other action's error is zero
                gradient = self.network.gradient(online, seen, values) / BATCH
                adam.step(gradient + _GRADIENT_OFFSET, LEARNING_RATE)
                loss += float(error @ error) / BATCH
            values = self.network.values(online, lesson.validation_features)
            right = values.argmax(axis=1) == lesson.validation_targets
            history.reward.append(float(earned[episode, taken[episode]].sum()))
            history.loss.append(loss / EPISODE_STEPS)
            history.validation_accuracy.append(float(right.mean()))
            history.value.append(float(values.max(axis=1).mean()))
        return online


class _Greedy(Learner):
    """Takes the action of higher value. Its probability is a logistic of the gap, for ranking."""

    model: Ddql
    parameters: Array

    def probabilities(self, features: Array) -> Floats:
        gap = self.model.margins(self.parameters[None], features)[0].astype(float)
        return logistic(np.column_stack([-gap, gap]))

    def size_bytes(self) -> int:
        return self.parameters.nbytes


class PaperAgent(_Greedy):
    """The agent as the paper trains it: in episodes, ε-greedily, and from a replay buffer.

    Always being right is worth 100 at a discount of 0.99, and the two actions differ by only 2
    or 3. A network that starts at zero builds that 100 from its weights, with errors that blur the
    difference. So an `optimistic` one starts with the future's worth in its output biases.
    """

    name = "ddql"

    def __init__(
        self,
        recipe: Recipe,
        episodes: int = EPISODES,
        discount: float = 0.99,
        double: bool = True,
        optimistic: bool = False,
    ) -> None:
        self.recipe, self._episodes, self._rule = recipe, episodes, (discount, double)
        self._start = float(REWARDS.max()) * discount / (1 - discount) if optimistic else 0.0
        self.history = EpisodeHistory()

    def learn(self, lesson: Lesson) -> None:
        self.model = agent = _Episodic(lesson.features.shape[1], *self._rule)
        self.parameters = agent.run(lesson, self._episodes, self._start, self.history)


class GatewayAgent(_Greedy):
    """The agent as a gateway trains it, in one long round: no discount, both actions' rewards."""

    name = "ddql-gateway"

    def __init__(self, recipe: Recipe, steps: int) -> None:
        self.recipe, self._steps = recipe, steps

    def learn(self, lesson: Lesson) -> None:
        self.model = Ddql(lesson.features.shape[1], steps=self._steps)
        rows = LabelledRows(lesson.features, lesson.targets > 0, np.ones(len(lesson.targets)))
        random = np.random.default_rng(lesson.seed)
        self.parameters = self.model.train(self.model.untrained(), rows, random)
