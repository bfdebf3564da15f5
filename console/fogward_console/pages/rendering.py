"""Fills the console's templates. Every value is escaped."""

from starlette.requests import Request
from starlette.responses import HTMLResponse

from fogward_console.templating import TEMPLATES


def render(request: Request, template: str, status: int = 200, **values: object) -> HTMLResponse:
    return HTMLResponse(TEMPLATES.get_template(template).render(values, request=request), status)
