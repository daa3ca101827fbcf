"""Harbor's Agent Trajectory Interchange Format."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, repeat
from pathlib import Path, PureWindowsPath
from typing import Any

from whowhen.errors import InputError, listed
from whowhen.logs.formats.coding.codex_items import reports_bad_exit
from whowhen.logs.formats.coding.prompts import context_of, rules_in, typed
from whowhen.logs.formats.coding.swe_agent import return_code
from whowhen.logs.formats.coding.turns import (
    answered,
    asked,
    coding_run,
    is_bad_exit,
    marked,
    notice,
    own_keys,
    said,
    text_in,
)
from whowhen.logs.formats.message_formats import Call, Message
from whowhen.logs.formats.producer import Events, Objects, Placed
from whowhen.logs.formats.values import Fields, is_true, items, loose, loose_key, pick, word
from whowhen.logs.run_fields import Remarks, Run, text_of
from whowhen.logs.system_prompts import layered_instructions

_MINI_SWE_RESULTS = ("<returncode>", '{\n  "returncode"', '{"returncode"')  # how they start
_PART = re.compile(r"trajectory\.(cont-\d+|summarization-\d+-\w+)\.json")
_MAX_DEPTH = 50


def _fits(fields: Fields) -> bool:
    first = loose(next(iter(items(fields.get("steps"))), None))
    named = word(fields, "schemaversion").upper().startswith("ATIF")
    return (named and "steps" in fields) or {"stepid", "source", "message"} <= first.keys()


def _results(step: Fields) -> list[Fields]:
    """Return a step's results, each with all that converters say of it gathered under its `extra`.

    They put that on the result, on its call's details, or on the step if it has only one result.
    """
    results = [loose(own) for own in items(loose(step.get("observation")).get("results"))]
    extra = loose(step.get("extra"))
    details = loose(extra.get("toolcalldetails"))
    shared = extra | loose(extra.get("toolmetadata")) if len(results) == 1 else {}
    for result in results:
        call = loose(details.get(loose_key(word(result, "sourcecallid"))))
        result["extra"] = shared | loose(call.get("metadata")) | loose(result.get("extra"))
    return results


def _references(result: Fields) -> list[Fields]:
    return [loose(own) for own in items(result.get("subagenttrajectoryref"))]


def _file_name(path: str) -> str:
    return PureWindowsPath(path).name  # which knows both kinds of slash


def _failed(result: Fields, text: str) -> bool:
    """The format has no flag, so converters put one under `extra`."""
    own = result["extra"] | result
    is_flagged = is_true(pick(own, "iserror", "toolresultiserror"))
    code = word(own, "exitcode", "returncode")
    if not code and text.startswith(_MINI_SWE_RESULTS):
        code = return_code({}, text)
    return is_flagged or is_bad_exit(code) or reports_bad_exit(text)


def _result_text(result: Fields) -> str:
    """Harbor appends a copy of the output and its metadata to what Claude Code's model was shown."""
    shown = loose(loose(result["extra"].get("toolresultmetadata")).get("rawtoolresult"))
    return text_in(shown.get("content") or result.get("content"))


def _is_inline(step: Fields) -> bool:
    """A sub-agent's step in a transcript that was converted from Claude Code's."""
    return is_true(loose(step.get("extra")).get("issidechain"))


def _words(step: Fields) -> str:
    """Return a step's message, unless Harbor made it up for a call that came without one."""
    text = text_in(step.get("message"))
    if uses := items(step.get("toolcalls")):
        use = loose(uses[0])
        name = word(use, "functionname")
        if text in (f"Executed {name}", f"Executed {name} {word(use, 'toolcallid')}", "(tool use)"):
            return ""
    return text


def _continues(reply: Fields, step: Fields) -> bool:
    """Whether `step` is more of the same reply. Harbor once wrote a step for each thought, text and call."""
    before, now = loose(reply.get("extra")), loose(step.get("extra"))
    if any(word(own, "source").lower() != "agent" for own in (reply, step)):
        return False
    if any(before.get(key) != now.get(key) for key in ("issidechain", "agentid", "apicallid")):
        return False
    if "llmcallcount" in reply or reply.get("iscopiedcontext") != step.get("iscopiedcontext"):
        return False  # a step that counts its model's calls is whole
    reasoning = word(step, "reasoningcontent")
    is_copy = reasoning == word(reply, "reasoningcontent")
    is_bare_call = bool(step.get("toolcalls")) and not _words(step)
    if reply.get("toolcalls") or _results(reply):
        # The calls of one reply have its reasoning, and only the first has its token counts.
        return is_bare_call and is_copy and bool(reasoning) and not step.get("metrics")
    return (is_bare_call or not _words(reply)) and (is_copy or not reasoning)


def _whole_steps(trajectory: Fields) -> list[Fields]:
    steps: list[Fields] = []
    for index, step in enumerate(map(loose, items(trajectory.get("steps"))), 1):
        if not steps or not _continues(reply := steps[-1], step):
            steps.append(step | {"stepid": word(step, "stepid") or index})
            continue
        steps[-1] = reply | {
            "message": _words(reply) or _words(step),
            "toolcalls": items(reply.get("toolcalls")) + items(step.get("toolcalls")),
            "observation": {"results": _results(reply) + _results(step)},
        }
    return steps


