"""The results that a model card may quote: held out, and of this adapter or of its recipe."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from whowhen.errors import InputError
from whowhen.eval.predictions import METRICS_FILE
from whowhen.files import read_json
from whowhen.jobs import RUN_FILE
from whowhen.models.locate import MANIFEST_FILE
from whowhen.models.manifest import Manifest, adapter_hash, read_manifest
from whowhen.recipe import check_recipe
from whowhen.report.tables import conditions, tables

# A run may differ from an adapter in these. The base is known by its weights, wherever it was.
_FREE = ("protocol.", "monitor.", "model", "revision")


@dataclass(frozen=True)
class Figure:
    subset: str
    strategy: str
    agent_accuracy: float
    step_accuracy: float


@dataclass(frozen=True)
class Evidence:
    cross_validated: bool
    scope: str  # what the figures measure
    conditions: list[str]
    tables: str
    figures: list[Figure]  # the model's own
    synthetic: bool


def _settings(recipe: Any, source: Path) -> dict[str, Any]:
    """By dotted key, with the defaults of keys that are newer than the record."""
    flat: dict[str, Any] = {}
    for key, value in check_recipe({**recipe, "hardware": None}, str(source)).record().items():
        flat |= {f"{key}.{name}": v for name, v in value.items()} if isinstance(value, dict) else {key: value}
    return flat


def _scope_of_run(folder: Path, metrics: dict[str, Any], adapter: Path, manifest: Manifest) -> str:
    path, run = folder / RUN_FILE, read_json(folder / RUN_FILE)
    ours = _settings(manifest.recipe, adapter / MANIFEST_FILE)
    for key, value in _settings(metrics["recipe"], folder / METRICS_FILE).items():
        if value != ours.get(key) and not key.startswith(_FREE):
            raise InputError(
                f"{folder / METRICS_FILE}, key recipe.{key}: is {value}, but the adapter has "
                f"{ours.get(key)}. Pass results of this adapter's recipe, or leave out --results."
            )
    if run["base_model"] != manifest.base_fingerprint:
        raise InputError(f"{path}, key base_model: not the adapter's base. Pass a run on the same weights.")
    scope = "These figures measure the recipe, not these weights: each fold trained an adapter of its own."
    if run["data"] == manifest.data_hash:
        return f"{scope} This one was trained on all of the logs, so its own score on them means nothing."
    if any(read_manifest(own.parent) == manifest for own in folder.glob(f"folds/*/adapter/{MANIFEST_FILE}")):
        return f"{scope} This is one of those adapters."
    raise InputError(
        f"{path}, key data: other logs than the adapter was trained on. Pass a run on the same data, "
        "or an `eval` of the adapter."
    )


def _scope_of_eval(folder: Path, metrics: dict[str, Any], adapter: Path, manifest: Manifest) -> str:
    if read_json(folder / RUN_FILE).get("model") != adapter_hash(adapter):
        raise InputError(
            f"{folder / RUN_FILE}, key model: results of another model. Run `whowhen eval` on this adapter."
        )
    path = folder / METRICS_FILE
    if seen := metrics["logs_of_trained_tasks"]:
        raise InputError(
            f"{path}, key logs_of_trained_tasks: not held out, as the adapter was trained on the tasks of "
            f"{seen} of the logs. Evaluate it on other tasks, or pass a folder from `whowhen run`."
        )
    scope = "These figures measure these weights."
    if manifest.recipe.get("kind") == "generator":
        scope += f" Prompts were held to {metrics['recipe']['input']['prompt_tokens']:,} tokens."
    return scope


def _evidence(folder: Path, metrics: dict[str, Any], adapter: Path, manifest: Manifest) -> Evidence:
    path = folder / METRICS_FILE
    if metrics["recipe"].get("protocol", {}).get("shuffle_text"):
        raise InputError(
            f"{path}, key recipe.protocol.shuffle_text: a control, not a result. Pass a run without it."
        )
    if cross_validated := "folds" in metrics:
        scope = _scope_of_run(folder, metrics, adapter, manifest)
    else:
        scope = _scope_of_eval(folder, metrics, adapter, manifest)
    figures = [
        Figure(row["subset"], row["strategy"], row["agent_accuracy"], row["step_accuracy"])
        for row in metrics["rows"]
        if "step_gain_over" in row
    ]
    synthetic = bool(metrics["data"]["synthetic_logs"])
    return Evidence(cross_validated, scope, conditions(metrics), tables(metrics["rows"]), figures, synthetic)


def read_evidence(folder: Path, adapter: Path, manifest: Manifest) -> Evidence:
    path = folder / METRICS_FILE
    if not path.is_file():
        raise InputError(
            f"{folder}: has no {METRICS_FILE}. Pass a folder that `whowhen run` or `whowhen eval` finished."
        )
    try:
        return _evidence(folder, read_json(path), adapter, manifest)
    except InputError:
        raise
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        place = f", key {error.args[0]}" if isinstance(error, KeyError) else ""
        raise InputError(f"{path}{place}: not as whowhen wrote it. Make the results again.") from None
