"""The results that a model card may quote: held out, and of this adapter or of its recipe."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from whowhen.data.catalogue import data_set_of
from whowhen.errors import InputError
from whowhen.evaluation.figures import METRICS_FILE, Metrics, Row, read_metrics
from whowhen.evaluation.predictions import SFT
from whowhen.models.manifest import MANIFEST_FILE, Manifest, adapter_hash
from whowhen.reports.tables import conditions, system_name, tables
from whowhen.runtime.files import read_json
from whowhen.runtime.jobs import RUN_FILE
from whowhen.stored.recipes import restore_recipe
from whowhen.training.stages import SFT_FOLDER

# A run may differ from an adapter in these. The base is known by its weights, wherever it was.
_FREE = ("protocol.", "monitor.", "head.questions", "model", "revision", "input.raw_template")
_OF_THESE_WEIGHTS = "These figures measure these weights."


@dataclass(frozen=True)
class Evidence:
    cross_validated: bool
    scope: str  # what the figures measure
    conditions: list[str]
    tables: str
    figures: list[Row]  # the model's own
    synthetic: bool


def _is_before_grpo(manifest: Manifest, metrics: Metrics) -> bool:
    """Whether the run went on to GRPO and the adapter did not. Only the run's SFT rows then measure it."""
    return not manifest.rewards and any(row.system == SFT for row in metrics.rows)


def _settings(recipe: Any, format_version: int, source: Path) -> dict[str, Any]:
    """Return a recipe's settings by dotted key, with those that are newer than the record filled in."""
    flat: dict[str, Any] = {}
    for key, value in restore_recipe({**recipe, "hardware": None}, format_version, source).record().items():
        flat |= {f"{key}.{name}": v for name, v in value.items()} if isinstance(value, dict) else {key: value}
    return flat


def _require_held_out(folder: Path, metrics: Metrics, cure: str) -> None:
    if seen := metrics.logs_of_trained_tasks:
        raise InputError(
            f"{folder / METRICS_FILE}, key logs_of_trained_tasks: not held out, as the adapter was trained "
            f"on the tasks of {seen} of the logs. {cure}"
        )


def _scope_of_run(folder: Path, metrics: Metrics, adapter: Path, manifest: Manifest) -> str:
    if metrics.started_from != (manifest.earlier[-1].adapter_hash or "?" if manifest.earlier else None):
        began = f"the adapter {metrics.started_from}" if metrics.started_from else "the base"
        raise InputError(
            f"{folder}: its folds began at {began}, but {adapter} has another start, as after --from. "
            "Pass a folder from `whowhen eval` of this adapter."
        )
    _require_held_out(folder, metrics, "Run it again from an adapter that was trained with --exclude.")
    path, run = folder / RUN_FILE, read_json(folder / RUN_FILE)
    ours = _settings(manifest.recipe, manifest.format_version, adapter / MANIFEST_FILE)
    theirs = _settings(metrics.recipe, run["format_version"], folder / METRICS_FILE)
    before_grpo = _is_before_grpo(manifest, metrics)
    free = (*_FREE, "grpo.") if before_grpo else _FREE
    for key in theirs | ours:
        if (value := theirs.get(key)) != ours.get(key) and not key.startswith(free):
            raise InputError(
                f"{folder / METRICS_FILE}, key recipe.{key}: is {value}, but the adapter has "
                f"{ours.get(key)}. Pass results of this adapter's recipe, or leave out --results."
            )
    if run["base_model"] != manifest.base_fingerprint:
        raise InputError(f"{path}, key base_model: not the adapter's base. Pass a run on the same weights.")
    tested = folder.glob(f"folds/*/adapter/{SFT_FOLDER}" if before_grpo else "folds/*/adapter")
    is_tested = adapter_hash(adapter) in map(adapter_hash, tested)
    if metrics.of_test_data and is_tested and len(metrics.folds or ()) == 1:
        return _OF_THESE_WEIGHTS
    if metrics.of_test_data and run["data"] == manifest.data_hash:
        return "These figures measure the recipe: each seed trained an adapter on the same logs as this one."
    scope = "These figures measure the recipe, not these weights: each fold trained an adapter of its own."
    if run["data"] == manifest.data_hash:
        return f"{scope} This one was trained on all of the logs, so its own score on them means nothing."
    if is_tested:
        return f"{scope} This is one of those adapters."
    raise InputError(
        f"{path}, key data: other logs than the adapter was trained on. Pass a run on the same data, "
        "or an `eval` of the adapter."
    )


