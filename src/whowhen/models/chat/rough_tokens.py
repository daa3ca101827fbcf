"""Token counts for a remote model, whose tokenizer is not at hand."""

import re
from typing import Any

# Short pieces, so that it errs towards too many tokens.
_PIECE = re.compile(r" ?[A-Za-z]{1,6}| ?[0-9]{1,2}| ?\S|\s{1,4}")
# Words, numbers and runs of marks. Tokenizers split text at least this finely.
_WHOLE = re.compile(r"[^\s\w]?[^\W\d_]+|\d{1,3}|[^\s\w]+")
_MARKERS = ("<|", "<think>", "</think>", "[INST]", "[/INST]", "<start_of_turn>", "<end_of_turn>", "</s>")


def fewest_tokens(text: str) -> int:
    return _WHOLE.subn("", text)[1]


class RoughTokenizer:
    """The part of a transformers tokenizer that `Cutter` uses. Its ids serve only to be counted."""

    chat_template = None

    def get_added_vocab(self) -> dict[str, int]:
        return dict.fromkeys(_MARKERS, 0)

    def __call__(self, text: str, return_offsets_mapping: bool = False, **_: Any) -> dict[str, Any]:
        if not return_offsets_mapping:
            return {"input_ids": [0] * _PIECE.subn("", text)[1]}
        spans = [match.span() for match in _PIECE.finditer(text)]
        return {"input_ids": [0] * len(spans), "offset_mapping": spans}
