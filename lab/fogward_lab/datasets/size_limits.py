"""Limits on how far a data set's file may expand, since all of its rows are held in memory."""

import io
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.parquet import ParquetFile

from fogward_core.errors import InputError
from fogward_core.formats.unpacking import UnpackedFile

# For each byte of the file. Published tables stay well below both, even in xz.
MAX_BYTES_PER_BYTE, MAX_CELLS_PER_BYTE = 256, 64
FREE_BYTES = 2**15  # so that no small file is refused


class ExpansionError(InputError):
    """A file that holds far more than a real table of its size."""


def check_expansion(stored_bytes: int, unpacked_bytes: int = 0, cells: int = 0) -> None:
    """Refuses content that is implausibly large for the bytes that it was stored in."""
    paid = stored_bytes + FREE_BYTES
    if unpacked_bytes > MAX_BYTES_PER_BYTE * paid:
        raise ExpansionError(
            f"it unpacks to over {MAX_BYTES_PER_BYTE} times its size; if it is a real table, "
            "save it as plain CSV"
        )
    if cells > MAX_CELLS_PER_BYTE * paid:
        raise ExpansionError(
            f"it has over {MAX_CELLS_PER_BYTE} cells for each of its bytes; if it is a real table, "
            "save it as plain CSV without empty rows"
        )


class LimitedText(io.RawIOBase):
    """The content of a text file. Each line counts as `width` cells, as short ones are padded."""

    def __init__(self, content: UnpackedFile, width: int) -> None:
        self._content = content
        self._width = width
        self._bytes = self._lines = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        piece = self._content.read(len(buffer))
        self._bytes += len(piece)
        self._lines += piece.count(b"\n") + piece.count(b"\r") - piece.count(b"\r\n")
        check_expansion(self._content.stored_bytes, self._bytes, self._lines * self._width)
        buffer[: len(piece)] = piece
        return len(piece)


def check_parquet_expansion(file: BinaryIO) -> None:
    metadata, stored = ParquetFile(file).metadata, file.seek(0, io.SEEK_END)
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = [group.column(place) for group in groups for place in range(group.num_columns)]
    unpacked = sum(chunk.total_uncompressed_size for chunk in chunks)
    check_expansion(stored, unpacked, sum(chunk.num_values for chunk in chunks))

    # A long text is stored once however many rows repeat it, so the footer does not tell its cost.
    columns = list(map(metadata.schema.column, range(metadata.num_columns)))
    unpacked += metadata.num_rows * sum(max(column.length, 0) for column in columns)
    texts = [column.path for column in columns if column.physical_type == "BYTE_ARRAY"]
    for batch in ParquetFile(file, read_dictionary=texts).iter_batches(columns=texts):
        unpacked += sum(map(_text_bytes, batch.columns))
        check_expansion(stored, unpacked)
    check_expansion(stored, unpacked)


def _text_bytes(column: Any) -> int:
    if pa.types.is_dictionary(column.type):
        return pc.sum(pc.binary_length(column.dictionary).take(column.indices)).as_py() or 0
    if pa.types.is_struct(column.type):
        return sum(map(_text_bytes, column.flatten()))
    return _text_bytes(column.values) if pa.types.is_nested(column.type) else int(column.nbytes)
