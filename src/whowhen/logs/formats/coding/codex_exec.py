"""What `codex exec --json` prints."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from whowhen.logs.formats.coding.codex import api_error
from whowhen.logs.formats.coding.codex_items import command_result
from whowhen.logs.formats.coding.turns import asked, coding_run, fitting, marked, notice, said, text_in
from whowhen.logs.formats.message_formats import Call, Message
from whowhen.logs.formats.producer import Events, Placed
from whowhen.logs.formats.values import Fields, items, loose, pick, word
from whowhen.logs.run_facts import error_text
from whowhen.logs.run_fields import Remarks, Run, text_of

_EVENTS = ("thread.started", "session.created", "turn.started", "turn.completed", "turn.failed")
# Before items, there was a `msg` for each event, and a call's began and ended in two of them.
_EARLY_TYPES = {
    "agent_reasoning": "reasoning",
    "exec_command": "command_execution",
    "patch_apply": "file_change",
}
_KINDS = ("agent_message", "assistant_message", "plan", "reasoning")
_EARLY_CALLS = ("exec_command", "patch_apply", "mcp_tool_call", "web_search")


def _fits(fields: Fields) -> bool:
    kind = word(fields, "type")
    early = "id" in fields and bool(word(loose(fields.get("msg")), "type"))
    return early or kind in _EVENTS or (kind.startswith("item.") and bool(fields.keys() & {"item", "delta"}))


def _belongs(fields: Fields) -> bool:
    return _fits(fields) or word(fields, "type") == "error" or bool(fields.keys() & {"prompt", "sandbox"})


def _use(item: Fields, kind: str) -> tuple[str, str, str]:
    """The tool, its arguments and its output."""
    if kind == "command_execution":
        command = " ".join(map(text_of, items(item.get("command")))) or text_of(item.get("command"))
        streams = text_of(item.get("stdout")) + text_of(item.get("stderr"))
        return "shell", command, text_of(item.get("aggregatedoutput")) or streams
    if kind == "file_change":
        return "apply_patch", text_of(item.get("changes")), word(item, "stderr", "stdout", "status")
    if kind == "mcp_tool_call":
        call, result = loose(item.get("invocation")) or item, loose(item.get("result"))
        result = loose(result.get("ok")) or result
        output = error_text(item.get("error") or result.get("err"))
        output = output or text_in(result.get("content") or result.get("structuredcontent"))
        return word(call, "tool") or kind, text_of(call.get("arguments")), output
    if kind == "collab_tool_call":
        return word(item, "tool") or kind, text_of(item.get("prompt")), text_of(item.get("agentsstates"))
    rest = {key: value for key, value in item.items() if key not in ("id", "type", "itemtype", "status")}
    return kind or "tool", text_of(pick(item, "query", "items") or rest), ""


def _turns(item: Fields, call_id: str) -> list[Message]:
    kind = word(item, "type", "itemtype")
    if kind in _KINDS:
        return [said(text_of(pick(item, "text", "message")), note="thought" if kind == "reasoning" else "")]
    if kind == "error":  # a warning, after which the work goes on
        return [notice(word(item, "message"))]
    tool, arguments, output = _use(item, kind)
    turns = [said(calls=[Call(call_id, tool, arguments)])]
    status = word(item, "status")
    if status != "in_progress" and (output or status):
        failed = status in ("failed", "declined") or item.get("success") is False
        turns.append(command_result(call_id, tool, output, item.get("exitcode"), failed))
    return turns


@dataclass
class _Stream:
    # By turn and id, in the order of their start. An item that never completes stays as it began.
    items: dict[object, tuple[Fields | Message, str]] = field(default_factory=dict)
    turn: int = 0

    def _put(self, key: object, item: Fields | Message, where: str) -> None:
        self.items[self.turn, key] = item, where

    def _early(self, event: Fields, where: str) -> None:
        kind = word(event, "type")
        stem, _, end = kind.rpartition("_")
        if kind in ("agent_message", "agent_reasoning"):
            self._put(where, event | {"type": _EARLY_TYPES.get(kind, kind)}, where)
        elif stem in _EARLY_CALLS and end in ("begin", "end"):
            key = word(event, "callid")
            begun = loose(self.items.get((self.turn, key), ({}, ""))[0])
            status = "in_progress" if end == "begin" else "completed"
            self._put(key, begun | event | {"type": _EARLY_TYPES.get(stem, stem), "status": status}, where)
        elif kind == "error":
            self._put(where, notice(api_error(event.get("message")), "error"), where)

    def add(self, fields: Fields, where: str) -> None:
        kind, item = word(fields, "type"), loose(fields.get("item"))
        self.turn += kind == "turn.started"
        if item:
            self._put(word(item, "id") or where, item, where)
        elif kind in ("error", "turn.failed"):  # each retry is an error too, so a turn keeps its last
            self.items.pop((self.turn, None), None)
            self._put(None, notice(api_error(pick(fields, "error", "message")), "error"), where)
        elif kind == "turn.completed":
            self.items.pop((self.turn, None), None)
        elif "prompt" in fields:
            self._put(where, asked(text_of(fields["prompt"])), where)
        else:
            self._early(loose(fields.get("msg")), where)

    def messages(self) -> list[Message]:
        return [
            message
            for item, where in self.items.values()
            for message in marked([item] if isinstance(item, Message) else _turns(item, where), where)
        ]


def _read(entries: Sequence[Placed], place: str, remarks: Remarks) -> list[Run]:
    streams: dict[str, _Stream] = {}
    current = streams[""] = _Stream()
    for fields, where in fitting(entries, _belongs, place, remarks):
        if word(fields, "type") in _EVENTS[:2]:
            current = streams.setdefault(word(fields, "threadid", "sessionid"), _Stream())
        current.add(fields, where)
    said_in = {name: messages for name, stream in streams.items() if (messages := stream.messages())}
    return [
        run
        for name, messages in said_in.items()
        for run in coding_run(
            messages,
            place if len(said_in) == 1 else f"{place}, thread {name[:40]}",
            meta={"session_id": name or None},
        )
    ]


SHAPES = (Events(_fits, _read),)
