"""The metrics record of a run or an evaluation."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from whowhen import ranks
from whowhen.data_prep.corpus import data_hash, findings
from whowhen.eval.baselines import cross_validated
from whowhen.eval.harness import predict, trained_on
from whowhen.eval.predictions import COMMONEST, FROZEN, MODEL, RANKER, Systems, write_systems
from whowhen.eval.scoring import by_strategy, by_subset, chance, figures, step_gain
from whowhen.jobs import UNFINISHED
from whowhen.models.opening import Opened
from whowhen.provenance import versions
from whowhen.trajectory import Trajectory

logger = logging.getLogger(__name__)


def _rows(model: str, systems: Systems, logs: Sequence[Trajectory]) -> list[dict[str, Any]]:
    constant = {COMMONEST: systems[COMMONEST]} if COMMONEST in systems else {}
    rows = [{"system": "random", "strategy": None, **chance(logs)}]
    rows += [{"system": name, "strategy": None, **figures(own, logs)} for name, own in constant.items()]
    others = {name: by_strategy(systems[name]) for name in (RANKER, FROZEN) if name in systems}
    for strategy, ours in by_strategy(systems[MODEL]).items():
        rivals = {name: own[strategy] for name, own in others.items()}
        rows += [{"system": name, "strategy": strategy, **figures(own, logs)} for name, own in rivals.items()]
        gains = {name: step_gain(ours, theirs, logs) for name, theirs in (constant | rivals).items()}
        rows.append({"system": model, "strategy": strategy, **figures(ours, logs), "step_gain_over": gains})
    return rows


def metrics_record(
    model: str, systems: Systems, logs: Sequence[Trajectory], recipe: dict[str, Any], **about: Any
) -> dict[str, Any]:
    return {
        "system": model,
        **about,
        "recipe": recipe,
        "versions": versions(),
        "data": {
            "hash": data_hash(logs),
            "logs": len(logs),
            "tasks": len({log.task_id for log in logs}),
            "correct_answers": sum(log.correct_answer is not None for log in logs),
            "synthetic_logs": sum(log.synthetic for log in logs),
            "findings": findings(logs),
        },
        "rows": [
            {"subset": subset, **row}
            for subset, own in by_subset(logs).items()
            for row in _rows(model, systems, own)
        ],
    }


def evaluate_model(
    model: Opened,
    labelled: Sequence[Trajectory],
    logs: Sequence[Trajectory],
    folds: Mapping[str, int],
    strategies: Sequence[str],
    out: Path,
) -> dict[str, Any]:
    """Write a model's predictions for `logs`, which are some of `labelled`, and return the metrics."""
    if seen := trained_on(model, logs):
        logger.warning(
            "The adapter was trained on the tasks of %d of these %d logs, so its figures are too high. "
            "`whowhen run` gives held-out ones.",
            len(seen),
            len(logs),
        )
    systems = predict(model, logs, strategies, out / UNFINISHED)
    recipe, about = {"kind": "prompted"}, {}
    if model.adapter:
        recipe = model.adapter.manifest.recipe
        about = {"logs_of_trained_tasks": len(seen), "training_data_hash": model.adapter.manifest.data_hash}
    elif folds:
        systems |= cross_validated(labelled, logs, folds, strategies)
    else:
        logger.warning("Too few tasks to cross-validate the baselines, so the table has only the random one.")
    ranks.on_first(lambda: write_systems(out, systems))
    return metrics_record(
        model.name, systems, logs, {**recipe, "input": model.settings.model_dump()}, **about
    )
