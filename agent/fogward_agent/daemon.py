"""Puts an agent together. Components start in order, and stop in the reverse order.

Parts that few agents use are imported where they start, to save memory.
"""

import logging
from contextlib import AsyncExitStack, closing
from functools import partial

from fogward_agent.config.loading import name_and_keyring
from fogward_agent.config.settings import Settings
from fogward_agent.control.parts import AgentParts
from fogward_agent.control.server import serve_local_users, service_for_operators
from fogward_agent.control.socket_path import SOCKET_FILE, fallback_socket
from fogward_agent.guard import Guard
from fogward_agent.held_answers import AnswerHolder
from fogward_agent.learning.deployer import Deployer
from fogward_agent.learning.trainer import BackgroundTrainer
from fogward_agent.lock_advisor import LockAdvisor
from fogward_agent.pipeline import VerdictLoop
from fogward_agent.runtime.allocator import tune_collector, tune_for_batches
from fogward_agent.runtime.metrics import AgentMetrics
from fogward_agent.runtime.stopping import StopRequest
from fogward_agent.runtime.watchdog import report_to_systemd
from fogward_agent.site.monitor import SiteMonitor
from fogward_agent.sources.queue import MIN_BYTES, MIN_FLOWS, FlowQueue
from fogward_agent.sources.registry import make_sources
from fogward_agent.sources.source import SourceContext
from fogward_agent.store.opening import open_store
from fogward_core.detectors.protocols import AveragesParameters
from fogward_core.errors import InputError
from fogward_proto.runtime.http_endpoints import serve_http

log = logging.getLogger(__name__)


async def run_agent(settings: Settings, stop: StopRequest) -> None:
    """Runs an agent until it is told to stop.

    If a part that guards fails, all stop and its error is raised. The other parts run under
    `problems`, which reports their failures and starts them again.
    """
    if fallback_socket(settings.state_dir):  # the folder's lock needs a folder
        raise InputError(f"another agent is using state_dir {settings.state_dir}")
    metrics = AgentMetrics("", settings.detector)
    problems = metrics.problems
    name, keyring = name_and_keyring(settings, problems)
    identity = keyring.identity if keyring else None  # as it was at the start
    deployer = Deployer(name, settings, problems)
    node = deployer.node
    metrics.describe(node.name, node.deciding.name)
    deployer.listeners.append(lambda: metrics.describe(node.name, node.deciding.name))
    # This comes before the store, whose opening may run a job.
    if settings.privacy_epsilon and isinstance(node.detector, AveragesParameters):
        from fogward_agent.learning.privacy.setup import privacy_for

        node.detector.privacy = privacy_for(settings, metrics)
    queue = FlowQueue(max(settings.queue_flows, MIN_FLOWS), max(settings.queue_bytes, MIN_BYTES))
    sources = make_sources(SourceContext(settings, node, queue, metrics, keyring))
    transition: str | None = "starting"

    def why_not_ready() -> str | None:
        linked = not settings.broker or any(each.reaches_broker for each in sources)
        unlinked = None if linked else "no link to the broker"
        return transition or guard.firewall_problem or unlinked

    def announce(event: str) -> None:
        for source in sources:
            source.announce(event)

    async with AsyncExitStack() as stack:
        start = stack.enter_async_context
        site_monitor = stack.enter_context(closing(SiteMonitor(node.site, settings)))
        await site_monitor.read_initial_state()
        saver = await start(open_store(node, identity, settings, metrics, deployer.active.saved_as))
        blocklists = None
        if settings.blocklists:
            from fogward_agent.blocklists.updater import BlocklistUpdater

            blocklists = BlocklistUpdater(node.listed, settings, metrics)
            await start(problems.retrying("blocklists", blocklists.running))
        notifier = None
        if settings.notifies:
            from fogward_agent.notify.notifier import Notifier

            notifier = Notifier(node, settings, metrics)
            await start(notifier.running())
        if keyring:
            from fogward_agent.gossip.key_watcher import follow_keys

            await start(follow_keys(keyring, node, saver, metrics))
        trainer = BackgroundTrainer(node, metrics)
        await start(trainer.running())
        http = partial(serve_http, settings.http_listen, metrics.registry, why_not_ready)
        await start(problems.retrying("http_listen", http))
        guard = Guard(node, site_monitor, saver, settings, metrics, announce)
        if notifier:
            from fogward_agent.faults import guarding_faults

            notifier.faults = partial(guarding_faults, guard, sources, settings)
            guard.event_log.listeners.append(notifier.hear)
        await start(guard.running())
        indicators = None
        if keyring:
            from fogward_agent.gossip.indicators import FleetIndicators

            hooks = guard.history.add_order, lambda: guard.report((), node.take_notices())
            indicators = FleetIndicators(node, keyring, settings.state_dir, problems, *hooks)
            await start(problems.retrying("indicators", indicators.running))
        advisor = LockAdvisor(guard, settings.lock_settled, metrics)
        await start(problems.looping("the suggestion of locks", advisor.run))
        is_live = any(each.is_live for each in sources)
        pipeline = VerdictLoop(queue, guard, metrics, is_live)
        await start(pipeline.running())
        if settings.home_assistant:  # before the link connects, as it adds subscriptions
            from fogward_agent.home_assistant.publisher import run_discovery

            await start(run_discovery(guard, sources, settings, problems))
        for source in sources:
            await start(source.running())
        if settings.reads_conntrack and settings.read_names:
            holder = AnswerHolder(
                guard.enforcer, guard.lists.catch_up, queue, pipeline.take_names, metrics
            )
            await start(problems.retrying("holding DNS answers", holder.running))
        await start(deployer.running(saver))
        gossip = None
        if keyring and indicators and settings.gossips:
            from fogward_agent.gossip.component import GossipComponent

            gossip = GossipComponent(node, keyring, indicators, settings, metrics)
        lists = blocklists.lists if blocklists else ()
        parts = AgentParts(
            guard, deployer, sources, gossip, keyring, settings, metrics, indicators, lists
        )
        await start(problems.retrying(SOCKET_FILE, partial(serve_local_users, parts)))
        if gossip and keyring:
            deployer.listeners.append(lambda: gossip.gossiper.set_ledger(node.basis, node.ledger))
            listen = partial(gossip.listening, service_for_operators(parts, keyring))
            await start(problems.retrying("gossip_listen", listen))
            await start(problems.retrying("gossip", gossip.calling))
        if keyring and settings.aggregator and isinstance(node.detector, AveragesParameters):
            from fogward_agent.learning.aggregator_client import join_rounds

            member = settings.aggregator, settings.secure_aggregation, node.detector
            attend = partial(join_rounds, *member, trainer, keyring, metrics)
            await start(problems.looping("aggregator", attend))
        await start(report_to_systemd())

        tune_for_batches()  # only now, as the sources have tables too
        tune_collector()
        transition = None
        names = ", ".join(each.name for each in sources if each.is_input) or "no source"
        log.info("%s is running %s, with state in %s", node.name, deployer, settings.state_dir)
        log.info("reading %s, in %s mode", names, guard.mode)
        await stop.wait()
        transition = "stopping"
        pipeline.drain()  # while the link can still carry the verdicts
    log.info("%s has stopped", node.name)
