"""What `opencode export` and `opencode run --format json` write.

A message is `info` and `parts` in version 1, and has a `type` in 2.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from whowhen.errors import InputError, listed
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
from whowhen.logs.formats.message_formats.message import medium
from whowhen.logs.formats.producer import Events, Objects, Placed, Text
from whowhen.logs.formats.values import Fields, is_true, items, loose, pick, word
from whowhen.logs.run_facts import error_text
from whowhen.logs.run_fields import Remarks, Run, text_of
from whowhen.logs.system_prompts import joined_instructions
from whowhen.runtime.files import values_in

# What the command prints before the JSON, which `2>&1` saves too.
_BANNER = re.compile(r"\s*Exporting session: \w+")
_EVENTS = ("step_start", "step_finish", "text", "reasoning", "tool_use", "error")
_SILENT_PARTS = ("step-start", "step-finish", "snapshot", "patch", "agent", "retry", "compaction")


def _is_message(fields: Fields) -> bool:
    info = loose(fields.get("info"))
    return isinstance(fields.get("parts"), list) and word(info, "role") in ("user", "assistant")


def _is_export(fields: Fields) -> bool:
    is_session = word(loose(fields.get("info")), "id").startswith("ses")
    first = loose(next(iter(items(fields.get("messages"))), None))
    return _is_message(first) or (is_session and {"type", "time"} <= first.keys())


def _error(value: Any) -> Iterator[Message]:
    fields = loose(value)
    if "abort" in word(fields, "name", "type").lower():
        yield notice(INTERRUPTED, "interruption")
    elif "data" in fields:
        cause = (word(fields, "name"), word(loose(fields["data"]), "message"))
        yield notice(": ".join(filter(None, cause)), "error")
    elif text := error_text(value):
        yield notice(text, "error")


def _files(values: Any) -> list[str]:
    return [medium(word(loose(value), "mime")) for value in items(values)]


def _result(call: Call, state: Fields) -> Iterator[Message]:
    """A call that was still running has none."""
    if (status := word(state, "status")) in ("completed", "error"):
        output = text_in(pick(state, "output", "content"))
        lines = (error_text(state.get("error")), output, *_files(state.get("attachments")))
        failed = status == "error" or is_bad_exit(loose(state.get("metadata")).get("exit"))
        yield answered(call.id, call.name, "\n".join(filter(None, lines)), failed)


class _Session:
    def __init__(self) -> None:
        self.unknown: dict[str, None] = {}  # types of message or part
        self.prompts: list[tuple[str, str]] = []

    def _part_text(self, part: Fields) -> str:
        kind = word(part, "type")
        if kind in ("text", "reasoning", "subtask"):
            return "" if is_true(part.get("ignored")) else text_of(pick(part, "text", "prompt"))
        if kind == "file":
            return medium(word(part, "mime"))
        if kind not in _SILENT_PARTS:
            self.unknown[kind] = None
        return ""

    def _request(self, parts: Sequence[Fields]) -> Iterator[Message]:
        """Synthetic parts are the program's, such as the text of a file that the request names."""
        typed = (self._part_text(part) for part in parts if not is_true(part.get("synthetic")))
        yield asked("\n".join(filter(None, typed)))
        yield notice("\n".join(self._part_text(part) for part in parts if is_true(part.get("synthetic"))))

    def _reply(self, parts: Sequence[Fields]) -> Iterator[Message]:
        """In older versions one message holds many calls of the model."""
        reply, results = said(), list[Message]()
        for part in parts:
            kind = word(part, "type")
            if reply.calls and kind == "step-start":
                yield from (reply, *results)
                reply, results = said(), []
            if kind == "tool":
                state, tool = loose(part.get("state")), word(part, "tool", "name") or "tool"
                reply.calls.append(Call(word(part, "callid", "id"), tool, text_of(state.get("input"))))
                results += _result(reply.calls[-1], state)
            else:
                reply.texts.append(self._part_text(part))
        yield from (reply, *results)

    def _turns(self, info: Fields, parts: Sequence[Fields]) -> Iterator[Message]:
        kind = word(info, "role", "type")
        if kind == "user" and "role" in info:
            yield from self._request(parts)
        elif kind == "user":
            yield asked("\n".join([text_of(info.get("text")), *_files(info.get("files"))]))
        elif kind == "assistant" and info.get("summary") is True:
            yield notice("\n".join(filter(None, map(self._part_text, parts))), "summary")
        elif kind == "assistant":
            yield from self._reply(parts)
        elif kind in ("synthetic", "system", "skill"):
            yield notice(text_of(info.get("text")))
        elif kind == "compaction":
            yield notice(text_of(info.get("summary")), "summary")
        elif kind == "shell":
            output = loose(info.get("output")).get("output", info.get("output"))
            yield asked(f"{word(info, 'command')}\n{text_of(output)}", "command")
        elif kind == "idle" and word(info, "outcome") == "interrupted":
            yield notice(INTERRUPTED, "interruption")
        elif kind != "idle" and not kind.endswith("-switched"):
            self.unknown[kind] = None
        yield from _error(info.get("error"))

    def messages(self, values: Sequence[Any]) -> list[Message]:
        messages: list[Message] = []
        for index, fields in enumerate(map(loose, values)):
            info = loose(fields.get("info")) or fields
            agent, system = word(info, "agent", "mode"), info.get("system")
            self.prompts.append((agent or "assistant", "\n".join(map(text_of, items(system) or [system]))))
            parts = [loose(part) for part in items(pick(fields, "parts", "content"))]
            for turn in marked(self._turns(info, parts), str(index), agent):
                # Version 2 states an error again when the session goes idle.
                if word(info, "type") != "idle" or not messages or messages[-1].texts != turn.texts:
                    messages.append(turn)
        return messages


