"""Our own model's scores, joined with a judge's ranking: a weighted sum of their log-probabilities."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from pydantic import BaseModel

from whowhen.models.head import Calibration, Vector
from whowhen.records import Attribution, Candidates, Evidence, Trajectory
from whowhen.strategies import MOST_CANDIDATES, Reply, is_uncertain, ranking, with_tokens

NOT_ASKED = "our model was sure enough"
_LEAST_SCORE = 1e-6  # or a method that gives a step 0 could never be overruled


class Weights(BaseModel, frozen=True):
    own: float
    judge: float
    floor: float  # added to the judge's probability of every step, so that an unlisted one can still win
    suspect_floor: float = 0.0  # as in `Calibration`


# Those of eval/results/fused, for logs of a system that the model was trained on, and of fused-unseen.
FAMILIAR = Weights(own=0.42, judge=0.89, floor=0.0175, suspect_floor=0.91)
UNFAMILIAR = Weights(own=0.42, judge=0.84, floor=0.0048, suspect_floor=1.01)


def default_weights(own: Attribution) -> Weights:
    return FAMILIAR if own.unfamiliar is False else UNFAMILIAR


def is_unsure(own: Attribution, ask_below: float | None) -> bool:
    return ask_below is None or max(own.scores or [0]) < ask_below


def columns(scores: Sequence[float], candidates: Candidates) -> Vector:
    """Return two rows: our probability of each step, and the judge's, which is 0 if it isn't listed."""
    listed = dict(candidates)
    return np.array([scores, [listed.get(step, 0.0) for step in range(len(scores))]])


def fused_logits(both: Vector, own: float, judge: float, floor: float) -> Vector:
    return np.asarray(own * np.log(np.maximum(both[0], _LEAST_SCORE)) + judge * np.log(both[1] + floor))


def not_asked(log: Trajectory) -> Attribution:
    return Attribution(id=log.id, strategy="ranked", agent=None, step=None, cause=NOT_ASKED, reply_tokens=0)


def fuse(
    log: Trajectory,
    own: Attribution,
    theirs: Attribution,
    weights: Weights,
    evidence_of: Callable[[int], tuple[Evidence, ...] | None] | None = None,
) -> Attribution:
    """Join two `ranked` answers. Where the judge ranked no step, ours stands, and says why.

    But no step is blamed in a run that the judge finds sound, unless the log says that it failed.
    """
    answer = replace(
        with_tokens(own, Reply(tokens=theirs.tokens, reply_tokens=theirs.reply_tokens)),
        reason=theirs.reason or own.reason,
        shortened=own.shortened or theirs.shortened,
        fault=theirs.fault,
        analysis=theirs.analysis,
        fix=theirs.fix,
        failed=theirs.failed if own.failed is None else own.failed,
        judge_step=theirs.step,
        judge_tokens=theirs.tokens,
    )
    if theirs.candidates == () and answer.failed is False:
        return replace(
            answer,
            agent=None,
            step=None,
            source=None,
            reason=theirs.reason,
            cause=theirs.cause,
            scores=None,
            uncertain=True,
            coverage=None,
            suspects=None,
            evidence=None,
            candidates=(),
        )
    if not theirs.candidates:
        if not theirs.reason:  # a generator's fault and fix belong with its reason
            answer = replace(answer, fault=own.fault, analysis=own.analysis, fix=own.fix)
        return replace(answer, judge_cause=theirs.cause or "no answer")
    both = columns(own.scores or [1 / len(log.steps)] * len(log.steps), theirs.candidates)
    logits = fused_logits(both, weights.own, weights.judge, weights.floor)
    scores, suspects = Calibration(suspect_floor=weights.suspect_floor).choice(logits, 0)
    if (step := suspects[0]) != own.step:
        answer = replace(answer, evidence=evidence_of(step) if evidence_of else None)
    return replace(
        answer,
        agent=log.steps[step].agent,
        step=step,
        source=log.steps[step].source or str(step),
        cause=None,
        scores=tuple(scores),
        # Our own model spreads its scores over a long log, which casts no doubt on a judge that is sure.
        uncertain=is_uncertain(step, scores) and (step != theirs.step or theirs.uncertain),
        coverage=None,  # the weights were calibrated with another judge, and on other systems
        suspects=tuple(suspects),
        candidates=tuple((place, scores[place]) for place in ranking(step, scores)[:MOST_CANDIDATES]),
    )