def _turn(step: Fields, is_sub: bool) -> Message:
    text, source = _words(step), word(step, "source").lower()
    if source == "user":
        return notice(text) if is_sub or not typed(text) else asked(typed(text))
    if source == "system":
        return notice(text)
    uses = [loose(own) for own in items(step.get("toolcalls"))]
    calls = (
        Call(word(use, "toolcallid"), word(use, "functionname") or "tool", text_of(use.get("arguments")))
        for use in uses
    )
    reasoning = text_of(step.get("reasoningcontent"))
    return said("" if reasoning in text else reasoning, text, calls=calls)


def _rules(trajectory: Fields) -> list[str]:
    """Return the rules that are no steps: those in the agent's `extra`, and those put before a request."""
    extra = loose(loose(trajectory.get("agent")).get("extra"))
    rules = [word(extra, "instructions"), word(extra, "systemprompt")]
    steps = [(word(own, "source").lower(), _words(own)) for own in map(loose, items(trajectory.get("steps")))]
    for source, text in steps:
        if source == "user" and typed(text):
            rules += rules_in(context_of(text))
    told = [text for source, text in steps if source == "system" or (source == "user" and not typed(text))]
    return [own for own in rules if not any(own in text for text in told)]


class _Parts:
    """The trajectories that others refer to. Each is read once."""

    def __init__(self, by_file: dict[str, Fields]) -> None:
        self._unread = by_file
        self.missing: list[str] = []
        self.rules: list[tuple[str, str]] = []

    def _take(self, *names: str) -> Fields:
        found = next((self._unread.pop(name) for name in names if name in self._unread), {})
        if not found and any(names):
            self.missing.append(next(filter(None, names)))
        return found

    def _step(self, step: Fields, depth: int) -> Iterator[Message]:
        turn = _turn(step, depth > 0 or _is_inline(step))
        yield turn
        # A result without an id answers its own step's call, and never an earlier one.
        ids = chain((call.id for call in turn.calls), repeat(turn.calls[0].id if turn.calls else "none"))
        for result, call_id in zip(_results(step), ids, strict=False):
            for own in _references(result) if depth < _MAX_DEPTH else ():
                sub = self._take(_file_name(word(own, "trajectorypath")), word(own, "trajectoryid"))
                yield from self.messages(sub, depth + 1)
            text = _result_text(result)
            if turn.role != "assistant":
                yield notice(text)
            elif text or not _references(result):
                yield answered(word(result, "sourcecallid") or call_id, "", text, _failed(result, text))

    def messages(self, trajectory: Fields, depth: int = 0) -> Iterator[Message]:
        prefix = word(trajectory, "trajectoryid", "sessionid") if depth > 0 else ""
        is_first = not depth
        while trajectory:
            agent = word(loose(trajectory.get("agent")), "name") or "agent"
            embedded = [loose(own) for own in items(trajectory.get("subagenttrajectories"))]
            names = [word(own, "trajectoryid") or f"sub-agent {at}" for at, own in enumerate(embedded)]
            self._unread.update(zip(names, embedded, strict=True))
            self.rules += [(agent, text) for text in _rules(trajectory)]
            for step in _whole_steps(trajectory):
                if is_first or not is_true(step.get("iscopiedcontext")):
                    source = f"{prefix} step_id {step['stepid']}".strip()
                    yield from marked(
                        self._step(step, depth), source, "subagent" if _is_inline(step) else agent
                    )
            for name in names:
                if name in self._unread and depth < _MAX_DEPTH:  # no call refers to it
                    yield from self.messages(self._unread.pop(name), depth + 1)
            prefix, is_first = _file_name(word(trajectory, "continuedtrajectoryref")), False
            trajectory = self._take(prefix)


def _run(value: Any, place: str, remarks: Remarks, by_file: dict[str, Fields] | None = None) -> list[Run]:
    fields, parts = loose(value), _Parts(by_file or {})
    messages = list(parts.messages(fields))
    if parts.missing:
        remarks.notes.append(f"{place}: refers to trajectories that were not read: {listed(parts.missing)}.")
    agent = loose(fields.get("agent"))
    times = (loose(step).get("timestamp") for step in items(fields.get("steps")))
    meta = {"version": agent.get("version"), "model": agent.get("modelname")}
    wrapper = own_keys(value, "schemaversion", "notes", "continuedtrajectoryref")
    started, instructions = next(filter(None, times), None), layered_instructions(parts.rules)
    return coding_run(messages, place, wrapper, instructions=instructions, started=started, meta=meta)


def _read(entries: Sequence[Placed], place: str, remarks: Remarks) -> list[Run]:
    by_file = {name: loose(value) for value, own in entries if _PART.fullmatch(name := _file_name(own))}
    whole = [entry for entry in entries if _file_name(entry[1]) not in by_file] or list(entries)
    if strays := [own for value, own in whole if not _fits(loose(value))]:
        raise InputError(f"{strays[0]}: no trajectory in ATIF, unlike the others. Move it to its own file.")
    return [run for value, own in whole for run in _run(value, own, remarks, by_file)]


def _home(path: Path) -> Path | None:
    home = path.with_name("trajectory.json")
    return home if _PART.fullmatch(path.name) and home.is_file() else None


def _nearby(path: Path) -> list[tuple[Path, str]]:
    return [(path.parent, "trajectory.*.json")] if path.name == "trajectory.json" else []


SHAPES = (Events(_fits, _read, _home, _nearby), Objects(_fits, _run))
