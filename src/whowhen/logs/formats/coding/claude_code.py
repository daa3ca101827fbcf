"""Claude Code's sessions: transcripts, printed streams, and the messages of the Agent SDK."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from whowhen.logs.formats.coding import claude_lines
from whowhen.logs.formats.coding.claude_lines import (
    COMMAND,
    TURNS,
    as_line,
    is_meta,
    reply,
    user_text,
    user_turns,
)
from whowhen.logs.formats.coding.threads import Thread, instructions_of, opening, woven
from whowhen.logs.formats.coding.turns import REWOUND, coding_run, fitting, said
from whowhen.logs.formats.message_formats import Message
from whowhen.logs.formats.producer import Events, Placed
from whowhen.logs.formats.values import Fields, is_true, items, loose, pick, word
from whowhen.logs.run_facts import error_text
from whowhen.logs.run_fields import Remarks, Run, text_of

Line = tuple[Fields, str]

_META = {"session_id": "sessionid", "version": "version", "git_branch": "gitbranch", "cwd": "cwd"}
_HOUSEKEEPING = ("acompact-", "aprompt_suggestion-")  # ids of the agents that the program runs for itself
_SESSION_ID = re.compile(r'"sessionId":\s*"([\w-]+)"')


class _Chain:
    """Reads the lines of one agent."""

    def __init__(self) -> None:
        self.thread = Thread()
        self._seen: set[object] = set()
        self._reply_id = ""
        self._command: Message | None = None
        self._turn_before: dict[str, str] = {}  # of each line; itself, if it is a turn
        self._prompted_after: set[str] = set()

    def _is_replay(self, message: Message, time: str, reply_id: str = "") -> bool:
        """Resuming and compacting write earlier lines again, some under new ids."""
        key = (time, reply_id, *message.texts, *message.calls, *message.results)
        replay = bool(time) and key in self._seen
        self._seen.add(key)
        return replay

    def _reply(self, fields: Fields, source: str, time: str) -> None:
        reply_id, messages = word(loose(fields.get("message")), "id"), self.thread.messages
        for message in reply(fields):
            if self._is_replay(message, time, reply_id):
                continue
            if self._command:  # it went to the model, unlike /clear or /model
                self._command.note = ""
                self.thread.add([self._command], source)
                self._command = None
            last = messages[-1] if messages and reply_id and reply_id == self._reply_id else None
            if last and last.role == message.role == "assistant":
                last.texts += message.texts
                last.calls += message.calls
            elif message.content.strip():
                self.thread.add([message], source, time)
                self._reply_id = reply_id

    def _user(self, fields: Fields, source: str, time: str, before: str) -> None:
        if self._command and "<local-command-std" in (text := user_text(fields)):
            self._command = None
        elif self._command and is_meta(fields) and " " not in self._command.content:
            self._command.texts.append(text)  # without arguments, only its prompt says what was asked
        for message in user_turns(fields):
            if not (message.results or message.content) or self._is_replay(message, time):
                continue
            message.source, self._command = source, message if message.note == COMMAND else None
            if message.role == "user" and not message.note and before:
                message.note = REWOUND if before in self._prompted_after else ""
                self._prompted_after.add(before)
            if not self._command:
                self.thread.add([message], source, time)

    def add(self, fields: Fields, where: str) -> None:
        kind, uuid, time = word(fields, "type"), word(fields, "uuid"), word(fields, "timestamp")
        if uuid in self._turn_before:
            return
        parent = word(fields, "parentuuid", "logicalparentuuid")
        before = self._turn_before.get(parent, parent)
        is_turn = kind in TURNS or word(loose(fields.get("attachment")), "type") == "queued_command"
        if uuid:
            self._turn_before[uuid] = uuid if is_turn else before
        self.thread.rules += claude_lines.rules(fields)
        if not self.thread.built_in and (prompt := claude_lines.system_prompt(fields)):
            self.thread.built_in.append(prompt)  # later snapshots nearly repeat it
        if kind == "assistant":
            self._reply(fields, uuid or where, time)
        elif is_turn:
            self._user(fields, uuid or where, time, before)
        elif word(fields, "subtype") == "local_command":
            self._command = None


def _with_hidden_turns(lines: Sequence[Line]) -> Iterator[Line]:
    """Some releases keep a sub-agent's turns in `progress` lines, and a late prompt only in the queue."""
    agents = {word(fields, "agentid") for fields, _ in lines if is_true(fields.get("issidechain"))}
    attached = {text_of(loose(fields.get("attachment")).get("prompt")) for fields, _ in lines}
    for fields, where in lines:
        data = loose(fields.get("data"))
        if word(data, "type") == "agent_progress" and word(data, "agentid") not in agents:
            fields = loose(data.get("message")) | {"parenttooluseid": fields.get("parenttooluseid")}
        elif word(fields, "operation") == "remove" and text_of(fields.get("content")) not in attached:
            fields = fields | {"type": "user", "message": {"content": fields.get("content")}}
        yield fields, where


