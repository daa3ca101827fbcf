"""A prepared folder: write its logs, folds and examples, and read the examples back as a user left them."""

import json
import logging
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from whowhen.data.corpus import Corpus, data_hash, details_hash, findings
from whowhen.data.folds import folds_of, folds_record
from whowhen.errors import InputError, gist
from whowhen.logs.folders import PREPARED_FILE, PREPARED_FORMAT
from whowhen.logs.run_fields import to_record
from whowhen.models.budget import Cutter
from whowhen.recipe.settings import QUESTIONS, Recipe
from whowhen.records import Label, Trajectory, digest
from whowhen.runtime.files import new_folder, read_json, write_json, write_jsonl
from whowhen.runtime.progress import progress
from whowhen.training.chat_rows import Row, chat_rows, label_counts, warn_of_unused
from whowhen.training.examples import TrainingData, cuts, step_row
from whowhen.training.targets import Target

logger = logging.getLogger(__name__)

# For each kind of recipe, the data set that it learns from, and the columns that it reads.
_PARTS = {"classifier": "steps", "generator": "chat"}
_COLUMNS = {"steps": ("id", "task", "steps", "labels"), "chat": ("id", "question", "prompt", "completion")}


def _log_hash(log: Trajectory) -> str:
    """Hash what a log's examples are made from. Its id and subset can change when sources are mixed."""
    plain = replace(log, id="", task_id="", subset=None, weight=1.0)
    return digest(json.dumps([data_hash([plain]), details_hash([plain]), log.instructions]))


def _rows_hash(rows: Sequence[Row], part: str) -> str:
    texts = [json.dumps([row[key] for key in _COLUMNS[part]], sort_keys=True) for row in rows]
    return digest("".join(sorted(texts)))


def _made_with(recipe: Recipe, part: str) -> dict[str, Any]:
    """Return the settings that a part's examples depend on."""
    settings = {"model": recipe.model, "revision": recipe.revision}
    settings |= {f"input.{key}": value for key, value in recipe.input.model_dump().items()}
    if part == "chat":
        drawn = recipe.sft.model_dump(include={"halves_per_log", "search_share", "plain_share"})
        settings |= {f"sft.{key}": value for key, value in drawn.items()}
    return settings


def write_prepared(
    corpus: Corpus, logs: Sequence[Trajectory], recipe: Recipe, cutter: Cutter, out: Path
) -> dict[str, Any]:
    """Write the folder with examples of `logs`, the labelled part of `corpus`, and return its summary."""
    from datasets import Dataset, DatasetDict

    labelled = [log for log in logs if log.label]
    protocol = recipe.protocol
    folds = folds_of(corpus, protocol.folds, protocol.seeds[0])
    if recipe.kind == "generator":
        warn_of_unused(logs, cutter)
    steps, chat = [], []
    for log in progress("Making examples", logs):
        about = {"id": log.id, "task_id": log.task_id, "fold": folds[log.id]}
        steps.append(about | step_row(log, cutter))
        chat += [about | row for row in chat_rows(log, recipe, cutter)]
    by_question = {question: [row for row in chat if row["question"] == question] for question in QUESTIONS}
    manifest = {
        "format_version": PREPARED_FORMAT,
        "recipe": recipe.record(),
        "data_hash": data_hash(logs),
        **folds_record(corpus, protocol.folds, protocol.seeds),
        "log_hashes": {log.id: _log_hash(log) for log in logs},
        "parts": {
            part: {
                "made_with": _made_with(recipe, part),
                "hash": _rows_hash(rows, part),
                "without_examples": sorted({log.id for log in logs} - {row["id"] for row in rows}),
            }
            for part, rows in (("steps", steps), ("chat", chat))
        },
    }
    summary = {
        "logs": len(corpus.logs),
        "labelled": len(labelled),
        "tasks": len({log.task_id for log in logs}),
        **cuts(logs, cutter),
        "classifier_tokens": sum(example.tokens for example in TrainingData(logs).step_examples(cutter)),
        **{f"{question}_examples": len(rows) for question, rows in by_question.items()},
        **{f"labels_{key}": count for key, count in label_counts(logs, cutter.settings).items()},
        "prompts_squeezed": sum(row["squeezed"] for row in chat),
        "notes": corpus.notes,
        "findings": findings(corpus.logs),
    }
    with new_folder(out) as folder:
        Dataset.from_list(steps).save_to_disk(folder / "steps")
        questions = {question: Dataset.from_list(rows) for question, rows in by_question.items() if rows}
        DatasetDict(questions).save_to_disk(folder / "chat")
        write_jsonl(folder / "logs.jsonl", map(to_record, corpus.logs))
        write_json(folder / PREPARED_FILE, manifest)
        write_json(folder / "summary.json", summary)
    return summary


@dataclass
class Prepared:
    """The examples that a corpus's prepared folders hold for one recipe, by log id."""

    rows: dict[str, list[Row]] = field(default_factory=dict)
    removed: set[str] = field(default_factory=set)  # logs whose examples were all taken out
    edits: list[str] = field(default_factory=list)  # a hash of each folder's examples that were changed

    def training_data(self, logs: Sequence[Trajectory], successes: Sequence[Trajectory]) -> TrainingData:
        """Return those of these logs that still have examples, with the labels that the examples give."""
        kept = [_relabelled(log, self.rows.get(log.id, [])) for log in logs if log.id not in self.removed]
        return TrainingData(kept, successes, self.rows)


