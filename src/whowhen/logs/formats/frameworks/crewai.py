"""CrewAI: the JSON of `output_log_file`, and a crew's output."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime

from whowhen.logs.formats.frameworks.entries import holds, objects, with_steps
from whowhen.logs.formats.message_formats import Message, Result, chat, role_of
from whowhen.logs.formats.producer import Events, Objects, Placed, run_of
from whowhen.logs.formats.values import Fields, items, loose, word
from whowhen.logs.run_facts import iso_time
from whowhen.logs.run_fields import Remarks, Run, text_of
from whowhen.logs.system_prompts import joined_instructions
from whowhen.records import ERROR_MARK

_PAUSE = 10  # seconds. Within a run, a task starts as soon as the one before it is logged.
_TOOL_ERRORS = ("Error executing tool", "I encountered an error", "You tried to use the tool")


def _agent(fields: Fields) -> str:
    """A role from a YAML file has line breaks."""
    role = " ".join(word(fields, "agent").split())
    return "" if role == "None" else role


def _assignment(text: str, agent: str, source: str) -> Message:
    return Message("user", note=f"-> {agent}" if agent else "", texts=[text], source=source)


def _is_entry(fields: Fields) -> bool:
    return {"task", "agent"} <= fields.keys() and word(fields, "status").lower() in ("started", "completed")


def _starts(entry: Fields) -> bool:
    return word(entry, "status").lower() == "started"


def _seconds(entry: Fields) -> float:
    time = iso_time(entry.get("timestamp"))
    return (datetime.fromisoformat(time).replace(tzinfo=None) - datetime.min).total_seconds() if time else 0


def _kickoffs(entries: list[Fields]) -> Iterator[range]:
    """Each run is appended to the same file. One begins where a task starts again, or after a pause."""
    first, started = 0, set[tuple[str, str]]()
    for index, entry in enumerate(entries):
        if not _starts(entry):
            continue
        key = word(entry, "taskname", "task"), _agent(entry)
        paused = index > first and _seconds(entry) - _seconds(entries[index - 1]) > _PAUSE
        if key in started or paused:
            yield range(first, index)
            first, started = index, set()
        started.add(key)
    yield range(first, len(entries))


def _logged_run(entries: list[Fields], indices: range, place: str) -> Run:
    messages: list[Message] = []
    waiting: dict[str, str] = {}  # a task, and who started it
    for index in indices:
        entry = entries[index]
        task, agent = word(entry, "task"), _agent(entry)
        if task and task not in waiting:
            messages.append(_assignment(task, agent, str(index)))
            waiting[task] = agent
        if not _starts(entry):
            # A task that the manager kept has no agent of its own.
            manager, text = (
                waiting.pop(task, ""),
                text_of(entry.get("output")) or word(entry, "message", "error"),
            )
            messages.append(Message("assistant", agent or manager, texts=[text], source=str(index)))
    error = "".join(
        f"{agent or 'An agent'} never completed its task." for agent in list(waiting.values())[:1]
    )
    return run_of(messages, place, error=error, started=entries[indices[0]].get("timestamp"))


def _read_log(placed: Sequence[Placed], place: str, remarks: Remarks) -> list[Run]:
    entries = objects([value for value, _ in placed], place, "entry")
    parts = list(_kickoffs(entries))
    runs = (_logged_run(entries, own, placed[own[0]][1] if len(parts) > 1 else place) for own in parts)
    return with_steps(runs, remarks)


def _is_task_output(fields: Fields) -> bool:
    return {"description", "agent"} <= fields.keys() and ("raw" in fields or "rawoutput" in fields)


def _flagged(result: Result, failures: set[str]) -> Result:
    text = result.text.strip()
    failed = not text.startswith(ERROR_MARK) and (text.startswith(_TOOL_ERRORS) or text in failures)
    return Result.of(result.id, result.name, result.text, failed)


def _turns(message: Message) -> Iterator[Message]:
    """A model without tool calls of its own writes its action as text, and CrewAI appends the result."""
    said, _, result = message.content.partition("\nObservation:")
    _, acts, action = f"\n{said}".partition("\nAction:")
    if message.results or message.calls or not (acts and result):
        yield message
    else:
        yield replace(message, texts=[said.strip()])
        yield Message("tool", results=[Result("", action.partition("\n")[0].strip(), result.strip())])


def _work(output: Fields) -> list[Message]:
    """The agent's turns. CrewAI wrote the other messages, and an agent's earlier tasks can come first."""
    records = (loose(loose(record).get("failure")) for record in items(output.get("toolfailures")))
    failures = {word(record, "message") for record in records} - {""}
    work: list[Message] = []
    for message in (chat(loose(value)) for value in items(output.get("messages"))):
        if role_of(message) in ("assistant", "tool"):
            work += _turns(message)
        elif message.content.lstrip().startswith("Current Task:"):
            work = []
    for message in work:
        message.results = [_flagged(result, failures) for result in message.results]
    answer = word(output, "raw", "rawoutput") or text_of(output.get("jsondict") or output.get("pydantic"))
    if not work or work[-1].results or not work[-1].content.rstrip().endswith(answer):
        work.append(Message("assistant", texts=[answer]))
    return work


def _prompt(output: Fields) -> str:
    """Return the agent's role, backstory and goal. Without a system message they come before the task."""
    first = chat(loose(next(iter(items(output.get("messages"))), None)))
    if role_of(first) == "system":
        return first.content
    before, is_task, _ = first.content.partition("\nCurrent Task:")
    return before if is_task else ""


def _output_run(outputs: list[Fields], place: str, wrapper: Fields) -> list[Run]:
    messages = []
    for index, output in enumerate(outputs):
        agent = _agent(output)
        if task := word(output, "description"):
            messages.append(_assignment(task, agent, str(index)))
        messages += [replace(message, name=agent, source=str(index)) for message in _work(output)]
    instructions = joined_instructions((_agent(output) or "assistant", _prompt(output)) for output in outputs)
    return [run_of(messages, place, wrapper, instructions=instructions)]


def _is_output(fields: Fields) -> bool:
    return holds(fields.get("tasksoutput"), lambda own: {"agent", "raw"} <= own.keys())


def _read_output(value: Fields, place: str, remarks: Remarks) -> list[Run]:
    wrapper = {key: item for key, item in value.items() if key != "raw"}  # the last task's, once more
    return _output_run(objects(loose(value)["tasksoutput"], place, "task"), place, wrapper)


def _read_tasks(placed: Sequence[Placed], place: str, remarks: Remarks) -> list[Run]:
    return _output_run(objects([value for value, _ in placed], place, "task"), place, {})


SHAPES = (
    Events(_is_entry, _read_log),
    Objects(_is_output, _read_output),
    Events(_is_task_output, _read_tasks),
)
