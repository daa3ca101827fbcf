"""The one path from a recipe to a saved adapter, whatever its kind."""

from collections.abc import Sequence
from pathlib import Path

from whowhen.files import new_folder
from whowhen.models.state_cache import StateCache
from whowhen.recipe import Recipe
from whowhen.train.classifier import train_classifier
from whowhen.trajectory import Trajectory


def train_into(
    folder: Path,
    recipe: Recipe,
    logs: Sequence[Trajectory],
    seed: int,
    cache: StateCache,
    start: Path | None = None,
) -> None:
    with new_folder(folder) as scratch:
        if recipe.kind == "classifier":
            train_classifier(recipe, logs, seed, cache).save(scratch)
            return
        from whowhen.train.generator import continue_generator, train_generator  # TRL is slow to import

        trained = (
            continue_generator(start, recipe, logs, seed) if start else train_generator(recipe, logs, seed)
        )
        trained.save(scratch)
