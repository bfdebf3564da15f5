"""Capture files, written from frames with their Unix times."""

import struct
from itertools import cycle


def pcap_file(timed_frames, order="<", ticks=10**6, link_type=1):
    magic = 0xA1B2C3D4 if ticks == 10**6 else 0xA1B23C4D
    parts = [struct.pack(f"{order}IHH8xII", magic, 2, 4, 65535, link_type)]
    for at, frame in timed_frames:
        stamp = divmod(_stamp(at, ticks), ticks)
        parts += struct.pack(f"{order}IIII", *stamp, len(frame), len(frame)), frame
    return b"".join(parts)


def pcapng_file(timed_frames, order="<", interfaces=((1, 6),)):
    """Frames go to the interfaces in turn. Each is a link type and the decimals of its times."""

    def block(kind, layout, *values, rest=b""):
        body = struct.pack(order + layout, *values) + rest + bytes(-len(rest) % 4)
        size = struct.pack(f"{order}I", len(body) + 12)
        return struct.pack(f"{order}I", kind) + size + body + size

    parts = [block(0x0A0D0D0A, "IHHq", 0x1A2B3C4D, 1, 0, -1)]
    for link_type, decimals in interfaces:
        option = b"" if decimals == 6 else struct.pack(f"{order}HHB", 9, 1, decimals)
        parts.append(block(1, "H6x", link_type, rest=option))
    for (at, frame), (number, (_, decimals)) in zip(timed_frames, cycle(enumerate(interfaces))):
        stamp = divmod(_stamp(at, 10**decimals), 2**32)
        parts.append(block(6, "5I", number, *stamp, len(frame), len(frame), rest=frame))
    return b"".join(parts)


def _stamp(at, ticks):
    return int(at) * ticks + round(at % 1 * ticks)
