"""One pass over a log's text, from which every signal is worked out."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from itertools import pairwise, takewhile

from whowhen.models.signals import coding, wording
from whowhen.models.signals.words import Words, numbers_of, spaced, worded
from whowhen.records import Excerpt, Step, digest, name_key

_EDGE = 300  # characters at each end of a result, where an error would be announced
_OWN_WORDS = 4000  # an agent's own turn is searched for phrases this far from each end
_LONG = 1500
_TRIVIAL = 3  # a step with no more content words than this says nothing of its own


_CALL = re.compile(r"\n([A-Za-z_][\w.:-]{0,80}+)\((?=[{)]|\w{1,80}=)")
_ERROR = re.compile(r"(?:[eE]rror|Exception)\W{0,2}:|\bError\b|Traceback")
_NO_ERROR = re.compile(  # a field or a count that says that there was none
    r"""(?im)["']?\b(?:is|has|\w{1,30}_)?(?:error|exception|fail)\w{0,30}["']? ?[:=] ?"""
    r"""(?:(?:null|none|false|""|''|\[\]|\{\})(?=\s*(?:[,;|})]|$))|0(?=\s*(?:[,;|})]|\.?$|\w+[:=])))"""
    r"|\b(?<![.,])(?:0|no|zero|without(?: any)?) (?:tests? |checks? |new )?(?:error|exception|fail)\w*"
)
_OUTPUT_HEADING = re.compile(r"(?i)(?:output|stdout|results?|response|observation|data|returned)\W{0,2}$")
_CASE_CHANGE = re.compile(r"(?<=[a-z])(?=[A-Z])")
_STATED = re.compile(r"[Aa](?<![\w\"/].)(?i:nswer(?:[* ]{0,3}[:=>]| is\b))\W{0,9}([^\n<]{1,160})")
_STATED_IN_OTHER_LANGUAGES = re.compile(
    r"(?i:antwort (?:ist|lautet) |réponse est |respuesta es |resposta é |答案[是为]|答えは)([^\n<]{1,160})"
)


def words_of(text: str) -> Words:
    return set(worded(text).split()) - wording.FILLER


def _ends(text: str, reach: int) -> str:
    return text if len(text) <= 2 * reach else f"{text[:reach]}\n{text[-reach:]}"


def _names_error(text: str) -> bool:
    opening = worded(text)[: _EDGE // 3].split()
    return bool(wording.FAILING.intersection(opening) or _ERROR.search(text))


def _ends_blank(text: str) -> bool:
    """Whether a result is blank, or has nothing under its heading. A field such as `fee: none` is data."""
    heading, _, last = text.rpartition(":")
    is_blank = last.strip().lower() in ("", "[]", "{}", "none", "null")
    return is_blank and (not heading or bool(_OUTPUT_HEADING.search(heading)))


def _name_words(tool: str) -> list[bytes]:
    return spaced(_CASE_CHANGE.sub(" ", tool)).split()


def _writes(tool: str) -> bool:
    """Whether a tool's name says that it changes something. In `get_post`, `post` is only a noun."""
    words = _name_words(tool)[:3]
    if not {b"and", b"or"}.intersection(words):
        words = list(takewhile(lambda word: word not in wording.READING, words))
    return bool(wording.WRITING.intersection(words))


def _fresh(steps: Iterable[Step]) -> Iterator[str]:
    """Each step's text. A long result or prompt is without the lines that it repeats, such as a history."""
    seen: set[str] = set()
    for step in steps:
        lines = step.content.splitlines()
        long = step.kind != "agent" and len(step.content) > _LONG
        yield (long and "\n".join(line for line in lines if line not in seen)) or step.content
        seen.update(lines)


@lru_cache(maxsize=256)  # a walk reads the same steps again and again
def _parsed(text: str) -> tuple[bytes, Words, Words, Words]:
    every = set((own := worded(text)).split())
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
        self.is_expected = False  # of a result: it comes from looking around, before anything was edited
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
        if self.step.tool and end.strip().lower() in ("", "none", "null"):
            # A tool such as `think` or `notify` has nothing to return.
            return bool(wording.FINDING.intersection(_name_words(self.step.tool)))
        return _ends_blank(end) or bool(self.says(wording.NOTHING))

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

    @cached_property
    def edited_files(self) -> list[str]:
        return coding.edited_files(self.step.content, self.tools) if self.kind == "agent" else []

    @cached_property
    def only_looks(self) -> bool:
        return (
            self.kind == "agent"
            and not self.edited_files
            and coding.only_looks(self.step.content, self.tools)
        )

    @property
    def changes(self) -> bool:
        return bool(self.writing_tools or self.edited_files)

    @property
    def bad_results(self) -> bool:
        return any(result.is_error or result.is_empty for result in self.results)

    @cached_property
    def writing_tools(self) -> list[str]:
        return [name for name in self.tools if _writes(name)]

    @cached_property
    def stated_answer(self) -> str:
        if wording.ANSWER.isdisjoint(self.words):
            return ""
        text = _ends(self.step.content, _OWN_WORDS)
        stated = _STATED.findall(text) or _STATED_IN_OTHER_LANGUAGES.findall(text)
        return stated[-1] if stated else ""

    @cached_property
    def is_trivial(self) -> bool:
        """Whether it says and does nothing that could go wrong."""
        brief = len(self.words) <= _TRIVIAL and not any(word[:1].isdigit() for word in self.words)
        return ((brief and not self.acts) or self.only_looks) and not self.stated_answer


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
        for turn in takewhile(lambda turn: not turn.edited_files, self.turns):
            for result in turn.results:
                result.is_expected = turn.only_looks
        self.own = [turn for turn in self.turns if turn.kind == "agent" and not turn.is_trivial]
        saying = [turn for turn in self.turns if turn.kind != "agent" or not turn.is_trivial]
        for earlier, turn in pairwise(saying):
            turn.before = earlier if turn.number - earlier.number <= 3 else None

    def after(self, turn: Turn) -> Turn | None:
        """The next step after its results."""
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
