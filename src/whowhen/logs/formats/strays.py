"""Entries that are not of their file's kind: a header, a line of metrics, an unknown event."""

from collections.abc import Sequence
from typing import Any

from whowhen.errors import InputError
from whowhen.logs.formats.message_formats import SPEAKER_KEYS, format_of, openai_responses
from whowhen.logs.formats.refusals import CONVERT, TYPE_KEYS, types_in
from whowhen.logs.formats.values import Fields, leaves, loose, word
from whowhen.logs.run_fields import Remarks

_OTHER_ITEMS = ("mcp_", "compaction", "item_reference")  # of the Responses API


def note_strays(strays: Sequence[tuple[Any, str]], what: str, remarks: Remarks) -> None:
    types = types_in([loose(value) for value, _ in strays])
    note = f"{strays[0][1]}: no {what}, so it was passed over"
    if len(strays) > 1:
        note += f", as were {len(strays) - 1} more"
    if types:
        note += f" (types: {types})"
    remarks.notes.append(f"{note}.")


def _words(entries: Sequence[Fields]) -> int:
    return sum(
        min(leaf.count(" "), 100) for _, leaf in leaves(list(entries), len(entries)) if isinstance(leaf, str)
    )


def strays_among(values: Sequence[Any], place: str, remarks: Remarks, lines: Sequence[str]) -> set[int]:
    """Find the entries that are no messages. A damaged message stays, or the steps would be renumbered."""
    odd = {index: fields for index, fields in enumerate(map(loose, values)) if not format_of(fields)}
    if len(odd) in (0, len(values)):
        return set()
    messages = [loose(value) for index, value in enumerate(values) if index not in odd]
    usual = {key for fields in messages for key in fields}
    speakers = usual & {*SPEAKER_KEYS, "name", "source"} | {"role"}
    # The Responses API keeps gaining kinds of item, which keep their place.
    has_items = any(map(openai_responses.fits, messages))

    def is_stray(fields: Fields) -> bool:
        if kind := word(fields, *TYPE_KEYS).lower():
            is_item = "type" in fields and (has_items or kind.startswith(_OTHER_ITEMS))
            return not (is_item and "content" not in fields) and kind != "message" and "role" not in fields
        return bool(lines) and not fields.keys() & speakers and not (fields and fields.keys() <= usual)

    strays = [index for index, fields in odd.items() if is_stray(fields)]
    unknown = [odd[index] for index in strays]
    if len(strays) > len(messages) and _words(unknown) > _words(messages):
        types = f", with the types {types}" if (types := types_in(unknown)) else ""
        raise InputError(
            f"{place}: only {len(messages)} of its {len(values)} entries are messages. "
            f"This looks like an event stream of an unknown kind{types}. {CONVERT}"
        )
    if strays:
        places = [(values[index], lines[index] if lines else f"{place}, item {index}") for index in strays]
        note_strays(places, "message", remarks)
    return set(strays)
