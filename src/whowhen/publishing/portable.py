"""An adapter's settings, with nothing in them about the machine that trained it."""

from pathlib import Path

from transformers import PreTrainedTokenizerBase

from whowhen.models.chat.templates import chat_template
from whowhen.models.manifest import Manifest, write_manifest
from whowhen.recipe.settings import InputSettings
from whowhen.runtime.files import read_json, write_json


def write_portable_manifest(folder: Path, manifest: Manifest, base: str, revision: str | None) -> None:
    """Write the manifest and the heads."""
    recipe = {key: value for key, value in manifest.recipe.items() if key != "hardware"}
    if base != recipe["model"]:
        recipe |= {"model": base, "revision": revision}
    write_manifest(folder, manifest.model_copy(update={"recipe": recipe, "base_revision": revision}))


def write_tokenizer(folder: Path, tokenizer: PreTrainedTokenizerBase, settings: InputSettings) -> None:
    if tokenizer.chat_template:  # so that other programs make the prompts of its training
        tokenizer.chat_template = chat_template(tokenizer, settings)
    tokenizer.save_pretrained(folder)
    path = folder / "tokenizer_config.json"
    # Where it was loaded from, and the code that it would fetch.
    local = ("_file", "_path", "_dir", "is_local", "local_files_only", "auto_map")
    write_json(path, {key: value for key, value in read_json(path).items() if not key.endswith(local)})
