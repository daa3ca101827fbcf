"""The steps in a smolagents memory or RunResult."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from whowhen.logs.formats.frameworks.entries import holds, objects, with_steps
from whowhen.logs.formats.message_formats import Message, Result, chat
from whowhen.logs.formats.message_formats.smolagents_messages import NEW_TASK
from whowhen.logs.formats.producer import Events, Objects, Placed, run_of
from whowhen.logs.formats.values import Fields, items, loose, pick, word
from whowhen.logs.run_facts import error_text
from whowhen.logs.run_fields import Remarks, Run, text_of
from whowhen.logs.system_prompts import layered_instructions

_INTERPRETER = "python_interpreter"
_FATAL = ("AgentMaxStepsError", "AgentGenerationError", "Reached max steps")
# What stands after and before an agent's own `instructions` in each of the built-in prompts.
_AROUND_RULES = (
    ("Now Begin!", re.compile(r"not providing directions to solve it\.")),
    ("Here are the rules you should always follow", re.compile(r"Returns an output of type: \w+|\n```\n")),
)


def _is_action(step: Fields) -> bool:
    numbered = "stepnumber" in step or "step" in step
    return numbered and bool(step.keys() & {"modeloutput", "modeloutputmessage", "llmoutput"})


def _is_step(step: Fields) -> bool:
    planned = "plan" in step and bool(step.keys() & {"modeloutputmessage", "modeloutputmessageplan"})
    return _is_action(step) or planned or {"task", "taskimages"} <= step.keys()


def _reply(step: Fields) -> Message:
    """Calls that raised are only in the model's own message."""
    raw = loose(step.get("modeloutputmessage"))
    content = pick(step, "modeloutput", "llmoutput") or raw.get("content")
    calls = step.get("toolcalls") or raw.get("toolcalls")
    return chat({"role": "assistant", "content": content, "toolcalls": calls})


def _action(step: Fields, error: str) -> Iterator[Message]:
    """`error` is a tool's or the parser's, after which the agent goes on."""
    reply = _reply(step)
    calls = reply.calls
    if any(reply.texts):  # they hold the code
        reply.calls = [call for call in calls if call.name != _INTERPRETER]
    if reply.content:
        yield reply
    lines = [
        error,
        text_of(step.get("observations")),
        *["[image]" for _ in items(step.get("observationsimages"))],
    ]
    if text := "\n".join(filter(None, lines)):
        # The results of all calls are one text.
        tools = [(call.id, call.name) for call in calls] or [("", "")]
        rest = [Result(*tool, "") for tool in tools[1:]]
        yield Message("tool", results=[Result.of(*tools[0], text, bool(error)), *rest])
    elif step.get("actionoutput") is not None:  # the answer that is forced after the last step
        yield Message("assistant", texts=[text_of(step["actionoutput"])])


def _prompted_task(step: Fields) -> str:
    """For the steps that a callback saved, among which there is no task."""
    texts = (chat(loose(own)).content for own in reversed(items(step.get("modelinputmessages"))))
    return next((text.removeprefix(NEW_TASK).strip() for text in texts if text.startswith(NEW_TASK)), "")


def _sent_prompt(steps: list[Fields]) -> str:
    """Return the system message that opens the first recorded request to the model."""
    for step in filter(_is_action, steps):
        if messages := items(step.get("modelinputmessages")):
            first = loose(messages[0])
            return chat(first).content if word(first, "role").lower().endswith("system") else ""
    return ""


def _instructions(steps: list[Fields], wrapper: Fields) -> str:
    """The agent's own rules lie deep in a long prompt, so they are taken out and put first."""
    saved = (word(loose(own.get("systemprompt")) or own, "systemprompt") for own in (loose(wrapper), *steps))
    prompt = _sent_prompt(steps) or next(filter(None, saved), "")
    for after, before in _AROUND_RULES:
        start, ending, rest = prompt.rpartition(after)
        cut = max((match.end() for match in before.finditer(start)), default=len(start))
        if rules := start[cut:].strip():
            return layered_instructions([("", rules)], [("", f"{start[:cut]}\n\n{ending}{rest}")])
    return prompt.strip()


def _run(steps: list[Fields], place: str, wrapper: Fields, remarks: Remarks) -> list[Run]:
    messages: list[Message] = []
    fatal = ""
    for index, step in enumerate(steps):
        error = error_text(step.get("error"))
        if "task" in step and not _is_action(step):
            images = ["[image]" for _ in items(step.get("taskimages"))]
            own, fatal = [Message("user", texts=[text_of(step["task"]), *images])], ""
        elif "plan" in step:
            own = [
                Message("assistant", note="plan", texts=[text_of(step.get("facts")), text_of(step["plan"])])
            ]
        else:
            fatal = error if error.startswith(_FATAL) else fatal
            own = list(_action(step, "" if error == fatal else error))
        messages += [replace(message, source=str(index)) for message in own]
    times = (loose(step.get("timing")).get("starttime") or step.get("starttime") for step in steps)
    started, task = next(filter(None, times), None), _prompted_task(steps[0])
    instructions = _instructions(steps, wrapper)
    run = run_of(messages, place, wrapper, task=task, error=fatal, instructions=instructions, started=started)
    return with_steps([run], remarks)


def _read_steps(placed: Sequence[Placed], place: str, remarks: Remarks) -> list[Run]:
    return _run(objects([value for value, _ in placed], place, "step"), place, {}, remarks)


def _memories(fields: Fields) -> list[str]:
    return [
        key
        for key, item in fields.items()
        if holds(item, _is_step) and any(map(_is_action, map(loose, item)))
    ]


def _read_result(value: Fields, place: str, remarks: Remarks) -> list[Run]:
    """A RunResult, a memory, or a user's object around the steps."""
    fields = loose(value)
    return _run(objects(fields[_memories(fields)[0]], place, "step"), place, value, remarks)


SHAPES = (Objects(lambda fields: len(_memories(fields)) == 1, _read_result), Events(_is_step, _read_steps))
