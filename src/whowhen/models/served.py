"""The prompts for a merged export behind a server: those that it was trained on. No torch is needed."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from whowhen.data_prep.fitting import Fitter
from whowhen.errors import InputError, gist
from whowhen.files import read_json
from whowhen.models.locate import MANIFEST_FILE, MERGED_NOTES
from whowhen.recipe import check_recipe


def served_fitter(name: str, changes: Mapping[str, Any]) -> Fitter | None:
    """Servers name a model by its folder. None unless `name` is that of an export on this machine."""
    path = Path(name) / MERGED_NOTES / MANIFEST_FILE
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises for a name that is too long for a file)
        return None
    record = read_json(path)
    recipe = check_recipe(record.get("recipe") if isinstance(record, dict) else None, str(path)).model_dump()
    settings = check_recipe({**recipe, "input": {**recipe["input"], **changes}}, str(path)).input
    from transformers import PreTrainedTokenizerFast  # AutoTokenizer imports torch

    try:
        tokenizer = PreTrainedTokenizerFast.from_pretrained(name)
    except Exception as error:  # The tokenizers library raises no narrower class.
        raise InputError(f"{name}: can't load its tokenizer ({gist(error)}). Export it again.") from None
    return Fitter(tokenizer, settings)
