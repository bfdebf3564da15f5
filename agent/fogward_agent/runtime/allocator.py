"""Tunes glibc's allocator for work in batches. See mallopt(3)."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8


def tune_allocator() -> None:
    """Sets malloc's limits. Call it after the node is made, and before any thread starts."""
    if platform.libc_ver()[0] != "glibc":
        return
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_ARENA_MAX, 1)  # or each thread keeps the most that it ever needed
    # Or the kernel takes back, and wipes, a batch's working memory after every batch.
    mallopt(_MMAP_THRESHOLD, 2**20)
    mallopt(_TRIM_THRESHOLD, 2**23)