def _read_export(value: Fields, place: str, remarks: Remarks) -> list[Run]:
    fields, session = loose(value), _Session()
    info, messages = loose(fields.get("info")), session.messages(items(fields.get("messages")))
    if any(message.content.startswith("[redacted:") for message in messages[:1]):
        raise InputError(f"{place}: its text was redacted. Export the session again without --sanitize.")
    if session.unknown:
        kinds = listed([repr(kind[:40]) for kind in session.unknown])
        remarks.notes.append(f"{place}: passed over messages or parts of an unknown kind: {kinds}.")
    return coding_run(
        messages,
        place,
        own_keys(value),
        instructions=joined_instructions(session.prompts),
        started=loose(info.get("time")).get("created"),
        meta={"session_id": info.get("id"), "title": info.get("title"), "version": info.get("version")},
    )


def _read_messages(entries: Sequence[Placed], place: str, remarks: Remarks) -> list[Run]:
    """The bare list that its server gives."""
    return _read_export({"messages": [value for value, _ in entries]}, place, remarks)


def _is_event(fields: Fields) -> bool:
    is_own = word(fields, "sessionid").startswith("ses") and bool(fields.keys() & {"part", "error"})
    return is_own and word(fields, "type") in _EVENTS


def _read_events(entries: Sequence[Placed], place: str, remarks: Remarks) -> list[Run]:
    """Each line is a part of a reply, or an error. The request is not printed."""
    sessions: dict[str, dict[str, Fields]] = defaultdict(dict)
    times: dict[str, Any] = {}
    for fields, where in fitting(entries, _is_event, place, remarks):
        session, part = word(fields, "sessionid"), fields.get("part")
        times.setdefault(session, fields.get("timestamp"))
        reply: Fields = {"info": {"role": "assistant", "error": fields.get("error")}, "parts": []}
        reply = sessions[session].setdefault(word(loose(part), "messageid") or where, reply)
        reply["parts"] += [part] if part else []
    exports = (
        {"info": {"id": session, "time": {"created": times[session]}}, "messages": list(replies.values())}
        for session, replies in sessions.items()
    )
    return [run for export in exports for run in _read_export(export, place, remarks)]


def _read_printed(text: str, place: str, remarks: Remarks) -> list[Run]:
    values = (value for _, value in values_in(_BANNER.sub("", text, count=1), place))
    return [
        run for value in values if _is_export(loose(value)) for run in _read_export(value, place, remarks)
    ]


SHAPES = (
    Objects(_is_export, _read_export),
    Events(_is_message, _read_messages),
    Events(_is_event, _read_events),
    Text(lambda head: bool(_BANNER.match(head)), _read_printed),
)
