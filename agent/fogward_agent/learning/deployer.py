"""Puts another model into a running node. Until it is ready, the old one gives the verdicts."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial

from fogward_agent.config.settings import Settings
from fogward_agent.learning.active_models import (
    ActiveModels,
    active_models_for,
    configured_models,
    without_damaged_files,
)
from fogward_agent.runtime.problems import Problems
from fogward_agent.store.model_choice import OF_SETTINGS, ModelChoice
from fogward_agent.store.saver import StateSaver
from fogward_core.errors import InputError
from fogward_core.node import Node

log = logging.getLogger(__name__)

_DEPLOYED = "deployed model"


class Deployer:
    """Makes the node with the model that was last chosen, and carries out `fogward model`.

    An operator's choice is saved in the state folder, and holds until the setting `detector` or
    `model` changes. If the chosen file cannot run, the node starts with what the settings say.
    `deploy`, `reset` and `undo` work only inside `running`.
    """

    def __init__(self, name: str, settings: Settings, problems: Problems | None = None) -> None:
        self._problems = problems = problems or Problems()
        given, settings = settings, without_damaged_files(settings, problems)
        self._settings = settings
        self._on_fallback_prior = settings.prior != given.prior
        self.active = self._separate_state(configured_models(settings))
        self._of_settings = model = self.active.model
        named = model.fingerprint if model else ""
        asked_for = f"{settings.detector}/{named}" if settings.model == given.model else None
        self._choice = ModelChoice(settings.state_dir, asked_for, problems)
        self._remove_unused = partial(self._choice.remove_unused, named)
        self.problem: str | None = None  # why the operator's choice is not what runs
        if chosen := self._choice.models[-1]:
            try:
                self.active = self._active_models(chosen)
            except InputError as error:  # as after an upgrade; the site must still be guarded
                self.problem = f"the deployed model {chosen} cannot run: {error}"
                advice = "The agent runs what the settings say; `fogward model FILE` sends it again"
                problems.report(_DEPLOYED, f"{self.problem}. {advice}")
        self.node = Node(name, self.active.detector, policy=settings.policy)
        self.node.adopt(self.active.learning(self.node, settings))
        self.node.pretrained = self.active.pretrained
        self.listeners: list[Callable[[], None]] = []  # called after each change
        self._lock = asyncio.Lock()

    @property
    def by_operator(self) -> bool:
        return self._choice.models[-1] != OF_SETTINGS and not self.problem

    @property
    def previous(self) -> str | None:
        """What `undo` returns to: a fingerprint, or OF_SETTINGS."""
        return self._choice.models[0] if len(self._choice.models) > 1 else None

    def __str__(self) -> str:
        node, model = self.node, self.active.model
        what = f"{node.pretrained.name} in front of {node.basis}" if node.pretrained else node.basis
        return f"{what} (model {model.fingerprint})" if model else what

    @asynccontextmanager
    async def running(self, saver: StateSaver) -> AsyncIterator[None]:
        self._saver = saver
        self._choice.repair()
        if self._choice.outdated:
            log.warning("the setting `detector` or `model` has changed, and overrules a command's")
            try:
                self._choice.choose(self._choice.models)
            except InputError as error:
                log.warning("%s", error)
        self._remove_unused()
        yield
        await self._lock.acquire()  # an order under way ends while the store is open

    async def deploy(self, content: bytes) -> None:
        """Switches to the model file whose bytes are `content`."""
        from fogward_core.models.model_file import parse_model

        def load() -> ActiveModels:
            model = parse_model(content)
            active = self._separate_state(active_models_for(self._settings, model))
            self._choice.keep(model.fingerprint, content)
            return active

        async with self._one_order():
            active = await asyncio.to_thread(load)
            assert active.model
            await self._change(active, self._followed_by(active.model.fingerprint))

    async def reset(self) -> None:
        """Returns to what the settings say."""
        async with self._one_order():
            active = await asyncio.to_thread(self._active_models, OF_SETTINGS)
            await self._change(active, self._followed_by(OF_SETTINGS))

    async def undo(self) -> None:
        """Returns to the previous model. It goes back only one step, so it is safe to repeat."""
        async with self._one_order():
            if (previous := self.previous) is None:
                raise InputError("there is no change to undo; --reset returns to the settings")
            await self._change(await asyncio.to_thread(self._active_models, previous), (previous,))

    @asynccontextmanager
    async def _one_order(self) -> AsyncIterator[None]:
        async with self._lock:
            try:
                yield
            except InputError as error:
                raise InputError(f"{error}. {self.node.deciding.name} goes on as before") from None
            finally:
                self._remove_unused()

    def _followed_by(self, chosen: str) -> tuple[str, ...]:
        models = self._choice.models
        return models if models[-1] == chosen else (models[-1], chosen)

    def _active_models(self, chosen: str) -> ActiveModels:
        model = self._of_settings if chosen == OF_SETTINGS else self._choice.file(chosen)
        return self._separate_state(active_models_for(self._settings, model))

    def _separate_state(self, active: ActiveModels) -> ActiveModels:
        """Saves under another name while the prior is damaged, to keep what was learned on it."""
        if self._on_fallback_prior and active.saved_as == self._settings.detector:
            return active._replace(saved_as=f"{active.saved_as}-on-starter")
        return active

    async def _change(self, active: ActiveModels, models: tuple[str, ...]) -> None:
        node, saver, commit = self.node, self._saver, partial(self._choice.choose, models)
        if active.detector_from == self.active.detector_from:
            await asyncio.to_thread(commit)
            active = active._replace(detector=node.detector)
        elif self._settings.privacy_epsilon:
            raise InputError(
                "under privacy_epsilon the model that learns changes only at a start: "
                "name the file in the setting `model`, and restart the agent"
            )
        else:
            learning = active.learning(node, self._settings)
            await saver.change_learning(learning, active.saved_as, commit)
            if saver.identity:
                from fogward_agent.gossip.key_watcher import remove_revoked_summaries

                saver.discard(remove_revoked_summaries(node, saver.identity.revocations))
        node.pretrained, self.active, self.problem = active.pretrained, active, None
        self._problems.clear(_DEPLOYED)
        for listener in self.listeners:
            listener()
        log.info("now running %s", self)
