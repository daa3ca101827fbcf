"""What `gemini --output-format stream-json` prints."""

from collections.abc import Sequence
from itertools import groupby

from whowhen.logs.formats.coding.turns import answered, asked, coding_run, fitting, marked, notice, said
from whowhen.logs.formats.message_formats import Call, Message
from whowhen.logs.formats.producer import Events, Placed
from whowhen.logs.formats.values import Fields, is_true, word
from whowhen.logs.run_facts import error_text
from whowhen.logs.run_fields import Remarks, Run, text_of

Line = tuple[Fields, str]

_KEYS = {
    "init": {"sessionid", "model"},
    "message": {"role", "delta"},
    "tool_use": {"toolname", "toolid"},
    "tool_result": {"toolid", "status"},
    "error": {"severity", "message"},
    "result": {"status", "stats"},
}


def _fits(fields: Fields) -> bool:
    keys = _KEYS.get(word(fields, "type"))
    return keys is not None and keys <= fields.keys()


def _turn(fields: Fields) -> Message:
    call_id, kind = word(fields, "toolid"), word(fields, "type")
    if kind == "tool_use":
        return said(
            calls=[Call(call_id, word(fields, "toolname") or "tool", text_of(fields.get("parameters")))]
        )
    if kind == "tool_result":
        text = error_text(fields.get("error")) or text_of(fields.get("output"))
        return answered(call_id, "", text, word(fields, "status") == "error")
    if kind == "error":
        return notice(word(fields, "message"), "error" if word(fields, "severity") == "error" else "")
    return (asked if word(fields, "role") == "user" else said)(text_of(fields.get("content")))


def _run(lines: Sequence[Line], place: str) -> list[Run]:
    messages: list[Message] = []
    for is_delta, group in groupby(lines, lambda line: is_true(line[0].get("delta"))):
        own = list(group)
        if is_delta:
            own = [
                (own[0][0] | {"content": "".join(text_of(part.get("content")) for part, _ in own)}, own[0][1])
            ]
        for fields, where in own:
            for turn in marked([_turn(fields)], where):
                if turn.calls and messages and messages[-1].role == "assistant":
                    messages[-1].calls += turn.calls
                else:
                    messages.append(turn)
    first, last = lines[0][0], lines[-1][0]
    failed = word(last, "type") == "result" and word(last, "status") == "error"
    return coding_run(
        messages,
        place,
        error=(error_text(last.get("error")) or "error") if failed else "",
        started=first.get("timestamp"),
        meta={"session_id": first.get("sessionid"), "model": first.get("model")},
    )


def _read(entries: Sequence[Placed], place: str, remarks: Remarks) -> list[Run]:
    runs: list[list[Line]] = []
    for line in fitting(entries, lambda fields: word(fields, "type") in _KEYS, place, remarks):
        if not runs or word(line[0], "type") == "init":
            runs.append([])
        runs[-1].append(line)
    return [run for own in runs for run in _run(own, place if len(runs) == 1 else f"{place}, {own[0][1]}")]


SHAPES = (Events(_fits, _read),)
