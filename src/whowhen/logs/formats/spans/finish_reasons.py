"""Why a model's reply ended, where that was not the model's own choice."""

from collections.abc import Iterable
from typing import Any

from whowhen.logs.formats.values import Fields, decoded, leaves, loose_key

_NOTES = {
    **dict.fromkeys(("length", "maxtokens", "maxoutputtokens"), "cut off at the token limit"),
    **dict.fromkeys(
        ("contentfilter", "contentfiltered", "guardrailintervened", "safety", "prohibitedcontent"),
        "stopped by a content filter",
    ),
    "malformedfunctioncall": "stopped at a malformed call",
    "error": "stopped by an error",
}
_KEYS = {"finishreason", "finishreasons", "stopreason", "incompletedetails"}
_WRITTEN_BY_THE_MODEL = {"content", "parts", "toolcalls"}
_ATTRIBUTES = ("gen_ai.response.finish_reason", "llm.finish_reason", "ai.response.finishReason")


def _note(reasons: Iterable[Any]) -> str:
    words = (loose_key(own).replace("-", "").rpartition(".")[2] for own in reasons if isinstance(own, str))
    return next((_NOTES[own] for own in words if own in _NOTES), "")


def finish_in_reply(payload: Any) -> str:
    """Return a note for the reply's step, or "" if the reply ended as it should."""
    paths = ((set(map(loose_key, path)), leaf) for path, leaf in leaves(decoded(payload), 5))
    return _note(leaf for keys, leaf in paths if keys & _KEYS and not keys & _WRITTEN_BY_THE_MODEL)


def finish_in_attributes(flat: Fields) -> str:
    """Return that note from a span's attributes. Jaeger and Zipkin write a list of reasons as JSON text."""
    stated = [decoded(value) for key, value in flat.items() if key.startswith(_ATTRIBUTES)]
    return _note(leaf for _, leaf in leaves(stated))
