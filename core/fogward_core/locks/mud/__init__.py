"""Manufacturer Usage Descriptions (RFC 8520), to and from permits. It needs no numpy."""

from fogward_core.locks.mud.reading import MAX_MUD_BYTES, read_mud
from fogward_core.locks.mud.writing import mud_losses, write_mud

__all__ = ["MAX_MUD_BYTES", "mud_losses", "read_mud", "write_mud"]
