"""Gemini CLI's chat files and checkpoints."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from whowhen.logs.formats.coding.prompts import context_of, rules_in, typed
from whowhen.logs.formats.coding.threads import Thread, instructions_of, woven
from whowhen.logs.formats.coding.turns import (
    OPENING_VOTES,
    REWOUND,
    answered,
    asked,
    coding_run,
    fitting,
    notice,
    said,
)
from whowhen.logs.formats.message_formats import Call, Message, Result, chat
from whowhen.logs.formats.producer import Events, Objects, Placed
from whowhen.logs.formats.values import Fields, items, loose, pick, word
from whowhen.logs.run_fields import Remarks, Run, text_of
from whowhen.records import ERROR_MARK

_SETUP = re.compile(
    r"\s*(<session_context>\s*)?(This is the (Gemini CLI|Qwen Code)\. We are|Okay, just) setting up"
)
_PLEASANTRIES = ("Got it. Thanks for the context!", "Got it. Thanks for the additional context!")
_BAD_EXIT = re.compile(r"^Exit Code: -?[1-9]", re.MULTILINE)
_TYPES = ("user", "gemini", "info", "warning", "error")
_EDITS = {"$set", "$rewindto", "$patch"}


def _parts(content: Any, role: str = "user") -> Message:
    listed = content if isinstance(content, list) else [content] if content else []
    return chat({"role": role, "parts": listed})


def _parts_of(value: Any) -> Message:
    """The library takes a whole message, a list of parts, one part or a string."""
    return _parts(loose(value).get("parts") or value)


def _result(result: Result, failed: bool = False) -> Message:
    """A command that fails is still a `success` of the shell tool."""
    text = result.text.removeprefix(f"{ERROR_MARK} ")
    failed |= text != result.text or (result.name == "run_shell_command" and bool(_BAD_EXIT.search(text)))
    if text.startswith("<untrusted_context>\n"):
        text = text.removeprefix("<untrusted_context>\n").removesuffix("\n</untrusted_context>")
    return answered(result.id, result.name, text, failed)


def _own_result(use: Fields, call: Call) -> Iterator[Message]:
    given, failed = _parts(use.get("result")), word(use, "status") in ("error", "cancelled")
    text = given.content or word(use, "resultdisplay") or word(use, "status") * failed
    if text or word(use, "status") == "success":
        yield _result(Result(call.id, call.name, text), failed)


def _prompt(text: str) -> Message:
    if text.startswith("<state_snapshot>"):
        return notice(text, "summary")
    if text.startswith("System: "):
        return notice(text)
    return asked("" if _SETUP.match(text) else text)


def _without_copies(records: dict[str, Fields]) -> Iterator[tuple[str, Fields]]:
    """Compressing writes the turns that it keeps again, under new ids, and their replies name no model."""
    seen: set[str] = set()
    replied = copying = False
    for key, record in records.items():
        text, is_reply = _parts(record.get("content")).content.strip(), word(record, "type") == "gemini"
        if "model" in record:
            replied, copying = True, False
        elif replied and (text in _PLEASANTRIES or _SETUP.match(text)):
            copying = True
        if not (copying and (is_reply or text in seen)):
            yield key, record
        seen.add(text)


class _Chat:
    """A message is written again whenever it changes. What is later cut from the history still happened."""

    def __init__(self, header: Fields) -> None:
        self.header = header
        self.records: dict[str, Fields] = {}
        self.spawned: dict[str, str] = {}  # an agent's id, and the id of the call
        self._rules: list[str] = []
        self._after_rewind: set[str] = set()
        self._rewound = False
        self._answered: set[str] = set()

    def add(self, fields: Fields, where: str) -> None:
        self._rewound |= "$rewindto" in fields
        for index, value in enumerate(items((loose(fields.get("$set")) or fields).get("messages"))):
            own = loose(value)
            self.records.setdefault(word(own, "id") or str(index), own)
        if word(fields, "type", "role"):
            key = word(fields, "id") or where
            if self._rewound and key not in self.records and word(fields, "type") == "user":
                self._after_rewind.add(key)
                self._rewound = False
            self.records[key] = fields

    def _reply(self, record: Fields) -> Iterator[Message]:
        thoughts = (loose(own) for own in items(record.get("thoughts")))
        lines = (
            ": ".join(filter(None, (word(own, "subject"), word(own, "description")))) for own in thoughts
        )
        yield said(*lines, note="thought")
        message = _parts(pick(record, "content", "parts"), "model")
        uses = [loose(use) for use in items(record.get("toolcalls"))]
        calls = [Call(word(use, "id"), word(use, "name") or "tool", text_of(use.get("args"))) for use in uses]
        if message.content.strip() not in _PLEASANTRIES:
            yield said(*message.texts, calls=calls or message.calls)
        for use, call in zip(uses, calls, strict=True):
            self.spawned[word(use, "agentid")] = call.id
            for result in _own_result(use, call):
                self._answered.add(call.id)
                yield result

    def _turns(self, key: str, record: Fields) -> Iterator[Message]:
        kind = word(record, "type", "role").lower()
        if kind in ("gemini", "model", "assistant") or record.get("toolcalls"):
            yield from self._reply(record)
            return
        message = _parts(pick(record, "content", "parts"))
        if kind == "user":
            # Later releases write each result a second time, as the user's message.
            yield from (_result(own) for own in message.results if not own.id or own.id not in self._answered)
            for text in message.texts:
                self._rules += rules_in(text if _SETUP.match(text) else context_of(text))
            prompt = _prompt("\n".join(filter(None, map(typed, message.texts))))
            if key in self._after_rewind and prompt.role == "user":
                prompt.note = REWOUND
            yield prompt
        elif kind == "error":
            yield notice(message.content, "error")
        elif message.content.startswith("Request cancelled"):
            yield asked(message.content, "interruption")
        elif kind not in _TYPES:
            yield notice(message.content, kind)

    def thread(self) -> Thread:
        thread = Thread()
        for key, record in _without_copies(self.records):
            # Without times: a result has that of its call, which is before a sub-agent's work.
            thread.add(list(self._turns(key, record)), key)
        thread.rules, thread.built_in = self._rules, [_parts_of(self.header.get("systeminstruction")).content]
        return thread


def _runs(chats: Sequence[_Chat], place: str) -> list[Run]:
    threads = {own: own.thread() for own in chats}
    spawned = {agent: (own, call) for own in chats for agent, call in own.spawned.items() if agent}
    subs: dict[_Chat, list[Thread]] = {}
    for own in sorted(chats, key=lambda own: word(own.header, "kind") == "subagent"):
        if word(own.header, "kind") == "subagent" and subs:
            parent, threads[own].call_id = spawned.get(word(own.header, "sessionid"), (own, ""))
            subs.get(parent, next(iter(subs.values()))).append(threads[own])
        else:
            subs[own] = []
    runs = []
    for own, inner in subs.items():
        session = word(own.header, "sessionid")
        model = next(filter(None, (word(record, "model") for record in own.records.values())), None)
        runs += coding_run(
            woven(threads[own], inner),
            place if len(subs) == 1 else f"{place}, session {session[:40]}",
            instructions=instructions_of([threads[own], *inner]),
            started=own.header.get("starttime"),
            meta={"session_id": session or None, "model": model},
        )
    return runs


def _fits(fields: Fields) -> bool:
    """A whole chat is an object of its own, and so no line."""
    is_header = {"sessionid", "projecthash"} <= fields.keys() and "messages" not in fields
    return is_header or bool(fields.keys() & _EDITS) or word(fields, "type") == "gemini"


def _votes(fields: Fields) -> int:
    return (
        OPENING_VOTES if ("projecthash" in fields and _fits(fields)) or _is_setup(fields) else _fits(fields)
    )


def _is_setup(fields: Fields) -> bool:
    parts = items(fields.get("parts"))[:1]
    return any(_SETUP.match(word(loose(part), "text")) for part in parts)


def _belongs(fields: Fields) -> bool:
    return _fits(fields) or "projecthash" in fields or bool(word(fields, "type", "role"))


def _read(entries: Sequence[Placed], place: str, remarks: Remarks) -> list[Run]:
    chats: dict[str, _Chat] = {}
    current = None
    for fields, where in fitting(entries, _belongs, place, remarks):
        if current is None or "projecthash" in fields:
            current = chats.setdefault(word(fields, "sessionid"), _Chat(fields))
        current.add(fields, where)
    return _runs(list(chats.values()), place)


def _history(fields: Fields) -> list[Any]:
    messages = items(fields.get("messages"))
    if "projecthash" in fields or any(word(loose(own), "type") == "gemini" for own in messages[:10]):
        return messages
    history = items(pick(fields, "clienthistory", "history"))
    return history if history and _is_setup(loose(history[0])) else []


def _read_whole(value: Any, place: str, remarks: Remarks) -> list[Run]:
    whole = _Chat(fields := loose(value))
    whole.add({"messages": _history(fields)}, "")
    return _runs([whole], place)


def _reported(fields: Fields) -> list[Any]:
    """Return the history in a gemini-client-error-*.json."""
    context = fields.get("context")
    history = items(pick(loose(context), "requestcontents", "originalrequestcontents") or context)
    is_report = "error" in fields and history and {"role", "parts"} <= loose(history[0]).keys()
    return history if is_report else []


def _read_report(value: Any, place: str, remarks: Remarks) -> list[Run]:
    """The request that failed comes last, and may be bare parts or a string."""
    fields = loose(value)
    whole = _Chat(loose(loose(fields["context"]).get("requestconfig")))
    history = [own if "role" in loose(own) else {"role": "user", "parts": own} for own in _reported(fields)]
    whole.add({"messages": history}, "")
    return [replace(run, wrapper=value) for run in _runs([whole], place)]


def _home(path: Path) -> Path | None:
    """Sub-agents are in chats/SESSION/, and the session's file has the start of that id in its name."""
    folder = path.parent
    if folder.parent.name != "chats" or not re.fullmatch(r"[0-9a-f]{8}-[0-9a-f-]+", folder.name):
        return None
    return min(folder.parent.glob(f"session-*-{folder.name[:8]}.jsonl"), default=None)


def _nearby(path: Path) -> list[tuple[Path, str]]:
    return [(path.parent, "*/*.jsonl")] if path.parent.name == "chats" else []


SHAPES = (
    Events(_votes, _read, _home, _nearby),
    Objects(lambda own: bool(_history(own)), _read_whole),
    Objects(lambda own: bool(_reported(own)), _read_report),
)
