"""The logs in one file."""

import re
from pathlib import Path
from typing import Any

from whowhen.data_prep import who_and_when
from whowhen.data_prep.formats.runs import Placed, find_runs
from whowhen.data_prep.labels import Found, is_prediction
from whowhen.data_prep.records import Origin, Remarks, from_run
from whowhen.errors import InputError, gist
from whowhen.files import read_documents

LOG_SUFFIX = re.compile(r"\.(json|jsonl|ndjson)(\.gz)?$|\.parquet$", re.IGNORECASE)


class PredictionsError(InputError):
    """In a folder, saved predictions are passed over."""


def stem(path: Path) -> str:
    return LOG_SUFFIX.sub("", path.name) if LOG_SUFFIX.search(path.name) else path.stem


def is_saved_dataset(folder: Path) -> bool:
    return (folder / "state.json").is_file() and (folder / "dataset_info.json").is_file()


def _table(path: Path) -> list[dict[str, Any]]:
    """A Parquet file, or a folder that `datasets.Dataset.save_to_disk` wrote."""
    try:
        if path.is_dir():
            from datasets import Dataset

            return list(Dataset.load_from_disk(str(path)).to_list())
        from pyarrow import parquet

        return list(parquet.ParquetFile(path).read().to_pylist())
    except (OSError, ValueError, KeyError) as error:
        raise InputError(
            f"{path}: not a readable table ({gist(error)}). Download or save it again."
        ) from None


def read_file(path: Path | None, name: str, forced: str | None, remarks: Remarks) -> list[Found]:
    """None is standard input. `name` is what a log without an id is called."""
    file, columns = str(path or "standard input"), []
    suffixes = [suffix.lower() for suffix in path.suffixes[-2:]] if path else []
    documents: list[Placed]
    if path and (path.is_dir() or suffixes[-1:] == [".parquet"]):
        documents = [(row, f"{file}, row {index}") for index, row in enumerate(_table(path))]
        columns = list(documents[0][0]) if documents else []
    elif suffixes[-1:] in ([".html"], [".htm"]):
        raise InputError(f"{file}: a web page, not a log. Pass the logs that it was made from.")
    else:
        documents = [(value, f"{file}, line {line}") for line, value in read_documents(path, file)]
        if len(documents) == 1 and not {".jsonl", ".ndjson"} & set(suffixes):
            documents = [(documents[0][0], file)]
    if documents and is_prediction(documents[0][0]):
        raise PredictionsError(f"{file}: holds predictions, not logs. Pass the logs that they are about.")
    runs = find_runs(documents, file, forced, remarks)
    if not runs:
        raise InputError(f"{file}: holds no logs. Remove the file or export it again.")
    subset = who_and_when.subset_of(path, columns) if path else None
    whole = len(runs) == 1 and (runs[0].place == file or bool(runs[0].trace_id))
    found = []
    # Named by count and not by line, so that empty lines change no id.
    for index, run in enumerate(runs):
        own_name, own_file = (name, path.name if path else None) if whole else (f"{name}:{index}", None)
        origin = Origin(run.place, own_name, subset, own_file, path and path.absolute())
        found.append(Found(from_run(run, origin, remarks), origin))
    return found
