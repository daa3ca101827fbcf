"""Ways to get one step of any agent system wrong. Each gives None for a step that it can't spoil."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from whowhen.data.dice import Dice

_NUMBER = re.compile(
    r"(?<![\w.#-])\d{1,6}(?:\.\d{1,6})?(?![\w@-]|\.\d|(?<!\d\d)\.\s+[A-Z*])"
)  # no list's "1. "
_IDENTIFIER = re.compile(r"(?<![\w.-])(?=[\w-]{0,63}\d)\w[\w-]{4,62}\w(?![\w-])", re.ASCII)
_CALL = re.compile(r"^[\w.-]+(?=\(\{)", re.MULTILINE)
_FIELD = re.compile(r', ?"\w+": ?(?:"[^"\\\n]*"|[\d.]+|true|false)(?=[,}])')
_SENTENCE_END = re.compile(r"(?<=\n)|(?<=[a-z][.?!] )")
_PAIRS = [
    ("can", "cannot"),
    ("is", "is not"),
    ("are", "are not"),
    ("will", "will not"),
    ("has", "does not have"),
    ("yes", "no"),
    ("true", "false"),
    ("more", "less"),
    ("before", "after"),
    ("all", "some"),
    ("first", "last"),
    ("highest", "lowest"),
    ("correct", "incorrect"),
    ("available", "unavailable"),
]
_OPPOSITES = dict(_PAIRS) | {second: first for first, second in _PAIRS}
_POLAR = re.compile(
    rf"\b(?:{'|'.join(sorted(_OPPOSITES, key=len, reverse=True))})\b(?!['\u2019]| not\b)", re.I | re.A
)


@dataclass(frozen=True)
class Setting:
    """A step's text, and what a mistake in it may draw on."""

    text: str
    before: str  # the task and the steps so far
    own_turns: Sequence[str]  # this speaker's earlier ones
    other_runs: Sequence[str]  # this speaker's turns in other tasks
    dice: Dice
    values: Collection[str] | None = None  # if given, only these may be spoiled

    def one(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        found = [own for own in pattern.finditer(self.text) if self.values is None or own[0] in self.values]
        return self.dice.pick(found or [None])

    def put(self, match: re.Match[str], new: str) -> str:
        return self.text[: match.start()] + new + self.text[match.end() :]

    def other(self, options: Sequence[str], right: str) -> str | None:
        return self.dice.pick([option for option in dict.fromkeys(options) if option != right] or [None])


@dataclass(frozen=True)
class Spoiled:
    text: str
    what: str  # the speaker did
    carried: tuple[str, str] | None = None  # a value, and the wrong one that later steps would build on


def values_in(text: str) -> set[str]:
    """Return the numbers and identifiers in a text."""
    return {*_NUMBER.findall(text), *_IDENTIFIER.findall(text)}


def with_value(text: str, right: str, wrong: str) -> str:
    """Replace a number or an identifier wherever it stands on its own."""
    for pattern in (_NUMBER, _IDENTIFIER):
        text = pattern.sub(lambda found: wrong if found[0] == right else found[0], text)
    return text


def _slipped(value: str, dice: Dice) -> str:
    """With one digit changed."""
    place = dice.pick([digit.start() for digit in re.finditer(r"\d", value)])
    return (
        value[:place]
        + dice.pick([digit for digit in "123456789" if digit != value[place]])
        + value[place + 1 :]
    )


def wrong_number(setting: Setting) -> Spoiled | None:
    if not (found := setting.one(_NUMBER)):
        return None
    right, wrong = found[0], _slipped(found[0], setting.dice)
    return Spoiled(setting.put(found, wrong), f"gives {wrong} in place of {right}", (right, wrong))


def wrong_identifier(setting: Setting) -> Spoiled | None:
    def shape(text: str) -> str:
        return re.sub(r"\d", "0", text)

    if not (found := setting.one(_IDENTIFIER)):
        return None
    alike = [seen for seen in _IDENTIFIER.findall(setting.before) if shape(seen) == shape(found[0])]
    wrong = setting.other(alike, found[0]) or _slipped(found[0], setting.dice)
    return Spoiled(setting.put(found, wrong), f"uses {wrong} in place of {found[0]}", (found[0], wrong))


def wrong_tool(setting: Setting) -> Spoiled | None:
    if not (found := setting.one(_CALL)):
        return None
    wrong = setting.other(_CALL.findall("\n".join([*setting.own_turns, *setting.other_runs])), found[0])
    return Spoiled(setting.put(found, wrong), f"calls {wrong} in place of {found[0]}") if wrong else None


def omission(setting: Setting) -> Spoiled | None:
    if found := setting.one(_FIELD):
        return Spoiled(setting.put(found, ""), "leaves out an argument")
    parts = _SENTENCE_END.split(setting.text)
    if len(places := [place for place, part in enumerate(parts) if len(part.split()) > 3]) < 2:
        return None
    del parts[setting.dice.pick(places)]
    return Spoiled("".join(parts).rstrip(), "leaves out part of what it had to say")


def reversal(setting: Setting) -> Spoiled | None:
    if not (found := setting.one(_POLAR)):
        return None
    wrong = _OPPOSITES[found[0].lower()]
    wrong = wrong.capitalize() if found[0][0].isupper() else wrong
    return Spoiled(setting.put(found, wrong), f"says {wrong!r} in place of {found[0]!r}")


def repetition(setting: Setting) -> Spoiled | None:
    earlier = setting.other(setting.own_turns, setting.text)
    return Spoiled(earlier, "repeats an earlier turn and makes no progress") if earlier else None


def off_task(setting: Setting) -> Spoiled | None:
    stray = setting.other(setting.other_runs, setting.text)
    return Spoiled(stray, "does something that the task did not call for") if stray else None


MISTAKES: dict[str, Callable[[Setting], Spoiled | None]] = {
    mistake.__name__: mistake
    for mistake in (wrong_number, wrong_identifier, wrong_tool, omission, reversal, repetition, off_task)
}
