"""An evaluation with verifiers: `results.jsonl` in 0.1, and `traces.jsonl` later. Each line is a rollout."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

from whowhen.logs.formats.frameworks.entries import objects, with_steps
from whowhen.logs.formats.message_formats import chat
from whowhen.logs.formats.messages import read_messages
from whowhen.logs.formats.producer import Objects
from whowhen.logs.formats.values import Fields, decoded, is_true, items, loose, pick, word
from whowhen.logs.label_fields import number_in
from whowhen.logs.outcomes import OUTCOME_KEYS
from whowhen.logs.run_facts import error_text
from whowhen.logs.run_fields import ANSWER_KEYS, LOG_KEYS, TASK_KEYS, Remarks, Run, text_of
from whowhen.records import Step

# A row has a column for each reward function, which may be called `correct_answer` or `success`.
# Its `id` is the example's, which all rollouts of that example share.
_RUN_KEYS = (LOG_KEYS - {"id", *TASK_KEYS, *ANSWER_KEYS, *OUTCOME_KEYS}) | {"reward", "succeeded"}
# It flags no result as failed.
_RAISED = re.compile(r"Traceback \(most recent call last\)|\w*Error\b")


def _fits(fields: Fields) -> bool:
    """Another program's rows may have the same three keys, and the real task under `task`."""
    is_own = fields.keys() & {"exampleid", "generationms"} or len(word(fields, "task").split()) == 1
    return {"prompt", "completion", "reward"} <= fields.keys() and bool(is_own)


def _messages(value: Any, role: str) -> list[Any]:
    """A base model's prompt and completion are plain text."""
    listed = items(decoded(value))
    if isinstance(value, str) and not any("role" in loose(own) for own in listed):
        return [{"role": role, "content": value}] if value else []
    return listed


def _steps(messages: list[Any], place: str, remarks: Remarks) -> tuple[Step, ...]:
    return tuple(
        replace(step, failed=True) if step.kind == "tool" and _RAISED.match(step.content) else step
        for step in read_messages(messages, place, None, remarks).steps
    )


def _task(prompt: Sequence[Any]) -> str:
    """Earlier requests are worked examples."""
    requests = [chat(own).content for own in map(loose, prompt) if word(own, "role") == "user"]
    return requests[-1].strip() if requests else ""


def _read(value: Fields, place: str, remarks: Remarks) -> list[Run]:
    fields = loose(value)
    prompt, completion = _messages(fields["prompt"], "user"), _messages(fields["completion"], "assistant")
    raised = fields.get("error")
    error = word(loose(raised), "errorchainrepr", "errorchainstr", "error") or error_text(raised)
    steps = _steps([*prompt, *completion], place, remarks)
    wrapper = {key: item for key, item in value.items() if key.lower() in _RUN_KEYS}
    read = {*wrapper, "id", "task", "prompt", "completion", "answer", "error"}
    meta = {key: item for key, item in value.items() if key not in read}
    meta |= {"category": fields.get("task"), "example_id": pick(fields, "exampleid", "id")}
    wrapper["correct_answer"] = text_of(fields.get("answer"))
    started = loose(fields.get("timing")).get("starttime")
    return with_steps(
        [Run(wrapper, steps, place, _task(prompt), error=error, started=started, meta=meta)], remarks
    )


def _is_trace(fields: Fields) -> bool:
    return {"task", "rewards", "timing"} <= fields.keys() and isinstance(fields.get("nodes"), list)


def _is_episode(fields: Fields) -> bool:
    return {"env", "ok", "errors"} <= fields.keys() and isinstance(fields.get("traces"), list)


def _new_messages(nodes: Sequence[Fields]) -> Iterator[Any]:
    """A program that rewrites its history starts a branch, which repeats messages up to its first reply."""
    seen, repeating = set[tuple[str, ...]](), False
    for index, node in enumerate(nodes):
        is_fork = index > 0 and word(node, "parent") != str(index - 1)
        repeating = (repeating or is_fork) and not is_true(node.get("sampled"))
        message = loose(node.get("message"))
        calls = [word(loose(call), "id") for call in items(message.get("toolcalls"))]
        key = (word(message, "role"), word(message, "toolcallid") or text_of(message.get("content")), *calls)
        if not repeating or key not in seen:
            yield node.get("message")
        seen.add(key)


def _last_error(fields: Fields) -> str:
    """A rollout that was tried again keeps its earlier errors."""
    errors = [] if is_true(fields.get("ok")) else items(fields.get("errors"))
    return error_text(errors[-1]) if errors else ""


def _rewards(trace: Fields) -> dict[str, tuple[float, float]]:
    """Each reward function's score and weight. One that did not run has none."""
    given = trace.get("rewards")
    pairs = {
        name: (number_in(loose(reward).get("score", reward)), number_in(loose(reward).get("weight", 1)))
        for name, reward in (given.items() if isinstance(given, dict) else ())
    }
    return {name: pair for name, pair in pairs.items() if all(map(math.isfinite, pair))}


def _trace_run(trace: Fields, episode: Fields, place: str, remarks: Remarks) -> Run:
    """`episode` has the keys that a user may have added, such as a label."""
    nodes, rewards = objects(trace.get("nodes"), place, "node"), _rewards(trace)
    task = loose(trace.get("task"))
    data = loose(task.get("data")) or task
    error = _last_error(trace) or _last_error(loose(episode))
    steps = _steps(list(_new_messages(nodes)), place, remarks) if nodes else ()
    if error and not steps:  # failure rates need the run
        steps = (Step("system", error, "error"),)
    prompt = takewhile(lambda node: not is_true(node.get("sampled")), nodes)
    wrapper = {key: item for key, item in episode.items() if key.lower() in _RUN_KEYS - {"error"}}
    wrapper |= {"id": trace.get("id"), "correct_answer": text_of(data.get("answer"))}
    if rewards:
        wrapper["reward"] = sum(score * weight for score, weight in rewards.values())
    meta = {name: score for name, (score, _) in rewards.items()}
    about = {"agent": loose(trace.get("agent")).get("name"), "stop_condition": trace.get("stopcondition")}
    return Run(
        wrapper,
        steps,
        place,
        _task(_messages(data.get("prompt"), "user")) or _task([node.get("message") for node in prompt]),
        error=error,
        started=loose(trace.get("timing")).get("start"),
        meta=meta | about,
    )


def _read_episode(value: Fields, place: str, remarks: Remarks) -> list[Run]:
    """Each agent's trace has its own reward, and is a run. Older files have a bare trace on each line."""
    fields = loose(value)
    traces = objects(fields.get("traces"), place, "trace") or [fields]
    tested = [own for own in traces if _rewards(own) or loose(own.get("agent")).get("trainable") is not False]
    if tested and len(tested) < len(traces):
        remarks.notes.append(
            f"{place}: passed over agents that are neither scored nor trained, such as judges."
        )
    return with_steps((_trace_run(trace, value, place, remarks) for trace in tested or traces), remarks)


SHAPES = (Objects(_fits, _read), Objects(_is_episode, _read_episode), Objects(_is_trace, _read_episode))
