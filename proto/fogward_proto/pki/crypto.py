"""The modules of `cryptography`, loaded at their first use: a node without keys saves 10 MB.

A file that names their types in annotations needs `from __future__ import annotations`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["ec", "exceptions", "hashes", "serialization", "x509"]


class _Deferred:
    def __init__(self, module: str) -> None:
        self._module = f"cryptography.{module}"

    def __getattr__(self, name: str) -> object:
        return getattr(import_module(self._module), name)


if TYPE_CHECKING:
    from cryptography import exceptions, x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec
else:
    exceptions, x509 = _Deferred("exceptions"), _Deferred("x509")
    hashes = _Deferred("hazmat.primitives.hashes")
    serialization = _Deferred("hazmat.primitives.serialization")
    ec = _Deferred("hazmat.primitives.asymmetric.ec")
