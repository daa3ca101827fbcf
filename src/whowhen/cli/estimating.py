"""The cross-validated estimate that `train` gives when its recipe asks for one."""

import logging
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from whowhen import ranks
from whowhen.cli.results import print_if_finished, write_report
from whowhen.data_prep.corpus import natural
from whowhen.data_prep.splits import assign_folds
from whowhen.eval.predictions import METRICS_FILE
from whowhen.files import read_json
from whowhen.jobs import ESTIMATE, claimed
from whowhen.recipe import Recipe
from whowhen.report.tables import verdicts
from whowhen.trajectory import Trajectory

if TYPE_CHECKING:
    from whowhen.models.state_cache import StateCache

logger = logging.getLogger(__name__)

_LEAST_TASKS = 4  # so that every fold trains on two, which the inner folds need


def estimate(
    recipe: Recipe, logs: Sequence[Trajectory], adapter: Path, job: dict[str, Any], cache: "StateCache"
) -> None:
    from whowhen.eval.protocol import join_folds, run_folds

    tasks, out = len({log.task_id for log in natural(logs)}), adapter / ESTIMATE
    if tasks < _LEAST_TASKS:
        logger.warning(
            "No estimate: that needs labelled runs of %d tasks, and there are %d. Distrust this model.",
            _LEAST_TASKS,
            tasks,
        )
        return
    changes = {"folds": min(recipe.protocol.folds, tasks), "only_folds": None}
    recipe = recipe.model_copy(update={"protocol": recipe.protocol.model_copy(update=changes)})
    splits = {seed: assign_folds(logs, recipe.protocol.folds, seed) for seed in recipe.protocol.seeds}
    with claimed(out, job | {"folds": {str(seed): folds for seed, folds in splits.items()}}):
        if not print_if_finished(out):
            run_folds(recipe, logs, splits, out, cache)
            ranks.on_first(lambda: write_report(out, join_folds(recipe, logs, splits, out)))
    ranks.on_first(lambda: shutil.rmtree(out / "folds", ignore_errors=True))
    print(verdicts(read_json(out / METRICS_FILE)))
