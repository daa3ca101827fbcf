"""Supervised examples of the three questions."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from whowhen.errors import InputError
from whowhen.models.budget import Cutter
from whowhen.models.chat.prompts import Prompt, Question, TooLong, prompt_for
from whowhen.models.chat.templates import markup
from whowhen.recipe.settings import InputSettings, SftSettings
from whowhen.records import Excerpt, Trajectory, digest, label_of
from whowhen.strategies import midpoint

logger = logging.getLogger(__name__)


def reason_of(log: Trajectory) -> str:
    return " ".join((label_of(log).reason or "").split())


def warn_of_reasons(logs: Sequence[Trajectory], cutter: Cutter) -> None:
    """Of those that are cut, and of those that a thinking generator lacks."""
    settings = cutter.settings
    lengths = [len(cutter.encode(cutter.inert(reason))) for log in logs if (reason := reason_of(log))]
    limits = {"reason": settings.reason_tokens * settings.ask_reason, "thinking": settings.thinking_tokens}
    for name, most in limits.items():
        if most and (cut := sum(length > most for length in lengths)):
            logger.warning(
                "%d of %d reasons are cut to input.%s_tokens (%d). The longest has %d tokens.",
                *(cut, len(lengths), name, most, max(lengths)),
            )
    if settings.thinking_tokens and (without := len(logs) - len(lengths)):
        logger.warning("%d of %d labels have no reason, so they teach no thought.", without, len(logs))


@dataclass(frozen=True)
class ChatExample:
    log: Trajectory
    question: Question
    option: int  # the right one of the question's options

    def prompt(self, cutter: Cutter) -> Prompt:
        try:
            return prompt_for(self.question, cutter)
        except TooLong as error:
            raise InputError(f"{self.log.id}: {error}. Raise input.prompt_tokens.") from None

    def thought(self, cutter: Cutter) -> str:
        """From the end of the prompt to the answer. Labels hold no reasoning but their reason."""
        if not (most := cutter.settings.thinking_tokens):
            return ""
        # Before the decisive step, the reason would tell of what the model has not been shown.
        sound, marks = self.question.kind == "is_error" and self.option, markup(cutter)
        reason = "" if sound else reason_of(self.log).replace(marks.end, "")
        return cutter.opening(reason, most).rstrip() + marks.closing

    def answer(self, cutter: Cutter) -> str:
        answer, reason = self.question.answer(self.option, cutter), reason_of(self.log)
        if reason and self.question.needs_reason(self.option):
            return f"{answer}\nReason: {cutter.opening(reason, cutter.settings.reason_tokens)}"
        return answer


def chat_examples(log: Trajectory, settings: InputSettings) -> Iterator[ChatExample]:
    """The questions that each strategy would put to a perfect judge, with that judge's answers."""
    decisive, whole, reasons = label_of(log).step, Excerpt.of(log, settings.show_answer), settings.ask_reason
    yield ChatExample(log, Question("which_step", whole, reasons), decisive)
    # Nobody has said whether the steps after the decisive one are sound, so they get no example.
    for step in range(decisive + 1):
        yield ChatExample(log, Question("is_error", whole.segment(0, step), reasons), int(step != decisive))
    lo, hi = 0, whole.end
    while lo < hi:
        mid = midpoint(lo, hi)
        yield ChatExample(log, Question("which_half", whole.segment(lo, hi), reasons), int(decisive > mid))
        lo, hi = (lo, mid) if decisive <= mid else (mid + 1, hi)


def balanced_examples(
    logs: Sequence[Trajectory], settings: InputSettings, sft: SftSettings, seed: int
) -> list[ChatExample]:
    """Each log's `which_step` and yes, some of its halves, and as many noes as there are yeses."""

    def drawn(example: ChatExample) -> str:
        excerpt = example.question.excerpt
        return digest(f"{seed} {example.log.id} {excerpt.start} {excerpt.end}")

    kept: list[ChatExample] = []
    noes: list[tuple[int, ChatExample]] = []
    for log in logs:
        own = sorted(chat_examples(log, settings), key=drawn)
        halves = [example for example in own if example.question.kind == "which_half"]
        sound = [example for example in own if example.question.kind == "is_error" and example.option]
        kept += [
            e
            for e in own
            if e.question.kind == "which_step" or (e.question.kind, e.option) == ("is_error", 0)
        ]
        kept += halves[: sft.halves_per_log]
        noes += enumerate(sound)
    # Every log gives its first no before any gives its second, so that long logs don't supply them all.
    noes.sort(key=lambda pair: (pair[0], drawn(pair[1])))
    kept += [example for _, example in noes[: len(logs)]]
    return [example for example in kept if example.question.kind in sft.questions]
