"""The searches. Each hands the judge only the excerpt that its definition allows."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from numbers import Integral
from typing import Any, Protocol, runtime_checkable

from whowhen import plugins
from whowhen.errors import InputError
from whowhen.records import (
    SURE,
    Attribution,
    Candidates,
    Evidence,
    Excerpt,
    Trajectory,
    has_failed,
    same_agent,
)

COVERAGE = 0.8  # how often the suspects should hold the decisive step
MOST_CANDIDATES = 5
OUTSIDE, NOTHING_WRONG = "named a step outside the log", "the judge found that nothing went wrong"


@dataclass(frozen=True, kw_only=True)
class Reply:
    reason: str | None = None
    analysis: str | None = None
    fix: str | None = None
    failed: bool | None = None  # the verdict of a judge that was asked whether the run failed
    tokens: int = 0  # without those that an earlier reply of this search counted
    reply_tokens: int | None = 0  # of `tokens`; None if not known
    unfamiliar: bool | None = None
    shortened: bool | None = None
    cause: str | None = None  # why there is no answer
    evidence: Sequence[Evidence] | None = None


@dataclass(frozen=True)
class Choice(Reply):
    """`step` is None for no answer. Without `agent`, its speaker is meant. `scores` fit the excerpt."""

    step: int | None
    agent: str | None = None
    scores: Sequence[float] | None = None
    suspects: Sequence[int] | None = None  # from a judge that has calibrated them
    candidates: Candidates | None = None  # from a judge that was asked to rank
    fault: str | None = None
    calibrated: bool = False  # its suspects were calibrated on runs of this log's agent system


@dataclass(frozen=True)
class Verdict(Reply):
    """`yes` is None for no answer. `probability` is that of yes, from a judge that knows it."""

    yes: bool | None
    probability: float | None = None


class Judge(Protocol):
    """Answers the questions of one search. Each search gets a new judge, so none can affect another."""

    def which_step(self, excerpt: Excerpt) -> Choice:
        """Which of these steps is the decisive error?"""

    def is_error(self, excerpt: Excerpt) -> Verdict:
        """Is the last of these steps the decisive error?"""

    def which_half(self, excerpt: Excerpt, mid: int) -> Verdict:
        """Is the decisive error in the first half, up to and including step `mid`?"""


@runtime_checkable
class Ranker(Protocol):
    """A judge that has a question of its own for `ranked`. Any other is asked which step."""

    def rank(self, excerpt: Excerpt) -> Choice: ...


@dataclass(frozen=True)
class Finding:
    step: int | None
    replies: Sequence[Reply]
    scores: Sequence[float] | None
    agent: str | None = None
    suspects: Sequence[int] | None = None
    cause: str | None = None
    candidates: Candidates | None = None
    fault: str | None = None


def midpoint(lo: int, hi: int) -> int:
    return lo + (hi - lo) // 2


def segments_towards(log: Excerpt, step: int) -> list[Excerpt]:
    """Return the segments that a binary search shows on its way to this step."""
    segments, lo, hi = [], log.start, log.end
    while lo < hi:
        segments.append(log.segment(lo, hi))
        mid = midpoint(lo, hi)
        lo, hi = (lo, mid) if step <= mid else (mid + 1, hi)
    return segments


def all_at_once(log: Excerpt, judge: Judge) -> Finding:
    choice = judge.which_step(log)
    if choice.step is not None and choice.step not in range(len(log.steps)):
        return Finding(None, [choice], None, cause=OUTSIDE)
    return Finding(choice.step, [choice], choice.scores, choice.agent, choice.suspects, fault=choice.fault)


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


def spread(candidates: Candidates, steps: int) -> list[float]:
    """Return one score a step, summing to 1. Steps that are not listed share what the candidates leave."""
    listed, total = dict(candidates), math.fsum(share for _, share in candidates)
    rest = max(0.0, 1 - total) / (steps - len(listed)) if steps > len(listed) else 0.0
    return [listed.get(step, rest) / (1 if rest else total) for step in range(steps)]


def as_probabilities(scores: Sequence[float]) -> list[float]:
    """Scale scores to sum to 1. If any is negative, or all are 0, they are taken for logits."""
    top = max(scores)
    logits = min(scores) < 0 or top == 0
    weights = [math.exp(score - top) if logits else score / top for score in scores]
    total = math.fsum(weights)
    return [weight / total for weight in weights]


def ranked(log: Excerpt, judge: Judge) -> Finding:
    choice = judge.rank(log) if isinstance(judge, Ranker) else judge.which_step(log)
    if choice.step is None:
        return Finding(
            None,
            [choice],
            None,
            cause=NOTHING_WRONG if choice.candidates == () else None,
            candidates=choice.candidates,
        )
    if choice.step not in range(len(log.steps)):
        return Finding(None, [choice], None, cause=OUTSIDE)
    own = choice.candidates or ((choice.step, 1.0),)
    scores = as_probabilities(choice.scores) if choice.scores else spread(own, len(log.steps))
    if choice.scores and not choice.candidates:
        best = ranking(choice.step, scores)[:MOST_CANDIDATES]
        own = tuple((step, scores[step]) for step in best if scores[step] > 0)
    suspects = choice.suspects or [step for step, _ in own]
    return Finding(choice.step, [choice], scores, suspects=suspects, candidates=own, fault=choice.fault)


STRATEGIES: dict[str, Callable[[Excerpt, Judge], Finding]] = {
    "all_at_once": all_at_once,
    "step_by_step": step_by_step,
    "binary_search": binary_search,
    "hybrid": hybrid,
    "ranked": ranked,
}
USUAL_STRATEGIES = ("all_at_once", "step_by_step", "binary_search", "hybrid")  # of `eval` and `run`


def choice_of(returned: Any, excerpt: Excerpt, plugin: str) -> Choice:
    """Read what a user's method or strategy returned: a step's number, a score for each step, or None."""
    value = returned.tolist() if hasattr(returned, "tolist") else returned  # numpy's and torch's
    if value is None:
        return Choice(None, cause="it returned None")
    if isinstance(value, Integral) and not isinstance(value, bool):
        if excerpt.start <= int(value) <= excerpt.end:
            return Choice(int(value))
        return Choice(None, cause=OUTSIDE)
    try:
        scores = [float(score) for score in value] if isinstance(value, list | tuple) else None
    except (TypeError, ValueError):
        scores = None
    if scores is None or not all(map(math.isfinite, scores)):
        raise InputError(
            f"{plugin}: returned {repr(returned)[:60]}. Return a step's number, a list with one finite score "
            "for each step, or None."
        )
    if len(scores) != len(excerpt.steps):
        raise InputError(
            f"{plugin}: returned {len(scores)} scores for {len(excerpt.steps)} steps. Return one a step."
        )
    # A share of the sum means nothing for scores that can be negative.
    order = [excerpt.start + index for index in ranking(None, scores)]
    return Choice(order[0], scores=scores, suspects=order[:3] if min(scores) < 0 else None)


class _Watched:
    """The judge as a user's strategy gets it. Its replies are kept, so that none goes uncounted."""

    def __init__(self, judge: Judge) -> None:
        self._judge = judge
        self.replies: list[Reply] = []
        self.explanations: dict[int | None, Reply] = {}  # by the step that each is about

    def which_step(self, excerpt: Excerpt) -> Choice:
        self.replies.append(choice := self._judge.which_step(excerpt))
        self.explanations[choice.step] = choice
        return choice

    def is_error(self, excerpt: Excerpt) -> Verdict:
        self.replies.append(verdict := self._judge.is_error(excerpt))
        if verdict.yes:
            self.explanations[excerpt.end] = verdict
        return verdict

    def which_half(self, excerpt: Excerpt) -> Verdict:
        if len(excerpt.steps) < 2:
            raise ValueError("which_half needs two steps or more")
        self.replies.append(verdict := self._judge.which_half(excerpt, midpoint(excerpt.start, excerpt.end)))
        return verdict


