"""Named data sets, read from their publishers' own files. A new one is a file and an entry in `DATA_SETS`."""

import os
from collections.abc import Sequence
from pathlib import Path

from whowhen.data.published import (
    aegis,
    agent_dojo,
    agent_error_bench,
    agent_process_bench,
    big_bench_mistake,
    mr_ben,
    swe_bench_mini,
    tau,
    tau2,
)
from whowhen.data.published.data_set import DataSet
from whowhen.data.published.downloads import download
from whowhen.errors import InputError, listed
from whowhen.logs.label_rows import LabelsFile
from whowhen.logs.labels import Labeller
from whowhen.logs.read_options import ReadOptions
from whowhen.logs.run_fields import Found, Origin, Remarks
from whowhen.records import Trajectory
from whowhen.runtime.bundled import LABELS

DATA_SETS = {
    own.facts.name: own
    for own in (
        tau.RETAIL,
        tau.AIRLINE,
        tau2.RETAIL,
        tau2.AIRLINE,
        agent_dojo.DATA_SET,
        swe_bench_mini.DATA_SET,
        agent_process_bench.DATA_SET,
        agent_error_bench.DATA_SET,
        big_bench_mistake.DATA_SET,
        mr_ben.DATA_SET,
        aegis.DATA_SET,
    )
}


def local_copy(folder: str) -> Path | None:
    """Return this folder under WHOWHEN_DATA, or None if it is not there."""
    root = os.environ.get("WHOWHEN_DATA")
    return path if root and (path := Path(root).expanduser() / folder).is_dir() else None


def _published_logs(data_set: DataSet) -> list[Trajectory]:
    if not (folder := local_copy(data_set.folder)):
        return [log for _, log in data_set.logs(download(data_set))]
    files = sorted(filter(data_set.is_named_like, folder.rglob("*")))
    if not (logs := [log for _, log in data_set.logs(files)]):
        raise InputError(
            f"{folder}: holds no runs of {data_set.facts.name}. Put {listed(data_set.patterns)} there, "
            f"from {data_set.facts.source}."
        )
    return logs


def read_named(data_set: DataSet) -> list[Trajectory]:
    """Read a set with its bundled labels. They count as inside the logs, so a labels file outranks them."""
    logs = _published_logs(data_set)
    path = LABELS / f"{data_set.facts.name}.labels.jsonl"
    if not data_set.model_labelled or not path.is_file():
        return logs
    read = [Found(log, Origin(data_set.facts.name, log.id)) for log in logs]
    labeller = Labeller(read, Remarks(), ReadOptions())
    labeller.read(LabelsFile(path))
    labeller.apply()
    return [found.log for found in read]


def read_recognised(files: Sequence[Path]) -> dict[Path, list[Trajectory]]:
    """The logs in those of the files that are a publisher's. One that holds only labels has none."""
    logs: dict[Path, list[Trajectory]] = {}
    for data_set in DATA_SETS.values():
        own = [path for path in files if data_set.recognises(path)]
        logs |= {path: [] for path in own}
        for path, log in data_set.logs(own) if own else ():
            logs[path].append(log)
    return logs
