"""The adapter that a training starts from, and what it settles of the recipe."""

import logging
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from whowhen.data.corpus import of_marked_tasks
from whowhen.errors import InputError
from whowhen.models.load import locate_adapter
from whowhen.models.manifest import read_manifest, stored_recipe
from whowhen.recipe.settings import Recipe, check_recipe
from whowhen.records import Trajectory

logger = logging.getLogger(__name__)

AdapterName = str | PathLike[str]

_LENGTHS = {"thinking_tokens", "analysis_tokens", "fix_tokens", "reason_tokens"}  # they can be learnt anew


def _generator_from(stored: Recipe, recipe: Recipe, name: str, start: Path) -> Recipe:
    if not recipe.grpo.max_steps and not recipe.training.num_train_epochs:
        raise InputError(f"{name}, key grpo.max_steps: is 0, so --from would train nothing. Raise it.")
    if stored.input.template != recipe.input.template:
        raise InputError(
            f"{name}, key input.template: {start} was trained with {stored.input.template or 'none'}. "
            "Set it to that."
        )
    kept = {key: getattr(stored, key) for key in ("model", "revision", "input", "lora")}
    written = recipe.input.model_fields_set & _LENGTHS
    if recipe.grpo.max_steps and bool(stored.input.analysis_tokens) != bool(recipe.input.analysis_tokens):
        written -= {"analysis_tokens", "fix_tokens"}  # only SFT teaches another form of answer
    kept["input"] = stored.input.model_copy(update=recipe.input.model_dump(include=written))
    if recipe.grpo.max_steps:
        kept["training"] = recipe.training.model_copy(update={"num_train_epochs": 0})
    return recipe.model_copy(update=kept)


def started(recipe: Recipe, name: str, start_name: AdapterName | None) -> tuple[Recipe, Path | None]:
    """Return the recipe with the settings that LoRA's weights depend on, and the adapter to start from."""
    if not (start_name := start_name or recipe.start):
        return recipe, None
    manifest = read_manifest(start := locate_adapter(start_name))
    stored = stored_recipe(start, manifest)
    if stored.kind != recipe.kind:
        raise InputError(f"{start_name}: not a {recipe.kind}, which {name} trains. Leave out --from.")
    if recipe.kind == "generator":
        return _generator_from(stored, recipe, name, start), start
    if not recipe.has_base or ("model" in manifest.heads and stored.model != recipe.model):
        return recipe, start  # the signals' weights carry over to any base
    settings = recipe.model_dump() | stored.model_dump(include={"model", "revision", "lora"})
    settings["head"]["layers"] = stored.head.layers
    if bool(recipe.input.likeliest_steps) != bool(stored.input.likeliest_steps):
        # Its weights on text hold only for its own way of reading.
        settings["input"]["likeliest_steps"] = stored.input.likeliest_steps
    return check_recipe(settings, f"{name}, with the layers of {start_name}"), start


def warn_of_seen(start: Path | None, logs: Sequence[Trajectory]) -> None:
    if start and (seen := of_marked_tasks(logs, read_manifest(start).task_marks)):
        logger.warning(
            "The adapter to start from was trained on the tasks of %d of these %d logs, so the figures are "
            "NOT held out. Train one with --exclude, and pass it as --from.",
            len(seen),
            len(logs),
        )
