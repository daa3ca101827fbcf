"""Codex CLI's rollouts."""

import re
from collections.abc import Iterable, Sequence
from itertools import dropwhile
from pathlib import Path
from typing import Any

from whowhen.logs.formats.coding.codex_items import item_turns
from whowhen.logs.formats.coding.prompts import context_of, rules_in
from whowhen.logs.formats.coding.threads import Thread, instructions_of, opening, woven
from whowhen.logs.formats.coding.turns import (
    INTERRUPTED,
    OPENING_VOTES,
    REWOUND,
    asked,
    coding_run,
    fitting,
    notice,
    text_in,
)
from whowhen.logs.formats.producer import Events, Objects, Placed
from whowhen.logs.formats.values import Fields, decoded, is_true, items, loose, word
from whowhen.logs.run_facts import error_text
from whowhen.logs.run_fields import Remarks, Run

_LINES = ("session_meta", "response_item", "event_msg", "turn_context", "compacted", "world_state")
_PARENT = re.compile(r'"parent_thread_id":\s*"([\w-]+)"')


def api_error(value: Any) -> str:
    """Codex passes on a server's reply as JSON within its own message."""
    text = error_text(value)
    return error_text(loose(decoded(text)).get("error")) or text


class _Rollout:
    def __init__(self, header: Fields) -> None:
        spawn = loose(loose(loose(header.get("source")).get("subagent")).get("threadspawn")) | header
        self.header, self.parent = header, word(spawn, "parentthreadid")
        self.thread = Thread(word(spawn, "agentrole", "agentnickname"))
        self.thread.rules.append(word(header, "instructions"))
        base = word(loose(header.get("baseinstructions")), "text") or word(header, "baseinstructions")
        self.thread.built_in.append(base)
        self.model = ""
        self.spawned: dict[str, str] = {}  # an agent's id, and the id of the call
        self._failed: set[str] = set()
        self._rewound = False

    def _event(self, event: Fields, source: str, time: str) -> None:
        """Most events repeat an item. These say what no item does."""
        kind, about = word(event, "type"), loose(event.get("item")) or event
        result = loose(about.get("result"))
        is_refused = "err" in result or is_true(loose(result.get("ok")).get("iserror"))
        if word(about, "status") in ("failed", "declined") or is_refused or about.get("success") is False:
            self._failed.add(word(about, "callid", "id"))
        self._rewound |= kind == "thread_rolled_back"
        if kind == "turn_aborted" and word(event, "reason") in ("", "interrupted"):
            self.thread.add([asked(INTERRUPTED, "interruption")], source, time)
        elif kind in ("error", "task_complete", "turn_complete"):
            error = api_error(event.get("message" if kind == "error" else "error"))
            if error not in (own.content for own in self.thread.messages[-1:]):
                self.thread.add([notice(error, "error")], source, time)

    def _keep_instructions(self, item: Fields) -> None:
        """Codex puts a tag around each of its own developer messages, and none around the user's."""
        role, content = word(item, "role"), item.get("content")
        for text in (text_in([part]) for part in items(content) or [content] if part):
            if role == "user":
                self.thread.rules += rules_in(context_of(text))
            elif role == "system" or (role == "developer" and text.lstrip().startswith("<")):
                self.thread.built_in.append(text)
            elif role == "developer":
                self.thread.rules.append(text)

    def _item(self, item: Fields, source: str, time: str) -> None:
        self._keep_instructions(item)
        call_id = word(item, "callid")
        turns = item_turns(item, bool(call_id) and call_id in self._failed)
        for turn in turns:
            if self._rewound and turn.role == "user" and turn.content and not turn.note:
                turn.note, self._rewound = REWOUND, False
        if agent := word(loose(decoded(item.get("output"))), "agentid"):
            self.spawned.setdefault(agent, call_id)
        self.thread.add(turns, source, time)

    def add(self, fields: Fields, where: str) -> None:
        kind, payload, time = word(fields, "type"), loose(fields.get("payload")), word(fields, "timestamp")
        source = f"{word(self.header, 'id')}, {where}" if self.parent else where
        if kind == "event_msg":
            self._event(payload, source, time)
        elif kind == "compacted":
            self.thread.add([notice(word(payload, "message"), "summary")], source, time)
        elif kind == "world_state" and not any(self.thread.rules):
            self.thread.rules.append(word(loose(loose(payload.get("state")).get("agentsmd")), "text"))
        elif kind == "turn_context":
            self.model = self.model or word(payload, "model")
            self.thread.rules += [word(payload, "userinstructions"), word(payload, "developerinstructions")]
        elif kind == "response_item" or ("payload" not in fields and _is_item(fields)):
            self._item(payload or fields, source, time)

    def leave_out_copy_of(self, parent: "_Rollout") -> None:
        """A forked agent's file begins with its parent's history."""
        thread, known = self.thread, {own.content for own in parent.thread.messages}
        thread.messages = list(dropwhile(lambda own: own.content in known, thread.messages))
        thread.times = thread.times[len(thread.times) - len(thread.messages) :]

    def run(self, subs: Sequence[Thread], place: str) -> list[Run]:
        header = self.header
        meta = {
            **{"session_id": header.get("id"), "version": header.get("cliversion"), "cwd": header.get("cwd")},
            **{"git_branch": loose(header.get("git")).get("branch"), "model": self.model or None},
        }
        messages = woven(self.thread, subs)
        instructions = instructions_of([self.thread, *subs])
        return coding_run(
            messages, place, instructions=instructions, started=header.get("timestamp"), meta=meta
        )