def _relabelled(log: Trajectory, rows: Sequence[Row]) -> Trajectory:
    if not rows or "labels" not in rows[0]:
        return log
    shares = np.array(rows[0]["labels"], dtype=float)
    shares /= shares.sum()
    if np.allclose(shares, Target.of(log).shares):
        return log
    step = int(shares.argmax())
    candidates = tuple((number, share) for number, share in enumerate(shares.tolist()) if share)
    label = Label(log.steps[step].agent, step, by=log.label.by if log.label else None, candidates=candidates)
    return replace(log, label=label, blamed=None, wrong_steps=())


def _read_rows(path: Path) -> list[Row]:
    from datasets import load_from_disk

    try:
        stored = load_from_disk(str(path), keep_in_memory=True)
        if path.name == "steps":
            rows = list(stored)
        else:
            rows = [{**row, "question": name} for name in stored for row in stored[name]]
        return [{key: row[key] for key in _COLUMNS[path.name]} for row in rows]
    except (OSError, LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"{path}: can't be read as examples ({gist(error)}). Keep the columns that `prepare` wrote."
        ) from None


def _is_chat(messages: Any) -> bool:
    return (
        isinstance(messages, list)
        and bool(messages)
        and all(
            isinstance(own, dict) and isinstance(own.get("content"), str) and own.get("role")
            for own in messages
        )
    )


def _fault(rows: Sequence[Row], log: Trajectory) -> str | None:
    """Say why a log's examples can't be trained on, or return None."""
    row = rows[0]
    if "labels" not in row:
        if not all(_is_chat(own["prompt"]) and _is_chat(own["completion"]) for own in rows):
            return "needs a `prompt` and a `completion` that are lists of messages with `role` and `content`"
        return None
    if len(rows) > 1:
        return "has several rows. Keep one, and give the log a `weight` in logs.jsonl"
    if any(not isinstance(row[key], list) or len(row[key]) != len(log.steps) for key in ("steps", "labels")):
        return f"needs {len(log.steps)} `steps` and `labels`, one for each step of its log in logs.jsonl"
    if not all(isinstance(text, str) and text for text in (row["task"], *row["steps"])):
        return "needs some text in `task` and in each of `steps`"
    shares = row["labels"]
    if not all(isinstance(share, int | float) and 0 <= share < math.inf for share in shares) or not any(
        shares
    ):
        return "needs `labels` of 0 or more, and one above 0"
    return None


def _add_folder(prepared: Prepared, folder: Path, logs: Mapping[str, Trajectory], recipe: Recipe) -> None:
    """`logs` are by their ids in the folder."""
    manifest, part = read_json(folder / PREPARED_FILE), _PARTS[recipe.kind]
    if "parts" not in manifest:  # format 1, whose examples were never what was trained on
        return
    rows, made_with = _read_rows(folder / part), manifest["parts"][part]["made_with"]
    edited = _rows_hash(rows, part) != manifest["parts"][part]["hash"]
    differing = [key for key, value in _made_with(recipe, part).items() if made_with.get(key) != value]
    if differing and recipe.has_base:  # without one, only the labels are read
        if edited:
            raise InputError(
                f"{folder / part}: was edited, but it was prepared with another {differing[0]} than this "
                "recipe has. Prepare the data with this recipe, and edit that."
            )
        logger.info("%s: was prepared with another %s, so the examples are made anew.", folder, differing[0])
        return
    by_id = defaultdict(list)
    for row in rows:
        if row["id"] not in manifest["log_hashes"] and row["id"] not in logs:
            raise InputError(f"{folder / part}: no log has the id {row['id']!r}. Add it to logs.jsonl.")
        by_id[row["id"]].append(row)
    had_examples = manifest["log_hashes"].keys() - manifest["parts"][part].get("without_examples", ())
    for log_id, log in logs.items():
        made_from = manifest["log_hashes"].get(log_id)
        if not by_id[log_id]:
            if log_id in had_examples:
                prepared.removed.add(log.id)
        elif made_from in (None, _log_hash(log)):  # A log that has changed since gets new examples.
            if fault := _fault(by_id[log_id], log):
                raise InputError(f"{folder / part}, example {log_id!r}: {fault}.")
            prepared.rows[log.id] = by_id[log_id]
    if edited:
        prepared.edits.append(_rows_hash(rows, part))
        logger.info("%s: was edited, and is trained on as it is now.", folder / part)


def read_prepared(corpus: Corpus, recipe: Recipe) -> Prepared:
    prepared, by_folder = Prepared(), defaultdict[Path, dict[str, Trajectory]](dict)
    for log in corpus.logs:
        if log.id in corpus.prepared:
            folder, log_id = corpus.prepared[log.id]
            by_folder[folder][log_id] = log
    for folder, logs in by_folder.items():
        _add_folder(prepared, folder, logs, recipe)
    return prepared
