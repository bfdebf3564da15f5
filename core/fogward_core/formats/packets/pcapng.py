"""The pcapng file format."""

import struct
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from fogward_core.arrays import Array, Floats, Ints, Mask, rows_where
from fogward_core.errors import InputError
from fogward_core.formats.packets.frames import (
    MAX_RECORD_BYTES,
    Buffer,
    Frames,
    read_at,
    size_problem,
)

MAX_INTERFACES = 4096  # in one section

_SECTION, _INTERFACE, _OBSOLETE_PACKET, _SIMPLE_PACKET, _PACKET = 0x0A0D0D0A, 1, 2, 3, 6
_BYTE_ORDERS = {b"\x4d\x3c\x2b\x1a": "<", b"\x1a\x2b\x3c\x4d": ">"}
_HEADS = {order: struct.Struct(f"{order}II") for order in "<>"}  # a block's kind and size
_MIN_BLOCK, _MIN_PACKET_BLOCK, _SIMPLE_HEADER, _PACKET_HEADER, _TRAILER = 12, 32, 12, 28, 4
_MIN_SIZES = {_INTERFACE: 20, _SIMPLE_PACKET: 16, _OBSOLETE_PACKET: 32, _PACKET: 32}
_RESOLUTION_OPTION, _OFFSET_OPTION = 9, 14
_DAMAGED = "a block of the capture is damaged"
_UNDESCRIBED = "a packet names an interface that the capture does not describe"


class _Interface(NamedTuple):
    link_type: int
    ticks_per_second: int
    offset: int  # seconds


class _Scope(NamedTuple):
    """What holds for the packet blocks from some row on."""

    first_row: int
    first_interface: int
    interfaces: int
    is_big_endian: bool


def is_pcapng(head: bytes) -> bool:
    return head[:4] == _SECTION.to_bytes(4) and head[8:12] in _BYTE_ORDERS


