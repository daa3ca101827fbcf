"""The metrics record of a run or an evaluation."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from whowhen.data_prep.corpus import data_hash, findings
from whowhen.eval.harness import COMMONEST, FROZEN, MODEL, RANKER, Systems, predict, trained_on, write_systems
from whowhen.eval.scoring import by_strategy, by_subset, chance, figures, step_gain
from whowhen.models.adapter import Adapter
from whowhen.provenance import versions
from whowhen.trajectory import Trajectory

logger = logging.getLogger(__name__)


def _rows(systems: Systems, logs: Sequence[Trajectory]) -> list[dict[str, Any]]:
    rows = [
        {"system": "random", "strategy": None, **chance(logs)},
        {"system": COMMONEST, "strategy": None, **figures(systems[COMMONEST], logs)},
    ]
    groups = {name: by_strategy(systems[name]) for name in (RANKER, FROZEN, MODEL) if name in systems}
    for strategy, ours in groups[MODEL].items():
        rows += [
            {"system": name, "strategy": strategy, **figures(own[strategy], logs)}
            for name, own in groups.items()
        ]
        rivals = {COMMONEST: systems[COMMONEST]} | {
            name: own[strategy] for name, own in groups.items() if name != MODEL
        }
        rows[-1]["step_gain_over"] = {name: step_gain(ours, theirs, logs) for name, theirs in rivals.items()}
    return rows


def metrics_record(
    systems: Systems, logs: Sequence[Trajectory], recipe: dict[str, Any], **about: Any
) -> dict[str, Any]:
    return {
        **about,
        "recipe": recipe,
        "versions": versions(),
        "data": {
            "hash": data_hash(logs),
            "logs": len(logs),
            "tasks": len({log.task_id for log in logs}),
            "synthetic_logs": sum(log.synthetic for log in logs),
            "findings": findings(logs),
        },
        "rows": [
            {"subset": subset, **row}
            for subset, own in by_subset(logs).items()
            for row in _rows(systems, own)
        ],
    }


def evaluate_adapter(
    adapter: Adapter, logs: Sequence[Trajectory], strategies: Sequence[str], out: Path
) -> dict[str, Any]:
    """Write an adapter's predictions to `out`, and return the metrics."""
    if seen := trained_on(adapter, logs):
        logger.warning(
            "The adapter was trained on the tasks of %d of these %d logs, so its figures are too high. "
            "`whowhen run` gives held-out ones.",
            len(seen),
            len(logs),
        )
    systems = predict(adapter, logs, strategies)
    write_systems(out, systems)
    return metrics_record(
        systems,
        logs,
        adapter.manifest.recipe,
        logs_of_trained_tasks=len(seen),
        training_data_hash=adapter.manifest.data_hash,
    )
