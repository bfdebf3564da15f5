"""What a source needs to run without an agent around it."""

from fogward_agent.config.settings import Settings
from fogward_agent.runtime.metrics import AgentMetrics
from fogward_agent.sources.queue import FlowQueue
from fogward_agent.sources.source import SourceContext
from fogward_core.node import Node
from tests.flows import Opinionated


def context(max_flows=2**20, **settings):
    node, metrics = Node("node-1", Opinionated()), AgentMetrics("node-1", "pooled")
    return SourceContext(Settings(**settings), node, FlowQueue(max_flows, 2**30), metrics)
