"""Prediction files: ours to write, anyone's to read."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from whowhen.errors import InputError
from whowhen.logs.run_fields import fields_of, step_number, text_of
from whowhen.records import Attribution, Candidates, Evidence
from whowhen.runtime.files import read_jsonl, write_jsonl
from whowhen.strategies import spelled

PREDICTIONS_FILE, TABLE_FILE = "predictions.jsonl", "table.md"
MODEL = "model"
RANDOM, COMMONEST, LAST_AGENT, RANKER = "random", "commonest_step", "last_agent_step", "structure_ranker"
BEST_CONSTANT = "own_best_constant"
EVIDENCE, FROZEN = "evidence", "frozen_backbone"  # a classifier without its text, and without its LoRA
START = "start"  # the adapter that a training started from
BASE, SFT = "prompted_base", "sft"  # a generator before any training, and before GRPO
OWN, JUDGE = "own_model", "judge"  # the two halves of a fused model
FAIR_BASELINES = (RANDOM, COMMONEST, LAST_AGENT, RANKER)  # these never see a tested label
BASELINES = (*FAIR_BASELINES, BEST_CONSTANT)
PARTS = (EVIDENCE, BASE, START, SFT, FROZEN, OWN, JUDGE)
# The model's own file is written last, so its presence means that all are there.
FILES = {name: f"{name}.jsonl" for name in (COMMONEST, RANKER, *PARTS)}
FILES[MODEL] = PREDICTIONS_FILE


@dataclass(frozen=True)
class Prediction:
    answer: Attribution
    fold: int | None = None
    seed: int | None = None  # in a learning curve, the draw
    label_budget: int | None = None  # in a learning curve, how many labelled logs were trained on
    agent_inferred: bool = False  # it named only a step

    @property
    def key(self) -> tuple[str, str, int | None, int | None]:
        return self.answer.id, self.answer.strategy, self.seed, self.label_budget


Systems = dict[str, list[Prediction]]


def family(strategy: str) -> str:
    """Return the strategy to compare under. Predictions that name none count as all_at_once."""
    return "all_at_once" if strategy == "unnamed" else strategy


def attribution_record(answer: Attribution) -> dict[str, Any]:
    record = asdict(answer)
    if answer.judge_tokens is None:
        del record["judge_step"], record["judge_tokens"], record["judge_cause"]
    if answer.analysis is None:
        del record["analysis"]
    if answer.scores is not None:
        record["scores"] = [float(f"{score:.6g}") for score in answer.scores]
    if answer.candidates is not None:
        record["candidates"] = [
            {"step": step, "probability": float(f"{share:.6g}")} for step, share in answer.candidates
        ]
    return record


def write_predictions(path: Path, predictions: Sequence[Prediction]) -> None:
    rows = [
        {**attribution_record(p.answer), "fold": p.fold, "seed": p.seed, "label_budget": p.label_budget}
        for p in predictions
    ]
    optional = ("evidence", "reason", "shortened", "cause", "label_budget", "fault", "fix", "candidates")
    write_jsonl(path, ({k: v for k, v in row.items() if k not in optional or v is not None} for row in rows))


def _numbers(fields: dict[str, Any], key: str, kind: type, place: str) -> tuple[Any, ...] | None:
    if key not in fields:
        return None
    try:
        if not isinstance(fields[key], list | tuple):
            raise TypeError
        return tuple(map(kind, fields[key]))
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{place}, {key}: not a list of numbers. Repair it or leave it out.") from None


def _evidence(value: Any, place: str) -> tuple[Evidence, ...] | None:
    try:
        return None if value is None else tuple(Evidence(**own) for own in value)
    except TypeError:
        raise InputError(
            f"{place}, evidence: not a list of `step`, `signal`, `text` and `weight`. Leave it out."
        ) from None


def _candidates(value: Any, place: str) -> Candidates | None:
    try:
        return (
            None if value is None else tuple((int(own["step"]), float(own["probability"])) for own in value)
        )
    except (TypeError, KeyError, ValueError, OverflowError):
        raise InputError(
            f"{place}, candidates: not a list of `step` and `probability`. Repair it or leave it out."
        ) from None


def _prediction(record: Any, place: str) -> Prediction:
    fields = fields_of(record, place, "each prediction as an object with `id`, `agent` and `step`")
    keys = {key.strip().lower() for key in record}
    if "id" not in fields or not keys & {"agent", "step"}:
        raise InputError(f"{place}: a prediction needs `id` and `step` (null for no answer).")
    step, tokens, prompt_tokens, reply_tokens, fold, seed, label_budget = (
        step_number(fields.get(key), f"{place}, {key}")
        for key in ("step", "tokens", "prompt_tokens", "reply_tokens", "fold", "seed", "label_budget")
    )
    answer = Attribution(
        id=text_of(fields["id"]).strip(),
        strategy=spelled(text_of(fields.get("strategy"))) or "unnamed",
        agent=text_of(fields.get("agent")).strip() or None,
        step=step,
        reason=text_of(fields.get("reason")) or None,
        tokens=tokens or (prompt_tokens or 0) + (reply_tokens or 0),
        prompt_tokens=prompt_tokens,
        reply_tokens=reply_tokens,
        scores=_numbers(fields, "scores", float, place),
        suspects=_numbers(fields, "suspects", int, place),
        uncertain=fields.get("uncertain") is not False,
        failed=fields.get("failed"),
        coverage=fields.get("coverage"),
        unfamiliar=fields.get("unfamiliar"),
        shortened=fields.get("shortened"),
        cause=text_of(fields.get("cause")) or None,
        evidence=_evidence(fields.get("evidence"), place),
        source=text_of(fields.get("source")) or None,
        fault=text_of(fields.get("fault")) or None,
        analysis=text_of(fields.get("analysis")) or None,
        fix=text_of(fields.get("fix")) or None,
        candidates=_candidates(fields.get("candidates"), place),
        judge_step=step_number(fields.get("judge_step"), f"{place}, judge_step"),
        judge_tokens=step_number(fields.get("judge_tokens"), f"{place}, judge_tokens"),
        judge_cause=text_of(fields.get("judge_cause")) or None,
    )
    return Prediction(answer, fold, seed, label_budget)


def predictions_of(records: Iterable[tuple[int, Any]], source: str, unit: str) -> list[Prediction]:
    """Check and convert records. Each comes with the number of its `unit`, such as its line."""
    predictions, numbers = [], dict[object, int]()
    for number, record in records:
        prediction = _prediction(record, f"{source}, {unit} {number}")
        if (first := numbers.setdefault(prediction.key, number)) != number:
            raise InputError(
                f"{source}, {unit} {number}: {prediction.answer.id!r} was already predicted on {unit} "
                f"{first}. Keep one, or give them different `strategy` or `seed` values."
            )
        predictions.append(prediction)
    if not predictions:
        raise InputError(f"{source}: no predictions. Give one object a log, with `id` and `step`.")
    return predictions


def read_predictions(path: Path) -> list[Prediction]:
    return predictions_of(read_jsonl(path), str(path), "line")


def write_systems(folder: Path, systems: Systems) -> None:
    for name, file in FILES.items():
        if name in systems:
            write_predictions(folder / file, systems[name])


def read_systems(folder: Path) -> Systems:
    return {name: read_predictions(folder / file) for name, file in FILES.items() if (folder / file).exists()}
