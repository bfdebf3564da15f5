"""Puts another model into a running node. Until it is ready, the old one gives the verdicts."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial

from fogward_agent.config.settings import Settings
from fogward_agent.gossip.key_watcher import expel_revoked
from fogward_agent.learning.active_models import (
    Lineup,
    lineup_for,
    lineup_of,
    without_damaged_files,
)
from fogward_agent.runtime.problems import Problems
from fogward_agent.store.model_choice import OF_SETTINGS, ModelChoice
from fogward_agent.store.saver import Keeper
from fogward_core.errors import InputError
from fogward_core.models.model_file import parse_model
from fogward_core.node import Node

log = logging.getLogger(__name__)

_DEPLOYED = "deployed model"


class Deployer:
    """It makes the node, with the model that was last chosen. Orders need it `running`."""

    def __init__(self, name: str, settings: Settings, problems: Problems | None = None) -> None:
        self._problems = problems = problems or Problems()
        given, settings = settings, without_damaged_files(settings, problems)
        self._settings = settings
        self._on_spare_prior = settings.prior != given.prior
        self.lineup = self._apart(lineup_of(settings))
        self._of_settings = model = self.lineup.model
        named = model.fingerprint if model else ""
        asked_for = f"{settings.detector}/{named}" if settings.model == given.model else None
        self._choice = ModelChoice(settings.state_dir, asked_for, problems)
        self._tidy = partial(self._choice.tidy, named)
        self.problem: str | None = None  # why the operator's choice is not what runs
        if chosen := self._choice.models[-1]:
            try:
                self.lineup = self._lineup(chosen)
            except InputError as error:  # as after an upgrade; the site must still be guarded
                self.problem = f"the deployed model {chosen} cannot run: {error}"
                advice = "The agent runs what the settings say; `fogward model FILE` sends it again"
                problems.report(_DEPLOYED, f"{self.problem}. {advice}")
        self.node = Node(name, self.lineup.detector, policy=settings.policy)
        self.node.adopt(self.lineup.learning(self.node, settings))
        self.node.pretrained = self.lineup.pretrained
        self.listeners: list[Callable[[], None]] = []  # called after each change
        self._turn = asyncio.Lock()

    @property
    def by_operator(self) -> bool:
        return self._choice.models[-1] != OF_SETTINGS and not self.problem

    @property
    def previous(self) -> str | None:
        """What `undo` returns to: a fingerprint, or OF_SETTINGS."""
        return self._choice.models[0] if len(self._choice.models) > 1 else None

    def __str__(self) -> str:
        node, model = self.node, self.lineup.model
        what = f"{node.pretrained.name} in front of {node.basis}" if node.pretrained else node.basis
        return f"{what} (model {model.fingerprint})" if model else what

    @asynccontextmanager
    async def running(self, keeper: Keeper) -> AsyncIterator[None]:
        self._keeper = keeper
        self._choice.repair()
        if self._choice.outdated:
            log.warning("the setting `detector` or `model` has changed, and overrules a command's")
            try:
                self._choice.choose(self._choice.models)
            except InputError as error:
                log.warning("%s", error)
        self._tidy()
        yield
        await self._turn.acquire()  # an order under way ends while the store is open

    async def deploy(self, content: bytes) -> None:
        def load() -> Lineup:
            lineup = self._apart(lineup_for(self._settings, model := parse_model(content)))
            self._choice.keep(model.fingerprint, content)
            return lineup

        async with self._ordered():
            lineup = await asyncio.to_thread(load)
            assert lineup.model
            await self._change(lineup, self._followed_by(lineup.model.fingerprint))

    async def reset(self) -> None:
        async with self._ordered():
            lineup = await asyncio.to_thread(self._lineup, OF_SETTINGS)
            await self._change(lineup, self._followed_by(OF_SETTINGS))

    async def undo(self) -> None:
        """One step and no more, so that an order to a fleet can be repeated."""
        async with self._ordered():
            if (previous := self.previous) is None:
                raise InputError("there is no change to undo; --reset returns to the settings")
            await self._change(await asyncio.to_thread(self._lineup, previous), (previous,))

    @asynccontextmanager
    async def _ordered(self) -> AsyncIterator[None]:
        async with self._turn:
            try:
                yield
            except InputError as error:
                raise InputError(f"{error}. {self.node.deciding.name} goes on as before") from None
            finally:
                self._tidy()

    def _followed_by(self, chosen: str) -> tuple[str, ...]:
        models = self._choice.models
        return models if models[-1] == chosen else (models[-1], chosen)

    def _lineup(self, chosen: str) -> Lineup:
        model = self._of_settings if chosen == OF_SETTINGS else self._choice.file(chosen)
        return self._apart(lineup_for(self._settings, model))

    def _apart(self, lineup: Lineup) -> Lineup:
        """What was learned on the damaged prior stays in its file, for when that is restored."""
        if self._on_spare_prior and lineup.saved_as == self._settings.detector:
            return lineup._replace(saved_as=f"{lineup.saved_as}-on-starter")
        return lineup

    async def _change(self, lineup: Lineup, models: tuple[str, ...]) -> None:
        node, keeper, commit = self.node, self._keeper, partial(self._choice.choose, models)
        if lineup.detector_from == self.lineup.detector_from:
            await asyncio.to_thread(commit)
            lineup = lineup._replace(detector=node.detector)
        elif self._settings.privacy_epsilon:
            raise InputError(
                "under privacy_epsilon the model that learns changes only at a start: "
                "name the file in the setting `model`, and restart the agent"
            )
        else:
            learning = lineup.learning(node, self._settings)
            await keeper.change_learning(learning, lineup.saved_as, commit)
            if keeper.identity:
                keeper.discard(expel_revoked(node, keeper.identity.revocations))
        node.pretrained, self.lineup, self.problem = lineup.pretrained, lineup, None
        self._problems.clear(_DEPLOYED)
        for listener in self.listeners:
            listener()
        log.info("now running %s", self)
