"""Any chat model as a judge: prompted or fine-tuned, local or remote."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Protocol

from whowhen.models.budget import Cutter
from whowhen.models.chat.ledger import Ledger
from whowhen.models.chat.prompts import NO_ROOM, Prompt, Suspicion, TooLong, prompt_for
from whowhen.models.chat.questions import Question
from whowhen.models.chat.ranking import UNSTATED
from whowhen.models.chat.titles import title_prompt
from whowhen.records import Candidates, Excerpt
from whowhen.strategies import Choice, Reply, Verdict

_TITLE = Question("title", Excerpt("", ()), with_reason=True)  # it is about no one log


@dataclass(frozen=True)
class Answer(Reply):
    """`option` indexes the question's options, and is None for no answer."""

    option: int | None
    agent: str | None = None
    probabilities: Sequence[float] | None = None
    candidates: Candidates | None = None
    fault: str | None = None


class Responder(Protocol):
    def respond(self, question: Question, prompt: Prompt) -> Answer:
        """Raises `TooLong` when the model turns out to have less room than the prompt needs."""


def _reply(answer: Answer) -> dict[str, Any]:
    return {field.name: getattr(answer, field.name) for field in fields(Reply)}


@dataclass
class ChatJudge:
    responder: Responder
    cutter: Cutter
    writes_rankings: bool = False  # or else its probabilities of each step are its ranking
    suspicion: Suspicion | None = None  # where to shorten a log under `ranked`
    ledger: Ledger | None = None  # of a remote model
    asks_outcome: bool = False  # a written ranking also says whether the run failed

    def _ask(self, question: Question, suspicion: Suspicion | None = None) -> Answer:
        budget, spent = None, 0
        while True:
            try:
                prompt = prompt_for(question, self.cutter, budget, suspicion)
            except TooLong:
                cause = NO_ROOM if budget else "the log has too many steps for the context window"
                if budget and self.ledger:
                    self.ledger.count(NO_ROOM)
                return Answer(None, cause=cause, shortened=True, tokens=spent)
            try:
                answer = self.responder.respond(question, prompt)
            except TooLong as refusal:
                budget, spent = max(1, int(len(prompt.ids) * refusal.share + 1e-6)), spent + refusal.spent
            else:
                shortened = bool(prompt.characters_cut or answer.shortened)
                return replace(answer, shortened=shortened, tokens=answer.tokens + spent)

    def _verdict(self, question: Question) -> Verdict:
        answer = self._ask(question)
        yes = None if answer.option is None else answer.option == 0
        return Verdict(yes, answer.probabilities[0] if answer.probabilities else None, **_reply(answer))

    def _choice(self, question: Question, suspicion: Suspicion | None = None) -> Choice:
        answer = self._ask(question, suspicion)
        step = None if answer.option is None else question.excerpt.start + answer.option
        return Choice(
            step,
            agent=answer.agent,
            scores=answer.probabilities,
            candidates=answer.candidates,
            fault=answer.fault,
            **_reply(answer),
        )

    def which_step(self, excerpt: Excerpt) -> Choice:
        return self._choice(Question.of("which_step", excerpt, self.cutter.settings))

    def rank(self, excerpt: Excerpt) -> Choice:
        settings = self.cutter.settings
        if self.writes_rankings:
            question = Question("rank", excerpt, settings.ask_reason, asks_outcome=self.asks_outcome)
            return self._choice(question, self.suspicion)
        choice = self._choice(Question.of("which_step", excerpt, settings), self.suspicion)
        if choice.step is None or choice.scores:
            return choice
        return replace(choice, candidates=((choice.step, UNSTATED),))  # a server gives no probabilities

    def is_error(self, excerpt: Excerpt) -> Verdict:
        return self._verdict(Question.of("is_error", excerpt, self.cutter.settings))

    def which_half(self, excerpt: Excerpt, mid: int) -> Verdict:
        return self._verdict(Question.of("which_half", excerpt, self.cutter.settings))

    def why(self, excerpt: Excerpt, step: int) -> Reply:
        """Say what is wrong in a step that another judge chose."""
        return self._ask(Question("why", excerpt, True, step))

    def title(self, reasons: Sequence[str]) -> Reply:
        """Name the problem that these reasons share. The title is the reply's `reason`."""
        try:
            return self.responder.respond(_TITLE, title_prompt(reasons, self.cutter))
        except TooLong:
            return Answer(None, cause=NO_ROOM)
