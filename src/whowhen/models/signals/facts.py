"""One pass over a log's text, from which every signal is worked out."""

import re
import string
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from itertools import pairwise, takewhile

from whowhen.models.signals import wording
from whowhen.records import Excerpt, Step, digest, name_key

Words = set[bytes]

_EDGE = 300  # characters at each end of a result, where an error would be announced
_OWN_WORDS = 4000  # an agent's own turn is searched for phrases this far from each end
_LONG = 1500
_TRIVIAL = 3  # a step with no more content words than this says nothing of its own


def _keeping(kept: str, other_scripts: bool) -> bytes:
    """Return a table that lowers letters and blanks the rest. It is ten times as fast as a regex."""
    return bytes(
        ord(chr(code).lower()) if chr(code) in kept else code if other_scripts and code > 127 else 32
        for code in range(256)
    )


_LETTERS, _DIGITS = (
    _keeping(string.ascii_letters + string.digits, True),
    _keeping(string.digits + ".,", False),
)
_TYPOGRAPHY = re.compile(rb"\xe2\x80.|\xc2\xa0")
_THOUSANDS = re.compile(rb"\d{1,3}(,\d{3})+(\.\d+)?")
_CALL = re.compile(r"\n([A-Za-z_][\w.:-]{0,80}+)\((?=[{)]|\w{1,80}=)")
_ERROR = re.compile(r"(?:[eE]rror|Exception)\W{0,2}:|\bError\b|Traceback")
_NO_ERROR = re.compile(  # a field that says that there was none
    r"""(?im)["']?\b(?:is|has|\w{1,30}_)?(?:error|exception|fail)\w{0,30}["']? ?[:=] ?"""
    r"""(?:null|none|false|0|""|''|\[\]|\{\})(?=\s*(?:[,})]|$))"""
)
_CASE_CHANGE = re.compile(r"(?<=[a-z])(?=[A-Z])")
_STATED = re.compile(r"[Aa](?<![\w\"/].)(?i:nswer(?:[* ]{0,3}[:=>]| is\b))\W{0,9}([^\n<]{1,160})")


def spaced(text: str) -> bytes:
    """Return the text's words in lower case, with nothing but spaces between them."""
    raw = text.encode(errors="replace")
    return (raw if text.isascii() else _TYPOGRAPHY.sub(b" ", raw)).translate(_LETTERS)


def words_of(text: str) -> Words:
    return set(spaced(text).split()) - wording.FILLER


def numbers_of(text: str) -> Words:
    """Return a text's numbers, with 1,200.50 and 1200.5 as one. Single digits, often counters, are out."""
    found = set()
    for run in set(text.encode(errors="replace").translate(_DIGITS).split()):
        if len(run := run.strip(b".,")) > 1:
            for part in (
                [run.replace(b",", b"")] if b"," in run and _THOUSANDS.fullmatch(run) else run.split(b",")
            ):
                found.add(part.rstrip(b"0").rstrip(b".") if part.count(b".") == 1 else part)
    return {number for number in found if len(number) > 1}


def _ends(text: str, reach: int) -> str:
    return text if len(text) <= 2 * reach else f"{text[:reach]}\n{text[-reach:]}"


