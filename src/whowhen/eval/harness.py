"""Run an adapter, and the baselines fitted with it, on some logs."""

from collections.abc import Sequence
from pathlib import Path

from whowhen.data_prep.corpus import task_marks
from whowhen.eval.baselines import commonest_step
from whowhen.eval.predictions import PREDICTIONS_FILE, Prediction, read_predictions, write_predictions
from whowhen.models.adapter import Adapter
from whowhen.models.classifier import ClassifierJudge
from whowhen.progress import progress
from whowhen.strategies import Judge, search
from whowhen.trajectory import Trajectory

MODEL, FROZEN, RANKER, COMMONEST = "classifier", "frozen_backbone", "structure_ranker", "commonest_step"
# The model's own file is written last, so its presence means that all are there.
FILES = {name: f"{name}.jsonl" for name in (COMMONEST, RANKER, FROZEN)} | {MODEL: PREDICTIONS_FILE}

Systems = dict[str, list[Prediction]]


def trained_on(adapter: Adapter, logs: Sequence[Trajectory]) -> list[Trajectory]:
    marks = set(adapter.manifest.task_marks)
    return [log for log in logs if task_marks(log) & marks]


def predict(
    adapter: Adapter, logs: Sequence[Trajectory], strategies: Sequence[str], fold: int | None = None
) -> Systems:
    seed, show_answer = adapter.manifest.seed, adapter.recipe.input.show_answer

    def run(judge: Judge, description: str) -> list[Prediction]:
        # Log by log, so that each strategy reuses what the one before it read.
        return [
            Prediction(search(log, judge, strategy, show_answer), fold, seed)
            for log in progress(description, logs)
            for strategy in strategies
        ]

    systems = {
        COMMONEST: [
            Prediction(commonest_step(log, adapter.manifest.step_counts), fold, seed) for log in logs
        ],
        RANKER: run(ClassifierJudge(adapter.ranker), "Structure ranker"),
        MODEL: run(adapter.judge(), "Classifier"),
    }
    if adapter.manifest.losses:
        with adapter.backbone.without_lora():
            systems[FROZEN] = run(adapter.judge(), "Frozen backbone")
    return systems


def write_systems(folder: Path, systems: Systems) -> None:
    for name, file in FILES.items():
        if name in systems:
            write_predictions(folder / file, systems[name])


def read_systems(folder: Path) -> Systems:
    return {name: read_predictions(folder / file) for name, file in FILES.items() if (folder / file).exists()}
