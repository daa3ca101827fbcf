"""Measure one model as it is, beside the baselines."""

import logging
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from whowhen import plugins
from whowhen.data.corpus import Corpus, data_hash, details_hash
from whowhen.data.folds import standard_folds
from whowhen.errors import InputError
from whowhen.evaluation.figures import Fusion, Metrics, read_metrics
from whowhen.evaluation.predictions import (
    MODEL,
    PREDICTIONS_FILE,
    TABLE_FILE,
    read_predictions,
    write_systems,
)
from whowhen.models.adapters.attributor import Attributor
from whowhen.models.adapters.fused import Fused
from whowhen.models.chat.completions import Sampling, is_passing
from whowhen.recipe.settings import InputSettings
from whowhen.records import Trajectory, digest
from whowhen.runtime import ranks
from whowhen.runtime.files import changing
from whowhen.runtime.jobs import UNFINISHED, claimed, remove_unfinished, require_own_or_unused
from whowhen.workflows.models import Asked, identity, open_asked
from whowhen.workflows.results import Result, is_finished, read_result, states_in, write_result

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Selection:
    """The logs to test on. The baselines are fitted on all of `labelled` that a log's fold leaves."""

    logs: list[Trajectory]
    labelled: list[Trajectory]
    folds: Mapping[str, int]
    fold: int | None
    limited_from: int | None


def select(corpus: Corpus, fold: int | None = None, limit: int | None = None) -> Selection:
    labelled = corpus.labelled()
    folds = standard_folds(corpus, labelled, required=fold is not None)
    logs = [log for log in labelled if fold is None or folds[log.task_id] == fold]
    if not logs or (limit is not None and limit < 1):
        raise InputError(
            f"{corpus.source}: no log is left. Pass a fold from 0 to 4, and a limit of 1 or more."
        )
    if limit is None or limit >= len(logs):
        return Selection(logs, labelled, folds, fold, None)
    # By hash: ids sort by subset, so the first logs would all be of one.
    drawn = sorted(logs, key=lambda log: digest(log.id))[:limit]
    return Selection(sorted(drawn, key=lambda log: log.id), labelled, folds, fold, len(logs))


def _sampling(asked: Asked) -> dict[str, object]:
    sampling = asked.options.sampling
    return {} if sampling == Sampling() else {"sampling": asdict(sampling)}


def _input(settings: InputSettings) -> dict[str, Any]:
    """Without what follows from the model, and as older folders have it where a newer key changes nothing."""
    usual = {
        key
        for key, value in (("reason_tokens", 64), ("thinking_tokens", 0))
        if getattr(settings, key) == value
    }
    return settings.model_dump(exclude={"most_steps", "raw_template", *usual})


def _is_incomplete(out: Path) -> bool:
    if not (out / TABLE_FILE).exists():
        return False
    metrics = read_metrics(out)  # Older folders show it only in their causes.
    return bool(metrics.failed_requests) or any(is_passing(own) for row in metrics.rows for own in row.causes)


def _write(out: Path, metrics: Metrics) -> None:
    with changing(out):  # An earlier table must not outlive its metrics.
        (out / TABLE_FILE).unlink(missing_ok=True)
    write_result(out, metrics)