def _plugged_in(name: str, log: Excerpt, judge: Judge) -> Finding:
    watched = _Watched(judge)
    choice = choice_of(plugins.call(name, log, watched), log, name)
    last = watched.replies[-1] if watched.replies else Reply()
    said = watched.explanations.get(choice.step, Reply())
    ending = replace(last, reason=said.reason, analysis=said.analysis, fix=said.fix, tokens=0, reply_tokens=0)
    return Finding(
        choice.step, [*watched.replies, ending], choice.scores, None, choice.suspects, choice.cause
    )


def spelled(strategy: str) -> str:
    """Return a strategy's name in its usual spelling. A plug-in's keeps its letter case."""
    return strategy.strip() if plugins.is_plugin(strategy) else strategy.strip().lower().replace("-", "_")


def strategy_name(text: str) -> str:
    if plugins.is_plugin(text):
        return plugins.plugin_name(text)
    if (name := spelled(text)) not in STRATEGIES:
        raise InputError(
            f"There is no strategy {text!r}. Use one of {', '.join(STRATEGIES)}, or py:MODULE:FUNCTION."
        )
    return name


def load_strategy(strategy: str | plugins.Function) -> str:
    """Check a strategy that a user named or passed, import it if it is theirs, and return its name."""
    if callable(strategy) or plugins.is_plugin(strategy):
        return plugins.load(strategy)
    return strategy_name(strategy)


