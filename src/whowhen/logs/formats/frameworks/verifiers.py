"""The `results.jsonl` of an evaluation with verifiers 0.1. Each line is a rollout."""

import re
from dataclasses import replace
from typing import Any

from whowhen.logs.formats.frameworks.entries import with_steps
from whowhen.logs.formats.message_formats import chat
from whowhen.logs.formats.messages import read_messages
from whowhen.logs.formats.producer import Objects
from whowhen.logs.formats.values import Fields, decoded, items, loose, pick, word
from whowhen.logs.outcomes import OUTCOME_KEYS
from whowhen.logs.run_facts import error_text
from whowhen.logs.run_fields import ANSWER_KEYS, LOG_KEYS, TASK_KEYS, Remarks, Run, text_of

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


def _read(value: Fields, place: str, remarks: Remarks) -> list[Run]:
    fields = loose(value)
    prompt, completion = _messages(fields["prompt"], "user"), _messages(fields["completion"], "assistant")
    raised = fields.get("error")
    error = word(loose(raised), "errorchainstr", "error") or error_text(raised)
    steps = [
        replace(step, failed=True) if step.kind == "tool" and _RAISED.match(step.content) else step
        for step in read_messages([*prompt, *completion], place, None, remarks).steps
    ]
    # Earlier requests are worked examples.
    requests = [chat(own).content for own in map(loose, prompt) if word(own, "role") == "user"]
    wrapper = {key: item for key, item in value.items() if key.lower() in _RUN_KEYS}
    read = {*wrapper, "id", "task", "prompt", "completion", "answer", "error"}
    meta = {key: item for key, item in value.items() if key not in read}
    meta |= {"category": fields.get("task"), "example_id": pick(fields, "exampleid", "id")}
    wrapper["correct_answer"] = text_of(fields.get("answer"))
    task = requests[-1].strip() if requests else ""
    return with_steps([Run(wrapper, tuple(steps), place, task, error=error, meta=meta)], remarks)


SHAPES = (Objects(_fits, _read),)
