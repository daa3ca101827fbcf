"""What JSON that holds no run appears to be, and what to do about that."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from whowhen.errors import InputError, listed
from whowhen.logs.formats.histories import HISTORY_KEYS, REPLY_KEYS, lists_in
from whowhen.logs.formats.message_formats import SPEAKER_KEYS
from whowhen.logs.formats.values import Fields, leaves, loose, spread, word
from whowhen.logs.run_fields import TASK_KEYS, text_of
from whowhen.masking.messages import masked_start

CONVERT = (
    "Convert it to `messages`, a list of objects with `name` and `content`, "
    "with each tool call and result written out in `content`."
)
FETCH_OBSERVATIONS = (
    "Fetch /api/public/v2/observations?traceId=ID&fields=core,basic,io,metadata instead (before Langfuse 4, "
    "/api/public/traces/ID)"
)
TYPE_KEYS = ("type", "event", "eventtype", "kind")
_PASS_LOGS = "Pass the messages or the trace that a run wrote."
_PRINTED = re.compile(r"\[?(\w{1,60})\(\w{1,40}=")
_TOOL_KEY = re.compile(r"tool|call|function|action|observation|command|args|arguments")
_SETTINGS = re.compile(
    r"config|settings|apikey|baseurl|temperature|dependencies|servers|\$schema|options|maxtokens"
)


def _quoted(names: Sequence[str]) -> str:
    return listed([repr(name[:40]) for name in names])


def types_in(entries: Sequence[Fields]) -> str:
    counts = Counter(filter(None, (word(own, *TYPE_KEYS) for own in entries)))
    return _quoted([kind for kind, _ in counts.most_common()])


def tool_keys(value: Any) -> list[str]:
    """The keys, at any depth, that seem to hold a call or a result."""
    paths = (path for path, leaf in leaves(value) if leaf)
    return list(dict.fromkeys(key for path in paths for key in path if _TOOL_KEY.search(key.lower())))


def is_trace_table(keys: Collection[str]) -> bool:
    """Whether these loose keys are those of Langfuse's traces, which may come without their observations."""
    return "id" in keys and "timestamp" in keys and ("bookmarked" in keys or "htmlpath" in keys)


def printed(value: Any) -> str | None:
    """For objects that were saved as Python prints them."""
    text = value if isinstance(value, str) else ""
    if "additional_kwargs=" in text or text.startswith(("content='", 'content="')):
        return (
            "printed LangChain messages, as from `default=str`. Save them with `dumpd` or `messages_to_dict`."
        )
    if match := _PRINTED.match(text):
        how = "`all_messages_json()`" if match[1] == "ModelRequest" else "`model_dump()` or their like"
        return f"printed Python objects, such as {match[1]}(...). Save them as JSON, with {how}."
    return None


def unread_program(value: Any) -> str | None:
    """Name a program's file that may hold lists like messages, though they are not its run."""
    fields = loose(value)
    if "rundata" in loose((loose(fields.get("data")) or fields).get("resultdata")):
        return (
            "an n8n execution, which is not read. Trace the workflow's model calls with OpenTelemetry, "
            "Langfuse or LangSmith, and pass those traces."
        )
    if "connections" in fields and isinstance(fields.get("nodes"), list):
        return f"the definition of an n8n workflow. {_PASS_LOGS}"
    return None


def _guesses(values: Sequence[Any]) -> Iterator[str | None]:
    """Guess what the values are, with the surest guess first."""
    objects = [value for value in values if isinstance(value, dict)]
    entries, found = [loose(value) for value in objects], [leaf for _, leaf in leaves(list(values), 50)]
    yield from map(unread_program, objects)
    yield from map(printed, found)
    if values[0] == []:
        yield "an empty list. Remove it or export it again."
    if not objects:
        yield f"bare values, such as {masked_start(text_of(values[0]))!r}, with no speaker. {CONVERT}"

    def most(*keys: str) -> bool:
        return 2 * sum(any(key in own for key in keys) for own in entries) > len(entries)

    keys = _quoted(list(dict.fromkeys(key for value in objects for key in value)))
    texts = sum(isinstance(leaf, str) and " " in leaf for leaf in found)
    numbers = sum(isinstance(leaf, int | float) and not isinstance(leaf, bool) for leaf in found)
    inner = [own for value in objects for own in lists_in(value) if isinstance(own.values[0], dict)]
    if all(map(is_trace_table, entries)):
        yield f"Langfuse's table of traces, which has no observations. {FETCH_OBSERVATIONS}."
    if most("resourcemetrics"):
        yield "OpenTelemetry metrics. Pass the file that the traces pipeline writes."
    numbered = most("step") and most("id", "runid", "agent", "reason") and not tool_keys(objects)
    if not inner and (most("mistakestep") or numbered) and not most(*HISTORY_KEYS):
        yield "labels. If so, name the file labels.jsonl or pass it as --labels."
    if not inner and any(own.get(key) == [] for own in entries[:1] for key in HISTORY_KEYS):
        yield "a run whose list of messages is empty. Remove it or export it again."
    if most("parameters", "inputschema") or all(
        "parameters" in loose(own.get("function")) for own in entries
    ):
        yield f"definitions of tools. {_PASS_LOGS}"
    if most(*SPEAKER_KEYS) and most("input", "prompt") and most(*REPLY_KEYS) and not inner:
        yield "model calls without numbers. Give each a `step`, and a `run_id` if they are of several runs."
    if len(values) > 1 and most(*TYPE_KEYS) and not most(*TASK_KEYS):
        yield f"an event stream of an unknown kind, with the types {types_in(entries)}. {CONVERT}"
    if any(_SETTINGS.search(key) for key in entries[0]) and len(values) == 1 and not most(*HISTORY_KEYS):
        yield f"a configuration, with the keys {keys}. {_PASS_LOGS}"
    if inner and (len(values) == 1 or most(*(own.key for own in inner[:1]))) and not most("toolcalls"):
        longest = max(inner, key=lambda own: len(own.values))
        yield f"an object around `{longest.name}`, which looks like {appearance(longest.values)}"
    if most(*TASK_KEYS, "prompt", "problemstatement") and not (
        most("output", "response") or tool_keys(objects)
    ):
        yield f"tasks, without the steps of a run (keys: {keys}). {_PASS_LOGS}"
    if numbers > 2 * texts and 2 * numbers >= len(found):
        yield f"metrics or results, with the keys {keys}. {_PASS_LOGS}"
    if texts:
        yield f"records in an unknown format, with the keys {keys}. {CONVERT}"
    yield (
        f"data without any text, with the keys {keys}. {_PASS_LOGS}"
        if keys
        else f"an empty object. {_PASS_LOGS}"
    )


def appearance(values: Sequence[Any]) -> str:
    return next(filter(None, _guesses(spread(values, 50))))


def no_steps(values: Sequence[Any], place: str, forced: str | None = None) -> InputError:
    if forced:
        return InputError(f"{place}: no steps in the format {forced}. Leave out --format.")
    return InputError(f"{place}: no steps. This looks like {appearance(values)}")
