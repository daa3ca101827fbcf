"""The prompts for a merged export behind a server: those that it was trained on. No torch is needed."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from whowhen.models.adapters.model_names import MANIFEST_FILE, MERGED_NOTES
from whowhen.models.budget import Cutter
from whowhen.recipe.settings import check_recipe
from whowhen.recipe.stored import restore_recipe
from whowhen.runtime.files import read_json


def served_cutter(name: str, changes: Mapping[str, Any]) -> Cutter | None:
    """Servers name a model by its folder. None unless `name` is that of an export on this machine."""
    path = Path(name) / MERGED_NOTES / MANIFEST_FILE
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises for a name that is too long for a file)
        return None
    record = read_json(path)
    record = record if isinstance(record, dict) else {}
    recipe = restore_recipe(record.get("recipe"), record.get("format_version"), path).model_dump()
    settings = check_recipe({**recipe, "input": {**recipe["input"], **changes}}, str(path), stored=True).input
    from transformers import PreTrainedTokenizerFast  # AutoTokenizer imports torch

    from whowhen.models.backbone.load_faults import reading_model

    with reading_model(name, "its tokenizer", "Export it again."):
        tokenizer = PreTrainedTokenizerFast.from_pretrained(name)
    return Cutter(tokenizer, settings)
