"""Keeps libraries from loading what a long-running Fogward process has no use for.

Each of them would bring in the system's OpenSSL, which takes 4.5 MB. Call these functions before
anything else is imported. Whoever needs TLS can still import `ssl` afterwards.
"""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

# For its own HTTP servers and its client of a push gateway. The agent only has it write the text.
_UNUSED_BY_PROMETHEUS = "ssl", "http.server", "urllib.request", "wsgiref.simple_server"


def _empty_class(name: str) -> type:
    if name.startswith("__"):
        raise AttributeError(name)
    return _AnyAttribute(name, (), {})


class _AnyAttribute(type):
    def __getattr__(cls, name: str) -> type:
        return _empty_class(name)


class _Placeholder(ModuleType):
    """A module in which every name is an empty class, and so is every attribute of those."""

    def __getattr__(self, name: str) -> type:
        return _empty_class(name)


def import_hashes_lightly() -> None:
    """Makes `hashlib` use Python's own SHA-256 and BLAKE2, unless this Python was built without."""
    if find_spec("_sha2") or find_spec("_sha256"):
        with _in_place_of_modules({"_hashlib": None}):
            import_module("hashlib")
            import_module("hmac")


def import_agent_libraries_lightly() -> None:
    """After this, asyncio has no TLS. The agent's is gRPC's, or on sockets that it wraps itself."""
    import_hashes_lightly()
    with _in_place_of_modules({"ssl": None}):
        import_module("asyncio")
    placeholders = {name: _Placeholder(name) for name in _UNUSED_BY_PROMETHEUS}
    # A later version that needs more of them is imported as usual, where it is first used.
    with suppress(Exception), _in_place_of_modules(placeholders):
        import_module("prometheus_client")


@contextmanager
def _in_place_of_modules(modules: Mapping[str, ModuleType | None]) -> Iterator[None]:
    """None makes a module's import fail, as in a Python that lacks it."""
    missing = {name: each for name, each in modules.items() if name not in sys.modules}
    sys.modules.update(missing)  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in missing:
            del sys.modules[name]