def _measure(asked: Asked, model: Attributor, chosen: Selection, out: Path) -> Metrics:
    from whowhen.evaluation.baselines import cross_validated
    from whowhen.evaluation.harness import predict, trained_on
    from whowhen.evaluation.results import measured

    logs, strategies = chosen.logs, asked.strategies
    if seen := trained_on(model, logs):
        logger.warning(
            "The adapter was trained on the tasks of %d of these %d logs, so its figures are too high. "
            "`whowhen run` gives held-out ones.",
            *(len(seen), len(logs)),
        )
    systems = predict(model, logs, strategies, out / UNFINISHED)
    recipe = {"kind": "method" if asked.location.kind == "function" else "prompted"}
    about: dict[str, Any] = {}
    if model.manifest:
        recipe = model.manifest.recipe
        about = {"logs_of_trained_tasks": len(seen), "training_data_hash": model.manifest.data_hash}
        if taught := model.manifest.model_labelled_logs:
            about["trained_on_model_labels"] = taught
    if not model.adapter and chosen.folds:
        systems |= cross_validated(chosen.labelled, logs, chosen.folds, strategies)
    elif not model.adapter:
        logger.warning("Too few tasks to cross-validate the baselines, so the table has only the random one.")
    ranks.on_first(lambda: write_systems(out, systems))
    rewards = model.adapter.recipe.grpo.rewards if model.adapter and model.adapter.manifest.rewards else []
    # The rewards ran in training, and today's source may not be the one that did.
    used = dict.fromkeys(filter(plugins.is_plugin, rewards)) | plugins.fingerprints(
        [asked.location.name, asked.judge.name if asked.judge else None, model.settings.template, *strategies]
    )
    if failed := sum(ranks.gather(asked.options.ledger.failures.total())):
        about["failed_requests"] = failed
    if isinstance(model, Fused):
        about["fusion"] = Fusion(own=model.own.name, judge=model.other.name, ask_below=model.ask_below)
    shown = {**recipe, "input": model.settings.model_dump()} | _sampling(asked)
    return measured(model.name, systems, logs, shown, limited_from=chosen.limited_from, plugins=used, **about)


def _require_same_answers(asked: Asked, model: Attributor, chosen: Selection, out: Path) -> None:
    """A method can change with its module's imports or its variables, and only its answers show that."""
    from whowhen.evaluation.harness import predict

    answers = predict(model, chosen.logs, asked.strategies, out / UNFINISHED)[MODEL]
    remove_unfinished(out)
    if answers != read_predictions(out / PREDICTIONS_FILE):
        raise InputError(
            f"{out}: holds other answers than {model.name} gives now, and nothing is overwritten. "
            "Pass a new folder as --out."
        )


def evaluate(asked: Asked, chosen: Selection, out: Path | None) -> Result:
    """Without `out`, nothing is kept."""
    if out is None:
        if ranks.count() > 1:
            raise InputError("--out: missing. Ranks need a folder that they share.")
        with TemporaryDirectory() as scratch:
            return replace(_evaluate(asked, chosen, Path(scratch)), folder=None)
    require_own_or_unused(out)
    result = _evaluate(asked, chosen, out)
    logger.info("The results are in %s", out)
    return result


def _evaluate(asked: Asked, chosen: Selection, out: Path) -> Result:
    model = open_asked(asked, states_in(out, asked.options.cache))
    job = {
        "model": identity(asked.location),
        "input": _input(model.settings),
        "hardware": asked.machine.model_dump(include={"dtype", "quantization"}),
        "data": data_hash(chosen.labelled),
        "fold": chosen.fold,
        "limit": chosen.limited_from and len(chosen.logs),
        "strategies": asked.strategies,
        "plugins": plugins.fingerprints([model.settings.template, *asked.strategies]) or None,
        **_sampling(asked),
    }
    if (model.manifest and model.manifest.evidence) or any(log.error for log in chosen.logs):
        job["details"] = details_hash(chosen.logs)
    if asked.judge and isinstance(model, Fused):
        job["judge"] = {
            "model": identity(asked.judge),
            "input": _input(model.other.settings),
            "ask_below": asked.ask_below,
        }
    if (asked.judge or asked.location).remote and (masking := asked.options.masking.record()) is not None:
        job["masking"] = masking
    with claimed(out, job):
        is_method = any(own and own.kind == "function" for own in (asked.location, asked.judge))
        if is_method and (out / TABLE_FILE).exists() and not _is_incomplete(out):
            _require_same_answers(asked, model, chosen, out)
        if ranks.on_first(lambda: _is_incomplete(out)) or not is_finished(out):
            metrics = _measure(asked, model, chosen, out)
            ranks.on_first(lambda: _write(out, metrics))
        remove_unfinished(out)
    return read_result(out, chosen.logs)
