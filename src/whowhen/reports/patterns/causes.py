"""One failed run's cause: by a person's label, else a model's label, else a model's answer."""

from dataclasses import dataclass, replace
from typing import Literal

from whowhen.models.signals.facts import Facts
from whowhen.records import SURE, Attribution, Evidence, Excerpt, Label, Trajectory, fault_kind, same_agent
from whowhen.reports.patterns.kinds import failed_result, inferred_fault, raised_signals, tool_of
from whowhen.strategies import NOTHING_WRONG

Decider = Literal["person", "model_label", "answer"]

DECIDERS: tuple[Decider, ...] = ("person", "model_label", "answer")  # the most trusted first
_SHOWN = 400  # characters of a step


@dataclass(frozen=True, kw_only=True)
class Example:
    """A run of a pattern. `step` is None where nothing names one, and `reason` then says why."""

    id: str
    step: int | None
    decided_by: Decider
    uncertain: bool
    score: float | None = None
    evidence: tuple[Evidence, ...] = ()
    reason: str | None = None
    fix: str | None = None
    reason_by_model: bool = False
    reason_step: int | None = None  # the judge's choice, where `reason` is about that and not about `step`
    text: str = ""  # the start of the step
    error: str | None = None  # the start of a failed result of its call
    fault_inferred: bool = False  # from the signals, as no label or judge gave its kind
    value: str | None = None  # of the key that is compared


@dataclass(frozen=True)
class Cause:
    agent: str | None
    tool: str | None
    fault: str
    example: Example

    @property
    def diagnosis(self) -> str:
        """Return what a label or a chat model says went wrong and how to fix it, or nothing."""
        step, reason, fix = self.example.step, self.example.reason, self.example.fix
        if step is None or not reason or not has_words(reason):
            return ""
        return f"{reason} Fix: {fix}" if fix else reason

    def with_value(self, value: str | None) -> "Cause":
        return replace(self, example=replace(self.example, value=value))


def has_words(reason: str | None) -> bool:
    """A reason such as "-" or "404" names no problem."""
    return any(map(str.isalpha, reason or ""))


def _start(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _SHOWN else f"{line[: _SHOWN - 3]}..."


def _at_step(
    log: Trajectory,
    agent: str | None,
    fault: str | None,
    example: Example,
    evidence: tuple[Evidence, ...] | None = None,
) -> Cause:
    if example.step is None:
        return Cause(agent, None, "other", example)
    facts = Facts(Excerpt.of(log))
    turn = facts.turns[example.step]
    result = failed_result(turn)
    if fault:
        kind = fault_kind(fault)
    elif evidence is None:
        kind = inferred_fault(turn, raised_signals(facts)[turn.number])
    else:
        kind = inferred_fault(turn, {own.signal for own in evidence})
    return Cause(
        agent or turn.step.agent,
        tool_of(turn),
        kind,
        replace(
            example,
            text=_start(turn.step.content),
            error=_start(result.step.content) if result else None,
            evidence=evidence or (),
            fault_inferred=not fault,
        ),
    )


def _explained_step(answer: Attribution) -> int | None:
    """Return the step that the answer's reason is about. A fused answer may have overruled its judge."""
    if answer.judge_cause == NOTHING_WRONG:
        return None
    return answer.step if answer.judge_step is None else answer.judge_step


def _labelled(log: Trajectory, label: Label, answer: Attribution | None) -> Cause:
    """A label without a reason takes that of an answer about the same step."""
    borrowed = False
    if answer and answer.reason and not has_words(label.reason) and _explained_step(answer) == label.step:
        label = replace(label, reason=answer.reason, fix=label.fix or answer.fix)
        borrowed = True
    score = dict(label.candidates).get(label.step) if label.by else None
    example = Example(
        id=log.id,
        step=label.step,
        decided_by="model_label" if label.by else "person",
        uncertain=score is not None and score < SURE,
        score=score,
        reason=label.reason,
        fix=label.fix,
        reason_by_model=borrowed or bool(label.by),
    )
    return _at_step(log, label.agent, label.fault, example)


def _step_of_blamed(log: Trajectory, blamed: str, answer: Attribution) -> int | None:
    """The model's choice among the steps of the agent that a label names."""
    own = [number for number, step in enumerate(log.steps) if same_agent(step.agent, blamed)]
    if answer.step in own:
        return answer.step
    scores = dict(enumerate(answer.scores)) if answer.scores else dict(answer.candidates or ())
    return max((number for number in own if scores.get(number)), key=scores.__getitem__, default=None)


def _answered(log: Trajectory, answer: Attribution) -> Cause:
    if not (log.blamed or answer.fault or any(step.kind == "agent" for step in log.steps)):
        # The run broke off before any reply, and the prompt is the answer only for want of another step.
        answer = replace(answer, step=None, cause="no agent took a turn")
    step = _step_of_blamed(log, log.blamed, answer) if log.blamed else answer.step
    if step is None:
        decider: Decider = "person" if log.blamed else "answer"
        why = "The label names only the agent." if log.blamed else answer.cause
        example = Example(id=log.id, step=None, decided_by=decider, uncertain=not log.blamed, reason=why)
        return _at_step(log, log.blamed, None, example)
    score = answer.scores[step] if answer.scores else dict(answer.candidates or ()).get(step)
    # A judge's fault is of its own choice. Its reason still says why the run failed, unless it found nothing
    # wrong or a label blames another agent.
    about = _explained_step(answer)
    explained = step == about
    reason = answer.reason if explained or (about is not None and not log.blamed) else None
    uncalibrated = bool(answer.unfamiliar) and answer.evidence is None
    example = Example(
        id=log.id,
        step=step,
        decided_by="answer",
        uncertain=score is None or not score >= SURE or uncalibrated,
        score=score,
        reason=reason,
        fix=answer.fix if reason else None,
        reason_by_model=bool(reason),
        reason_step=answer.judge_step if reason and not explained else None,
    )
    evidence = answer.evidence if step == answer.step else None
    return _at_step(log, log.blamed or answer.agent, answer.fault if explained else None, example, evidence)


def cause_of(log: Trajectory, answer: Attribution | None) -> Cause:
    if log.label:
        return _labelled(log, log.label, answer)
    unasked = Attribution(id=log.id, strategy="", agent=None, step=None, cause="no model was asked")
    return _answered(log, answer or unasked)