def ranking(step: int | None, scores: Sequence[float]) -> list[int]:
    """Return every step: the answer first, then by score, then in the log's order."""
    return sorted(range(len(scores)), key=lambda index: (index != step, -scores[index]))


def suspects_above(best: int, scores: Sequence[float], suspect_floor: float, start: int) -> list[int]:
    """Return the answer, and the steps with at least `suspect_floor` times a uniform guess's probability."""
    floor = suspect_floor / len(scores)
    return [start + i for i in ranking(best, scores) if i == best or scores[i] >= floor]


def _suspects(found: Finding) -> tuple[int, ...] | None:
    """Return the judge's own suspects, or else the likeliest steps that hold most of the scores."""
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


def is_uncertain(step: int | None, scores: Sequence[float] | None) -> bool:
    """A user's method may give scores that are no probabilities, and those show nothing of its certainty."""
    if step is None or not scores or not all(0 <= score <= 1 for score in scores):
        return True
    return scores[step] < SURE


def with_tokens(answer: Attribution, reply: Reply) -> Attribution:
    tokens = answer.tokens + reply.tokens
    if answer.reply_tokens is None or reply.reply_tokens is None:
        return replace(answer, tokens=tokens, prompt_tokens=None, reply_tokens=None)
    written = answer.reply_tokens + reply.reply_tokens
    return replace(answer, tokens=tokens, prompt_tokens=tokens - written, reply_tokens=written)


def search(log: Trajectory, judge: Judge, strategy: str, show_answer: bool = False) -> Attribution:
    strategy = strategy_name(strategy)
    if not log.steps:
        raise InputError(f"{log.id}: the log has no steps. Give it at least one.")
    found = STRATEGIES.get(strategy, partial(_plugged_in, strategy))(Excerpt.of(log, show_answer), judge)
    last = found.replies[-1] if found.replies else Reply()
    grounds = [reply.evidence for reply in found.replies if reply.evidence is not None]
    unfamiliar = [reply.unfamiliar for reply in found.replies if reply.unfamiliar is not None]
    failed, explained = has_failed(log), found.step is not None or found.candidates is not None
    calibrated = strategy in ("all_at_once", "ranked") and isinstance(last, Choice) and last.calibrated
    answer = Attribution(
        id=log.id,
        strategy=strategy,
        agent=None if found.step is None else found.agent or log.steps[found.step].agent,
        step=found.step,
        reason=last.reason if explained else None,
        scores=None if found.scores is None else tuple(found.scores),
        suspects=_suspects(found),
        uncertain=is_uncertain(found.step, found.scores),
        failed=last.failed if failed is None else failed,
        coverage=COVERAGE if calibrated and failed else None,
        unfamiliar=unfamiliar[-1] if unfamiliar else None,
        shortened=None if last.shortened is None else any(reply.shortened for reply in found.replies),
        cause=last.cause or found.cause if found.step is None else None,
        source=None if found.step is None else log.steps[found.step].source or str(found.step),
        evidence=tuple(own for own in grounds[-1] if own.step == found.step) if grounds else None,
        fault=found.fault,
        analysis=last.analysis if explained else None,
        fix=None if found.step is None else last.fix,
        candidates=found.candidates,
        prompt_tokens=0,
        reply_tokens=0,
    )
    return reduce(with_tokens, found.replies, answer)