def _names_error(text: str) -> bool:
    opening = spaced(text)[: _EDGE // 3].split()
    return bool(wording.FAILING.intersection(opening) or _ERROR.search(text))


def _ends_blank(text: str) -> bool:
    return text.rpartition(":")[2].strip().lower() in ("", "[]", "{}", "none", "null")


def _writes(tool: str) -> bool:
    """Whether a tool's name says that it changes something. In `get_post`, `post` is only a noun."""
    words = spaced(_CASE_CHANGE.sub(" ", tool)).split()[:3]
    if not {b"and", b"or"}.intersection(words):
        words = list(takewhile(lambda word: word not in wording.READING, words))
    return bool(wording.WRITING.intersection(words))


def _fresh(steps: Iterable[Step]) -> Iterator[str]:
    """Yield each step's text. A long result or prompt loses the lines that it repeats, such as a history."""
    seen: set[str] = set()
    for step in steps:
        lines = step.content.splitlines()
        long = step.kind != "agent" and len(step.content) > _LONG
        yield (long and "\n".join(line for line in lines if line not in seen)) or step.content
        seen.update(lines)


@lru_cache(maxsize=256)  # a walk reads the same steps again and again
def _parsed(text: str) -> tuple[bytes, Words, Words, Words]:
    every = set((own := spaced(text)).split())
    return own, every, every - wording.FILLER, numbers_of(text)


class Turn:
    """A step, and what is new in it."""

    def __init__(self, number: int, step: Step, text: str) -> None:
        self.number, self.step, self.kind, self.text = number, step, step.kind, text
        self.agent = name_key(step.agent)
        self._spaced, self._every_word, self.words, self.numbers = _parsed(text)
        self.new_words: Words = set()
        self.new_numbers: Words = set()
        self.results: list[Turn] = []  # of its calls or its code
        self.before: Turn | None = None  # the nearest earlier step that says something, within three
        self._said: dict[wording.Phrases, Words] = {}

    @cached_property
    def _ends(self) -> bytes:
        reach = _EDGE if self.kind == "tool" else _OWN_WORDS
        text = self._spaced
        return b" %b " % (text if len(text) <= 2 * reach else b"%b %b" % (text[:reach], text[-reach:]))

    def says(self, phrases: wording.Phrases) -> Words:
        if phrases not in self._said:
            possible = (phrase for phrase, words in phrases if words <= self._every_word)
            self._said[phrases] = {phrase for phrase in possible if b" %b " % phrase in self._ends}
        return self._said[phrases]

    @cached_property
    def is_error(self) -> bool:
        """Whether a result reports one."""
        ends = _ends(self.text, _EDGE)
        return self.step.failed or (_names_error(ends) and _names_error(_NO_ERROR.sub("", ends)))

    @cached_property
    def is_empty(self) -> bool:
        end = self.step.content.rstrip()[-_EDGE:]
        return (_ends_blank(end) and _ends_blank(_NO_ERROR.sub("", end))) or bool(self.says(wording.NOTHING))

    @cached_property
    def tools(self) -> list[str]:
        named = [result.step.tool for result in self.results if result.step.tool]
        return named or _CALL.findall(f"\n{_ends(self.step.content, _OWN_WORDS)}")

    @cached_property
    def acts(self) -> bool:
        return bool(self.results or self.tools)

    @property
    def runs_code(self) -> bool:
        return bool(self.results) and "```" in self.text

    @property
    def bad_results(self) -> bool:
        return any(result.is_error or result.is_empty for result in self.results)

    @cached_property
    def writing_tools(self) -> list[str]:
        return [name for name in self.tools if _writes(name)]

    @cached_property
    def stated_answer(self) -> str:
        if b"answer" not in self.words:
            return ""
        stated = _STATED.findall(_ends(self.step.content, _OWN_WORDS))
        return stated[-1] if stated else ""

    @cached_property
    def is_trivial(self) -> bool:
        brief = len(self.words) <= _TRIVIAL and not any(word[:1].isdigit() for word in self.words)
        return brief and not self.acts and not self.stated_answer


class Facts:
    def __init__(self, excerpt: Excerpt, usual_calls: frozenset[str] = frozenset()) -> None:
        self.excerpt = excerpt
        self.usual_calls = usual_calls  # the `call_orders` of its system's successful runs
        self.task_words, self.task_numbers = words_of(excerpt.task), numbers_of(excerpt.task)
        texts = zip(excerpt.steps, _fresh(excerpt.steps), strict=True)
        self.turns = [Turn(number, *own) for number, own in enumerate(texts, excerpt.start)]
        words, numbers = set(self.task_words), set(self.task_numbers)
        caller = None
        for turn in self.turns:
            turn.new_words, turn.new_numbers = turn.words - words, turn.numbers - numbers
            words |= turn.new_words
            numbers |= turn.new_numbers
            if turn.kind != "tool":
                caller = turn
            elif caller and caller.kind == "agent":
                caller.results.append(turn)
        self.own = [turn for turn in self.turns if turn.kind == "agent" and not turn.is_trivial]
        saying = [turn for turn in self.turns if turn.kind != "agent" or not turn.is_trivial]
        for earlier, turn in pairwise(saying):
            turn.before = earlier if turn.number - earlier.number <= 3 else None

    def after(self, turn: Turn) -> Turn | None:
        """Return the next step after this one's results."""
        place = turn.number - self.excerpt.start + len(turn.results) + 1
        return self.turns[place] if place < len(self.turns) else None

    def call_orders(self) -> Iterator[tuple[Turn, str]]:
        """Yield each step that calls a tool, with a hash of that tool and the one called before it."""
        earlier = ""
        for turn in self.own:
            if turn.tools:
                yield turn, digest(f"{earlier} {turn.tools[0]}")[:8]
                earlier = turn.tools[0]

    @cached_property
    def final(self) -> Turn | None:
        """The step that states an answer near the end, or else the last to speak."""
        stating = [turn for turn in self.own[-3:] if turn.stated_answer]
        last = stating[-1] if stating else self.own[-1] if self.own else None
        return None if last is None or (last.acts and not stating) else last

    @cached_property
    def answer(self) -> Words:
        """The values in the final answer that the task doesn't give."""
        if self.final is None:
            return set()
        stated = self.final.stated_answer
        words = {word for word in words_of(stated) if len(word) == 1 or not word.isdigit()} - self.task_words
        numbers = (numbers_of(stated) if stated else self.final.numbers) - self.task_numbers
        return numbers or (words if len(words) <= 12 else set())

    @cached_property
    def first_naming(self) -> tuple[Turn, Words] | None:
        """The first turn of an agent that has half of the answer's values, and those values."""
        for turn in self.own if self.answer else ():
            named = {value for value in self.answer if value in turn.numbers or value in turn.words}
            if 2 * len(named) >= len(self.answer):
                return turn, named
        return None

    def passes_on(self, turn: Turn) -> bool:
        """Whether an earlier turn had already given the answer, and not merely looked it up."""
        first = self.first_naming and self.first_naming[0]
        return bool(first and first.number < turn.number and not first.acts)
