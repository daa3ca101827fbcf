"""Run a model, and the baselines fitted with it, on some logs. Ranks share the logs out."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path

from whowhen import ranks
from whowhen.data_prep.corpus import task_marks
from whowhen.eval.baselines import Baselines
from whowhen.eval.predictions import FROZEN, MODEL, Prediction, Systems, read_predictions, write_predictions
from whowhen.files import make_folder
from whowhen.models.adapter import Adapter
from whowhen.models.opening import Opened
from whowhen.models.zero3 import in_step
from whowhen.progress import progress
from whowhen.trajectory import Trajectory


def trained_on(model: Opened, logs: Sequence[Trajectory]) -> list[Trajectory]:
    marks = set(model.adapter.manifest.task_marks if model.adapter else ())
    return [log for log in logs if task_marks(log) & marks]


def _answers(
    model: Opened, logs: Sequence[Trajectory], strategies: Sequence[str], fold: int | None, kept: Path
) -> list[Prediction]:
    """Each log's answers go into `kept` as they come, and are not worked out again."""
    seed = model.adapter.manifest.seed if model.adapter else None
    files = {place: kept / f"{place}.jsonl" for place in ranks.own_share([len(log.steps) for log in logs])}
    # A remote model has its own cache of replies, which lets a request that failed be tried again.
    left = [place for place, path in files.items() if model.weights is None or not path.exists()]
    with in_step(model.weights), closing(model.attribute_all([logs[i] for i in left], strategies)) as answers:
        for place in progress(model.name, left, len(files), len(files) - len(left)):
            own = [Prediction(answer, fold, seed) for answer in islice(answers, len(strategies))]
            make_folder(kept)
            write_predictions(files[place], own)
    shares = ranks.all_shares({place: read_predictions(path) for place, path in files.items()})
    return [prediction for of_log in shares for prediction in of_log]


def predict(
    model: Opened, logs: Sequence[Trajectory], strategies: Sequence[str], kept: Path, fold: int | None = None
) -> Systems:
    adapter = model.adapter
    systems = {MODEL: _answers(model, logs, strategies, fold, kept / MODEL)}
    if adapter:
        baselines = Baselines(adapter.ranker, adapter.manifest.step_counts, adapter.manifest.seed)
        systems |= baselines.predict(logs, strategies, fold)
    if isinstance(adapter, Adapter) and adapter.manifest.losses:
        with adapter.backbone.without_lora():
            frozen = replace(model, name="frozen backbone")
            systems[FROZEN] = _answers(frozen, logs, strategies, fold, kept / FROZEN)
    return systems
