"""A user's own method as a model. It is asked which step, and the other questions follow from that."""

from typing import Any

from whowhen import plugins
from whowhen.models.model import AnswerStore, Model
from whowhen.records import Attribution, Excerpt, Trajectory
from whowhen.strategies import Choice, Verdict, choice_of, search


class FunctionModel(Model):
    """Its `name` is the plug-in's. It keeps no state, so it is its own judge."""

    # A method is written for a whole log, and a walk would call it again at every step.
    usual_strategies = ("all_at_once",)

    def which_step(self, excerpt: Excerpt) -> Choice:
        return choice_of(plugins.call(self.name, excerpt), excerpt, self.name)

    def is_error(self, excerpt: Excerpt) -> Verdict:
        return Verdict(self.which_step(excerpt).step == excerpt.end)

    def which_half(self, excerpt: Excerpt, mid: int) -> Verdict:
        choice = self.which_step(excerpt)
        return Verdict(None if choice.step is None else choice.step <= mid, cause=choice.cause)

    def answer(self, log: Trajectory, strategy: str, store: AnswerStore) -> Attribution:
        return search(log, self, strategy, self.settings.show_answer)

    def identity(self) -> dict[str, Any]:
        return {"model": self.name, "input": {"show_answer": self.settings.show_answer}}
