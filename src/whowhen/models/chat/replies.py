"""Read a chat model's reply as models write them. What stays unclear is no answer, never a guess."""

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from whowhen.records import Step, same_agent

_KEYS = {
    "step": r"(?:(?:decisive|mistake|error)[ _])?step(?:[ _]?(?:number|no\.?|index))?",
    "agent": r"(?:(?:responsible|mistake)[ _])?agent(?:[ _]?name)?",
    "answer": r"(?:final[ _])?(?:answer|verdict)",
    "reason": r"reason(?:ing|[ _]for[ _](?:the[ _])?mistake)?|explanation",
    "analysis": "analysis",
    "fault": "fault",
    "fix": "fix",
    "title": "title",
}
_PROSE_KEY = "|".join(_KEYS[field] for field in ("reason", "analysis", "fix", "title"))
_ANY_KEY = "|".join(_KEYS.values())
# At the start of a line, after a bullet or a number; or, for several on one line, after punctuation.
_LINE_FIELD = re.compile(
    rf"^[ \t>#•-]*(?:\d+[.)] *)?({_ANY_KEY}) *[:=\uff1a]\s*", re.IGNORECASE | re.MULTILINE
)
_INLINE_FIELD = re.compile(rf"[,;.|] +({_ANY_KEY}) *[:=] *", re.IGNORECASE)
_MARKUP = re.compile(r"```\w*|\*+|`|(?<![^\W_])__|__(?![^\W_])")
_NUMBER = re.compile(r"[\[(\"' ]*(?:step *)?#?([0-9]{1,18})(?![0-9]|\.[0-9]*[1-9])", re.IGNORECASE)
_MORE_NUMBERS = re.compile(
    r" *(?:(?:[/&]|,? *(?:or|and|to)) *(?:step *)?[0-9]"
    r"|[-\u2013,] *(?:step *)?[0-9]+ *(?:$|[.,\])(]|or|and))",
    re.IGNORECASE,
)
# Without a key, a step must be the whole reply or be called decisive. Being mentioned is not enough.
_IN_PROSE = re.compile(
    r"\A(?=(?:step *)?#?[0-9]+\.?\Z)"
    r"|\b(?:decisive|first|earliest) (?:step|error|mistake) (?:is|was) (?:in |at )?"
    r"|\b(?=step *[0-9]+ (?:is|was) (?:the )?decisive)",
    re.IGNORECASE,
)
_CHANCE = "probability|confidence|likelihood|prob|score|p"
_STATED_CHANCE = re.compile(rf"\b(?:{_CHANCE})\b[ :=]*([0-9]*\.?[0-9]+)|([0-9]*\.?[0-9]+) *%", re.IGNORECASE)
_ITEM = re.compile(r"^[ \t>#]*(?:[0-9]+[.)] |[•-] |(?:candidate|option|rank) *#?[0-9]+\W*)", re.I | re.M)
_STEP_LINE = re.compile(rf"^(?=[ \t]*{_KEYS['step']} *:)", re.IGNORECASE | re.MULTILINE)
_RUNNER_UP = re.compile(
    r"^\W*(?:runners?[ -]up|alternatives?\b|alternatively|(?:second|next)[ -](?:choice|candidate|best|most)"
    r"|less likely|other (?:candidate|possib|suspect)|also possible)",
    re.IGNORECASE | re.MULTILINE,
)


def without_thinking(reply: str) -> str:
    """Remove the model's thought. A template may have opened it, and a cut reply never closes it."""
    return reply.rpartition("</think>")[2].partition("<think>")[0].strip()


def thought_of(reply: str) -> str | None:
    """Return the model's finished thought, on one line."""
    return " ".join(reply.rpartition("</think>")[0].rpartition("<think>")[2].split()) or None


def json_values(text: str) -> Iterator[Any]:
    """Yield the outermost objects, and lists of objects, that are whole."""
    end = 0
    for opening in islice(re.finditer(r'(?:\[\s*)?\{\s*"', text), 1000):
        if opening.start() >= end:
            try:
                value, end = json.JSONDecoder(strict=False).raw_decode(text, opening.start())
            except (ValueError, RecursionError):
                continue
            yield value


def _json_fields(text: str) -> Iterator[tuple[str, str]]:
    for brace in list(re.finditer(r'\{\s*"', text))[-20:]:
        try:
            value, _ = json.JSONDecoder(strict=False).raw_decode(text, brace.start())
        except (ValueError, RecursionError):
            continue
        yield from ((key, str(item)) for key, item in value.items() if item is not None)


def _inline_fields(text: str) -> Iterator[tuple[str, str]]:
    parts = _INLINE_FIELD.split(text)
    return zip(parts[1::2], parts[2::2], strict=True)


def _line_fields(text: str) -> Iterator[tuple[str, str]]:
    parts = _LINE_FIELD.split(text)
    for key, body in zip(parts[1::2], parts[2::2], strict=True):
        if re.fullmatch(_PROSE_KEY, key, re.IGNORECASE):
            yield key, body  # "step: 4" inside a reason is prose
        else:
            yield key, _INLINE_FIELD.split(body)[0]
            yield from _inline_fields(body)


def _plain(reply: str) -> str:
    return _MARKUP.sub("", without_thinking(reply).replace("\r\n", "\n").replace("\xa0", " ")).strip()


def _values(reply: str, field: str) -> list[str]:
    """Return a field's values, the last first, because a model may correct itself."""
    text = _plain(reply)
    # Lines outrank JSON, which a reply may only be quoting from the log.
    for pairs in (
        _line_fields(text),
        _json_fields(without_thinking(reply)),
        _inline_fields(_LINE_FIELD.split(text)[0]),
    ):
        if values := [
            value.strip() for key, value in pairs if re.fullmatch(_KEYS[field], key, re.IGNORECASE)
        ]:
            return values[::-1]
    return []


