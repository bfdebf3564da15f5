import bz2
import gzip
import lzma

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fogward_core.errors import InputError
from fogward_lab.datasets.loading import load
from tests.zeek_logs import header, line

WIDE = ",".join(f"c{n}" for n in range(2000)).encode() + b",label\n"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("csv", lambda: gzip.compress(WIDE + b"1\n" * 2**21), "over 64 cells for each"),
        ("csv", lambda: WIDE + b"\r" * 2**20, "over 64 cells for each"),
        ("csv", lambda: lzma.compress(b"a,label\n" + b"1" * 2**24, preset=0), "over 256 times"),
        ("csv", lambda: bz2.compress(b"a,label\n1,0\n"), "it is bzip2 data"),
        ("flows", lambda: gzip.compress((header() + line() + "x\n" * 2**21).encode()), "little"),
    ],
)
def test_a_text_that_expands_is_refused_by_name(tmp_path, name, content, cause):
    (path := tmp_path / "table").write_bytes(content())
    with pytest.raises(InputError, match=cause) as refusal:
        load(name, path)
    assert str(refusal.value).count(str(path)) == 1


def repeated_text():
    return pa.DictionaryArray.from_arrays(pa.repeat(0, 100_000), ["x" * 100_000])


@pytest.mark.parametrize(
    ("column", "cause"),
    [
        (lambda: pa.repeat(1, 4_000_000), "over 64 cells"),
        (repeated_text, "over 256 times"),
        (lambda: pa.ListArray.from_arrays([0, 100_000], repeated_text()), "over 256 times"),
    ],
)
def test_parquet_that_expands_is_refused(tmp_path, column, cause):
    path, values = tmp_path / "table.parquet", column()
    table = pa.table({"a": values, "label": pa.repeat(0, len(values))})
    pq.write_table(table, path, compression="zstd", store_schema=False)
    with pytest.raises(InputError, match=cause):
        load("csv", path)
