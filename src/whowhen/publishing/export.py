"""Merge a generator's LoRA weights into its base, for servers that take one plain model."""

import logging
import shutil
from pathlib import Path

from transformers import GenerationConfig

from whowhen.errors import InputError
from whowhen.models.generator import load_generator
from whowhen.models.manifest import MERGED_NOTES, read_manifest
from whowhen.publishing.portable import write_portable_manifest, write_tokenizer
from whowhen.runtime.files import new_folder

logger = logging.getLogger(__name__)


def export_merged(adapter: Path, out: Path) -> None:
    if read_manifest(adapter).recipe.get("kind") != "generator":
        raise InputError(
            f"{adapter}: a classifier, whose head no chat server can run. Use it with --model, share it "
            "with `whowhen publish`, or train a recipe with `kind: generator`."
        )
    with new_folder(out) as scratch:
        # In bf16, LoRA's small changes to the weights would be rounded away.
        generator = load_generator(adapter, {"device": "cpu", "dtype": "float32", "quantization": "none"})
        model, manifest = generator.model.merge_and_unload(), generator.manifest
        if manifest.base_quantization != "none":
            logger.warning("%s: was trained on a 4-bit base, so the export's answers can differ.", adapter)
            manifest.base_quantization = "none"
        # The base's sampling and repetition penalty would change the answers.
        ids = {f"{name}_token_id" for name in ("bos", "eos", "pad")}
        model.generation_config = GenerationConfig(
            do_sample=False, **{name: getattr(model.generation_config, name) for name in ids}
        )
        model.save_pretrained(scratch)
        for weights in scratch.glob("*.safetensors"):  # made for their owner alone; a server may be another
            shutil.copymode(scratch / "config.json", weights)
        write_tokenizer(scratch, generator.cutter.tokenizer, generator.cutter.settings)
        notes = scratch / MERGED_NOTES
        notes.mkdir()
        manifest.recipe["input"] = generator.cutter.settings.model_dump()  # as held to the context window
        base = Path(generator.recipe.model)
        write_portable_manifest(
            notes, manifest, base.name if base.is_dir() else str(base), manifest.base_revision
        )
    # No file in the folder can tell it so.
    logger.info(
        "Under vLLM, pass --dtype float32: its default rounds the export to 16 bits, and answers change."
    )