def settled_part(cut_reply: str) -> str:
    """Return the finished lines of a reply that ran out of tokens, if they state an answer."""
    lines = without_thinking(cut_reply).rpartition("\n")[0]
    return lines if _values(lines, "step") or _values(lines, "answer") else ""


def _first_line(text: str) -> str:
    return text.partition("\n")[0].strip()


def _one_number(text: str) -> int | None:
    number = _NUMBER.match(text)
    return None if not number or _MORE_NUMBERS.match(text, number.end()) else int(number[1])


def stated_number(value: object) -> int | None:
    """Read a step's number as JSON may hold it: 4, 4.0, "4" or "Step 4"."""
    return _one_number(str(value)) if isinstance(value, str | int | float) else None


def probability_of(fields: Mapping[str, Any]) -> float | None:
    written = next((str(v).strip() for key, v in fields.items() if re.fullmatch(_CHANCE, key, re.I)), "")
    try:
        share = float(written.removesuffix("%")) / (100 if written.endswith("%") else 1)
    except ValueError:
        return None
    return max(0.0, share) if math.isfinite(share) else None


def _likeliest_object(reply: str) -> str | None:
    """Return the best candidate if the last JSON value lists some, with the fields beside the list."""
    value: Any = [[], *json_values(reply)][-1]
    outer = value if isinstance(value, dict) else {"": value}
    for items in outer.values():
        listed = [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []
        if listed := [item for item in listed if any(re.fullmatch(_KEYS["step"], key, re.I) for key in item)]:
            own = {key: item for key, item in outer.items() if not isinstance(item, list | dict)}
            return json.dumps(max(listed, key=lambda item: probability_of(item) or 0) | own)
    return None


def _chance(text: str) -> float | None:
    stated = _STATED_CHANCE.search(text)
    return float(stated[1] or stated[2]) if stated else None


def leading_candidate(reply: str) -> str:
    """Return the part about the best step if a reply lists several, or else the whole reply."""
    text = _plain(reply)
    if not any(re.fullmatch(_KEYS["step"], key, re.IGNORECASE) for key, _ in _line_fields(text)):
        if likeliest := _likeliest_object(without_thinking(reply)):
            return likeliest
        if '"candidates"' in text:  # a list that is broken or cut short
            return ""
    for aside in _RUNNER_UP.finditer(text):
        before, after = text[: aside.start()], text[aside.start() :]
        if stated_step(before) is not None and not re.search(r"\bfinal\b|conclusion", after, re.IGNORECASE):
            return leading_candidate(before)
    for pattern in (_ITEM, _STEP_LINE):
        items = pattern.split(text)[1:]
        # A last item with two steps ends in the conclusion, and that counts.
        if len(items) > 1 and all(len(_values(item, "step")) == 1 for item in items):
            if None not in (chances := list(map(_chance, items))):
                return items[chances.index(max(own or 0 for own in chances))]
            if pattern is _ITEM:
                return items[0]
    return reply


def stated_step(reply: str) -> int | None:
    """Return the number under a `Step:` key."""
    numbered = (line for line in map(_first_line, _values(reply, "step")) if _NUMBER.match(line))
    return _one_number(next(numbered, ""))


def read_step(reply: str) -> int | None:
    if _values(reply, "step"):
        return stated_step(reply)
    if answers := _values(reply, "answer"):
        return _one_number(_first_line(answers[0]))
    text = _plain(reply)
    named = {_one_number(_first_line(text[place.end() :])) for place in _IN_PROSE.finditer(text)}
    return named.pop() if len(named) == 1 else None


def read_agent(reply: str, steps: Sequence[Step]) -> str | None:
    """Return the agent in the log's own spelling, or as written if the log has none like it."""
    for value in _values(reply, "agent"):
        written = _first_line(value).strip("\"'[]()<>.,;: ")
        agents = sorted({step.agent for step in steps}, key=lambda agent: (-len(agent), agent))
        for name in (_first_line(value), written, written.partition("(")[0]):
            if known := next((agent for agent in agents if same_agent(agent, name)), None):
                return known
        if written:
            return written.partition("(")[0].strip()[:80]
    return None


def read_word(reply: str, words: Sequence[str]) -> int | None:
    """Return which of two words the reply settles on."""
    first, second = words
    spellings = {first: "|true" if first == "Yes" else "", second: "|false" if second == "No" else ""}
    text = _plain(reply)
    stated = _values(reply, "answer")
    # Unlabelled, "No" must stand alone: "No doubt it is" means yes.
    lead, end = r"\W*(?:1[.)] *)?(?:the +)?", r"\b" if stated else r"(?: +half)? *(?:$|[.,:;!(\u2013\u2014-])"
    if (
        not stated
        and all(re.search(rf"\b{word}\b", text, re.IGNORECASE) for word in words)
        and first != "Yes"
    ):
        return None  # "First, ..." also opens sentences
    for value in [_first_line(value) for value in stated] or [_first_line(text), text.rpartition("\n")[2]]:
        if re.search(rf"{first}\W*(?:or|/)\W*(?:answer\W*)?{second}", value, re.IGNORECASE):
            continue
        for index, (word, others) in enumerate(spellings.items()):
            if re.match(f"{lead}(?:{word}{others}){end}", value, re.IGNORECASE):
                return index
    return None


def read_text(reply: str, field: str, whole: bool = True) -> str | None:
    """Return a reply's reason, analysis, fault, fix or title on one line: whole, or up to a blank line."""
    if not (value := next(filter(None, _values(reply, field)), None)):
        return None
    return " ".join((value if whole else re.split(r"\n\s*\n", value)[0]).split())
