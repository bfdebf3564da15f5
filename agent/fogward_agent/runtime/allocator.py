"""Tunes glibc's allocator (see mallopt(3)) and the garbage collector for tables and batches."""

import ctypes
import gc
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8


def tune_for_tables() -> None:
    """Maps each new table by itself, so that its unused rows take no memory.

    Call it before any thread starts, and before the imports, which make tables of ports.
    """
    _set(_ARENA_MAX, 1)  # or each thread keeps the most that it ever needed
    _set(_MMAP_THRESHOLD, 2**15)


def tune_for_batches() -> None:
    """Keeps a batch's working memory, which the kernel would take back and wipe after each."""
    _set(_MMAP_THRESHOLD, 2**20)
    _set(_TRIM_THRESHOLD, 2**23)


def tune_collector() -> None:
    """Call it once the start is over."""
    gc.collect()  # the start's garbage, which would otherwise be kept for good
    gc.freeze()  # or a full collection walks every module, while verdicts wait
    gc.set_threshold(10_000)  # a batch makes thousands of short-lived tuples, and no cycles


def _set(parameter: int, value: int) -> None:
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(parameter, value)
