"""The one path from a recipe to a saved adapter, whatever its kind. It resumes wherever it was stopped."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from whowhen import ranks
from whowhen.files import make_folder
from whowhen.jobs import UNFINISHED, remove_unfinished
from whowhen.models.locate import MANIFEST_FILE
from whowhen.models.state_cache import StateCache
from whowhen.recipe import Recipe
from whowhen.train.classifier import train_classifier
from whowhen.train.curves import plot_curves
from whowhen.train.trainers import Training, free_memory
from whowhen.trajectory import Trajectory

if TYPE_CHECKING:
    from whowhen.models.adapter import Adapter
    from whowhen.models.generator import Generator


def _save(trained: "Adapter | Generator", folder: Path) -> None:
    """Files reach `folder` only when verified. The manifest, which makes it an adapter, comes last."""
    scratch = folder / UNFINISHED / "saving"
    make_folder(scratch)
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
    if recipe.kind == "classifier":
        _stage(folder, lambda: train_classifier(training, logs, cache))
    elif not ranks.on_first((folder / MANIFEST_FILE).exists):
        from whowhen.train.generator import continue_generator, train_generator  # TRL is slow to import

        supervised = start or (folder / UNFINISHED / "supervised" if recipe.grpo.max_steps else folder)
        _stage(supervised, lambda: train_generator(training, logs))
        _stage(folder, lambda: continue_generator(supervised, training, logs))
    remove_unfinished(folder)