def _scope_of_eval(folder: Path, metrics: Metrics, adapter: Path, manifest: Manifest) -> str:
    if read_json(folder / RUN_FILE).get("model") != adapter_hash(adapter):
        raise InputError(
            f"{folder / RUN_FILE}, key model: results of another model. Run `whowhen eval` on this adapter."
        )
    _require_held_out(folder, metrics, "Evaluate it on other tasks, or pass a folder from `whowhen run`.")
    scope = _OF_THESE_WEIGHTS
    if metrics.fusion:
        scope = "These figures measure these weights together with a judge, and not the weights alone."
    if manifest.recipe.get("kind") == "generator":
        scope += f" Prompts were held to {metrics.recipe['input']['prompt_tokens']:,} tokens."
    return scope


def _anonymous(metrics: Metrics) -> Metrics:
    """Number the user's own subsets, and drop what else may name a file or quote a server."""
    subsets = dict.fromkeys(row.subset for row in metrics.rows)
    own = [name for name in subsets if not data_set_of(name) and name not in ("all logs", "other logs")]
    names = {name: f"own logs {number}" for number, name in enumerate(own, 1)}
    rows = [
        row.model_copy(update={"subset": names.get(row.subset, row.subset), "causes": {}, "taken_from": None})
        for row in metrics.rows
    ]
    fusion = metrics.fusion
    if fusion:  # a model may be named by its folder
        fusion = fusion.model_copy(update={"judge": Path(fusion.judge).name})
    return metrics.model_copy(update={"rows": rows, "fusion": fusion})


def _evidence(folder: Path, metrics: Metrics, adapter: Path, manifest: Manifest) -> Evidence:
    path = folder / METRICS_FILE
    if metrics.protocol.get("shuffle_text"):
        raise InputError(
            f"{path}, key recipe.protocol.shuffle_text: a control, not a result. Pass a run without it."
        )
    if metrics.folds is not None and (
        metrics.protocol.get("labels") or metrics.protocol.get("split") == "system"
    ):
        raise InputError(
            f"{path}, key recipe.protocol: its adapters were trained on far other logs than this one. "
            "Pass a cross-validated run, or an `eval` of the adapter."
        )
    cross_validated = metrics.folds is not None and not metrics.of_test_data
    if metrics.folds is not None:
        scope = _scope_of_run(folder, metrics, adapter, manifest)
    else:
        scope = _scope_of_eval(folder, metrics, adapter, manifest)
    figures = [row for row in metrics.rows if row.is_result]
    if _is_before_grpo(manifest, metrics):
        figures = [row for row in metrics.rows if row.system == SFT]
        scope += f" This adapter had no GRPO, so its rows are *{system_name(SFT)}*, and not *generator*."
    synthetic = bool(metrics.data.synthetic_logs)
    return Evidence(cross_validated, scope, conditions(metrics), tables(metrics.rows), figures, synthetic)


def read_evidence(folder: Path, adapter: Path, manifest: Manifest) -> Evidence:
    path = folder / METRICS_FILE
    if not path.is_file():
        raise InputError(
            f"{folder}: has no {METRICS_FILE}. Pass a folder that `whowhen run` or `whowhen eval` finished."
        )
    try:
        return _evidence(folder, _anonymous(read_metrics(folder)), adapter, manifest)
    except InputError:
        raise
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        place = f", key {error.args[0]}" if isinstance(error, KeyError) else ""
        raise InputError(f"{path}{place}: not as whowhen wrote it. Make the results again.") from None
