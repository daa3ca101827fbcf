"""Signs that a tracer's export lacks some spans, or some of their text."""

from typing import Any

from whowhen.logs.formats.spans.otlp import attributes_of
from whowhen.logs.formats.values import Fields, loose, word

_TEMPO_BYTES = 2048  # its default max_attribute_bytes

NEXT_PAGES = "Fetch the next pages, with its cursor or page number, and save them in the same file or folder."
PARTIAL = (
    "Tempo marks it PARTIAL, so steps may be missing. Raise Tempo's max_bytes_per_trace, and run the "
    "agents again."
)
CUT_BY_TEMPO = (
    f"its longest texts have exactly {_TEMPO_BYTES:,} bytes, where Tempo cuts them. Raise Tempo's "
    "max_attribute_bytes, and run the agents again."
)


def has_next_page(wrapper: Any) -> bool:
    """Whether this is an API's page that is not the last: from Langfuse, Phoenix or LangSmith."""
    fields = wrapper if isinstance(wrapper, dict) else {}
    meta = loose(fields.get("meta"))
    page, pages = meta.get("page"), meta.get("totalpages")
    if isinstance(page, int) and isinstance(pages, int):
        return page < pages
    return bool(meta.get("cursor") or fields.get("next_cursor") or loose(fields.get("cursors")).get("next"))


def is_partial(wrapper: Any) -> bool:
    fields = loose(wrapper)
    return "trace" in fields and word(fields, "status").upper() == "PARTIAL"


def is_cut_by_tempo(spans: list[Fields]) -> bool:
    """Whether the longest text has exactly the bytes that Tempo keeps."""
    longest = ""
    for span in spans:
        for text in attributes_of(span).values():
            if isinstance(text, str) and len(text) > _TEMPO_BYTES:
                return False
            if isinstance(text, str) and 4 * len(text) >= _TEMPO_BYTES - 3:
                longest = max(longest, text, key=_size)
    return _size(longest) == _TEMPO_BYTES


def _size(text: str) -> int:
    """Count bytes. A cut inside a character leaves a replacement character for each of its bytes."""
    whole = text.rstrip("\ufffd")
    return len(whole.encode(errors="replace")) + len(text) - len(whole)
