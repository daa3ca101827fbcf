"""Any chat model as a judge: prompted or fine-tuned, local or remote."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Protocol

from whowhen.data_prep.fitting import Fitter
from whowhen.data_prep.prompts import Prompt, Question, TooLong, prompt_for
from whowhen.strategies import Choice, Reply, Verdict
from whowhen.trajectory import Excerpt


@dataclass(frozen=True)
class Answer(Reply):
    """`option` indexes the question's options, and is None for no answer."""

    option: int | None
    agent: str | None = None
    probabilities: Sequence[float] | None = None


class Responder(Protocol):
    def begin(self) -> None: ...

    def respond(self, question: Question, prompt: Prompt) -> Answer:
        """Raises `TooLong` when the model turns out to have less room than the prompt needs."""


def _reply(answer: Answer) -> dict[str, Any]:
    return {field.name: getattr(answer, field.name) for field in fields(Reply)}


class ChatJudge:
    def __init__(self, responder: Responder, fitter: Fitter) -> None:
        self.responder = responder
        self.fitter = fitter

    def begin(self) -> None:
        self.responder.begin()

    def _ask(self, question: Question) -> Answer:
        budget = None
        while True:
            try:
                prompt = prompt_for(question, self.fitter, budget)
            except TooLong:
                cause = "the log has too many steps for the context window"
                if budget:
                    cause = "the server's context window can't hold the prompt and --max-tokens"
                return Answer(None, cause=cause, shortened=True)
            try:
                return replace(self.responder.respond(question, prompt), shortened=prompt.shortened)
            except TooLong:
                budget = len(prompt.ids) * 2 // 3

    def _verdict(self, question: Question) -> Verdict:
        answer = self._ask(question)
        yes = None if answer.option is None else answer.option == 0
        return Verdict(yes, answer.probabilities[0] if answer.probabilities else None, **_reply(answer))

    def which_step(self, excerpt: Excerpt) -> Choice:
        answer = self._ask(Question("which_step", excerpt, self.fitter.settings.ask_reason))
        return Choice(answer.option, answer.agent, answer.probabilities, **_reply(answer))

    def is_error(self, excerpt: Excerpt) -> Verdict:
        return self._verdict(Question("is_error", excerpt, self.fitter.settings.ask_reason))

    def which_half(self, excerpt: Excerpt, mid: int) -> Verdict:
        return self._verdict(Question("which_half", excerpt, self.fitter.settings.ask_reason))

    def why(self, excerpt: Excerpt, step: int) -> Reply:
        """What is wrong in a step that another judge chose."""
        self.begin()
        return self._ask(Question("why", excerpt, True, step))