def _threads(lines: Sequence[Line]) -> dict[str, Thread]:
    """The main one is under the empty name."""
    chains: dict[str, _Chain] = defaultdict(_Chain)
    owners: dict[str, str] = {}  # of each line of a sub-agent
    calls: dict[str, str] = {}  # by which each agent was started
    for fields, where in _with_hidden_turns(lines):
        owner = word(fields, "parenttooluseid") if word(fields, "type") in TURNS else ""
        calls[owner] = owner
        if is_true(fields.get("issidechain")):
            uuid, parent = word(fields, "uuid"), word(fields, "parentuuid", "logicalparentuuid")
            owner = owners[uuid] = word(fields, "agentid") or owners.get(parent) or uuid or "sidechain"
        chain = chains[owner]
        chain.add(fields, where)
        if owner:
            chain.thread.name = chain.thread.name or word(fields, "attributionagent", "subagenttype")
        if started := word(loose(fields.get("tooluseresult")), "agentid"):
            blocks = items(loose(fields.get("message")).get("content"))
            calls.setdefault(started, word(loose(next(iter(blocks), None)), "tooluseid"))
    for owner, chain in chains.items():
        chain.thread.call_id = calls.get(owner, "")
    return {owner: chain.thread for owner, chain in chains.items() if chain.thread.messages}


def _error(result: Fields) -> str:
    subtype = word(result, "subtype")
    if not subtype.startswith("error") and not is_true(result.get("iserror")):
        return ""
    return "\n".join(map(error_text, items(result.get("errors")))) or word(result, "result") or subtype


def _is_work(owner: str, thread: Thread) -> bool:
    """Whether it is no warm-up, which has that word as its prompt, or only a greeting."""
    is_warm_up = thread.prompt == "Warmup" or not (thread.prompt or any(own.calls for own in thread.messages))
    return not owner.startswith(_HOUSEKEEPING) and (bool(thread.call_id) or not is_warm_up)


def _run(lines: Sequence[Line], place: str) -> list[Run]:
    threads = _threads(lines)
    main = threads.pop("", None) or threads.pop(next(iter(threads), ""), Thread())
    subs = [thread for owner, thread in threads.items() if _is_work(owner, thread)]
    messages = woven(main, subs)
    ends = (line for line in reversed(lines) if word(line[0], "type") in (*TURNS, "result"))
    last, where = next(ends, (dict[str, object](), ""))
    result = last if word(last, "type") == "result" else {}
    if not messages and (answer := word(result, "result") or _error(result)):  # `--output-format json`
        main.add([said(answer)], where)
        messages = main.messages
    meta = {
        name: next(filter(None, (word(own, key) for own, _ in lines)), None) for name, key in _META.items()
    }
    models = (word(loose(own.get("message")), "model") for own, _ in lines)
    meta["model"] = next((model for model in models if model not in ("", "<synthetic>")), None)
    totals = {"cost_usd": pick(result, "totalcostusd", "costusd")}
    started = next(filter(None, main.times), None)
    return coding_run(
        messages,
        place,
        error=_error(result),
        instructions=instructions_of([main, *subs]),
        started=started,
        meta=meta | totals,
    )


def _read(entries: Sequence[Placed], place: str, remarks: Remarks) -> list[Run]:
    """A new session id begins a new run, unless its first line goes on from an earlier one."""
    runs: list[list[Line]] = [[]]
    by_session: dict[str, list[Line]] = {}
    by_uuid: dict[str, list[Line]] = {}
    current = runs[0]
    for fields, where in fitting(entries, claude_lines.fits, place, remarks):
        fields = as_line(fields)
        session = word(fields, "sessionid")
        if session and session not in by_session and (fields.keys() & {"message", "subtype", "parentuuid"}):
            earlier = by_uuid.get(word(fields, "parentuuid", "logicalparentuuid"))
            if earlier is None and by_session and not is_true(fields.get("issidechain")):
                runs.append(current := [])
            by_session[session] = current if earlier is None else earlier
        current = by_session.get(session, current)
        current.append((fields, where))
        if uuid := word(fields, "uuid"):
            by_uuid[uuid] = current
    folder = Path(place.removesuffix(".jsonl"), "subagents")
    has_subs = place.endswith(".jsonl") and folder.is_dir() and any(folder.rglob("agent-*.jsonl"))
    if has_subs and not any(is_true(own.get("issidechain")) for lines in runs for own, _ in lines):
        remarks.notes.append(f"{place}: its sub-agents' turns are in {folder}, and could not be read.")
    places = [place if len(runs) == 1 else f"{place}, {lines[0][1]}" for lines in runs]
    return [run for lines, own in zip(runs, places, strict=True) for run in _run(lines, own)]


def _home(path: Path) -> Path | None:
    """Sub-agents are in SESSION/subagents/, or in earlier releases beside SESSION.jsonl."""
    if not path.name.startswith("agent-"):
        return None
    above = [folder.parent for folder in path.parents[:3] if folder.name == "subagents"]
    if above:
        home = above[0].parent / f"{above[0].name}.jsonl"
    elif path.suffix == ".jsonl" and (session := _SESSION_ID.search(opening(path))):
        home = path.with_name(f"{session[1]}.jsonl")
    else:
        return None
    return home if home.is_file() else None


def _nearby(path: Path) -> list[tuple[Path, str]]:
    folders = (path.parent / path.stem / "subagents", "**/agent-*.jsonl"), (path.parent, "agent-*.jsonl")
    return list(folders) if path.suffix == ".jsonl" else []


SHAPES = (Events(claude_lines.fits, _read, _home, _nearby),)
