"""The agents that a console shows."""

from collections.abc import Awaitable, Callable, Sequence

from fogward_agent.control.client import Agent

FindAgents = Callable[[], Awaitable[Sequence[Agent]]]
"""Returns the agents as they are now, or raises NoAnswer."""
