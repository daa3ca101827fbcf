"""The logs in one file."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from whowhen.errors import InputError
from whowhen.logs import who_and_when
from whowhen.logs.formats.frameworks.inspect_archive import eval_documents
from whowhen.logs.formats.producer import Placed
from whowhen.logs.formats.runs import find_runs
from whowhen.logs.formats.spans.traces import Traces
from whowhen.logs.harnesses import with_files_beside
from whowhen.logs.label_fields import labelled_run, stated_id
from whowhen.logs.label_rows import is_prediction
from whowhen.logs.read_options import ReadOptions
from whowhen.logs.run_fields import Found, Origin, Remarks
from whowhen.logs.spreadsheets import TABLE_SUFFIX, read_table
from whowhen.logs.text_logs import PlainText, opens_as_json, text_format, text_runs
from whowhen.runtime.files import CutLine, limited_text, text_in, values_in

STDIN_PLACE, STDIN_NAME = "standard input", "stdin"

LOG_SUFFIX = re.compile(r"\.(json|jsonl|ndjson|traj|csv|tsv)(\.gz)?$|\.(parquet|eval)$", re.IGNORECASE)
# As logrotate and Python's handlers leave them: a.jsonl.1, a.jsonl-20300101.gz, a.json.2030-01-01.
ROTATED_SUFFIX = re.compile(r"\.(json|jsonl|ndjson)[.-]\d[\dT_.-]{0,30}(\.gz)?$", re.IGNORECASE)


class NotLogsError(InputError):
    """A file of predictions, or of a batch's requests or replies. In a folder it is passed over."""


def _is_from_our_batch(row: Any) -> bool:
    """Whether this is a request that `--batch` wrote, or the reply to one."""
    return isinstance(row, dict) and str(row.get("custom_id")).startswith("whowhen-")


def _require_logs(first: Any, file: str) -> None:
    row = first[0] if isinstance(first, list) and first else first
    if is_prediction(first):
        raise NotLogsError(f"{file}: holds predictions, not logs. Pass the logs that they are about.")
    if _is_from_our_batch(row):
        raise NotLogsError(
            f"{file}: holds a batch's requests or replies, not logs. Pass the logs that they are about."
        )


def stem(path: Path) -> str:
    return LOG_SUFFIX.sub("", path.name) if LOG_SUFFIX.search(path.name) else path.stem


def natural(path: Path) -> list[list[str]]:
    """The order in which 2 comes before 10."""
    return [
        [own.zfill(20) if own.isdigit() else own for own in re.split(r"(\d+)", name)] for name in path.parts
    ]


def is_saved_dataset(folder: Path) -> bool:
    return (folder / "state.json").is_file() and (folder / "dataset_info.json").is_file()


def _is_table(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() == ".parquet"


def documents_in(path: Path | None, remarks: Remarks, piped: bytes | None = None) -> list[Placed]:
    """Return a file's values. Without a path, read standard input, or `piped` if that holds it already."""
    file = str(path or STDIN_PLACE)
    suffixes = [suffix.lower() for suffix in path.suffixes[-2:]] if path else []
    if path and path.is_file() and not path.stat().st_size:
        return []
    if path and _is_table(path):
        from whowhen.logs.arrow_tables import table_rows  # pyarrow is slow to import

        return [(row, f"{file}, row {index}") for index, row in enumerate(table_rows(path))]
    if path and TABLE_SUFFIX.search(path.name):
        return read_table(path, remarks)
    if path and suffixes[-1:] == [".eval"]:
        return eval_documents(path)
    if suffixes[-1:] in ([".html"], [".htm"]):
        raise InputError(f"{file}: a web page, not a log. Pass the logs that it was made from.")
    text = limited_text(path, file) if piped is None else text_in(piped, file)
    named_json = path and (LOG_SUFFIX.search(path.name) or ROTATED_SUFFIX.search(path.name))
    if text_format(text) or not (named_json or opens_as_json(text)):
        return [(PlainText(text), file)]
    documents: list[Placed] = []
    try:
        for line, value in values_in(text, file):
            documents.append((value, f"{file}, line {line}"))
    except CutLine as cut:
        place = f"{file}, line {cut.line}"
        remarks.notes.append(f"{place}: the last line is cut short or broken, so it was passed over.")
    if len(documents) == 1 and not {".jsonl", ".ndjson"} & set(suffixes):
        return [(documents[0][0], file)]
    return documents


def logs_in(
    documents: Sequence[Placed],
    file: str,
    name: str,
    path: Path | None,
    options: ReadOptions,
    remarks: Remarks,
    join: Callable[[Traces], bool] | None = None,
    earlier: int = 0,
) -> list[Found]:
    """`file` is the place for messages, and `name` is what a log without an id is called.

    `earlier` counts the runs of a stream that have been read.
    """
    if documents:
        _require_logs(documents[0][0], file)
    if documents and isinstance(first := documents[0][0], PlainText):
        runs = text_runs(first.text, file, options.format, remarks)
    else:
        runs = find_runs(documents, file, options.format, remarks, join)
    runs = with_files_beside(runs, path, remarks) if path else runs
    columns = list(documents[0][0]) if documents and path and _is_table(path) else []
    subset = who_and_when.subset_of(path, columns) if path else None
    # Runs on standard input are always numbered, because the first is named before the next arrives.
    piped = file == STDIN_PLACE
    whole = len(runs) == 1 and not piped and (runs[0].place == file or bool(runs[0].trace_id))
    found = []
    # Named by count and not by line, so that empty lines change no id.
    for index, run in enumerate(runs, earlier):
        own_name, own_file = (name, path.name if path else None) if whole else (f"{name}:{index}", None)
        origin = Origin(run.place, own_name, subset, own_file, path and path.absolute(), bool(run.trace_id))
        origin.local_id, origin.moved = run.local_id, run.moved
        log = labelled_run(run, origin, remarks, options.outcome)
        # A trace that its file gives another id, or a label, is a run as it stands.
        if log.id.lower() == run.trace_id.lower() and not (log.label or log.blamed):
            origin.episode = run.episode
        origin.numbered = not whole and own_name not in stated_id(run)
        if piped and index == 0:  # stored labels and predictions may call it by the bare name
            log = replace(log, alias=name)
        found.append(Found(log, origin))
    return found
