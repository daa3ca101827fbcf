"""Store and score the predictions of experiments that answer each log many times, with a step alone."""

import json
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from whowhen import Trajectory
from whowhen.data_prep.corpus import data_hash
from whowhen.eval.metrics import mean_with_interval
from whowhen.files import make_folder, write_bytes
from whowhen.provenance import versions
from whowhen.recipe import Recipe
from whowhen.report.tables import gain_text, interval_text, markdown
from whowhen.trajectory import label_of

Column = dict[str, dict[str, list[int | None]]]  # system, log id, its step in each round that held it out

CURVE_GAINS = (
    ("specialist", "commonest step"),
    ("specialist", "structure ranker"),
    ("with injected faults", "specialist"),
)
TRANSFER_GAINS = (("full head", "position only"), ("full head", "plain head"))


def write_steps(
    path: Path, columns: dict[str, Column], recipe: Recipe, logs: Sequence[Trajectory], **about: Any
) -> None:
    about |= {"data_hash": data_hash(logs), "recipe": recipe.record(), "versions": versions()}
    make_folder(path.parent)
    write_bytes(path, json.dumps({**about, "steps": columns}, separators=(",", ":")).encode() + b"\n")


def share_text(values: Sequence[float], logs: Sequence[Trajectory]) -> str:
    return interval_text(*mean_with_interval(values, [log.task_id for log in logs]))


def _cells(column: Column, logs: Sequence[Trajectory], gains: Sequence[tuple[str, str]]) -> dict[str, str]:
    """A log's hits are averaged over its rounds, and then tasks are resampled."""
    tested = sorted((log for log in logs if log.id in column["commonest step"]), key=lambda log: log.id)
    hits = {"random": [1 / len(log.steps) for log in tested]}
    for system, steps in column.items():
        hits[system] = [fmean(step == label_of(log).step for step in steps[log.id]) for log in tested]
    cells = {system: share_text(own, tested) for system, own in hits.items()}
    for ours, theirs in gains:
        if ours in hits:
            differences = [a - b for a, b in zip(hits[ours], hits[theirs], strict=True)]
            gain, interval = mean_with_interval(differences, [log.task_id for log in tested], least=-1)
            cells[f"{ours} over {theirs}"] = gain_text({"gain": gain, "interval": interval})
    return cells


def step_table(
    columns: dict[str, Column], logs: Sequence[Trajectory], gains: Sequence[tuple[str, str]]
) -> str:
    cells = [_cells(column, logs, gains) for column in columns.values()]
    return markdown(
        ["Step accuracy"], list(columns), ([row, *(own[row] for own in cells)] for row in cells[0])
    )
