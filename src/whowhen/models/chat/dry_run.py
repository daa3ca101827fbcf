"""Stands in for a remote model, to count or show the requests that it would get. Nothing is sent."""

from collections.abc import Callable

from whowhen.models.chat.judge import Answer
from whowhen.models.chat.prompts import Messages, Prompt
from whowhen.models.chat.questions import Question

Preview = Callable[[str, Messages], None]  # given the model's name and one request's messages


class DryResponder:
    """Gives the answers that make each search longest."""

    def __init__(self, model: str, preview: Preview | None = None) -> None:
        self.model, self.preview = model, preview
        self.requests = 0

    def respond(self, question: Question, prompt: Prompt) -> Answer:
        self.requests += 1
        if self.preview:
            self.preview(self.model, prompt.messages)
        if question.kind == "title":
            return Answer(None, tokens=len(prompt.ids))
        if question.kind == "is_error":
            option = 1  # a walk goes on after a no
        elif question.kind == "which_half":
            option = 0  # the first half is never the smaller
        else:
            agents = [step.agent for step in question.excerpt.steps]
            option = agents.index(max(agents, key=agents.count))
        return Answer(option, tokens=len(prompt.ids), reason="Not asked.")
