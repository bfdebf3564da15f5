"""When records began and ended, from whichever of the many fields for that they have."""

import numpy as np

from fogward_core.arrays import Array, Floats
from fogward_core.base.flows import MAX_TIME
from fogward_core.formats.netflow.streams import WRAP
from fogward_core.formats.netflow.table import FieldTable

_NTP_EPOCH = 2_208_988_800  # seconds from 1900 to 1970


def span(table: FieldTable) -> tuple[Floats, Floats]:
    """The start and the end in Unix seconds. A field that is zero says nothing."""
    exported = table.about("exported")
    stated_end = _absolute(table, "event_ms", "end_s", "end_ms", "end_ntp")
    duration = table["duration_ms"] / 1000
    end = np.where(stated_end > 0, stated_end, exported)
    start = end - duration
    # Each way to tell the time overrides the less exact ones before it.
    if "start_us_ago" in table:
        rows = table.has("start_us_ago")
        start = np.where(rows, exported - table["start_us_ago"] / 1e6, start)
        end = np.where(rows, exported - table["end_us_ago"] / 1e6, end)
    if "start_uptime" in table or "end_uptime" in table:
        start, end = _by_uptime(table, start, end)
    stated_start = _absolute(table, "start_s", "start_ms", "start_ntp")
    if (rows := stated_start > 0).any():
        start = np.where(rows, stated_start, start)
        end = np.where(rows, np.where(stated_end > 0, stated_end, stated_start + duration), end)
    start = np.minimum(np.maximum(start, 0), MAX_TIME)
    return start, np.minimum(np.maximum(end, start), MAX_TIME)


def reply_start(table: FieldTable, start: Floats, end: Floats) -> Floats:
    """When the way back of a two-way record began. YAF says how much later that was."""
    stated = table["reverse_start_ms"] / 1000
    stated = np.where(stated > 0, stated, start + table["reverse_delay_ms"] / 1000)
    within: Floats = np.minimum(np.maximum(stated, start), end)
    return within


def _absolute(table: FieldTable, *names: str) -> Floats:
    """The last of these fields that is filled, in Unix seconds, or else 0."""
    found = np.zeros(len(table))
    for name in filter(table.__contains__, names):
        value = table[name]
        if name.endswith("_ntp"):  # seconds that wrap in 2036, and a binary fraction
            seconds = ((value >> 32) - _NTP_EPOCH) % WRAP + value % WRAP / WRAP
        else:
            seconds = value / (1000 if name.endswith("_ms") else 1)
        found = np.where(value > 0, seconds, found)
    return found


def _by_uptime(table: FieldTable, start: Floats, end: Floats) -> tuple[Floats, Floats]:
    first, last = table["start_uptime"], table["end_uptime"]
    first = np.where(table.has("start_uptime"), first, last)
    last = np.where(table.has("end_uptime"), last, first)
    boot, uptime = table.about("boot"), table.about("uptime")
    if "boot_ms" in table:
        stated = table["boot_ms"] / 1000
        boot = np.where(stated > 0, stated, boot)
        uptime = np.where(stated > 0, (table.about("exported") - stated) * 1000, uptime)
    ended = boot + _unwrapped(last, uptime) / 1000
    began = ended - (last - first).view(np.int32) / 1000
    rows = first | last != 0
    return np.where(rows, began, start), np.where(rows, ended, end)


def _unwrapped(stamps: Array, near: Floats) -> Floats:
    """Each stamp plus the number of wraps that brings it closest to `near`."""
    unwrapped: Floats = stamps + ((near - stamps) / WRAP).round() * WRAP
    return unwrapped
