"""An adapter's settings, with nothing in them about the machine that trained it."""

from pathlib import Path

from transformers import PreTrainedTokenizerBase

from whowhen.files import read_json, write_json
from whowhen.models.locate import MANIFEST_FILE
from whowhen.models.manifest import Manifest

_THINKING_OFF = "{%- set enable_thinking = false %}"


def write_manifest(folder: Path, manifest: Manifest, base: str, revision: str | None) -> None:
    recipe = {key: value for key, value in manifest.recipe.items() if key not in ("hardware", "data")}
    if base != recipe["model"]:
        recipe |= {"model": base, "revision": revision}
    changes = {"recipe": recipe, "base_revision": revision}
    write_json(folder / MANIFEST_FILE, manifest.model_dump(mode="json") | changes)


def write_tokenizer(folder: Path, tokenizer: PreTrainedTokenizerBase) -> None:
    # We switch thinking off with an argument, in training too. Other programs won't pass it.
    if isinstance(template := tokenizer.chat_template, str) and "enable_thinking" in template:
        tokenizer.chat_template = _THINKING_OFF + template
    tokenizer.save_pretrained(folder)
    path = folder / "tokenizer_config.json"
    # Where it was loaded from, and the code that it would fetch.
    local = ("_file", "_path", "_dir", "is_local", "local_files_only", "auto_map")
    write_json(path, {key: value for key, value in read_json(path).items() if not key.endswith(local)})