def _fits(fields: Fields) -> bool:
    return word(fields, "type") in _LINES and isinstance(fields.get("payload"), dict)


def _is_item(fields: Fields) -> bool:
    return bool(word(fields, "type", "role"))


def _is_header(fields: Fields) -> bool:
    return {"id", "timestamp"} <= fields.keys() <= {"id", "timestamp", "instructions", "git", "model"}


def _belongs(fields: Fields) -> bool:
    return _is_item(fields) or _is_header(fields) or "recordtype" in fields


def _rollouts(lines: Iterable[tuple[Fields, str]]) -> dict[str, _Rollout]:
    rollouts: dict[str, _Rollout] = {}
    current, after_header = None, False
    for fields, where in lines:
        is_header = word(fields, "type") == "session_meta" or _is_header(fields)
        # A fork's own header is followed by that of its origin.
        if current is None or (is_header and not (after_header and current.header.get("forkedfromid"))):
            header = (loose(fields.get("payload")) or fields) if is_header else {}
            current = rollouts.setdefault(word(header, "id"), _Rollout(header))
        after_header = is_header
        current.add(fields, where)
    return rollouts


def _read(entries: Sequence[Placed], place: str, remarks: Remarks) -> list[Run]:
    rollouts = _rollouts(fitting(entries, _belongs, place, remarks))
    roots: dict[str, str] = {}
    subs: dict[str, list[Thread]] = {}
    for name, own in sorted(rollouts.items(), key=lambda pair: word(pair[1].header, "timestamp")):
        if own.parent and own.parent in roots:
            roots[name], parent = roots[own.parent], rollouts[own.parent]
            own.thread.call_id = parent.spawned.get(name, "")
            if own.header.get("forkedfromid"):
                own.leave_out_copy_of(parent)
            subs[roots[name]].append(own.thread)
        else:
            roots[name], subs[name] = name, []
    places = {name: place if len(subs) == 1 else f"{place}, session {name[:40]}" for name in subs}
    return [run for name, own in subs.items() for run in rollouts[name].run(own, places[name])]


def _home(path: Path) -> Path | None:
    """A sub-agent's rollout names its parent, which may be a sub-agent too."""
    home, seen = path, {path}
    while home.name.startswith("rollout-") and (parent := _PARENT.search(opening(home))):
        found = next(home.parent.glob(f"rollout-*{parent[1]}.jsonl"), None)
        if found is None or found in seen:
            break
        seen.add(home := found)
    return None if home == path else home


def _is_saved(fields: Fields) -> bool:
    """One object, as the first releases wrote it."""
    return "instructions" in loose(fields.get("session")) and isinstance(fields.get("items"), list)


def _read_saved(value: Any, place: str, remarks: Remarks) -> list[Run]:
    fields = loose(value)
    rollout = _Rollout(loose(fields["session"]))
    for index, item in enumerate(items(fields["items"])):
        rollout.add(loose(item), str(index))
    return rollout.run([], place)


def _votes(fields: Fields) -> int:
    """An early rollout is a header, and bare items with lines of state between them."""
    if _is_header(fields) and "instructions" in fields:
        return OPENING_VOTES
    votes = int(_fits(fields))
    return votes + 5 if fields == {"recordtype": "state"} else votes


def _nearby(path: Path) -> list[tuple[Path, str]]:
    return [(path.parent, "rollout-*.jsonl")] if path.name.startswith("rollout-") else []


SHAPES = (Events(_votes, _read, _home, _nearby), Objects(_is_saved, _read_saved))
