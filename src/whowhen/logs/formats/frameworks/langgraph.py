"""LangGraph's state history: a snapshot of the whole state after each node, newest first."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from whowhen.errors import InputError
from whowhen.logs.formats.frameworks.entries import objects, with_steps
from whowhen.logs.formats.message_formats import Message, role_of
from whowhen.logs.formats.messages import recognised
from whowhen.logs.formats.producer import Events, Placed, run_of
from whowhen.logs.formats.values import Fields, items, loose, word
from whowhen.logs.run_facts import error_text, scalars
from whowhen.logs.run_fields import Remarks, Run, text_of
from whowhen.masking.messages import masked_start

_SNAPSHOT = ("values", "next", "config", "metadata", "created_at", "parent_config", "tasks", "interrupts")
_TASK = ("id", "name", "path", "error", "interrupts", "state", "result")
_START = "__start__"


def with_names(value: Any) -> Any:
    """A snapshot is a named tuple, which `json.dump` writes as a list."""
    is_snapshot = 6 < len(items(value)) <= len(_SNAPSHOT) and "configurable" in loose(value[2])
    return dict(zip(_SNAPSHOT, value, strict=False)) if is_snapshot else value


def _fits(fields: Fields) -> bool:
    return "values" in fields and isinstance(fields.get("next"), list)


def _setting(snapshot: Fields, key: str, config: str = "config") -> str:
    """The server's API has `checkpoint` where the library has `config`."""
    stored = loose(snapshot.get(config.replace("config", "checkpoint")))
    return word(loose(loose(snapshot.get(config)).get("configurable")) or stored, key)


def _said(snapshot: Fields) -> list[Any]:
    return items(snapshot["values"]) or items(loose(snapshot["values"]).get("messages"))


def _tasks(snapshot: Fields) -> list[Fields]:
    return [loose(own) or dict(zip(_TASK, items(own), strict=False)) for own in items(snapshot.get("tasks"))]


def _in_order(snapshots: list[Fields], place: str, remarks: Remarks) -> list[Fields]:
    """Oldest first, and only the ancestors of the newest."""
    by_id = {_setting(own, "checkpointid"): own for own in snapshots}
    if "" in by_id:
        oldest_first = _START in snapshots[0]["next"] or len(_said(snapshots[0])) < len(_said(snapshots[-1]))
        return snapshots if oldest_first else snapshots[::-1]
    names = sorted(by_id)  # they grow with time
    parents = {name: _setting(by_id[name], "checkpointid", "parentconfig") for name in names}
    line = [by_id.pop(name := names.pop())]
    while names:
        # Without its parent, a snapshot follows the one before it.
        wanted, name = parents[name] if parents[name] in by_id else names[-1], names.pop()
        while name != wanted and names:
            name = names.pop()
        line.append(by_id.pop(name))
    if by_id:
        remarks.notes.append(f"{place}: passed over {len(by_id)} states on branches that were given up.")
    return line[::-1]


def _node(before: Fields) -> str:
    return ", ".join(dict.fromkeys(map(text_of, items(before.get("next")))))


def _writers(before: Fields) -> dict[str, str]:
    """For nodes that ran side by side: which one wrote each text."""
    writers = {}
    for task in _tasks(before):
        written = loose(task.get("result")).get("messages")
        for message in filter(None, (recognised(loose(own)) for own in items(written) or [written])):
            writers[message.content] = word(task, "name")
    return writers


def _chat(states: list[Fields], place: str) -> list[Message]:
    """Also the messages that a node later trimmed from the state."""
    found: dict[object, tuple[Message, str]] = {}
    for before, state in zip([{}, *states], states, strict=False):
        writers, node = _writers(before), _node(before)
        for index, value in enumerate(_said(state)):
            if not (message := recognised(loose(value))) or not (message.role or message.name):
                raise InputError(
                    f"{place}, message {index}: found {masked_start(text_of(value))!r}, not a message. "
                    "Save the history with json.dump(..., default=langchain_core.load.dumpd)."
                )
            message.source = message.id or str(index)
            key = message.id or (index, message.content)
            found[key] = message, found[key][1] if key in found else writers.get(message.content, node)
    replies = [(own, node) for own, node in found.values() if role_of(own) == "assistant"]
    replies = [(own, node) for own, node in replies if node not in ("", _START)]
    if len({node for _, node in replies}) > 1:  # a lone agent's node is called `model` or the like
        for message, node in replies:
            message.name = message.name or node
    return [message for message, _ in found.values()]


def _changes(states: list[Fields]) -> Iterator[Message]:
    """For a state without messages: what each node changed in it."""
    for index, (before, state) in enumerate(zip([{}, *states], states, strict=False)):
        old, new = (own if isinstance(own, dict) else {} for own in (before.get("values"), state["values"]))
        lines = []
        for key, item in new.items():
            had = items(old.get(key))
            added = item[len(had) :] if had and items(item)[: len(had)] == had else item
            lines += [text_of(f"{key}: {text_of(added)}")] if item != old.get(key) else []
        message = Message("user", texts=lines, source=_setting(state, "checkpointid") or str(index))
        if lines:
            yield (
                message
                if _node(before) in ("", _START)
                else replace(message, role="assistant", name=_node(before))
            )


def _error(task: Fields) -> str:
    """`dumpd` keeps an exception as its repr."""
    error = task.get("error")
    text = error_text(loose(error).get("repr", error))
    return text and f"{word(task, 'name')}: {text}"


def _run(snapshots: list[Fields], place: str, wrapper: Fields, remarks: Remarks) -> Run:
    states = _in_order(snapshots, place, remarks)
    messages = _chat(states, place)
    # A prompt is recorded only if the graph keeps it in its settings or, beside messages, in its state.
    kept = loose(states[-1].get("metadata")) | (loose(states[-1]["values"]) if messages else {})
    return run_of(
        messages or _changes(states),
        place,
        wrapper,
        error=next(filter(None, map(_error, _tasks(states[-1]))), ""),
        instructions=word(kept, "systemprompt", "systemmessage"),
        started=states[0].get("createdat"),
        meta=scalars(states[-1].get("metadata")) | {"thread_id": _setting(states[-1], "threadid") or None},
    )


def _read(placed: Sequence[Placed], place: str, remarks: Remarks) -> list[Run]:
    threads: dict[str, list[Fields]] = {}
    for snapshot, (_, own) in zip(
        objects([value for value, _ in placed], place, "state"), placed, strict=True
    ):
        if not _fits(snapshot):
            raise InputError(f"{own}: a state without `values` and `next`. Export the history again.")
        threads.setdefault(_setting(snapshot, "threadid"), []).append(snapshot)
    wrapper = placed[0][0] if len(placed) == 1 else {}
    places = {name: f"{place}, thread {name[:40]}" if len(threads) > 1 else place for name in threads}
    return with_steps([_run(own, places[name], wrapper, remarks) for name, own in threads.items()], remarks)


SHAPES = (Events(_fits, _read),)
