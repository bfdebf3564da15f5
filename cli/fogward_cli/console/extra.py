"""Checks that the console can run, before anything imports it."""

from importlib.util import find_spec

from fogward_core.errors import InputError


def require_console() -> None:
    if not (find_spec("starlette") and find_spec("uvicorn")):
        raise InputError(
            "the console needs Starlette and uvicorn: install Fogward with its extra `console`, "
            "as in `pip install '.[console]'`, or on a gateway `sudo deploy/install.sh --console`"
        )
