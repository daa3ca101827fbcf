"""Files that hold far more than their size suggests, or nothing."""

import gzip
import tracemalloc

import pyarrow
import pytest
from made_logs import CHAT
from pyarrow import parquet
from support import whowhen, write_rows

from whowhen import read_logs
from whowhen.logs import arrow_tables
from whowhen.runtime import files

LIMIT = 2_000_000


@pytest.fixture
def refused(monkeypatch):
    """Check that a file is refused, and that Python never held as much as the limit."""
    monkeypatch.setattr(files, "MAX_BYTES", LIMIT)
    monkeypatch.setattr(arrow_tables, "MAX_BYTES", LIMIT)

    def check(path):
        whowhen("show", path).refused(path.name, "over the limit")
        tracemalloc.start()
        whowhen("show", path)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < LIMIT

    return check


def test_one_text_that_is_repeated_to_700_mb(tmp_path):
    texts = pyarrow.DictionaryArray.from_arrays([0] * 700, ["a" * 1_000_000])
    table = pyarrow.table({"agent": ["A"] * 700, "content": texts})
    parquet.write_table(table, tmp_path / "a.parquet", compression="zstd", store_schema=False)
    whowhen("show", tmp_path / "a.parquet").refused("500 MB")


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        (["a" * 10_000] * 300, {}),
        (["a" * 10_000] * 300, {"row_group_size": 50}),
        (["a" * 10_000] * 300, {"use_dictionary": False}),
        (["a" * 10_000] * 300, {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}),
        ([[{"role": "user", "content": "a" * 10_000}] * 300], {}),
        (pyarrow.array([[("key", "a" * 10_000)]] * 300, pyarrow.map_(pyarrow.utf8(), pyarrow.utf8())), {}),
        (pyarrow.array([b"a" * 10_000] * 300, pyarrow.binary(10_000)), {}),
        (pyarrow.nulls(300_000, pyarrow.int8()), {}),
    ],
)
def test_every_way_that_parquet_packs_meets_the_limit(tmp_path, refused, cells, options):
    parquet.write_table(pyarrow.table({"messages": cells}), tmp_path / "a.parquet", **options)
    refused(tmp_path / "a.parquet")


def test_a_table_under_the_limit_is_read(tmp_path, refused):
    rows = [{"id": str(n), "messages": [{"role": "assistant", "content": "a " * 5000}]} for n in range(150)]
    parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "a.parquet", row_group_size=40)
    assert len(read_logs(tmp_path / "a.parquet")) == 150


def test_gzip_meets_the_limit(tmp_path, refused):
    (tmp_path / "a.json.gz").write_bytes(gzip.compress(b" " * 2 * LIMIT))
    refused(tmp_path / "a.json.gz")


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("empty.json", b""),
        ("empty.json", b"[]\n"),
        ("empty.jsonl", b"\xef\xbb\xbf\r\n"),
        ("empty.jsonl.gz", gzip.compress(b"", mtime=0)),
        ("empty.parquet", b""),
        ("empty.eval", b""),
        ("empty.csv", b""),
    ],
)
def test_an_empty_file_does_not_stop_its_folder(tmp_path, caplog, name, data):
    (tmp_path / name).write_bytes(data)
    whowhen("show", tmp_path).refused(name, "holds no logs")
    write_rows(tmp_path / "a.json", [{"messages": CHAT}])
    caplog.clear()
    assert [log.id for log in read_logs(tmp_path)] == ["a"]
    (warning,) = caplog.messages
    assert name in warning and "passed over" in warning
