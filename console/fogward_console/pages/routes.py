"""The addresses of the console's pages."""

from collections.abc import Awaitable, Callable

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from fogward_agent.control.client import NoAnswer, Outdated
from fogward_console.gateways import FindAgents
from fogward_console.pages.actions import act
from fogward_console.pages.agents import AgentPoller, Gateway, SilentGateway
from fogward_console.pages.context import PageContext
from fogward_console.pages.device import device
from fogward_console.pages.devices import devices
from fogward_console.pages.fleet import fleet
from fogward_console.pages.history import history
from fogward_console.pages.outcomes import Outcomes
from fogward_console.pages.overview import overview
from fogward_console.pages.prevention import prevention
from fogward_console.templating import TEMPLATES
from fogward_core.errors import InputError

MAX_ORDER_BYTES = 4 * 2**20  # a form may hold a MUD file, and only a signed-in operator gets here

PageView = Callable[[PageContext], Awaitable[Response]]


def page_routes(find_agents: FindAgents) -> list[BaseRoute]:
    poller, outcomes = AgentPoller(find_agents), Outcomes()
    for name in TEMPLATES.list_templates(["html"]):  # or each page would be slow the first time
        if not name.startswith("report/"):
            TEMPLATES.get_template(name)

    def serve(view: PageView) -> Callable[[Request], Awaitable[Response]]:
        async def endpoint(request: Request) -> Response:
            found = await poller.poll()
            gateways = [each for each in found if isinstance(each, Gateway)]
            silent = [each for each in found if isinstance(each, SilentGateway)]
            page = PageContext(request, gateways, silent, outcomes)
            try:
                if not gateways:
                    return page.render("down.html", 503, reasons=[each.why for each in silent])
                return await view(page)
            except Outdated as error:
                return page.render("not_found.html", 501, reason=str(error))
            except NoAnswer as error:
                return page.render("down.html", 503, reasons=[str(error)])
            except InputError as error:
                return page.render("not_found.html", 404, reason=str(error))

        return endpoint

    return [
        Route("/", serve(overview)),
        Route("/devices", serve(devices)),
        Route("/device/{node}/{device:path}", serve(device)),
        Route("/prevention", serve(prevention)),
        Route("/history", serve(history)),
        Route("/fleet", serve(fleet)),
        Route("/act/{action}", serve(act), methods=["GET", "POST"], max_body_size=MAX_ORDER_BYTES),
    ]
