"""Keeps a process that is only a console small, whatever its clients do."""

import gc
from asyncio.sslproto import SSLProtocol

from fogward_agent.runtime.allocator import tune_for_tables

_TLS_RECORD_BYTES = 2**14


def keep_memory_small() -> None:
    """Call it once, after the imports. It changes settings of the whole process."""
    tune_for_tables()  # so that a large reply's memory goes back to the system
    SSLProtocol.max_size = _TLS_RECORD_BYTES  # asyncio takes 256 kB a connection, and has no option
    # Closed connections and channels are cycles, which hold far more than the collector counts.
    # Without the modules to look through, a full collection is cheap enough to come often.
    gc.freeze()
    gc.collect()
    gc.set_threshold(700, 2, 2)
