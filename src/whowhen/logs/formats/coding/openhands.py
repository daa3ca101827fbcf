"""OpenHands: lists and folders of events, and the rows of an evaluation's output.jsonl."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from whowhen.logs.formats.coding import openhands_classic
from whowhen.logs.formats.coding.turns import (
    INTERRUPTED,
    answered,
    asked,
    coding_run,
    fitting,
    is_bad_exit,
    marked,
    notice,
    own_keys,
    said,
    text_in,
)
from whowhen.logs.formats.message_formats import Call, Message
from whowhen.logs.formats.producer import Events, Objects, Placed
from whowhen.logs.formats.values import Fields, is_true, items, loose, pick, word
from whowhen.logs.run_fields import Remarks, Run, text_of
from whowhen.logs.system_prompts import layered_instructions

_EVENT_FILE = re.compile(r"(event-\d{5,}-[\w-]+|\d+)\.json")
_SDK_KIND = re.compile(r"[A-Z]\w*(Event|Observation)|Condensation\w*")
_LISTS = ("history", "events", "trajectory", "items")
_BULK = ("kind", "iserror", "screenshotdata", "oldcontent", "newcontent", "metadata")


def _is_sdk(fields: Fields) -> bool:
    return "source" in fields and bool(_SDK_KIND.fullmatch(word(fields, "kind")))


def _is_state(fields: Fields) -> bool:
    return {"agent", "workspace", "maxiterations"} <= fields.keys()


def _fits(fields: Fields) -> bool:
    return _is_sdk(fields) or _is_state(fields) or openhands_classic.fits(fields)


def _thinking(fields: Fields) -> str:
    blocks = (word(loose(block), "thinking") for block in items(fields.get("thinkingblocks")))
    return word(fields, "reasoningcontent") or "\n".join(filter(None, blocks))


def _action(event: Fields) -> Message:
    call = loose(event.get("toolcall"))
    arguments = pick(loose(call.get("function")) or call, "arguments") or event.get("action")
    own = Call(word(event, "toolcallid"), word(event, "toolname") or "tool", text_of(arguments))
    return said(_thinking(event), text_in(event.get("thought")), calls=[own])


def _observation(event: Fields) -> Message:
    own = loose(event.get("observation"))
    content = pick(own, "content", "output", "message")
    if content is None:
        content = {key: item for key, item in own.items() if key not in _BULK} or None
    refusal = word(event, "error", "rejectionreason") or word(own, "error")
    code = own.get("exitcode")  # -1 while it is still running
    failed = bool(refusal) or is_true(own.get("iserror")) or (is_bad_exit(code) and text_of(code) != "-1")
    return answered(word(event, "toolcallid"), word(event, "toolname"), refusal or text_in(content), failed)


def _sdk_turns(event: Fields) -> list[Message]:
    match word(event, "kind"):
        case "MessageEvent":
            message = loose(event.get("llmmessage"))
            text, source = text_in(message.get("content")), word(event, "source")
            return [
                said(_thinking(message), text)
                if source == "agent"
                else (asked if source == "user" else notice)(text)
            ]
        case "ActionEvent":
            return [_action(event)]
        case "ObservationEvent" | "AgentErrorEvent" | "UserRejectObservation":
            return [_observation(event)]
        case "ACPToolCallEvent" if word(event, "status") in ("completed", "failed"):
            call = Call(
                word(event, "toolcallid"),
                word(event, "toolkind") or "tool",
                text_of(pick(event, "rawinput", "title")),
            )
            failed = is_true(event.get("iserror")) or word(event, "status") == "failed"
            return [
                said(calls=[call]),
                answered(call.id, "", text_in(pick(event, "rawoutput", "content")), failed),
            ]
        case "SystemPromptEvent":
            return [notice(text_in(event.get("systemprompt")))]
        case "Condensation":
            return [notice(word(event, "summary"), "summary")]
        case "ConversationErrorEvent":
            return [notice(": ".join(filter(None, (word(event, "code"), word(event, "detail")))), "error")]
        case "InterruptEvent":
            return [asked(INTERRUPTED, "interruption")]
    return []


def _sdk_rules(event: Fields) -> list[str]:
    """The system prompt is a step. The repository's rules and the skills are beside it, or beside a turn."""
    parts = (event.get("dynamiccontext"), *items(event.get("extendedcontent")))
    return [word(loose(part), "text") for part in parts]


def _read(
    entries: Sequence[Placed], place: str, remarks: Remarks, wrapper: Fields | None = None, **facts: Any
) -> list[Run]:
    classic = openhands_classic.ClassicEvents()
    messages: list[Message] = []
    rules: list[str] = []
    started, status = None, ""
    for event, where in fitting(entries, _fits, place, remarks):
        started = started or event.get("timestamp")
        if _is_state(event) or word(event, "key") == "execution_status":
            status = word(event, "executionstatus", "value")
        elif _is_sdk(event):
            messages += marked(_sdk_turns(event), word(event, "id") or where, "agent")
            rules += _sdk_rules(event)
        else:
            messages += classic.turns(event, where)
            rules += openhands_classic.rules(event)
    error = classic.error
    if not error and status == "stuck":
        error = "The agent was stuck in a loop."
    instructions = layered_instructions([("agent", text) for text in rules])
    return coding_run(
        messages, place, wrapper, error=error, instructions=instructions, started=started, **facts
    )


def _events_in(fields: Fields) -> list[Any]:
    """The earliest evaluations kept pairs of an action and its observation."""
    for values in (items(fields.get(key)) for key in _LISTS):
        if values and _fits(loose(next(iter(items(values[0])), values[0]))):
            return [event for value in values for event in items(value) or [value]]
    return []


def _is_row(fields: Fields) -> bool:
    """One whose run never began has no history."""
    return bool(_events_in(fields)) or {"instanceid", "testresult", "history"} <= fields.keys()


def _read_row(value: Any, place: str, remarks: Remarks) -> list[Run]:
    fields = loose(value)
    result, about = loose(fields.get("testresult")), loose(fields.get("metadata"))
    resolved = pick(result | loose(result.get("report")) | loose(fields.get("report")), "resolved")
    model = loose(pick(about, "llmconfig", "llm")).get("model")
    runs = _read(
        [(event, f"{place}, event {index}") for index, event in enumerate(_events_in(fields))],
        place,
        remarks,
        own_keys(value, "instruction"),
        succeeded=None if resolved is None else is_true(resolved),
        meta={"agent_class": about.get("agentclass"), "model": model},
    )
    if not runs:
        remarks.notes.append(f"{place}: has no history, so it was passed over.")
    return runs


def _home(path: Path) -> Path | None:
    if path.name == "base_state.json":
        return path.parent
    return path.parent.parent if path.parent.name == "events" and _EVENT_FILE.fullmatch(path.name) else None


SHAPES = (Events(_fits, _read, _home), Objects(_is_row, _read_row))
