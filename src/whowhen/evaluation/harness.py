"""Run a model, and the baselines fitted with it, on some logs. Ranks share the logs out."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from whowhen.data.corpus import of_marked_tasks
from whowhen.evaluation.baselines import Baselines
from whowhen.evaluation.fusion import as_paid
from whowhen.evaluation.predictions import (
    EVIDENCE,
    FROZEN,
    JUDGE,
    MODEL,
    OWN,
    Prediction,
    Systems,
    read_predictions,
    read_systems,
    write_predictions,
    write_systems,
)
from whowhen.models.adapters.attributor import Attributor
from whowhen.models.adapters.classifier import Adapter
from whowhen.models.adapters.fused import Fused
from whowhen.models.backbone.zero3 import in_step
from whowhen.models.signals.model import EvidenceJudge
from whowhen.records import Trajectory
from whowhen.runtime import ranks
from whowhen.runtime.files import make_folder
from whowhen.runtime.progress import progress


def trained_on(model: Attributor, logs: Sequence[Trajectory]) -> list[Trajectory]:
    return of_marked_tasks(logs, model.manifest.task_marks) if model.manifest else []


def _answers(
    model: Attributor, logs: Sequence[Trajectory], strategies: Sequence[str], kept: Path
) -> list[Prediction]:
    """Each log's answers go into `kept` as they come, and are not worked out again."""
    seed = model.manifest.seed if model.manifest else None
    files = {place: kept / f"{place}.jsonl" for place in ranks.own_share([len(log.steps) for log in logs])}
    # A remote model has its own cache of replies, which lets a request that failed be tried again.
    # And nothing shows that a user's function is still the one that gave them.
    left = [place for place, path in files.items() if model.weights is None or not path.exists()]
    with in_step(model.weights), closing(model.attribute_all([logs[i] for i in left], strategies)) as answers:
        for place in progress(model.name, left, len(files), len(files) - len(left)):
            own = [Prediction(answer, seed=seed) for answer in islice(answers, len(strategies))]
            make_folder(kept)
            write_predictions(files[place], own)
    shares = ranks.all_shares({place: read_predictions(path) for place, path in files.items()})
    return [prediction for of_log in shares for prediction in of_log]


def _with_parts(model: Fused, logs: Sequence[Trajectory], kept: Path) -> Systems:
    seed = model.manifest.seed if model.manifest else None
    with closing(model.parts(logs)) as answers:
        parts = [own._replace(judge=as_paid(own.judge)) for own in progress(model.name, answers, len(logs))]
    make_folder(kept)
    columns = zip((MODEL, OWN, JUDGE), zip(*parts, strict=True), strict=True)
    write_systems(kept, {name: [Prediction(answer, seed=seed) for answer in own] for name, own in columns})
    return read_systems(kept)  # as the files round them


def predict(
    model: Attributor,
    logs: Sequence[Trajectory],
    strategies: Sequence[str],
    kept: Path,
) -> Systems:
    adapter = model.adapter
    if isinstance(model, Fused):
        systems = _with_parts(model, logs, kept / MODEL)
    else:
        systems = {MODEL: _answers(model, logs, strategies, kept / MODEL)}
    if adapter:
        baselines = Baselines(adapter.ranker, adapter.manifest.step_counts, adapter.manifest.seed)
        systems |= baselines.predict(logs, strategies, None)
    if isinstance(model, Fused):
        return systems
    if adapter and (signals := adapter.manifest.evidence):
        alone = Attributor(
            EVIDENCE, lambda: EvidenceJudge(signals), model.settings, manifest=adapter.manifest
        )
        systems[EVIDENCE] = _answers(alone, logs, strategies, kept / EVIDENCE)
    # After a start from another adapter, no head was fitted to the frozen backbone.
    if isinstance(adapter, Adapter) and adapter.manifest.losses and not adapter.manifest.earlier:
        with adapter.backbone.without_lora():
            frozen = replace(model, name="frozen backbone", new_judge=partial(adapter.judge, frozen=True))
            systems[FROZEN] = _answers(frozen, logs, strategies, kept / FROZEN)
    return systems
