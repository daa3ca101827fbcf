"""A merged export as a generator, with the input settings, baselines and known tasks of its adapter."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from safetensors import SafetensorError
from safetensors.torch import load_file

from whowhen.errors import InputError, gist
from whowhen.models.generator import Generator, load_chat
from whowhen.models.head import Head
from whowhen.models.locate import MERGED_NOTES
from whowhen.models.manifest import HEADS_FILE, read_manifest, stored_recipe

if TYPE_CHECKING:
    from peft import PeftModel


def load_merged(folder: Path, hardware: Mapping[str, Any], changes: Mapping[str, Any]) -> Generator:
    notes = folder / MERGED_NOTES
    manifest = read_manifest(notes)
    recipe = stored_recipe(notes, manifest, hardware, changes)
    model, fitter = load_chat(recipe.model_copy(update={"model": str(folder), "revision": None}))
    # Only saving and training need PEFT's wrapper, and an export is only asked.
    generator = Generator(manifest, recipe, cast("PeftModel", model), fitter, Head(0, manifest.speakers))
    try:
        generator.heads().load_state_dict(load_file(notes / HEADS_FILE))
    except (OSError, RuntimeError, SafetensorError) as error:
        raise InputError(f"{notes / HEADS_FILE}: can't be read ({gist(error)}). Export it again.") from None
    return generator
