"""Google ADK: sessions, lists of events, eval sets and eval results."""

from collections.abc import Iterator, Sequence
from typing import Any

from whowhen.errors import InputError
from whowhen.logs.formats.frameworks.entries import holds, objects, with_steps
from whowhen.logs.formats.message_formats import Message, chat
from whowhen.logs.formats.producer import Events, Objects, Placed, run_of
from whowhen.logs.formats.values import Fields, decoded, is_true, items, loose, word
from whowhen.logs.run_fields import Remarks, Run, text_of
from whowhen.logs.system_prompts import joined_instructions

_STATUSES = {"1": True, "passed": True, "2": False, "failed": False}


def _is_event(fields: Fields) -> bool:
    marked = "invocationid" in fields and ("actions" in fields or "content" not in fields)
    return bool(word(fields, "author")) and (marked or "parts" in loose(fields.get("content")))


def _said(content: Any, role: str = "assistant") -> Message:
    # An empty reply can be a part that holds nothing.
    parts = [
        part
        for part in items(loose(content).get("parts"))
        if not isinstance(part, dict) or any(part.values())
    ]
    return chat({"role": role, "content": parts or (content if isinstance(content, str) else "")})


def _error(event: Fields) -> str:
    code, message = word(event, "errorcode"), word(event, "errormessage")
    return ": ".join(filter(None, (code, message))) if message or code != "STOP" else ""


def _message(event: Fields) -> Message:
    author = word(event, "author")
    heard, spoken = (loose(event.get(f"{side}transcription")).get("text") for side in ("input", "output"))
    is_user = author.lower() == "user" or bool(heard)
    message = _said(event.get("content"), "user" if is_user else "assistant")
    message.name = "" if is_user else author
    if not message.content and not message.results:
        # A live agent speaks, and a workflow's node returns a value.
        message.texts = [text_of(heard or spoken or event.get("output"))]
    return message


def _whole(events: list[Fields]) -> Iterator[tuple[int, Fields]]:
    """A streamed reply comes in pieces and then once more as a whole, unless the stream broke."""
    pieces: dict[str, list[tuple[int, Fields]]] = {}
    for index, event in enumerate(events):
        if is_true(event.get("partial")):
            pieces.setdefault(word(event, "author"), []).append((index, event))
            continue
        if (author := word(event, "author")) in pieces and _message(event).content:
            del pieces[author]
        yield index, event
    for own in pieces.values():
        index, first = own[0]
        yield index, first | {"content": "".join(_message(piece).content for _, piece in own)}


def _run(events: list[Fields], place: str, wrapper: Fields, **facts: Any) -> Run:
    messages: list[Message] = []
    error, failed_at = "", None
    for index, event in sorted(_whole(events), key=lambda found: found[0]):
        message = _message(event)
        message.source = word(event, "id") or str(index)
        if message.content or message.results:
            if error:  # the run went on after it
                messages.append(Message("system", texts=[error], source=failed_at))
            messages.append(message)
            error = ""
        if _error(event):
            error, failed_at = _error(event), message.source
    started = events[0].get("timestamp") if events else None
    return run_of(messages, place, wrapper, error=error, started=started, **facts)


def _read_events(entries: Sequence[Placed], place: str, remarks: Remarks) -> list[Run]:
    events = objects([value for value, _ in entries], place, "event")
    sessions: dict[str, list[Fields]] = {}
    for event in events:
        sessions.setdefault(word(event, "sessionid"), []).append(event)
    if "" in sessions:
        return with_steps([_run(events, place, {})], remarks)
    runs = (_run(own, f"{place}, session {name[:40]}", {"id": name}) for name, own in sessions.items())
    return with_steps(runs, remarks)


def _read_session(value: Fields, place: str, remarks: Remarks) -> list[Run]:
    return with_steps([_run(objects(loose(value)["events"], place, "event"), place, value)], remarks)


