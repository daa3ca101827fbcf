"""The searches. Each hands the judge only the excerpt that its definition allows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from whowhen.errors import InputError
from whowhen.trajectory import Attribution, Excerpt, Trajectory, same_agent

COVERAGE = 0.8  # how often the suspects should hold the decisive step


@dataclass(frozen=True, kw_only=True)
class Reply:
    reason: str | None = None
    tokens: int = 0  # without those already counted since `begin`
    unfamiliar: bool | None = None
    shortened: bool | None = None
    cause: str | None = None  # why there is no answer


@dataclass(frozen=True)
class Choice(Reply):
    """`step` is None for no answer. Without `agent`, the step's speaker is meant."""

    step: int | None
    agent: str | None = None
    scores: Sequence[float] | None = None
    suspects: Sequence[int] | None = None  # from a judge that has calibrated them


@dataclass(frozen=True)
class Verdict(Reply):
    """`yes` is None for no answer. `probability` is that of yes, from a judge that knows it."""

    yes: bool | None
    probability: float | None = None


class Judge(Protocol):
    def begin(self) -> None:
        """A new search starts, so nothing that was read before counts as reused."""

    def which_step(self, excerpt: Excerpt) -> Choice:
        """Which step of this whole log is the decisive error?"""

    def is_error(self, excerpt: Excerpt) -> Verdict:
        """Is the last of these steps the decisive error?"""

    def which_half(self, excerpt: Excerpt, mid: int) -> Verdict:
        """Is the decisive error in the first half, up to and including step `mid`?"""


@dataclass(frozen=True)
class Finding:
    step: int | None
    replies: Sequence[Reply]
    scores: Sequence[float] | None
    agent: str | None = None
    suspects: Sequence[int] | None = None
    cause: str | None = None


def midpoint(lo: int, hi: int) -> int:
    return lo + (hi - lo) // 2


def all_at_once(log: Excerpt, judge: Judge) -> Finding:
    choice = judge.which_step(log)
    if choice.step is not None and choice.step not in range(len(log.steps)):
        return Finding(None, [choice], None, cause="named a step outside the log")
    return Finding(choice.step, [choice], choice.scores, choice.agent, choice.suspects)


def _walk(log: Excerpt, judge: Judge, steps: Sequence[int]) -> Finding:
    verdicts: list[Verdict] = []
    scores, found = [0.0] * len(log.steps), None
    for step in steps:
        verdicts.append(verdict := judge.is_error(log.segment(0, step)))
        scores[step] = verdict.probability or 0.0
        if verdict.yes is not False:
            found = step if verdict.yes else None
            break
    known = all(verdict.probability is not None for verdict in verdicts)
    return Finding(found, verdicts, scores if known else None, cause="every verdict was no")


def step_by_step(log: Excerpt, judge: Judge) -> Finding:
    return _walk(log, judge, range(len(log.steps)))


def hybrid(log: Excerpt, judge: Judge) -> Finding:
    first = all_at_once(log, judge)
    if first.step is None:
        return first
    # A judge that names someone who never spoke means the speaker at its step.
    for agent in (first.agent or "", log.steps[first.step].agent):
        if turns := [number for number, step in enumerate(log.steps) if same_agent(step.agent, agent)]:
            break
    walked = _walk(log, judge, turns)
    return replace(walked, replies=[*first.replies, *walked.replies])


def binary_search(log: Excerpt, judge: Judge) -> Finding:
    lo, hi = 0, log.end
    verdicts: list[Verdict] = []
    scores = [1 / len(log.steps)] * len(log.steps)
    while lo < hi:
        mid = midpoint(lo, hi)
        verdict = judge.which_half(log.segment(lo, hi), mid)
        verdicts.append(verdict)
        if verdict.yes is None:
            return Finding(None, verdicts, None)
        if verdict.probability is not None:
            mass = sum(scores[lo : hi + 1])
            scores[lo : mid + 1] = [mass * verdict.probability / (mid + 1 - lo)] * (mid + 1 - lo)
            scores[mid + 1 : hi + 1] = [mass * (1 - verdict.probability) / (hi - mid)] * (hi - mid)
        lo, hi = (lo, mid) if verdict.yes else (mid + 1, hi)
    return Finding(lo, verdicts, scores if all(v.probability is not None for v in verdicts) else None)


STRATEGIES: dict[str, Callable[[Excerpt, Judge], Finding]] = {
    "all_at_once": all_at_once,
    "step_by_step": step_by_step,
    "binary_search": binary_search,
    "hybrid": hybrid,
}


def strategy_name(text: str) -> str:
    name = text.strip().lower().replace("-", "_")
    if name not in STRATEGIES:
        raise InputError(f"There is no strategy {text!r}. Use one of {', '.join(STRATEGIES)}.")
    return name


def ranking(step: int | None, scores: Sequence[float]) -> list[int]:
    """Every step: the answer first, then by score, then in the log's order."""
    return sorted(range(len(scores)), key=lambda index: (index != step, -scores[index]))


def _suspects(found: Finding) -> tuple[int, ...] | None:
    """The judge's own, or else the likeliest steps that hold most of the scores."""
    if found.suspects is not None:
        return tuple(found.suspects)
    if found.scores is None:
        return None
    suspects, wanted = [], COVERAGE * sum(found.scores)
    for index in ranking(found.step, found.scores):
        suspects.append(index)
        wanted -= found.scores[index]
        if wanted <= 0:
            break
    return tuple(suspects)


def search(log: Trajectory, judge: Judge, strategy: str, show_answer: bool = False) -> Attribution:
    strategy = strategy_name(strategy)
    if not log.steps:
        raise InputError(f"{log.id}: the log has no steps. Give it at least one.")
    judge.begin()
    found = STRATEGIES[strategy](Excerpt.of(log, show_answer), judge)
    last = found.replies[-1] if found.replies else Reply()
    return Attribution(
        id=log.id,
        strategy=strategy,
        agent=None if found.step is None else found.agent or log.steps[found.step].agent,
        step=found.step,
        reason=None if found.step is None else last.reason,
        tokens=sum(reply.tokens for reply in found.replies),
        scores=None if found.scores is None else tuple(found.scores),
        suspects=_suspects(found),
        unfamiliar=last.unfamiliar,
        shortened=None if last.shortened is None else any(reply.shortened for reply in found.replies),
        cause=last.cause or found.cause if found.step is None else None,
    )
