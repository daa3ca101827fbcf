"""Named data sets, read from their publishers' own files. A new one is a file and an entry in `DATA_SETS`."""

import os
from collections.abc import Sequence
from pathlib import Path

from whowhen.data.published import (
    aegis,
    agent_error_bench,
    agent_process_bench,
    big_bench_mistake,
    mr_ben,
    tau,
)
from whowhen.data.published.data_set import DataSet
from whowhen.data.published.downloads import download
from whowhen.errors import InputError, listed
from whowhen.records import Trajectory

DATA_SETS = {
    own.facts.name: own
    for own in (
        tau.RETAIL,
        tau.AIRLINE,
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


def read_named(data_set: DataSet) -> list[Trajectory]:
    if not (folder := local_copy(data_set.folder)):
        return [log for _, log in data_set.logs(download(data_set))]
    files = sorted(filter(data_set.is_named_like, folder.rglob("*")))
    if not (logs := [log for _, log in data_set.logs(files)]):
        raise InputError(
            f"{folder}: holds no runs of {data_set.facts.name}. Put {listed(data_set.patterns)} there, "
            f"from {data_set.facts.source}."
        )
    return logs


def read_recognised(files: Sequence[Path]) -> dict[Path, list[Trajectory]]:
    """The logs in those of the files that are a publisher's. One that holds only labels has none."""
    logs: dict[Path, list[Trajectory]] = {}
    for data_set in DATA_SETS.values():
        own = [path for path in files if data_set.recognises(path)]
        logs |= {path: [] for path in own}
        for path, log in data_set.logs(own) if own else ():
            logs[path].append(log)
    return logs
