"""Train a classifier that has no language model, as `model=none` asks. It needs no torch."""

from whowhen.models.manifest import Manifest, adapter_hash, read_manifest
from whowhen.recipe.settings import NO_BASE
from whowhen.training.examples import TrainingData
from whowhen.training.head_fit import fit_head, fit_ranker
from whowhen.training.job import Training
from whowhen.training.record import manifest_for, with_history


def train_head_alone(training: Training, data: TrainingData) -> Manifest:
    recipe, seed = training.recipe, training.seed
    before = read_manifest(training.start) if training.start else None
    start = before.heads["model"].without_text() if before and "model" in before.heads else None
    if before and start and not data.logs:  # the first point of a learning curve
        return before.model_copy(update={"heads": {"model": start, "ranker": before.heads["ranker"]}})
    fitted = fit_head(data.logs, data.successes, recipe.head, seed, start)
    heads = {"model": fitted.head, "ranker": fit_ranker(data.logs, recipe.head, seed)}
    manifest = manifest_for(recipe, data.logs, seed, NO_BASE, heads, fitted.chosen)
    if training.start and before:
        manifest = with_history(manifest, before, adapter_hash(training.start))
        manifest.losses, manifest.validation_losses, manifest.kept_step = [], {}, None
    return manifest
