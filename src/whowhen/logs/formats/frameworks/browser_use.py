"""An `AgentHistoryList` that browser-use 0.x saved."""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Any

from whowhen.logs.formats.coding.prompts import tagged
from whowhen.logs.formats.frameworks.entries import holds, objects, with_steps
from whowhen.logs.formats.message_formats import Call, Message, Result
from whowhen.logs.formats.producer import Events, Objects, Placed, run_of
from whowhen.logs.formats.values import Fields, is_true, items, loose, pick, word
from whowhen.logs.outcomes import verdict
from whowhen.logs.run_facts import error_text
from whowhen.logs.run_fields import Remarks, Run, text_of

# Newer versions report this failure as an ordinary result.
_MISSED = re.compile(r"Element (with )?index \d+ (not available|does not exist)")


def _is_item(fields: Fields) -> bool:
    return {"modeloutput", "state"} <= fields.keys() and isinstance(fields.get("result"), list)


def _reply(output: Any) -> Message:
    """Older versions keep the thoughts under `current_state`. Forks add their own, so all are read."""
    if not isinstance(output, dict):
        return Message("assistant", texts=[text_of(output)])
    inner = output.get("current_state")
    thoughts = (inner if isinstance(inner, dict) else {}) | output
    reply = Message("assistant")
    for key in sorted(thoughts, key=lambda key: key != "thinking"):
        if thoughts[key] and key not in ("action", "current_state"):
            reply.texts.append(f"{text_of(key)}: {text_of(thoughts[key])}")
    for action in items(output.get("action")):
        # An action is an object with one key. A plain `model_dump()` also lists the others, as nulls.
        named = action.items() if isinstance(action, dict) else [("action", action)]
        reply.calls += [Call("", text_of(name), text_of(given)) for name, given in named if given is not None]
    return reply


def _result(result: Fields, call: Call | None) -> Result:
    error = error_text(result.get("error"))
    images = ["[image]" for _ in items(result.get("images"))]
    lines = (error, text_of(pick(result, "extractedcontent", "longtermmemory")), *images)
    failed = bool(error) or (result.get("success") is False and not is_true(result.get("isdone")))
    text = "\n".join(filter(None, lines))
    return Result.of("", call.name if call else "", text, failed or bool(_MISSED.match(text)))


def _turns(item: Fields, later: Fields) -> Iterator[Message]:
    """An item's `state` is the page before its actions, so the next item has the page that they led to."""
    reply, results = _reply(item.get("modeloutput")), [loose(own) for own in items(item.get("result"))]
    if not reply.content:  # the model's call failed, or the run is out of steps
        yield from (Message("system", note="error", texts=[error_text(own.get("error"))]) for own in results)
        return
    yield reply
    answers = [
        Message("tool", results=[_result(result, call)])
        for result, call in zip_longest(results, reply.calls[: len(results)])
    ]
    page = loose(later.get("state"))
    if answers and word(page, "url") not in ("", word(loose(item.get("state")), "url")):
        answers[-1].texts.append(f"Now on {word(page, 'url')} {word(page, 'title')}".strip())
    yield from answers


def _outcome(done: Fields) -> bool | None:
    """An agent is believed when it admits failure, but not when it claims success."""
    judged = verdict(loose(done.get("judgement")).get("verdict"))
    return False if judged is None and verdict(done.get("success")) is False else judged


def _run(values: Any, place: str, wrapper: Fields, remarks: Remarks) -> list[Run]:
    history = objects(values, place, "step")
    messages = []
    for index, (item, later) in enumerate(zip(history, [*history[1:], {}], strict=True)):
        for message in _turns(item, later):
            message.source = str(index)
            if message.results or message.content:
                messages.append(message)
    last = loose(next(reversed(items(history[-1].get("result"))), None))
    is_done = is_true(last.get("isdone"))
    run = run_of(
        messages,
        place,
        wrapper,
        task=next(filter(None, (tagged(word(own, "statemessage"), "user_request") for own in history)), ""),
        succeeded=_outcome(last) if is_done else None,
        error="" if is_done else error_text(last.get("error")) or "The run stopped before `done`.",
        started=loose(history[0].get("metadata")).get("stepstarttime"),
    )
    return with_steps([run], remarks)


def _read_list(value: Fields, place: str, remarks: Remarks) -> list[Run]:
    return _run(loose(value)["history"], place, value, remarks)


def _read_items(entries: Sequence[Placed], place: str, remarks: Remarks) -> list[Run]:
    return _run([value for value, _ in entries], place, {}, remarks)


SHAPES = (
    Objects(lambda fields: holds(fields.get("history"), _is_item), _read_list),
    Events(_is_item, _read_items),
)
