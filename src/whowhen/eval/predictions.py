"""Prediction files: ours to write, anyone's to read."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from whowhen.data_prep.corpus import listed
from whowhen.data_prep.records import fields_of, step_number, text_of
from whowhen.errors import InputError
from whowhen.files import read_jsonl, write_jsonl
from whowhen.trajectory import Attribution, Trajectory

logger = logging.getLogger(__name__)

PREDICTIONS_FILE, METRICS_FILE, TABLE_FILE = "predictions.jsonl", "metrics.json", "table.md"
MODEL, FROZEN, RANKER, COMMONEST = "model", "frozen_backbone", "structure_ranker", "commonest_step"
# The model's own file is written last, so its presence means that all are there.
_FILES = {name: f"{name}.jsonl" for name in (COMMONEST, RANKER, FROZEN)} | {MODEL: PREDICTIONS_FILE}


@dataclass(frozen=True)
class Prediction:
    answer: Attribution
    fold: int | None = None
    seed: int | None = None


Systems = dict[str, list[Prediction]]


def attribution_record(answer: Attribution) -> dict[str, Any]:
    record = asdict(answer)
    if answer.scores is not None:
        record["scores"] = [float(f"{score:.6g}") for score in answer.scores]
    return record


def write_predictions(path: Path, predictions: Sequence[Prediction]) -> None:
    rows = [{**attribution_record(p.answer), "fold": p.fold, "seed": p.seed} for p in predictions]
    optional = ("reason", "shortened", "cause")
    write_jsonl(path, ({k: v for k, v in row.items() if k not in optional or v is not None} for row in rows))


def _numbers(fields: dict[str, Any], key: str, kind: type, place: str) -> tuple[Any, ...] | None:
    if key not in fields:
        return None
    try:
        if not isinstance(fields[key], list):
            raise TypeError
        return tuple(map(kind, fields[key]))
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{place}, {key}: not a list of numbers. Repair it or leave it out.") from None


def _prediction(record: Any, place: str) -> Prediction:
    fields = fields_of(record, place, "each prediction as an object with `id`, `agent` and `step`")
    keys = {key.strip().lower() for key in record}
    if "id" not in fields or not keys & {"agent", "step"}:
        raise InputError(f"{place}: a prediction needs `id`, and `agent` and `step` (null for no answer).")
    step, tokens, fold, seed = (
        step_number(fields.get(key), f"{place}, {key}") for key in ("step", "tokens", "fold", "seed")
    )
    answer = Attribution(
        id=text_of(fields["id"]).strip(),
        strategy=text_of(fields.get("strategy")).strip().lower().replace("-", "_") or "unnamed",
        agent=text_of(fields.get("agent")).strip() or None,
        step=step,
        reason=text_of(fields.get("reason")) or None,
        tokens=tokens or 0,
        scores=_numbers(fields, "scores", float, place),
        suspects=_numbers(fields, "suspects", int, place),
        unfamiliar=fields.get("unfamiliar"),
        shortened=fields.get("shortened"),
        cause=text_of(fields.get("cause")) or None,
    )
    return Prediction(answer, fold, seed)


def read_predictions(path: Path) -> list[Prediction]:
    predictions = []
    lines: dict[tuple[str, str, int | None], int] = {}
    for line, record in read_jsonl(path):
        prediction = _prediction(record, f"{path}, line {line}")
        first = lines.setdefault((prediction.answer.id, prediction.answer.strategy, prediction.seed), line)
        if first != line:
            raise InputError(
                f"{path}, line {line}: {prediction.answer.id!r} was already predicted on line {first}. "
                "Keep one, or give them different `strategy` or `seed` values."
            )
        predictions.append(prediction)
    if not predictions:
        raise InputError(
            f"{path}: no predictions. Write one JSON object a line, with `id`, `agent` and `step`."
        )
    return predictions


def write_systems(folder: Path, systems: Systems) -> None:
    for name, file in _FILES.items():
        if name in systems:
            write_predictions(folder / file, systems[name])


def read_systems(folder: Path) -> Systems:
    return {
        name: read_predictions(folder / file) for name, file in _FILES.items() if (folder / file).exists()
    }


def matched(predictions: Sequence[Prediction], logs: Sequence[Trajectory], source: str) -> list[Prediction]:
    """The predictions for these logs. An id's letter case matters only where two logs differ by it."""
    ids = {log.id for log in logs}
    by_folded = {log_id.casefold(): log_id for log_id in sorted(ids)}
    found, unknown = [], set()
    for prediction in predictions:
        given = prediction.answer.id
        if log_id := given if given in ids else by_folded.get(given.casefold()):
            found.append(replace(prediction, answer=replace(prediction.answer, id=log_id)))
        else:
            unknown.add(given)
    runs = Counter((p.answer.id, p.answer.strategy, p.seed) for p in found)
    if repeated := [log_id for (log_id, *_), count in runs.items() if count > 1]:
        raise InputError(f"{source}: {repeated[0]!r} is predicted twice, in two letter cases. Keep one.")
    if not found:
        raise InputError(
            f"{source}: no id matches a labelled log. It has ids like {predictions[0].answer.id!r}, "
            f"and the data like {logs[0].id!r}. Use the ids that `whowhen show` prints."
        )
    if unknown:
        logger.warning(
            "%s: %d ids match no labelled log and are not scored (%s).",
            source,
            len(unknown),
            listed(sorted(unknown)),
        )
    return found