def _events_of(turns: list[Fields], place: str) -> list[Fields]:
    """An evaluation's turns as events. It doesn't record who gave the final response."""
    events: list[Fields] = []
    for turn in turns:
        data, start = loose(turn.get("intermediatedata")), turn.get("creationtimestamp")
        events.append({"author": "user", "content": turn.get("usercontent"), "timestamp": start})
        own = objects(data.get("invocationevents"), place, "event")
        for author, parts in (
            pair for pair in items(data.get("intermediateresponses")) if len(items(pair)) == 2
        ):
            own.append({"author": author, "content": {"parts": parts}})
        results = items(data.get("toolresponses"))
        for index, call in enumerate(items(data.get("tooluses"))):
            own.append({"content": {"parts": [{"function_call": call}]}})
            own += [
                {"content": {"parts": [{"function_response": one}]}} for one in results[index : index + 1]
            ]
        author = word(own[-1], "author") if own else ""
        for call in (call for event in own[-2:] for call in _message(event).calls):
            if call.name == "transfer_to_agent":
                author = word(loose(decoded(call.arguments)), "agentname")
        final = {"author": author, "content": turn.get("finalresponse")}
        repeated = own and _message(own[-1]).content == _message(final).content
        events += own if repeated else [*own, final]
    return events


def _instructions(turns: list[Fields]) -> str:
    """Only an evaluation records them. They may change with the state, so each agent's first are kept."""
    first: dict[str, str] = {}
    for turn in turns:
        agents = loose(turn.get("appdetails")).get("agentdetails")
        for name, details in agents.items() if isinstance(agents, dict) else ():
            first[name] = first.get(name) or word(loose(details), "instructions")
    return joined_instructions(first.items())


def _read_eval_set(value: Fields, place: str, remarks: Remarks) -> list[Run]:
    fields, runs = loose(value), []
    for index, case in enumerate(objects(fields["evalcases"], place, "case")):
        own = f"{place}, case {index}"
        turns = objects(case.get("conversation"), own, "turn")
        meta = {"eval_set_id": word(fields, "evalsetid")}
        wrapper = {"task_id": word(case, "evalid")}
        runs.append(_run(_events_of(turns, own), own, wrapper, instructions=_instructions(turns), meta=meta))
    if all(step.kind == "user" for run in runs for step in run.steps):
        raise InputError(
            f"{place}: an ADK eval set with requests but no replies. "
            "Run `adk eval`, and pass its results from .adk/eval_history."
        )
    return with_steps(runs, remarks)


def _case_result(case: Fields, place: str) -> Run:
    turns = objects(case.get("evalmetricresultperinvocation"), place, "turn")
    events = objects(loose(case.get("sessiondetails")).get("events"), place, "event")
    actual = [loose(turn.get("actualinvocation")) for turn in turns]
    events = events or _events_of(actual, place)
    expected = loose(turns[-1].get("expectedinvocation")) if turns else {}
    wrapper = {
        "id": word(case, "sessionid"),
        "task_id": word(case, "evalid"),
        "correct_answer": _said(expected.get("finalresponse")).content,
    }
    metrics = map(loose, items(case.get("overallevalmetricresults")))
    meta = {word(metric, "metricname"): metric.get("score") for metric in metrics}
    succeeded = _STATUSES.get(word(case, "finalevalstatus").lower())
    return _run(
        events,
        place,
        wrapper,
        succeeded=succeeded,
        instructions=_instructions(actual),
        meta=meta | {"eval_set_id": case.get("evalsetid")},
    )


def _is_case_result(fields: Fields) -> bool:
    return {"finalevalstatus", "evalmetricresultperinvocation"} <= fields.keys()


def _read_results(value: Fields, place: str, remarks: Remarks) -> list[Run]:
    if _is_case_result(fields := loose(value)):
        return with_steps([_case_result(fields, place)], remarks)
    cases = objects(fields["evalcaseresults"], place, "case")
    return with_steps(
        (_case_result(case, f"{place}, case {index}") for index, case in enumerate(cases)), remarks
    )


def _is_results(fields: Fields) -> bool:
    return _is_case_result(fields) or {"evalsetid", "evalcaseresults"} <= fields.keys()


def unquoted(value: Any) -> Any:
    """ADK 1 saved eval results as one JSON string."""
    return inner if isinstance(value, str) and _is_results(loose(inner := decoded(value))) else value


SHAPES = (
    Objects(lambda fields: holds(fields.get("events"), _is_event), _read_session),
    Objects(lambda fields: {"evalsetid", "evalcases"} <= fields.keys(), _read_eval_set),
    Objects(_is_results, _read_results),
    Events(_is_event, _read_events),
)