class PcapngParser:
    """Finds the frames in successive pieces of a pcapng file, which may have many sections."""

    def __init__(self) -> None:
        self._order, self._time = "<", 0.0
        self._interfaces: list[_Interface] = []  # of the sections in the present piece
        self._first_interface = 0  # of the present section

    def parse(self, data: Buffer) -> tuple[Frames, int, str | None]:
        """The whole blocks' frames, the bytes that they take, and any damage that follows them."""
        del self._interfaces[: self._first_interface]
        self._first_interface = 0
        starts: list[int] = []
        scopes, used, damage = [self._scope(0)], 0, None
        try:
            used = self._walk(data, starts, scopes)
        except InputError as error:
            damage = str(error)
        frames, packet_damage = self._frames(data, np.array(starts, np.int64), scopes)
        return frames, used, packet_damage or damage

    def _walk(self, data: Buffer, starts: list[int], scopes: list[_Scope]) -> int:
        """Notes where each packet block begins, and reads the others. Returns where it stopped."""
        at, head_at = 0, _HEADS[self._order].unpack_from
        with suppress(struct.error):  # at the end of the data
            while True:
                kind, size = head_at(data, at)
                if kind == _PACKET and size >= _MIN_PACKET_BLOCK:
                    starts.append(at)
                elif size := self._read_block(data, at, starts, scopes):
                    head_at = _HEADS[self._order].unpack_from
                else:
                    break
                at += size
        if at <= len(data):
            return at
        unfinished = starts.pop()
        if problem := size_problem(at - unfinished):
            raise InputError(problem)
        return unfinished

    def _read_block(self, data: Buffer, at: int, starts: list[int], scopes: list[_Scope]) -> int:
        """Reads any block but an ordinary packet's. Returns its size, or 0 if it is not whole."""
        if at + _MIN_BLOCK > len(data):
            return 0
        order = self._order
        if is_pcapng(head := bytes(data[at : at + _MIN_BLOCK])):
            order = _BYTE_ORDERS[head[8:]]
        kind, size = map(int, _HEADS[order].unpack_from(data, at))
        if problem := size_problem(size):
            raise InputError(problem)
        if (end := at + size) > len(data):
            return 0
        if size < _MIN_SIZES.get(kind, _MIN_BLOCK) or data[end - 4 : end] != data[at + 4 : at + 8]:
            raise InputError(_DAMAGED)
        if kind == _SECTION:
            self._order, self._first_interface = order, len(self._interfaces)
            scopes.append(self._scope(len(starts)))
        elif kind == _INTERFACE:
            if len(self._interfaces) - self._first_interface == MAX_INTERFACES:
                raise InputError(f"the capture has over {MAX_INTERFACES} interfaces")
            self._interfaces.append(_interface(data[at + 8 : end - _TRAILER], order))
            scopes.append(self._scope(len(starts)))
        elif kind in (_SIMPLE_PACKET, _OBSOLETE_PACKET):
            starts.append(at)
        return size

    def _scope(self, row: int) -> _Scope:
        first = self._first_interface
        return _Scope(row, first, len(self._interfaces) - first, self._order == ">")

    def _frames(
        self, data: Buffer, starts: Ints, scopes: list[_Scope]
    ) -> tuple[Frames, str | None]:
        first_row, *columns = np.array(scopes).T
        counts = np.diff(first_row, append=len(starts))
        first_interface, interfaces, is_big_endian = (each.repeat(counts) for each in columns)
        kind, size, number, high, low, length, trailer = _fields(data, starts, is_big_endian > 0)
        is_simple = kind == _SIMPLE_PACKET  # it has neither an interface, a time nor a length
        number[is_simple], length[is_simple] = 0, MAX_RECORD_BYTES
        count, damage = len(starts), None
        is_damaged = (trailer != size) | (size > MAX_RECORD_BYTES)
        if len(bad := rows_where(is_damaged | (number >= interfaces))):
            count = int(bad[0])
            damage = size_problem(int(size[count])) or (
                _DAMAGED if is_damaged[count] else _UNDESCRIBED
            )
        table = np.array(self._interfaces, np.uint64).reshape(-1, len(_Interface._fields)).T
        link_type, ticks_per_second, offset = table.take((first_interface + number)[:count], axis=1)
        stamps = (high.astype(np.uint64) << 32 | low)[:count]
        seconds, ticks = np.divmod(stamps, ticks_per_second)
        # Some writers stamp nonsense. Like libpcap, keep 32 bits of the seconds.
        times = (seconds + offset).astype(np.uint32) + ticks / ticks_per_second
        header = np.where(is_simple, _SIMPLE_HEADER, _PACKET_HEADER)
        lengths = np.minimum(length, size - header - _TRAILER)[:count]
        times = self._filled(times, is_simple[:count])
        return Frames(data, (starts + header)[:count], lengths, times, link_type), damage

    def _filled(self, times: Floats, is_missing: Mask) -> Floats:
        """Gives a packet that has no time that of the one before."""
        if is_missing.any():
            source = np.maximum.accumulate(np.arange(1, len(times) + 1) * ~is_missing)
            times = np.append(self._time, times)[source]
        if len(times):
            self._time = times[-1]
        return times


def _fields(data: Buffer, starts: Ints, is_big_endian: Mask) -> Array:
    """Of packet blocks: kind, size, interface, the time's halves, length, and the closing size."""
    words = np.empty((7, len(starts)), np.uint32)
    pair, quad = np.dtype("V8"), np.dtype("V16")
    words[:2] = read_at(data, starts, pair).view("<u4").reshape(-1, 2).T
    words[2:6] = read_at(data, starts + 8, quad).view("<u4").reshape(-1, 4).T
    swapped = rows_where(is_big_endian)
    words[:6, swapped] = words[:6, swapped].byteswap()
    words[6] = read_at(data, starts + words[1] - _TRAILER, np.dtype("<u4"))
    words[6, swapped] = words[6, swapped].byteswap()
    if len(old := rows_where(words[0] == _OBSOLETE_PACKET)):  # half of the word counts drops
        words[2, old] = np.where(is_big_endian[old], words[2, old] >> 16, words[2, old] & 0xFFFF)
    return words


def _interface(body: Buffer, order: str) -> _Interface:
    (link_type,) = struct.unpack_from(f"{order}H", body)
    ticks_per_second, offset, at = 10**6, 0, 8
    try:
        while at < len(body):
            code, size = struct.unpack_from(f"{order}HH", body, at)
            if code == _RESOLUTION_OPTION:
                (power,) = struct.unpack_from("B", body, at + 4)
                ticks_per_second = 2 ** (power & 0x7F) if power & 0x80 else 10**power
            elif code == _OFFSET_OPTION:
                (offset,) = struct.unpack_from(f"{order}q", body, at + 4)
            at += 4 + size + -size % 4
    except struct.error:
        raise InputError(_DAMAGED) from None
    return _Interface(link_type, min(ticks_per_second, 2**64 - 1), offset % 2**32)
