"""The questions that chat models are asked, in training and in use, and the form of their answers.

Generator adapters are trained on these words, so other words need a new setting that the adapter stores.
"""

from dataclasses import dataclass
from typing import Literal, Self

from whowhen.models.budget import Cutter
from whowhen.models.chat import ranking
from whowhen.recipe.settings import InputSettings, QuestionKind
from whowhen.records import Excerpt
from whowhen.strategies import midpoint

# The keys of a diagnosis, in the order in which a generator writes them.
ANALYSIS, STEP, AGENT, FAULT, FIX = "Analysis", "Step", "Agent", "Fault", "Fix"


def diagnosis_keys(settings: InputSettings) -> tuple[str, ...]:
    """Return the lines that a model with these settings writes, or none if it answers as in the paper."""
    if not settings.analysis_tokens:
        return ()
    if not settings.ask_reason:
        return STEP, AGENT
    first = () if settings.thinking_tokens else (ANALYSIS,)  # a thought is its analysis
    last = (FIX,) if settings.fix_tokens else ()
    return *first, STEP, AGENT, FAULT, *last


@dataclass(frozen=True)
class Question:
    kind: Literal["which_step", "is_error", "which_half", "why", "rank", "title"]
    excerpt: Excerpt
    with_reason: bool  # a `Reason:` line follows the answer
    step: int = 0  # the one that `why` asks about
    keys: tuple[str, ...] = ()  # of a diagnosis, which has one line for each
    asks_outcome: bool = False  # `rank` leaves it to the model whether the run failed

    @classmethod
    def of(cls, kind: QuestionKind, excerpt: Excerpt, settings: InputSettings) -> Self:
        """Return a strategy's question as a model with these settings is asked it."""
        if kind == "which_step" and (keys := diagnosis_keys(settings)):
            return cls(kind, excerpt, False, keys=keys)
        return cls(kind, excerpt, settings.ask_reason and settings.reason_tokens > 0)

    @property
    def _halves(self) -> tuple[range, range]:
        first, last = self.excerpt.start, self.excerpt.end
        return range(first, midpoint(first, last) + 1), range(midpoint(first, last) + 1, last + 1)

    @property
    def words(self) -> tuple[str, ...]:
        """Return the two answers of a question that has two. The first means yes."""
        return {"is_error": ("Yes", "No"), "which_half": ("First", "Second")}.get(self.kind, ())

    def text(self) -> str:
        if self.kind == "rank":
            return ranking.question(self.excerpt.start, self.excerpt.end, self.with_reason, self.asks_outcome)
        reason = " Then add `Reason:` and one sentence." if self.with_reason else ""
        if self.kind == "is_error":
            return (
                f"The log goes no further yet. Is step {self.excerpt.end} the decisive step? "
                f"Conclude with `Answer: Yes` or `Answer: No`.{reason}"
            )
        if self.kind == "which_half":
            first, second = (f"steps {half[0]} to {half[-1]}" for half in self._halves)
            return (
                f"The decisive step is among those shown. Is it in the first half ({first}) or the second "
                f"({second})? Conclude with `Answer: First` or `Answer: Second`.{reason}"
            )
        if self.kind == "why":
            return (
                f"Step {self.step} is the suspect. Write `Reason:` and one sentence on what is wrong in it."
            )
        which = f"Which of steps {self.excerpt.start} to {self.excerpt.end} is the decisive step?"
        if self.keys:
            return f"{which} Reply with one line for each of these: {', '.join(self.keys)}."
        return (
            f"{which} Conclude with two lines: `Step:` and its number, and `Agent:` and who took it.{reason}"
        )

    def named_steps(self) -> range:
        if self.kind == "why":
            return range(self.step, self.step + 1)
        return range(self.excerpt.start, self.excerpt.end + 1)

    def options(self) -> list[str]:
        """Return how each possible answer starts."""
        return [f"Answer: {word}" for word in self.words] or [f"{STEP}: {n}" for n in self.named_steps()]

    def needs_reason(self, option: int) -> bool:
        """Whether this answer gets a reason. Only one that ends a search does."""
        if self.kind == "which_half":
            return self.with_reason and len(self._halves[option]) == 1
        return self.with_reason and (self.kind != "is_error" or option == 0)

    def answer(self, option: int, cutter: Cutter) -> str:
        """Return an answer's own lines, without any that explain it."""
        if self.words:
            return self.options()[option]
        step = self.excerpt.steps[self.named_steps()[option] - self.excerpt.start]
        return f"{self.options()[option]}\n{AGENT}: {cutter.name(step.agent)}"
