"""Measure one model as it is, beside the baselines."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from whowhen import plugins
from whowhen.data.corpus import Corpus, data_hash, details_hash, natural, of_marked_tasks
from whowhen.data.folds import STANDARD_FOLDS, require_tasks, standard_folds
from whowhen.errors import InputError
from whowhen.evaluation.figures import Fusion, Metrics, read_metrics
from whowhen.evaluation.predictions import (
    PREDICTIONS_FILE,
    TABLE_FILE,
    attribution_record,
    read_predictions,
    read_systems,
    write_systems,
)
from whowhen.models.chat.completions import Sampling
from whowhen.models.function import FunctionModel
from whowhen.models.joined import FusedModel
from whowhen.models.model import Model, answer_all
from whowhen.records import Trajectory, digest
from whowhen.runtime import ranks
from whowhen.runtime.files import changing
from whowhen.runtime.jobs import UNFINISHED, claimed, remove_unfinished, require_own_or_unused
from whowhen.workflows.results import Result, is_finished, read_result, write_result
from whowhen.workflows.run import states_in

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Selection:
    """The logs to test on. The baselines are fitted on all of `labelled` that a log's fold leaves."""

    logs: list[Trajectory]
    labelled: list[Trajectory]
    folds: Mapping[str, int]  # by log id
    fold: int | None
    limited_from: int | None


def select(corpus: Corpus, fold: int | None = None, limit: int | None = None) -> Selection:
    labelled = corpus.labelled()
    if fold is not None:
        require_tasks(corpus, natural(labelled), STANDARD_FOLDS)
    folds = standard_folds(corpus)
    # A judge is told of every tested run that it failed, so that no prompt shows who made the run's label.
    logs = [replace(log, succeeded=False) for log in labelled if fold is None or folds[log.id] == fold]
    if not logs or (limit is not None and limit < 1):
        raise InputError(
            f"{corpus.source}: no log is left. Pass a fold from 0 to 4, and a limit of 1 or more."
        )
    if limit is None or limit >= len(logs):
        return Selection(logs, labelled, folds, fold, None)
    # By hash: ids sort by subset, so the first logs would all be of one.
    drawn = sorted(logs, key=lambda log: digest(log.id))[:limit]
    return Selection(sorted(drawn, key=lambda log: log.id), labelled, folds, fold, len(logs))


def _is_incomplete(out: Path) -> bool:
    return (out / TABLE_FILE).exists() and bool(read_metrics(out).failed_requests)


def _write(out: Path, metrics: Metrics) -> None:
    with changing(out):  # An earlier table must not outlive its metrics.
        (out / TABLE_FILE).unlink(missing_ok=True)
    write_result(out, metrics)


def _measure(model: Model, strategies: Sequence[str], chosen: Selection, out: Path) -> Metrics:
    from whowhen.evaluation.baselines import cross_validated
    from whowhen.evaluation.harness import has_own_baselines, predict
    from whowhen.evaluation.results import measured

    logs, manifest = chosen.logs, model.manifest
    recipe: dict[str, Any] = {"kind": "method" if isinstance(model.parts()[0], FunctionModel) else "prompted"}
    about: dict[str, Any] = {}
    used: dict[str, str | None] = {}  # plug-ins
    if manifest:
        recipe = manifest.recipe
        if seen := of_marked_tasks(logs, manifest.task_marks):
            logger.warning(
                "The adapter was trained on the tasks of %d of these %d logs, so its figures are too high. "
                "`whowhen run` gives held-out ones.",
                len(seen),
                len(logs),
            )
        about = {"logs_of_trained_tasks": len(seen), "training_data_hash": manifest.data_hash}
        if manifest.model_labelled_logs:
            about["trained_on_model_labels"] = manifest.model_labelled_logs
        if manifest.rewards:  # Today's source may not be the one that ran in training, so they get no hash.
            used = dict.fromkeys(filter(plugins.is_plugin, recipe["grpo"]["rewards"]))
    systems = predict(model, logs, strategies, out / UNFINISHED / "answers")
    if not has_own_baselines(model) and chosen.folds:
        systems |= cross_validated(chosen.labelled, logs, chosen.folds, strategies)
    ranks.on_first(lambda: write_systems(out, systems))

    names = [part.name for part in model.parts()]
    used |= plugins.fingerprints([*names, model.settings.template, *strategies])
    if failed := sum(ranks.gather(model.options.ledger.failures.total())):
        about["failed_requests"] = failed
    if isinstance(model, FusedModel):
        about["fusion"] = Fusion(
            own=model.own.name, judge=model.other.name, ask_below=model.options.ask_below
        )
    shown = {**recipe, "input": model.settings.model_dump()}
    if model.options.sampling != Sampling():
        shown["sampling"] = asdict(model.options.sampling)
    # Read back, because the files round the scores.
    return measured(
        model.name, read_systems(out), logs, shown, limited_from=chosen.limited_from, plugins=used, **about
    )


def _require_same_answers(model: Model, strategies: Sequence[str], chosen: Selection, out: Path) -> None:
    """Refuse a finished folder if the user's method now answers otherwise. Its source can't show that."""
    answers = answer_all(model, chosen.logs, strategies)
    now = [attribution_record(model.options.masking.quotes(log, answer)) for log, answer in answers]
    if now != [attribution_record(own.answer) for own in read_predictions(out / PREDICTIONS_FILE)]:
        raise InputError(
            f"{out}: holds other answers than {model.name} gives now, and nothing is overwritten. "
            "Pass a new folder as --out."
        )


def evaluate(model: Model, strategies: Sequence[str], chosen: Selection, out: Path | None) -> Result:
    """Measure the model, and write the result to `out`. Without `out`, nothing is kept."""
    if out is None:
        if ranks.count() > 1:
            raise InputError("--out: missing. Ranks need a folder that they share.")
        with TemporaryDirectory() as scratch:
            return replace(_evaluate(model, strategies, chosen, Path(scratch)), folder=None)
    require_own_or_unused(out)
    result = _evaluate(model, strategies, chosen, out)
    logger.info("The results are in %s", out)
    return result


def _evaluate(model: Model, strategies: Sequence[str], chosen: Selection, out: Path) -> Result:
    model.open(states_in(out, model.options.cache))
    job = model.identity() | {
        "data": data_hash(chosen.labelled),
        "masking": model.options.masking.record(),
        "fold": chosen.fold,
        "limit": len(chosen.logs) if chosen.limited_from else None,
        "details": details_hash(chosen.logs),  # after the fold and the limit, which also change it
        "strategies": list(strategies),
        "plugins": plugins.fingerprints([model.settings.template, *strategies]),
    }
    with claimed(out, job):
        is_method = any(isinstance(part, FunctionModel) for part in model.parts())
        if is_method and (out / TABLE_FILE).exists() and not _is_incomplete(out):
            _require_same_answers(model, strategies, chosen, out)
        if ranks.on_first(lambda: _is_incomplete(out)) or not is_finished(out):
            metrics = _measure(model, strategies, chosen, out)
            ranks.on_first(lambda: _write(out, metrics))
        remove_unfinished(out)
    return read_result(out, chosen.logs)
