"""A file's content, whether it is plain, gzip or xz."""

import gzip
import io
import lzma
import zlib
from typing import Any

from fogward_core.errors import InputError

MAX_XZ_DICTIONARY = 256 << 20  # `xz -9` uses 64 MiB

_GZIP_MAGIC = b"\x1f\x8b"
_XZ_MAGIC = b"\xfd7zXZ\x00"
_PACKINGS = {
    _GZIP_MAGIC: "gzip",
    _XZ_MAGIC: "xz",
    b"BZh": "bzip2",
    b"PK\x03\x04": "zip",
    b"\x28\xb5\x2f\xfd": "zstd",
}


class UnpackedFile(io.BufferedReader):
    """A file's decompressed content.

    It ends quietly where an archive is damaged, so that a reader keeps what came before.
    Raises InputError for an archive of another kind, and for one archive inside another.
    """

    def __init__(self, file: io.BufferedIOBase) -> None:
        self._stored = _FillingReader(file)
        packed = io.BufferedReader(self._stored)
        content: io.BufferedIOBase = packed
        self._packing = _packing_of(packed)
        if self._packing == "gzip":
            content = gzip.GzipFile(fileobj=packed)
        elif self._packing == "xz":
            content = _XzReader(packed)
        self._filled = _FillingReader(content)
        super().__init__(self._filled)
        if unread := _packing_of(self):
            inside = "" if content is packed else f" inside {self._packing}"
            raise InputError(f"it is {unread} data{inside}, which must be unpacked first")

    @property
    def stored_bytes(self) -> int:
        """How much of the file has been read so far."""
        return self._stored.count

    @property
    def fault(self) -> str | None:
        """Why the content ends early, once that has been met."""
        if (error := self._filled.error) is None:
            return None
        if isinstance(error, InputError):
            return str(error)
        state = "cut short" if isinstance(error, EOFError) else f"damaged ({error})"
        return f"the {self._packing} data is {state}"

    def abandon(self, fault: str) -> None:
        """Ends the content here, as damage would."""
        self._filled.error = self._filled.error or InputError(fault)


def _packing_of(stream: "io.BufferedReader[Any]") -> str | None:
    head = stream.peek(len(_XZ_MAGIC))
    return next((name for magic, name in _PACKINGS.items() if head.startswith(magic)), None)


class _XzReader(io.BufferedIOBase):
    """Reads xz as `lzma.LZMAFile` does, which cannot be given a limit on memory."""

    def __init__(self, packed: "io.BufferedReader[Any]") -> None:
        self._packed = packed
        self._stream = _xz_stream()

    def read1(self, size: int = -1, /) -> bytes:
        while True:
            if self._stream.eof:
                rest = self._stream.unused_data
                while not (block := rest.lstrip(b"\0")):  # zeros may pad a stream
                    if not (rest := self._packed.read1()):
                        return b""
                self._stream = _xz_stream()
            elif not self._stream.needs_input:
                block = b""
            elif not (block := self._packed.read1()):
                raise EOFError
            try:
                if piece := self._stream.decompress(block, size):
                    return piece
            except lzma.LZMAError as error:
                if "Memory usage limit" not in str(error):
                    raise
                raise InputError(
                    f"the xz data needs a dictionary of over {MAX_XZ_DICTIONARY >> 20} MiB"
                ) from None


def _xz_stream() -> lzma.LZMADecompressor:
    return lzma.LZMADecompressor(lzma.FORMAT_XZ, memlimit=MAX_XZ_DICTIONARY + (1 << 20))


class _FillingReader(io.RawIOBase):
    """Fills each buffer, so that `peek` sees enough even of a pipe that trickles."""

    def __init__(self, stream: io.BufferedIOBase) -> None:
        self._stream = stream
        self.count = 0
        self.error: Exception | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = 0
        try:
            # `read` would throw away what it had gathered when it met the damage.
            while size < len(buffer) and not self.error:
                if not (count := self._stream.readinto1(memoryview(buffer)[size:])):
                    break
                size += count
        except (EOFError, zlib.error, gzip.BadGzipFile, lzma.LZMAError, InputError) as error:
            self.error = error
        self.count += size
        return size
