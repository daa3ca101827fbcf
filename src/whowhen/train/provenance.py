"""What an adapter records of its training."""

from collections.abc import Sequence
from typing import Any

from whowhen.data_prep.corpus import data_hash, step_counts, task_marks
from whowhen.models.loading import base_revision
from whowhen.models.manifest import Manifest
from whowhen.provenance import versions
from whowhen.recipe import Recipe
from whowhen.trajectory import Trajectory


def manifest_for(
    recipe: Recipe,
    logs: Sequence[Trajectory],
    seed: int,
    base_fingerprint: str,
    speakers: list[str],
    chosen: dict[str, Any],
) -> Manifest:
    return Manifest(
        recipe=recipe.record(),
        base_revision=base_revision(recipe),
        base_fingerprint=base_fingerprint,
        base_quantization=recipe.hardware.quantization,
        seed=seed,
        speakers=speakers,
        chosen=chosen,
        losses=[],
        logs=len(logs),
        synthetic_logs=sum(log.synthetic for log in logs),
        unverified_logs=sum(not log.injection.verified for log in logs if log.injection),
        data_hash=data_hash(logs),
        task_marks=sorted({mark for log in logs for mark in task_marks(log)}),
        step_counts=step_counts(logs),
        versions=versions(),
    )
