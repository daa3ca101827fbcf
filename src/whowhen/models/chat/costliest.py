"""What a remote run could cost, without a request."""

from whowhen.models.chat.judge import Answer
from whowhen.models.chat.prompts import Prompt, Question


class CostliestResponder:
    """Gives the answers that make each search longest, and counts its prompts."""

    def __init__(self) -> None:
        self.requests = 0

    def begin(self) -> None:
        """Requests share nothing."""

    def respond(self, question: Question, prompt: Prompt) -> Answer:
        self.requests += 1
        if question.words:  # A walk goes on after a no, and the first half is never the smaller.
            return Answer(int(question.kind == "is_error"), tokens=len(prompt.ids))
        agents = [step.agent for step in question.excerpt.steps]
        return Answer(agents.index(max(agents, key=agents.count)), tokens=len(prompt.ids))
