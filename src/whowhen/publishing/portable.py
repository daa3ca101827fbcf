"""An adapter's settings, with nothing in them that names its maker's machine, files or subsets."""

import re
from pathlib import Path
from typing import Any

from transformers import PreTrainedTokenizerBase

from whowhen.data.catalogue import public_subset
from whowhen.models.chat.templates import chat_template
from whowhen.models.manifest import EarlierTraining, Manifest, write_manifest
from whowhen.recipe.settings import InputSettings
from whowhen.runtime.files import read_json, write_json

# Options that a recipe passes on to a library, and that hold the user's own names.
_NAMING = re.compile(r"run_name|project|.*_(?:dir|path|file|url|host|id)")


def _portable_recipe(recipe: dict[str, Any]) -> dict[str, Any]:
    recipe = {key: value for key, value in recipe.items() if key != "hardware"}
    for section in recipe.keys() & {"training", "sft", "grpo"}:
        recipe[section] = {key: own for key, own in recipe[section].items() if not _NAMING.fullmatch(key)}
    protocol = recipe.get("protocol", {})
    for key in ("tested", "never_trained"):
        if subsets := protocol.get(key):
            protocol = recipe["protocol"] = protocol | {key: list(map(public_subset, subsets))}
    return recipe


def _portable_fields(training: EarlierTraining | Manifest) -> dict[str, Any]:
    return {
        "recipe": _portable_recipe(training.recipe),
        "step_counts": {public_subset(subset): counts for subset, counts in training.step_counts.items()},
    }


def write_portable_manifest(folder: Path, manifest: Manifest, base: str, revision: str | None) -> None:
    """Write the manifest and the heads."""
    fields = _portable_fields(manifest)
    if base != manifest.recipe["model"]:
        fields["recipe"] |= {"model": base, "revision": revision}
    earlier = [own.model_copy(update=_portable_fields(own)) for own in manifest.earlier]
    write_manifest(
        folder, manifest.model_copy(update=fields | {"earlier": earlier, "base_revision": revision})
    )


def write_tokenizer(folder: Path, tokenizer: PreTrainedTokenizerBase, settings: InputSettings) -> None:
    if tokenizer.chat_template:  # so that other programs make the prompts of its training
        tokenizer.chat_template = chat_template(tokenizer, settings)
    tokenizer.save_pretrained(folder)
    path = folder / "tokenizer_config.json"
    # Where it was loaded from, and the code that it would fetch.
    local = ("_file", "_path", "_dir", "is_local", "local_files_only", "auto_map")
    write_json(path, {key: value for key, value in read_json(path).items() if not key.endswith(local)})
