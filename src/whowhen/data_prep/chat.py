"""Supervised examples of the three questions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from whowhen.data_prep.fitting import Fitter
from whowhen.data_prep.prompts import REASON_TOKENS, Prompt, Question, TooLong, prompt_for
from whowhen.data_prep.records import digest
from whowhen.errors import InputError
from whowhen.recipe import InputSettings
from whowhen.strategies import midpoint
from whowhen.trajectory import Excerpt, Trajectory, label_of

QUESTIONS = ("which_step", "is_error", "which_half")


@dataclass(frozen=True)
class ChatExample:
    log: Trajectory
    question: Question
    option: int  # the right one of the question's options

    def prompt(self, fitter: Fitter) -> Prompt:
        try:
            return prompt_for(self.question, fitter)
        except TooLong as error:
            raise InputError(f"{self.log.id}: {error}. Raise input.prompt_tokens.") from None

    def answer(self, fitter: Fitter) -> str:
        answer, reason = self.question.answer(self.option, fitter), label_of(self.log).reason
        if reason and self.question.needs_reason(self.option):
            return f"{answer}\nReason: {fitter.opening(' '.join(reason.split()), REASON_TOKENS)}"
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
    logs: Sequence[Trajectory], settings: InputSettings, halves_per_log: int, seed: int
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
        kept += halves[:halves_per_log]
        noes += enumerate(sound)
    # Every log gives its first no before any gives its second, so that long logs don't supply them all.
    noes.sort(key=lambda pair: (pair[0], drawn(pair[1])))
    return kept + [example for _, example in noes[: len(logs)]]
