"""Ask for a ranking again if the log had to be shortened, with the first answer's suspects in full.

The first prompt is cut by our own guess of where the mistake is. The second is cut by the judge's.
"""

from dataclasses import replace

from whowhen.models.chat.judge import Answer, ChatJudge
from whowhen.models.chat.prompts import Suspicion
from whowhen.models.chat.questions import Question

_SUSPECTS = 3
_REACH = 2  # steps on each side of a suspect
_LAST_STEPS = 2  # they show the outcome
# Shares of a suspect's room. The other steps are down to an outline before a suspect loses a word.
_NEAR, _FAR = 1 / 2, 1 / 256


def _focused(question: Question, first: Answer) -> Question:
    steps = question.named_steps()
    likeliest = [step for step, _ in first.candidates or ()] or [steps[first.option or 0]]
    suspects = sorted(likeliest[:_SUSPECTS])  # in the log's order, so that none is the favourite

    def weight(step: int) -> float:
        distance = min(abs(step - suspect) for suspect in suspects)
        if not distance:
            return 1.0
        return _NEAR if distance <= _REACH or step in steps[-_LAST_STEPS:] else _FAR

    preface = (
        "A first reading of a shortened copy of this log suspected these steps: "
        f"{', '.join(map(str, suspects))}. "
        "They and the steps around them are given above as fully as there is room for, and the others are "
        "cut harder. Check each suspect against its text. The first reading may be wrong, so any step may "
        "be your answer.\n"
    )
    return replace(question, preface=preface, weights=tuple(map(weight, steps)))


class TwoLookJudge(ChatJudge):
    def _ask(
        self, question: Question, suspicion: Suspicion | None = None, budget: int | None = None
    ) -> Answer:
        first = super()._ask(question, suspicion, budget)
        if question.kind != "rank" or first.option is None or not first.squeezed:
            return first
        second = super()._ask(_focused(question, first), budget=first.budget)
        answer = first if second.candidates is None else second
        written = None
        if first.reply_tokens is not None and second.reply_tokens is not None:
            written = first.reply_tokens + second.reply_tokens
        return replace(answer, tokens=first.tokens + second.tokens, reply_tokens=written, shortened=True)
