"""A session's folder from Cline's CLI 3 or its extension 4, and what `cline --json` prints."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from whowhen.errors import InputError
from whowhen.logs.formats.coding.cline import thread_of
from whowhen.logs.formats.coding.cline_calls import batch_result
from whowhen.logs.formats.coding.threads import Thread, instructions_of, woven
from whowhen.logs.formats.coding.turns import answered, coding_run, fitting, marked, notice, own_keys, said
from whowhen.logs.formats.message_formats import Call, Message
from whowhen.logs.formats.numbering import numbered
from whowhen.logs.formats.producer import Events, Placed
from whowhen.logs.formats.values import Fields, is_true, items, loose, word
from whowhen.logs.run_facts import error_text
from whowhen.logs.run_fields import Remarks, Run, text_of

_SUFFIX = ".messages.json"
_LINES = ("agent_event", "hook_event", "team_event", "run_start", "run_result", "run_aborted")


def _is_manifest(fields: Fields) -> bool:
    return {"sessionid", "workspaceroot", "enabletools"} <= fields.keys()


def is_sidecar(fields: Fields) -> bool:
    """A session's manifest, or the shortened copy of its turns that the model sees."""
    return _is_manifest(fields) or {"sourcemessagecount", "updatedat", "messages"} <= fields.keys()


def _is_transcript(fields: Fields) -> bool:
    is_own = {"sessionid", "updatedat"} <= fields.keys() and isinstance(fields.get("messages"), list)
    return is_own and word(fields, "agent") in ("lead", "subagent", "teammate")


def _is_part(fields: Fields) -> bool:
    return is_sidecar(fields) or _is_transcript(fields)


def _thread(fields: Fields, place: str, remarks: Remarks) -> Thread:
    entries = [(value, f"{place}, {index}") for index, value in enumerate(items(fields["messages"]))]
    thread = thread_of(entries, place, remarks)
    thread.built_in.append(text_of(fields.get("systemprompt")))
    if word(fields, "agent") == "teammate":  # a sub-agent has only a random id there
        thread.name = word(loose(fields.get("origin")), "subagent") or "teammate"
    return thread


def _session(parts: Sequence[Fields], place: str, remarks: Remarks) -> list[Run]:
    manifest = next(filter(_is_manifest, map(loose, parts)), {})
    transcripts = [part for part in parts if _is_transcript(loose(part))]
    if not transcripts:
        return []
    first = min(transcripts, key=lambda part: word(loose(part), "agent") != "lead")
    fields = loose(first)
    main = _thread(fields, place, remarks)
    subs = [_thread(loose(part), place, remarks) for part in transcripts if part is not first]
    messages, status = woven(main, subs), word(manifest, "status")
    is_unexplained = status in ("failed", "cancelled") and not any(
        own.note == "error" for own in messages[-1:]
    )
    runs = coding_run(
        messages,
        place,
        own_keys(first, "systemprompt", "sessionid", "version", "agent"),
        instructions=instructions_of([main, *subs]),
        error=f"The session's status is {status}." if is_unexplained else "",
        started=loose(next(iter(fields["messages"]), None)).get("ts"),
        meta={"session_id": fields["sessionid"], "version": loose(fields.get("origin")).get("version")},
    )
    return numbered(runs, fields["messages"])


def _read_sessions(entries: Sequence[Placed], place: str, remarks: Remarks) -> list[Run]:
    """A sub-agent's session has the id PARENT__AGENT."""
    sessions: dict[str, list[Fields]] = defaultdict(list)
    for value, own_place in entries:
        if not _is_part(loose(value)):
            raise InputError(f"{own_place}: not one of Cline's sessions. Move it to a file of its own.")
        sessions[word(loose(value), "sessionid").partition("__")[0]].append(value)
    return [run for parts in sessions.values() for run in _session(parts, place, remarks)]


def _home(path: Path) -> Path | None:
    session = path.parent.name
    is_part = path.name.endswith((_SUFFIX, ".compaction.json")) or path.name == f"{session}.json"
    home = path.parent / (session + _SUFFIX)
    return home if is_part and home.is_file() else None


def _nearby(path: Path) -> Iterator[tuple[Path, str]]:
    if _home(path) == path:
        yield path.parent, "*.json"


def _is_line(fields: Fields) -> bool:
    return "ts" in fields and word(fields, "type") in _LINES


def _turns(event: Fields) -> Iterator[Message]:
    """Text is whole at its end, but a call's input is only at its start."""
    kind, is_tool = word(event, "type"), word(event, "contenttype") == "tool"
    call_id, tool = word(event, "toolcallid"), word(event, "toolname") or "tool"
    if kind == "content_start" and is_tool:
        yield said(calls=[Call(call_id, tool, text_of(event.get("input")))])
    elif kind == "content_end" and is_tool:
        error, output = error_text(event.get("error")), event.get("output")
        text, failed = batch_result(output) or (error or text_of(output), False)
        yield answered(call_id, tool, text, failed or bool(error))
    elif kind == "content_end":
        yield said(text_of(event.get("text") or event.get("reasoning")))
    elif kind == "error":
        yield notice(error_text(event.get("error")), "" if is_true(event.get("recoverable")) else "error")


def _printed_run(lines: Sequence[tuple[Fields, str]], place: str) -> list[Run]:
    messages: list[Message] = []
    replies: dict[str, Message] = {}  # what each agent has said in its present iteration
    running: set[str] = set()  # sub-agents; older releases name an agent only in their hooks' events
    for fields, where in lines:
        if word(fields, "parentagentid") and word(fields, "hookeventname") == "agent_start":
            running.add(word(fields, "agentid"))
        elif word(fields, "hookeventname").startswith("agent_"):
            running.discard(word(fields, "agentid"))
        event = loose(fields.get("event"))
        name = "subagent" if event.get("parentagentid", running) else ""
        agent = word(event, "agentid") or name
        if word(event, "type") == "iteration_start":
            replies.pop(agent, None)
        for turn in marked(_turns(event), where, name):
            if turn.role == "assistant" and (reply := replies.setdefault(agent, turn)) is not turn:
                reply.texts += turn.texts
                reply.calls += turn.calls
            else:
                messages.append(turn)
    last = lines[-1][0]
    reason = word(last, "finishreason")
    error = "" if reason in ("", "completed") else (reason == "error" and word(last, "text")) or reason
    return coding_run(messages, place, error=error, started=lines[0][0].get("ts"))


def _read_printed(entries: Sequence[Placed], place: str, remarks: Remarks) -> list[Run]:
    runs: list[list[tuple[Fields, str]]] = [[]]
    for line in fitting(entries, lambda fields: {"ts", "type"} <= fields.keys(), place, remarks):
        runs[-1].append(line)
        if word(line[0], "type") == "run_result":
            runs.append([])
    return [run for lines in runs if lines for run in _printed_run(lines, place)]


SHAPES = (Events(_is_part, _read_sessions, _home, _nearby), Events(_is_line, _read_printed))
