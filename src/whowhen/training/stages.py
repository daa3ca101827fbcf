"""The one path from a recipe to a saved adapter, whatever its kind. It resumes wherever it was stopped."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from whowhen.models.adapters.model_names import MANIFEST_FILE
from whowhen.models.backbone.state_cache import StateCache
from whowhen.recipe.settings import Recipe
from whowhen.records import Trajectory
from whowhen.runtime import ranks
from whowhen.runtime.files import filling
from whowhen.runtime.jobs import UNFINISHED, remove_unfinished
from whowhen.training.classifier import train_classifier, train_with_signals
from whowhen.training.curves import plot_curves
from whowhen.training.trainers import Training, free_memory

if TYPE_CHECKING:
    from whowhen.models.adapters.classifier import Adapter
    from whowhen.models.adapters.generator import Generator


def _save(trained: "Adapter | Generator", folder: Path) -> None:
    """Files reach `folder` only when verified. The manifest, which makes it an adapter, comes last."""
    scratch = folder / UNFINISHED / "saving"
    with filling(scratch):
        trained.save(scratch)
        plot_curves(trained.manifest, scratch)
        for path in sorted(scratch.iterdir(), key=lambda path: path.name == MANIFEST_FILE):
            if not path.name.startswith("."):  # a killed save's scratch file
                path.replace(folder / path.name)


def _stage(folder: Path, train: Callable[[], "Adapter | Generator"]) -> None:
    def train_and_save() -> None:
        trained = train()
        ranks.on_first(lambda: _save(trained, folder))

    if not ranks.on_first((folder / MANIFEST_FILE).exists):
        train_and_save()
        free_memory()


def train_into(
    folder: Path,
    recipe: Recipe,
    logs: Sequence[Trajectory],
    seed: int,
    cache: StateCache,
    start: Path | None = None,
) -> None:
    training = Training(recipe, seed, folder)
    if recipe.kind == "classifier" and recipe.head.signals:
        _stage(folder, lambda: train_with_signals(training, logs, cache, start))
    elif recipe.kind == "classifier":
        _stage(folder, lambda: train_classifier(training, logs, cache, start))
    elif not ranks.on_first((folder / MANIFEST_FILE).exists):
        from whowhen.training.generator import continue_generator, train_generator

        if not recipe.grpo.max_steps:
            _stage(folder, lambda: train_generator(training, logs, start))
        else:
            supervised = start or folder / UNFINISHED / "supervised"
            _stage(supervised, lambda: train_generator(training, logs))
            _stage(folder, lambda: continue_generator(supervised, training, logs))
    remove_unfinished(folder)
