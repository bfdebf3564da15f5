"""Fills the console's templates. Every value is escaped."""

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.requests import Request
from starlette.responses import HTMLResponse

from fogward_agent.control.influences import influence_source
from fogward_agent.notify.advice import ADVICE
from fogward_console.pages.health import is_flowing
from fogward_console.wording import duration, sentence, service, size
from fogward_core.base.text import counted
from fogward_lab.report.templating import visible

TEMPLATES = Environment(
    loader=PackageLoader("fogward_console"),
    autoescape=True,
    finalize=visible,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
TEMPLATES.globals.update(advice=ADVICE, counted=counted, influence_source=influence_source)
TEMPLATES.filters.update(duration=duration, size=size, sentence=sentence, number="{:,}".format)
TEMPLATES.globals["service"] = service
TEMPLATES.tests["flowing"] = is_flowing


def render(request: Request, template: str, status: int = 200, **values: object) -> HTMLResponse:
    return HTMLResponse(TEMPLATES.get_template(template).render(values, request=request), status)
