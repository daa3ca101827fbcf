"""A remote model's prompts, shown instead of sent."""

from collections.abc import Callable
from dataclasses import replace

from whowhen.models.chat.costliest import CostliestResponder
from whowhen.models.chat.judge import Answer
from whowhen.models.chat.prompts import Messages, Prompt, Question

Preview = Callable[[str, Messages], None]  # given the model's name and one request's messages


class PreviewResponder(CostliestResponder):
    """Where a prompt depends on earlier replies, it follows the longest search."""

    def __init__(self, model: str, preview: Preview) -> None:
        super().__init__()
        self.model, self.preview = model, preview

    def respond(self, question: Question, prompt: Prompt) -> Answer:
        self.preview(self.model, prompt.messages)
        return replace(super().respond(question, prompt), reason="Not asked.")
