"""The one place where a log becomes model input, for training and for use alike."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

from whowhen.models.forgeries import defused
from whowhen.recipe.settings import HEADER_TOKENS, InputSettings
from whowhen.records import BUILT_IN_HEADING, Excerpt, Step, Window

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

GAP = " ... "
FEWEST_TOKENS = 4  # of a step's text, in a prompt that is squeezed
_SPEAKER_TOKENS = HEADER_TOKENS // 2
_CONTEXT_TOKENS = 32  # stored adapters depend on it
_CHARS_PER_TOKEN = 32  # generous; spares the tokenizer megabytes that can't be kept anyway
_RECENT_TEXTS = 2**10


@dataclass(frozen=True)
class Line:
    """The task or one step, as a model reads it."""

    text: str
    ids: tuple[int, ...]
    characters_cut: int = 0


class Cutter:
    def __init__(self, tokenizer: "PreTrainedTokenizerBase", settings: InputSettings) -> None:
        self.tokenizer = tokenizer
        self.settings = settings
        markers = [re.escape(token) for token in tokenizer.get_added_vocab() if len(token.strip()) > 1]
        self._marker = re.compile("|".join(markers) or "(?!)")
        # A walk asks for the same steps again and again.
        self._step_line = lru_cache(maxsize=2**15)(self._make_step_line)
        # A long log is tried at many lengths, and most of its texts come out the same at each.
        self._inert = lru_cache(maxsize=_RECENT_TEXTS)(self.inert)
        self._token_starts = lru_cache(maxsize=_RECENT_TEXTS)(self._find_token_starts)
        self._line = lru_cache(maxsize=_RECENT_TEXTS)(self._make_line)

    def allowance(self, number: int) -> int:
        """Return how many tokens of its text a step keeps.

        It depends on the step's number alone. A share of a total would tell the model how long the
        log is, and what comes later.
        """
        settings = self.settings
        tapered = settings.step_tokens * settings.full_steps // (number + 1)
        return max(settings.min_step_tokens, min(settings.step_tokens, tapered))

    def inert(self, text: str) -> str:
        """Break up whatever in a log could pass for a chat-template token, a step's header or our framing."""
        text = self._marker.sub(lambda match: f"{match[0][0]} {match[0][1:]}", text)
        return defused(text.replace("\r\n", "\n").strip())

    def encode(self, text: str) -> tuple[int, ...]:
        return tuple(self.tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"])

    def _encode_opening(self, text: str) -> tuple[int, ...]:
        """Encode text together with the special tokens that start a sequence."""
        return tuple(self.tokenizer(text, verbose=False)["input_ids"])

    def _find_token_starts(self, text: str) -> list[int]:
        encoding = self.tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
        return [start for start, _ in encoding["offset_mapping"]] + [len(text)]

    def cut(self, text: str, tokens: int) -> tuple[str, int]:
        """Return at most `tokens` tokens, two thirds from the start, and how many characters were cut."""
        text = self._inert(text)
        # Each token covers at least one such character, and a tokenizer may add one token at the start.
        if text.isascii() and len(text) < tokens:
            return text, 0
        reach = tokens * _CHARS_PER_TOKEN
        ends = text if len(text) <= 2 * reach else text[:reach] + text[-reach:]
        starts = self._token_starts(ends)
        count = len(starts) - 1
        if count <= tokens and ends is text:
            return text, 0
        # Pieces can tokenize longer than they did in place, so the result is measured.
        for keep in range(min(tokens - 1, count), 0, -1):
            head, tail = ends[: starts[keep - keep // 3]], ends[starts[count - keep // 3] :]
            kept = f"{head.rstrip()}{GAP}{tail.lstrip()}".rstrip()
            if head and len(self.encode(kept)) <= tokens:
                return kept, len(text) - len(head) - len(tail)
        return text[0], len(text) - 1

    def opening(self, text: str, tokens: int) -> str:
        """Return the whole sentences that fit in `tokens` tokens, or else the start of the first.

        Answers are cut this way, because a cut in the middle would teach a model to write gaps.
        """
        ids = self.encode(self.inert(text))
        start = str(self.tokenizer.decode(list(ids[:tokens])))
        sentences, stop, _ = start.rpartition(". ")
        return f"{sentences}." if stop and len(ids) > tokens and not start.endswith(".") else start

    def name(self, speaker: str) -> str:
        return self.cut(" ".join(speaker.split()), _SPEAKER_TOKENS)[0]

    def _make_line(self, text: str, characters_cut: int) -> Line:
        return Line(text, self.encode(text), characters_cut)

    def _make_step_line(self, number: int, step: Step, tokens: int) -> Line:
        content, characters_cut = self.cut(step.content, tokens)
        return self._line(f"[Step {number}] {self.name(step.speaker)}: {content}\n", characters_cut)

    def task_line(self, excerpt: Excerpt) -> Line:
        task, characters_cut = self.cut(excerpt.task, self.settings.task_tokens)
        text = f"Task: {task}\n"
        if excerpt.correct_answer is not None:
            text += f"Correct answer: {self.cut(excerpt.correct_answer, self.settings.task_tokens)[0]}\n"
        return Line(text, self._encode_opening(text), characters_cut)

    def step_lines(self, excerpt: Excerpt, ceiling: int | None = None) -> list[Line]:
        return [
            self._step_line(number, step, min(self.allowance(number), ceiling or self.settings.step_tokens))
            for number, step in enumerate(excerpt.steps, excerpt.start)
        ]

    def instruction_lines(self, excerpt: Excerpt, tokens: int) -> list[Line]:
        """Return the agents' instructions as one line, or no line. Only prompts include them."""
        if not (excerpt.instructions and self.settings.show_instructions):
            return []
        instructions, characters_cut = self.cut(excerpt.instructions, tokens)
        rules, heading, built_in = excerpt.instructions.partition(BUILT_IN_HEADING)
        if characters_cut and heading and heading.strip() not in instructions:  # the cut reached the rules
            instructions, characters_cut = self.cut(rules, tokens)
            characters_cut += len(heading + built_in)
        return [self._line(f"The agents' instructions: {instructions}\n", characters_cut)]

    def error_lines(self, excerpt: Excerpt, ceiling: int) -> list[Line]:
        """Return the error that ended the run as one line, or no line. Only prompts include it."""
        if not excerpt.error:
            return []
        error, characters_cut = self.cut(
            " ".join(excerpt.error.split()), min(self.settings.task_tokens, ceiling)
        )
        return [self._line(f"The run then ended with this error: {error}\n", characters_cut)]

    def windows(self, excerpt: Excerpt, places: Sequence[int] | None = None) -> list[Window]:
        """Return a classifier's passes over all steps, or over those at `places`."""

        def ids_at(place: int) -> tuple[int, ...]:
            number = excerpt.start + place
            return self._step_line(number, excerpt.steps[place], self.allowance(number)).ids

        return self.arranged(self.task_line(excerpt).text, ids_at, places or range(len(excerpt.steps)))

    def arranged(
        self, task: str, ids_at: Callable[[int], Sequence[int]], places: Sequence[int]
    ) -> list[Window]:
        """Put the steps at `places` into windows. `ids_at` gives the tokens of any step's line.

        A few likeliest steps are each read alone, after the end of what came before. So a step's states don't
        depend on which others were chosen, and every fold and question can reuse them.
        """
        if not self.settings.likeliest_steps:
            return self._packed(task, [ids_at(place) for place in places])
        windows, opening = [], self._encode_opening("")
        for place in places:
            before = ids_at(place - 1) if place else self.encode(task)
            windows.append(_window((*opening, *before[-_CONTEXT_TOKENS:]), [ids_at(place)]))
        return windows

    def _packed(self, task: str, steps: Sequence[Sequence[int]]) -> list[Window]:
        """Fill windows in order, so that a step's window and its place in it depend on no later step."""
        opening = self._encode_opening(task)
        groups: list[list[Sequence[int]]] = []
        room = -1
        for ids in steps:
            if len(ids) > room:
                groups.append([])
                room = self.settings.window_tokens - len(opening)
            groups[-1].append(ids)
            room -= len(ids)
        return [_window(opening, group) for group in groups]


def _window(task: tuple[int, ...], steps: Sequence[Sequence[int]]) -> Window:
    ids, spans = list(task), []
    for step in steps:
        spans.append((len(ids), len(ids) + len(step)))
        ids += step
    return Window(tuple(ids), tuple(spans))
