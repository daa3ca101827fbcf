"""Pydantic AI's requests and responses, which have no role."""

from whowhen.logs.formats.message_formats.message import Message, joined
from whowhen.logs.formats.message_formats.parts import add_content
from whowhen.logs.formats.values import Fields, items, loose, word


def fits(fields: Fields) -> bool:
    return word(fields, "kind").lower() in ("request", "response") and isinstance(fields.get("parts"), list)


def pydantic_ai(fields: Fields) -> Message:
    parts = items(fields.get("parts"))
    if word(fields, "kind").lower() == "response":
        add_content(reply := Message("assistant"), parts)
        return reply
    turns = []
    for part in parts:
        turn = Message("system" if word(loose(part), "partkind") == "system-prompt" else "user")
        add_content(turn, [part])
        turns.append(Message("tool", results=turn.results) if turn.results else turn)
    request = joined("user", turns)
    request.instructions = word(fields, "instructions")
    return request
