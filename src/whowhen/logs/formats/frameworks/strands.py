"""Strands Agents: session folders with one message a file, and snapshots."""

import re
from collections import defaultdict
from collections.abc import Sequence
from heapq import merge
from pathlib import Path

from whowhen.errors import InputError
from whowhen.logs.formats.message_formats import Message, chat, role_of
from whowhen.logs.formats.messages import read_messages
from whowhen.logs.formats.producer import Events, Objects, Placed, run_of
from whowhen.logs.formats.values import Fields, items, loose, word
from whowhen.logs.run_fields import Remarks, Run, step_number

_MESSAGE_FILE = re.compile(r"message_\d+\.json")
_AGENT_FOLDER = re.compile(r"(?:^|[/\\])agent_([^/\\]{1,255})[/\\]messages[/\\]")


def _is_message(fields: Fields) -> bool:
    return "messageid" in fields and "role" in loose(fields.get("message")) and "type" not in fields


def _fits(fields: Fields) -> bool:
    states = ({"sessionid", "sessiontype", "createdat"}, {"agentid", "conversationmanagerstate"})
    return _is_message(fields) or (any(keys <= fields.keys() for keys in states) and "messages" not in fields)


def _home(path: Path) -> Path | None:
    if path.name == "session.json":
        return path.parent
    is_message = _MESSAGE_FILE.fullmatch(path.name)
    agent = path.parent.parent if is_message else path.parent
    if agent.parent.name == "agents" and (is_message or path.name == "agent.json"):
        return agent.parent.parent
    return path.parent if is_message else None


def _read(entries: Sequence[Placed], place: str, remarks: Remarks) -> list[Run]:
    said: dict[str, list[tuple[int, str, Message]]] = defaultdict(list)
    for value, own_place in entries:
        if not _is_message(fields := loose(value)):
            if not _fits(fields):
                remarks.notes.append(f"{own_place}: no message of Strands, so it was passed over.")
            continue
        # A guardrail's redaction is what the agent went on with.
        message = chat(loose(fields.get("redactmessage")) or loose(fields["message"]))
        agent = match[1] if (match := _AGENT_FOLDER.search(own_place)) else "default"
        message.role = message.role or "assistant"
        message.name = agent if role_of(message) == "assistant" and agent != "default" else ""
        message.source = word(fields, "messageid")
        said[agent].append((step_number(message.source, own_place) or 0, word(fields, "createdat"), message))
    if not said:
        raise InputError(
            f"{place}: a Strands session's state, without its messages. Pass the session's folder."
        )
    for agent, own in said.items():
        own.sort(key=lambda entry: entry[0])
        for _, _, message in own if len(said) > 1 else ():
            message.source = f"{agent}/{message.source}"
    ordered = list(merge(*said.values(), key=lambda entry: entry[1]))
    return [run_of((message for _, _, message in ordered), place, started=ordered[0][1])]


def _is_snapshot(fields: Fields) -> bool:
    is_marked = {"scope", "schemaversion", "appdata"} <= fields.keys()
    return is_marked and bool(items(loose(fields.get("data")).get("messages")))


def _read_snapshot(value: Fields, place: str, remarks: Remarks) -> list[Run]:
    data = loose(loose(value)["data"])
    said = read_messages(data["messages"], place, None, remarks)
    prompt = chat({"role": "system", "content": data.get("systemprompt")}).content
    return [Run(value, tuple(said.steps), place, said.first_request(), instructions=prompt, moved=said.moved)]


SHAPES = (Events(_fits, _read, _home), Objects(_is_snapshot, _read_snapshot))
