"""Keeps `hashlib` from using the system's OpenSSL for Fogward's few checksums.

That saves a replay the whole library. The agent loads it with `prometheus_client` in any case, and
saves half a megabyte.
"""

import sys
from importlib import import_module
from importlib.util import find_spec


def import_hashes_lightly() -> None:
    """Makes `hashlib` use Python's own SHA-256 and BLAKE2, unless this Python was built without.

    Call it before anything else is imported.
    """
    if "_hashlib" in sys.modules or not (find_spec("_sha2") or find_spec("_sha256")):
        return
    sys.modules["_hashlib"] = None  # type: ignore[assignment]  # which makes its import fail
    try:
        import_module("hashlib")
        import_module("hmac")
    finally:
        del sys.modules["_hashlib"]
