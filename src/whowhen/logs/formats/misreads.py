"""Signs that a file was misread, whichever reader read it."""

import json
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

from whowhen.errors import listed
from whowhen.logs.formats.histories import NOT_THE_RUN
from whowhen.logs.formats.refusals import CONVERT
from whowhen.logs.formats.values import decoded, items, loose, loose_key, spread, word
from whowhen.logs.run_fields import Run, text_of
from whowhen.records import Step

_CURE = f"Check the steps with `whowhen show`. If they are wrong, the format is unknown. {CONVERT}"
_PLACEHOLDERS = re.compile(r"(\[[\w .:/-]{1,60}\]\s*)*|null|\{\}|\[\]")
_TYPE_KEYS = ("type", "$type", "kind", "blocktype", "contenttype", "parttype", "messagetype")
_PART_TYPE = re.compile(r"text|tool|function|call|message|reasoning|thinking|thought", re.IGNORECASE)
_PART_KEY = re.compile(r"(tool|function)(call|use|result|response)\w*|parts|blocks")

_SAMPLE = 200  # items of each list
_PROBES = 40
_HEAVIEST = 400  # one long prompt or document decides nothing
_WORD = r"""[^\s"'\\{}\[\]]{1,20}"""
_WORDS = re.compile(rf'(?<![^\s"]){_WORD} {_WORD} {_WORD}|[^\x00-\x7f]{{8}}')
# What is no part of a run's steps, by any key above it.
_ASIDE = re.compile(
    r"system|instruction|descr|schema|definition|declaration|config|setting|template|signature|encrypted"
    r"|stack|meta|summar|reason$|explanation|label|eval|score|reward|grad|verdict|feedback|annotation|citation"
    r"|(^|\.)(tools|functions|info|tasks?|policy|resource|attachments?|snapshot|tooluseresult|params)($|\.)"
)
# In a trace or a producer's file, prompts are mostly the framework's own.
_PROMPTS = re.compile(r"input|prompt|request")
_REPLIES = ("response", "output", "completion", "reply")


def _hollow(steps: Sequence[Step]) -> str | None:
    """A tool may well return nothing, or an image."""
    said = [step for step in steps if step.kind != "tool" and step.note != "thought"] or list(steps)
    hollow = [step.content for step in said if _PLACEHOLDERS.fullmatch(step.content[:300].strip())]
    if 2 * len(hollow) <= len(said):
        return None
    names = listed([repr(text[:40]) for text in dict.fromkeys(hollow) if text.strip()], 3)
    return (
        f"{len(hollow)} of its {len(steps)} steps are {f'placeholders such as {names}' if names else 'empty'}"
    )


def _part_name(line: str) -> str:
    """What a line of JSON calls itself, if it looks like a message or a part of one."""
    value = decoded(line)
    for part in items(value)[:20] or [value]:
        fields = loose(part)
        if _PART_TYPE.search(kind := word(fields, *_TYPE_KEYS)[:60]):
            return kind
        if key := next((key for key in fields if fields[key] and _PART_KEY.fullmatch(key)), ""):
            return key[:60]
        if "content" in fields and ("role" in fields or isinstance(fields["content"], list)):
            return "content"
    return ""


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
    elif isinstance(value, str):
        yield value


def _raw(steps: Sequence[Step], values: Sequence[Any]) -> str | None:
    """JSON that a reader wrote for want of knowing better, as opposed to JSON that an agent wrote."""
    said = (step for step in steps if step.kind != "tool")
    lines = (line for step in said for line in step.content.split("\n") if line.startswith(('{"', '[{"')))
    suspects = {line: name for line in lines if (name := _part_name(line))}
    for text in _strings(list(values)) if suspects else ():
        if "{" in text:
            for own in (text, *_strings(decoded(text))):
                for line in text_of(own).split("\n"):
                    suspects.pop(line, None)
                    suspects.pop(line.strip(), None)
    names = listed([repr(name) for name in dict.fromkeys(suspects.values())], 3)
    return f"its steps hold raw JSON that looks like unread parts of messages ({names})" if names else None


def _texts(value: Any, path: tuple[str, ...], foreign: bool) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Prose that could be a step's, with the keys above it."""
    if isinstance(value, list):
        for item in spread(value, _SAMPLE):
            yield from _texts(item, path, foreign)
    elif isinstance(value, dict):
        if value.keys() == {"key", "value"}:  # an attribute of a span
            value = {text_of(value["key"]): value["value"]}
        if word(loose(value), "role", "type", "from", "source").lower() in ("system", "developer"):
            return
        for key, item in value.items():
            own = loose_key(key[:200])
            if own not in NOT_THE_RUN and not _ASIDE.search(own) and not (foreign and _PROMPTS.search(own)):
                yield from _texts(item, (*path, key[:40]), foreign)
    elif isinstance(value, str) and len(value) >= 20:
        if len(path) < 40 and isinstance(inner := decoded(value), dict | list):
            yield from _texts(inner, (*path, ""), foreign)
        elif not (foreign and value.lstrip().startswith("<")):
            yield value, path


def _probes(text: str) -> list[str]:
    """A few words from the middle and from the start, that no quoting would change."""
    found = (_WORDS.search(text, start, start + 200) for start in (len(text) // 2, 0))
    return [own[0] for own in found if own]


def _unused(runs: Sequence[Run], values: Sequence[Any], foreign: bool) -> str | None:
    """Look for text of the file that no step holds, by searching for a fixed sample of it."""
    stated = {
        item
        for run in runs
        for key, item in run.wrapper.items()
        if isinstance(item, str) and loose_key(key) not in _REPLIES
    }
    texts = dict(_texts(list(values), (), foreign))
    probes = [
        (words, path, min(len(text), _HEAVIEST))
        for text, path in texts.items()
        if text not in stated and (words := _probes(text))
    ]
    ends = list(accumulate(weight for _, _, weight in probes))
    # A producer's reader knows what it leaves out, so only a gross gap counts there.
    least, share = (4 * _HEAVIEST, 0.1) if foreign else (100, 0.4)
    if not ends or ends[-1] < least:
        return None
    said = (text for run in runs for text in (run.task, run.error, *(step.content for step in run.steps)))
    read, missed = "\n".join(dict.fromkeys(said)), Counter[str]()
    for count in range(_PROBES):
        words, path, _ = probes[bisect_right(ends, (count + 0.5) * ends[-1] / _PROBES)]
        if not any(form in read for own in words for form in {own, json.dumps(own)[1:-1]}):
            missed[".".join(filter(None, path[-6:]))] += 1
        elif count + 1 - missed.total() >= share * _PROBES:
            return None
    return f"most of its text is in no step, above all what is under {missed.most_common(1)[0][0]!r}"


def misread(runs: Sequence[Run], values: Sequence[Any], foreign: bool, explained: bool) -> str | None:
    """The warning, if there is cause for one.

    `foreign`: the runs are a producer's or a trace's. `explained`: a warning names what was passed over.
    """
    steps = [step for run in runs for step in run.steps]
    if not steps:
        return None
    cause = _raw(steps, values) or _hollow(steps) or (not explained and _unused(runs, values, foreign))
    return f"{cause}. {_CURE}" if cause else None
