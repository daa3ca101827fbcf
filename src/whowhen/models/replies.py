"""Read a chat model's reply as models write them. What stays unclear is no answer, never a guess."""

import json
import re
from collections.abc import Iterator, Sequence

from whowhen.trajectory import Step, same_agent

_KEYS = {
    "step": r"(?:(?:decisive|mistake|error)[ _])?step(?:[ _]?(?:number|no\.?|index))?",
    "agent": r"(?:(?:responsible|mistake)[ _])?agent(?:[ _]?name)?",
    "answer": r"(?:final[ _])?(?:answer|verdict)",
    "reason": r"reason(?:ing|[ _]for[ _](?:the[ _])?mistake)?|explanation",
}
_ANY_KEY = "|".join(_KEYS.values())
# At the start of a line, after a bullet or a number; or, for several on one line, after punctuation.
_LINE_FIELD = re.compile(
    rf"^[ \t>#•-]*(?:\d+[.)] *)?({_ANY_KEY}) *[:=\uff1a]\s*", re.IGNORECASE | re.MULTILINE
)
_INLINE_FIELD = re.compile(rf"[,;.|] +({_ANY_KEY}) *[:=] *", re.IGNORECASE)
_MARKUP = re.compile(r"```\w*|\*+|`|(?<![^\W_])__|__(?![^\W_])")
_NUMBER = re.compile(r"[\[(\"' ]*(?:step *)?#?([0-9]{1,18})(?![0-9]|\.[0-9]*[1-9])", re.IGNORECASE)
_MORE_NUMBERS = re.compile(r" *(?:[-\u2013/,&]|or|and|to) *(?:step *)?[0-9]+ *(?:$|[.,\])])", re.IGNORECASE)


def without_thinking(reply: str) -> str:
    """A template may have opened the block, and a reply that ran out of tokens never closes it."""
    return reply.rpartition("</think>")[2].partition("<think>")[0].strip()


def _json_fields(text: str) -> Iterator[tuple[str, str]]:
    for brace in list(re.finditer(r'\{\s*"', text))[-20:]:
        try:
            value, _ = json.JSONDecoder(strict=False).raw_decode(text, brace.start())
        except (ValueError, RecursionError):
            continue
        yield from ((key, str(item)) for key, item in value.items() if item is not None)


def _text_fields(text: str) -> Iterator[tuple[str, str]]:
    parts = _LINE_FIELD.split(text)
    for key, body in [("", parts[0]), *zip(parts[1::2], parts[2::2], strict=True)]:
        inline = _INLINE_FIELD.split(body)
        if re.fullmatch(_KEYS["reason"], key, re.IGNORECASE):
            inline = [body]  # "step: 4" inside a reason is prose
        yield key, inline[0]
        yield from zip(inline[1::2], inline[2::2], strict=True)


def _plain(reply: str) -> str:
    return _MARKUP.sub("", without_thinking(reply).replace("\r\n", "\n").replace("\xa0", " ")).strip()


def _values(reply: str, field: str) -> list[str]:
    """A field's values, the last first: a model that corrects itself means what it says last."""
    pairs = [*_text_fields(_plain(reply)), *_json_fields(without_thinking(reply))]
    return [value.strip() for key, value in reversed(pairs) if re.fullmatch(_KEYS[field], key, re.IGNORECASE)]


def _first_line(text: str) -> str:
    return text.partition("\n")[0].strip()


def stated_step(reply: str) -> int | None:
    """The number under a `Step:` key."""
    for value in map(_first_line, _values(reply, "step")):
        if number := _NUMBER.match(value):
            return None if _MORE_NUMBERS.match(value, number.end()) else int(number[1])
    return None


def read_step(reply: str) -> int | None:
    if _values(reply, "step"):
        return stated_step(reply)
    text = next(iter(_values(reply, "answer")), _plain(reply))
    named = set(re.findall(r"(?:\bstep *#?|\A(?=[0-9]+\.?\Z))([0-9]{1,18})\b", text, re.IGNORECASE))
    return int(named.pop()) if len(named) == 1 else None


def read_agent(reply: str, steps: Sequence[Step]) -> str | None:
    """The agent in the log's own spelling, or as written if the log has none like it."""
    for value in _values(reply, "agent"):
        written = _first_line(value).strip("\"'[]()<>.,;: ")
        agents = sorted({step.agent for step in steps}, key=lambda agent: (-len(agent), agent))
        for name in (written, written.partition("(")[0]):
            if known := next((agent for agent in agents if same_agent(agent, name)), None):
                return known
        if written:
            return written.partition("(")[0].strip()[:80]
    return None


def read_word(reply: str, words: Sequence[str]) -> int | None:
    """Which of two words the reply settles on."""
    first, second = words
    spellings = {first: "|true" * (first == "Yes"), second: "|false" * (second == "No")}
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


def read_reason(reply: str) -> str | None:
    return next((" ".join(value.split()) for value in _values(reply, "reason") if value), None)
