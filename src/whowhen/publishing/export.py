"""Merge a generator's LoRA weights into its base, for servers that take one plain model."""

import logging
import shutil
from pathlib import Path

import torch
from transformers import GenerationConfig, PreTrainedModel

from whowhen.errors import InputError
from whowhen.models.backbone.base_model import add_lora, fingerprint, load_chat_model
from whowhen.models.generator import chat_cutter
from whowhen.models.lora_files import load_lora
from whowhen.models.manifest import MERGED_NOTES, Manifest, read_manifest, stored_recipe
from whowhen.publishing.portable import write_portable_manifest, write_tokenizer
from whowhen.recipe import hardware
from whowhen.recipe.settings import Recipe
from whowhen.runtime.files import new_folder

logger = logging.getLogger(__name__)


def _merged(adapter: Path, manifest: Manifest, recipe: Recipe) -> PreTrainedModel:
    base = load_chat_model(recipe)
    if recipe.hardware.quantization == "nf4":
        # LoRA was fitted to the 4-bit values. Merging into 4 bits would round its changes away again.
        base = base.dequantize()
    lora = add_lora(base, recipe)
    load_lora(adapter, manifest, fingerprint(recipe), lora)
    merged: PreTrainedModel = lora.merge_and_unload()
    return merged


def export_merged(adapter: Path, out: Path, dtype: str) -> None:
    manifest = read_manifest(adapter)
    if manifest.recipe.get("kind") != "generator":
        raise InputError(
            f"{adapter}: a classifier, whose head no chat server can run. Use it with --model, share it "
            "with `whowhen publish`, or train a recipe with `kind: generator`."
        )
    # Merged in fp32 whatever `dtype` is, so that each weight is rounded only once.
    recipe = stored_recipe(adapter, manifest, {"device": "cpu", "dtype": "float32"})
    hardware.start(recipe.hardware)
    with new_folder(out) as scratch:
        cutter = chat_cutter(recipe)
        model = _merged(adapter, manifest, recipe).to(getattr(torch, dtype))
        manifest.base_quantization = "none"
        # The base's sampling and repetition penalty would change the answers.
        ids = {f"{name}_token_id" for name in ("bos", "eos", "pad")}
        model.generation_config = GenerationConfig(
            do_sample=False, **{name: getattr(model.generation_config, name) for name in ids}
        )
        model.save_pretrained(scratch)
        for weights in scratch.glob("*.safetensors"):  # made for their owner alone; a server may be another
            shutil.copymode(scratch / "config.json", weights)
        write_tokenizer(scratch, cutter.tokenizer, cutter.settings)
        notes = scratch / MERGED_NOTES
        notes.mkdir()
        manifest.recipe["input"] = cutter.settings.model_dump()  # as held to the context window
        base = Path(recipe.model)
        write_portable_manifest(
            notes, manifest, base.name if base.is_dir() else str(base), manifest.base_revision
        )
    if dtype == "float32":  # No file in the folder can tell vLLM so.
        logger.info(
            "Under vLLM, pass --dtype float32: its default rounds the export to 16 bits, and answers change."
        )
