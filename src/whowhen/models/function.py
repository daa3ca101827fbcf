"""A user's own method as a judge. It is asked which step, and the other questions follow from that."""

from whowhen import plugins
from whowhen.records import Excerpt
from whowhen.strategies import Choice, Verdict, choice_of


class FunctionJudge:
    def __init__(self, name: str) -> None:
        self.name = name

    def begin(self) -> None:
        """Calls share nothing."""

    def which_step(self, excerpt: Excerpt) -> Choice:
        return choice_of(plugins.call(self.name, excerpt), excerpt, self.name)

    def is_error(self, excerpt: Excerpt) -> Verdict:
        return Verdict(self.which_step(excerpt).step == excerpt.end)

    def which_half(self, excerpt: Excerpt, mid: int) -> Verdict:
        choice = self.which_step(excerpt)
        return Verdict(None if choice.step is None else choice.step <= mid, cause=choice.cause)
