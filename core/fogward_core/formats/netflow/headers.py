"""The headers of NetFlow v5, v9 and IPFIX messages, and where a message ends."""

import struct

V5, V9, IPFIX = 5, 9, 10
HEADER_SIZES = {V5: 24, V9: 20, IPFIX: 16}
V5_RECORD_SIZE = 48
TEMPLATE_SETS = {V9: (0, 1), IPFIX: (2, 3)}  # of flow records, and of options records
FIRST_DATA_SET = 256
PAIR = struct.Struct("!HH")  # a version and a count, or an id and a length

_V5_MAX_RECORDS = 30


def is_netflow(head: bytes) -> bool:
    version, count = PAIR.unpack_from(head.ljust(PAIR.size))
    size = HEADER_SIZES.get(version)
    if size is None or len(head) < size:
        return False
    if version == V5:
        return bool(1 <= count <= _V5_MAX_RECORDS)
    is_last = len(head) == size or int.from_bytes(head[size : size + 2]) in HEADER_SIZES
    if is_last and count == (size if version == IPFIX else 0):
        return True  # a header alone, which keeps an idle exporter known
    if len(head) < size + PAIR.size:
        return False
    kind, length = PAIR.unpack_from(head, size)
    return length >= PAIR.size and (kind in TEMPLATE_SETS[version] or kind >= FIRST_DATA_SET)


def message_size(messages: bytes, start: int) -> int:
    version, count = PAIR.unpack_from(messages, start)
    if version == V5:
        return int(HEADER_SIZES[V5] + count * V5_RECORD_SIZE)
    if version == IPFIX:
        return int(count)
    # v9 states no length, and its count is often wrong. But set ids 2 to 255 are unused, so a
    # version number ends the sets, also after two bytes of padding.
    end, last = start + HEADER_SIZES[V9], len(messages) - PAIR.size
    while end <= last:
        kind, length = PAIR.unpack_from(messages, end)
        if length < PAIR.size or (kind or length) in HEADER_SIZES:
            break
        end += length
    return end - start
