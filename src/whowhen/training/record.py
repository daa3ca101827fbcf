"""What an adapter records of its training."""

from collections.abc import Sequence
from typing import Any

from whowhen.data.catalogue import data_set_of, data_sets_of
from whowhen.data.corpus import data_hash, step_counts, task_marks
from whowhen.models.head import Head
from whowhen.models.manifest import EarlierTraining, Manifest
from whowhen.recipe.settings import Recipe
from whowhen.records import Trajectory
from whowhen.runtime.versions import versions


def _base_revision(recipe: Recipe) -> str | None:
    if not recipe.has_base:
        return None
    from whowhen.models.backbone.base_model import base_revision

    return base_revision(recipe)


def manifest_for(
    recipe: Recipe,
    logs: Sequence[Trajectory],
    seed: int,
    base_fingerprint: str,
    heads: dict[str, Head],
    chosen: dict[str, Any],
) -> Manifest:
    diagnosed = sum(bool(log.label and log.label.diagnosed_by) for log in logs)
    return Manifest(
        recipe=recipe.record(),
        base_revision=_base_revision(recipe),
        base_fingerprint=base_fingerprint,
        # int8 is a way to read, which each use must ask for.
        base_quantization=recipe.hardware.quantization.replace("int8", "none"),
        seed=seed,
        heads=heads,
        chosen=chosen,
        losses=[],
        logs=len(logs),
        synthetic_logs=sum(log.synthetic for log in logs),
        unverified_logs=sum(not log.injection.verified for log in logs if log.injection),
        model_labelled_logs=sum(bool(log.label and log.label.by) for log in logs),
        model_diagnosed_logs=diagnosed if recipe.kind == "generator" else 0,
        data_sets=data_sets_of(log.subset for log in logs),
        own_logs=sum(not data_set_of(log.subset) for log in logs),
        data_hash=data_hash(logs),
        task_marks=sorted({mark for log in logs for mark in task_marks(log)}),
        step_counts=step_counts(logs),
        versions=versions(),
    )


def with_history(manifest: Manifest, before: Manifest, adapter_hash: str) -> Manifest:
    """Return `manifest` with the history of the adapter that its training started from."""
    record = before.model_dump(exclude={"recipe": {"model", "revision", "hardware"}})
    curves = ("losses", "validation_losses", "kept_step", "examples", "rewards", "validation_rewards")
    return manifest.model_copy(
        update={name: record[name] for name in curves}
        | {
            "untaught": before.untaught,
            "task_marks": sorted({*before.task_marks, *manifest.task_marks}),
            "earlier": [*before.earlier, EarlierTraining(**record, adapter_hash=adapter_hash)],
        }
    )
