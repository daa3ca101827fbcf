"""Parquet files, and folders that `datasets.Dataset.save_to_disk` wrote.

Parquet stores a repeated value once, so a tiny file can hold gigabytes. Its size is counted first.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow
from pyarrow import compute, parquet, types

from whowhen.errors import InputError, gist
from whowhen.runtime.files import MAX_BYTES, require_short

_CELL_BYTES = 16  # about what a short value and its key take in JSON


def _text_bytes(array: Any) -> int:
    """Count the bytes of an array's texts, without unpacking its dictionaries."""
    kind = array.type
    if types.is_dictionary(kind):
        lengths = compute.take(compute.binary_length(array.dictionary), array.indices)
        return int(compute.sum(lengths).as_py() or 0)
    if isinstance(kind, pyarrow.BaseExtensionType):
        return _text_bytes(array.storage)
    if types.is_struct(kind):
        return sum(map(_text_bytes, array.flatten()))
    return _text_bytes(array.values) if types.is_nested(kind) else int(array.nbytes)


def _sizes(path: Path) -> Iterator[int]:
    """Yield a Parquet file's unpacked size in parts. Each is found in little memory, given those before."""
    about = parquet.read_metadata(path)
    columns = [about.schema.column(index) for index in range(about.num_columns)]
    groups = [about.row_group(index) for index in range(about.num_row_groups)]
    for group in groups:
        for index, column in enumerate(columns):
            yield group.column(index).num_values * (_CELL_BYTES + max(0, column.length))
    require_short(sum(group.total_byte_size for group in groups), str(path))
    for number, group in enumerate(groups):
        for index, column in enumerate(columns):
            chunk = group.column(index)
            if column.physical_type != "BYTE_ARRAY":
                continue
            if not any("DICTIONARY" in name or name == "DELTA_BYTE_ARRAY" for name in chunk.encodings):
                yield chunk.total_uncompressed_size
                continue
            # Texts that share their beginnings can't be kept packed, so they are read a few at a time.
            is_delta = "DELTA_BYTE_ARRAY" in chunk.encodings
            rows = MAX_BYTES // 10 // chunk.total_uncompressed_size if is_delta else group.num_rows
            with parquet.ParquetFile(
                path, metadata=about, read_dictionary=None if is_delta else [index]
            ) as file:
                for batch in file.reader.iter_batches(max(1, rows), [number], column_indices=[index]):
                    yield _text_bytes(batch.column(0))


def table_rows(path: Path) -> list[dict[str, Any]]:
    try:
        if path.is_dir():
            from datasets import Dataset

            require_short(sum(file.stat().st_size for file in path.glob("data-*.arrow")), str(path))
            return list(Dataset.load_from_disk(str(path)).to_list())
        size = 0
        for part in _sizes(path):
            size += part
            require_short(size, str(path))
        return list(parquet.ParquetFile(path).read().to_pylist())
    except InputError:
        raise
    except (OSError, ValueError, KeyError, pyarrow.ArrowException) as error:
        raise InputError(
            f"{path}: not a readable table ({gist(error)}). Download or save it again."
        ) from None
