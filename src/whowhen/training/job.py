"""One adapter's training. It needs no torch."""

from dataclasses import dataclass
from pathlib import Path

from whowhen.recipe.settings import Recipe


@dataclass(frozen=True)
class Training:
    recipe: Recipe
    seed: int
    folder: Path
    start: Path | None = None  # the adapter that it continues
    states: Path | None = None  # a folder that keeps the frozen layers' output
