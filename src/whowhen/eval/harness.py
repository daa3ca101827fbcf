"""Run a model, and the baselines fitted with it, on some logs."""

from collections.abc import Sequence
from dataclasses import replace

from whowhen.data_prep.corpus import task_marks
from whowhen.eval.baselines import Baselines
from whowhen.eval.predictions import FROZEN, MODEL, Prediction, Systems
from whowhen.models.adapter import Adapter
from whowhen.models.opening import Opened
from whowhen.progress import progress
from whowhen.trajectory import Trajectory


def trained_on(model: Opened, logs: Sequence[Trajectory]) -> list[Trajectory]:
    marks = set(model.adapter.manifest.task_marks if model.adapter else ())
    return [log for log in logs if task_marks(log) & marks]


def predict(
    model: Opened, logs: Sequence[Trajectory], strategies: Sequence[str], fold: int | None = None
) -> Systems:
    adapter = model.adapter
    seed = adapter.manifest.seed if adapter else None

    def run(opened: Opened) -> list[Prediction]:
        answers = progress(opened.name, opened.attribute_all(logs, strategies), len(logs) * len(strategies))
        return [Prediction(answer, fold, seed) for answer in answers]

    systems = {MODEL: run(model)}
    if adapter:
        baselines = Baselines(adapter.ranker, adapter.manifest.step_counts, adapter.manifest.seed)
        systems |= baselines.predict(logs, strategies, fold)
    if isinstance(adapter, Adapter) and adapter.manifest.losses:
        with adapter.backbone.without_lora():
            systems[FROZEN] = run(replace(model, name="frozen backbone", judge=adapter.judge()))
    return systems
