"""The files that `publish` uploads. Each is named here, so nothing else in an adapter's folder can leave."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from huggingface_hub import try_to_load_from_cache
from safetensors import SafetensorError
from safetensors.torch import load_file
from transformers import PreTrainedTokenizerBase

from whowhen.errors import InputError, gist
from whowhen.models.backbone.base_model import load_tokenizer
from whowhen.models.backbone.hub import hub_name
from whowhen.models.manifest import CURE, LORA_FILE, MANIFEST_FILE, read_manifest, stored_recipe
from whowhen.publishing.card import Listing, model_card
from whowhen.publishing.evidence import read_evidence
from whowhen.publishing.llama import LICENCE_FILE, NOTICE_FILE, llama_terms
from whowhen.publishing.portable import write_portable_manifest, write_tokenizer
from whowhen.recipe.settings import Recipe
from whowhen.runtime.files import read_json, write_bytes, write_json
from whowhen.runtime.write_faults import writing

_LORA_CONFIG = "adapter_config.json"
_TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json", "chat_template.jinja")


def _base(adapter: Path, recipe: Recipe, given: tuple[str, str | None] | None) -> tuple[str, str | None]:
    if given:
        return given[0], given[1] or (recipe.revision if given[0] == recipe.model else None)
    if Path(recipe.model).is_dir() or not hub_name(recipe.model):
        raise InputError(
            f"{adapter / MANIFEST_FILE}, key recipe.model: {recipe.model} is not a Hub id, so others can't "
            "load it. Pass the same weights' Hub id as --base-model OWNER/NAME."
        )
    return recipe.model, recipe.revision


def _tokenizer(recipe: Recipe) -> PreTrainedTokenizerBase:
    """Load the tokenizer, from the cache's folder if it is there. A Hub id would cause a request."""
    if not Path(recipe.model).is_dir() and hub_name(recipe.model):
        cached = try_to_load_from_cache(recipe.model, "tokenizer.json", revision=recipe.revision)
        if isinstance(cached, str):
            recipe = recipe.model_copy(update={"model": str(Path(cached).parent)})
    return load_tokenizer(recipe)


def _copy_weights(source: Path, target: Path) -> None:
    try:
        weights = load_file(source).values()
    except (OSError, SafetensorError) as error:
        raise InputError(f"{source}: can't be read ({gist(error)}). {CURE}") from None
    if not weights or not all(weight.isfinite().all() for weight in weights):
        raise InputError(f"{source}: is empty, or holds values that are not finite. {CURE}")
    with writing(target):
        shutil.copyfile(source, target)


def stage(
    adapter: Path,
    folder: Path,
    repo: str,
    licence: str,
    base: tuple[str, str | None] | None,
    results: Path | None,
) -> None:
    manifest = read_manifest(adapter)
    recipe = stored_recipe(adapter, manifest)
    if not recipe.has_base:
        raise InputError(
            f"{adapter}: has no language model, so it is no PEFT adapter. Share the folder itself."
        )
    if recipe.protocol.shuffle_text:
        raise InputError(
            f"{adapter / MANIFEST_FILE}, key recipe.protocol.shuffle_text: a control, trained on shuffled "
            "text. Publish an adapter that was trained without it."
        )
    evidence = read_evidence(results, adapter, manifest) if results else None
    base = _base(adapter, recipe, base)
    llama = llama_terms(repo, *base, adapter, Path(recipe.model))
    listing = Listing(repo, licence, *base, llama)
    if llama:
        write_bytes(folder / LICENCE_FILE, llama.licence.read_bytes())
        write_bytes(folder / NOTICE_FILE, f"{llama.notice}\n".encode())
    _copy_weights(adapter / LORA_FILE, folder / LORA_FILE)
    if not isinstance(config := read_json(adapter / _LORA_CONFIG), dict):
        raise InputError(f"{adapter / _LORA_CONFIG}: not PEFT's settings. {CURE}")
    config |= {"base_model_name_or_path": listing.base, "revision": listing.base_revision}
    write_json(folder / _LORA_CONFIG, config)
    write_portable_manifest(folder, manifest, listing.base, listing.base_revision)
    tokenizer = _tokenizer(recipe)
    write_bytes(folder / "README.md", model_card(listing, manifest, recipe, tokenizer, evidence).encode())
    with writing(folder), TemporaryDirectory(dir=folder) as saved:
        write_tokenizer(Path(saved), tokenizer, recipe.input)
        for path in Path(saved).iterdir():
            if path.name in _TOKENIZER_FILES:
                shutil.copyfile(path, folder / path.name)
