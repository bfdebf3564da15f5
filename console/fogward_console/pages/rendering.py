"""Fills the console's templates. Every value is escaped."""

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.requests import Request
from starlette.responses import HTMLResponse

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


def render(request: Request, template: str, status: int = 200, **values: object) -> HTMLResponse:
    return HTMLResponse(TEMPLATES.get_template(template).render(values, request=request), status)
