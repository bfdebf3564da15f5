"""The addresses of the console's pages."""

from starlette.routing import BaseRoute

from fogward_console.gateways import FindAgents


def page_routes(find_agents: FindAgents) -> list[BaseRoute]:
    return []
