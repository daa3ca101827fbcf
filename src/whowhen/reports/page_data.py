"""What the page's script is given: masked runs and patterns, with only what it shows or exports."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from whowhen.logs.carried_labels import earlier_runs
from whowhen.logs.run_fields import steps_digest, task_digest
from whowhen.masking.runs import MaskedRun, Masking
from whowhen.models.model import Model
from whowhen.models.signals.facts import Facts
from whowhen.models.signals.table import named_values
from whowhen.records import FAULTS, Attribution, Excerpt, Label, Trajectory, digest, same_agent
from whowhen.reports.markup import printable
from whowhen.reports.patterns import Count, Pattern, Report, Summary, group_failures
from whowhen.reports.patterns.causes import cause_of
from whowhen.reports.patterns.kinds import inferred_fault, most_telling_first, raised_signals, tool_of
from whowhen.reports.patterns.printing import GUESSES, success_note
from whowhen.reports.patterns.summary import count_text, rates_heading
from whowhen.reports.patterns.titles import guessed_title
from whowhen.reports.text import doubts, judge_note, unevident_kind

_SCORES = {
    "step_by_step": "A score is the model's probability of yes, when asked whether that step is the error.",
    "binary_search": "A score is the probability of a half of the log, shared among its steps.",
}
_SCORES["hybrid"] = _SCORES["step_by_step"]


def _shown(text: str | None) -> str:
    return printable(text or "")


def _score_meaning(answer: Attribution) -> str:
    if not answer.scores:
        return "This model gives no scores."
    if answer.coverage:
        return (
            "A score is the chance that its step is the decisive one. "
            f"The suspects hold that step in {answer.coverage:.0%} of runs."
        )
    return _SCORES.get(answer.strategy, "The scores only rank the steps: they are not chances.")


def _evidence(run: MaskedRun, answer: Attribution, model: Model | None) -> dict[int, list[dict[str, Any]]]:
    """Return the masked evidence against each suspect, by its step."""
    if answer.step is None or answer.evidence is None:
        return {}
    found = {answer.step: answer.evidence}
    for step in answer.suspects or ():
        if model and step not in found:
            other = replace(answer, evidence=model.evidence(run.original, step))
            found[step] = run.answer(other).evidence or ()
    return {
        step: [
            {"text": _shown(own.text), "values": named_values(own.signal, _shown(own.text))} for own in lines
        ]
        for step, lines in found.items()
    }


def _answer(run: MaskedRun, answer: Attribution, model: Model | None) -> dict[str, Any]:
    log = run.log
    taker = None if answer.step is None else log.steps[answer.step].agent
    suspects = [] if answer.step is None else [answer.step, *(answer.suspects or ())]
    return {
        "step": answer.step,
        "agent": _shown(answer.agent),
        "uncertain": answer.uncertain,
        "doubts": " ".join(doubts(answer)),
        "blamesOther": bool(answer.agent and taker and not same_agent(answer.agent, taker)),
        "reason": _shown(answer.reason),
        "fix": _shown(answer.fix),
        "failed": answer.failed,
        "fault": answer.fault,
        "explained": answer.judge_step in (None, answer.step),  # by that reason and fault
        "note": _shown(judge_note(answer)),
        "cause": _shown(answer.cause),
        # JSON has no NaN, and one would blank the whole page.
        "scores": [round(s, 6) if math.isfinite(s) else 0 for s in answer.scores] if answer.scores else None,
        "meaning": _score_meaning(answer),
        "suspects": list(dict.fromkeys(suspects)),
        "evidence": _evidence(run, answer, model),
        "telling": next((_shown(own.text) for own in most_telling_first(answer.evidence or ())), ""),
        "unfamiliar": bool(answer.unfamiliar),
        "shortened": bool(answer.shortened and answer.tokens),
    }


def _label(label: Label, run: MaskedRun) -> dict[str, Any]:
    return {
        "step": label.step,
        "agent": label.agent if run.original.label and run.original.label.agent == label.agent else None,
        "reason": label.reason or "",
        "fault": run.text(label.fault),
        "analysis": label.analysis,
        "fix": label.fix,
        "visible": label.visible,
        "by": run.text(label.by),
        "diagnosed_by": run.text(label.diagnosed_by),
        "candidates": [{"step": step, "probability": share} for step, share in label.candidates],
    }


def _unlabelled(log: Trajectory, answer: Attribution | None) -> dict[str, Any]:
    """Return the run's cause for as long as no label names a step."""
    cause = cause_of(replace(log, label=None), answer)
    return {
        "agent": _shown(cause.agent),
        "tool": _shown(cause.tool),
        "fault": cause.fault,
        "guessed": cause.example.fault_inferred,
        "step": cause.example.step,
        "uncertain": cause.example.uncertain,
        "reason": _shown(cause.example.reason),
    }


def _run(run: MaskedRun, answer: Attribution | None, model: Model | None) -> dict[str, Any]:
    """`id`, `agents`, `label` and `given` are exported, so they stay unescaped.

    Labels must find the real log, so they leave out what was masked. One without an agent gets its step's.
    """
    log, real, fault = run.log, run.original, run.log.injection
    facts = Facts(Excerpt.of(log))
    raised = raised_signals(facts)
    unmasked = {step.agent for step in real.steps}
    lanes = {agent: lane for lane, agent in enumerate(dict.fromkeys(step.agent for step in log.steps))}
    return {
        "id": log.id,
        "digest": steps_digest(real),
        "taskDigest": task_digest(real),
        "earlier": [
            {"id": own.log.id, "digest": steps_digest(own.log), "taskDigest": task_digest(own.log)}
            | {"places": own.places}
            for own in earlier_runs(real)
        ],
        "agents": [agent if agent in unmasked else None for agent in lanes],
        "title": _shown(log.id),
        "lanes": [_shown(agent) for agent in lanes],
        "task": _shown(log.task),
        "error": _shown(log.error),
        "steps": [
            {
                "lane": lanes[step.agent],
                "text": _shown(step.content.lstrip("\r\n").rstrip()),
                "note": _shown(step.note),
                "kind": unevident_kind(step),
                "tool": _shown(tool_of(turn)),
                "fault": inferred_fault(turn, raised[turn.number]),  # if a label gives none
                "source": "" if step.source == str(turn.number) else _shown(step.source),
            }
            for step, turn in zip(log.steps, facts.turns, strict=True)
        ],
        "label": log.label and _label(log.label, run),
        "given": {
            key: own for key, own in real.given.items() if not isinstance(own, str) or run.text(own) == own
        },
        "synthetic": log.synthetic,
        "succeeded": log.succeeded,
        "injection": fault
        and {"kind": _shown(fault.kind), "origin": _shown(fault.origin), "verified": fault.verified},
        "answer": answer and _answer(run, answer, model),
        "unlabelled": _unlabelled(log, answer),
    }


def _rows(table: Mapping[str, Count] | None, rated: bool) -> list[dict[str, Any]]:
    return [
        {"value": _shown(value), "text": count_text(own, rated), "size": own.rate if rated else own.count}
        for value, own in (table or {}).items()
    ]


def _comparison(own: Pattern | Summary, rated: bool) -> dict[str, Any]:
    change = own.change
    return {
        "by": _rows(own.by, rated),
        "verdict": _shown(own.verdict),
        "change": change and asdict(change) | {"values": [_shown(value) for value in change.values]},
    }


def _summary(summary: Summary) -> dict[str, Any]:
    return {
        "runs": summary.runs,
        "failed": summary.failed,
        "headline": summary.headline,
        "caveats": [_shown(caveat) for caveat in summary.caveats],
        "key": _shown(summary.key),
        "heading": _shown(rates_heading(summary)),
        "ordered": summary.ordered,
        **_comparison(summary, summary.rated),
    }


def _descriptions() -> dict[str, dict[str, list[str]]]:
    """Return the wording for patterns that marks may make: for a kind that is given, and for a guess."""
    names = {
        "nobody": (None, None),
        "noTool": ("{agent}", None),
        "ownTool": ("{agent}", "{agent}"),
        "unnamed": ("tool", "{tool}"),
        "withTool": ("{agent}", "{tool}"),
    }
    return {
        shape: {
            fault: [guessed_title(agent, tool, fault, inferred) for inferred in (False, True)]
            for fault in FAULTS
        }
        for shape, (agent, tool) in names.items()
    }


def _pattern(pattern: Pattern, places: Mapping[str, int]) -> dict[str, Any]:
    """Return a pattern for the page, with each run given by its index there."""

    def on_page(ids: Sequence[str]) -> list[int]:
        return [places[own] for own in ids if own in places]

    return {
        "agent": _shown(pattern.agent),
        "tool": _shown(pattern.tool),
        "fault": pattern.fault,
        "description": _shown(pattern.description),
        "fix": _shown(pattern.fix),
        "byReasons": not pattern.guess,
        "inSuccesses": success_note(pattern),
        "byChance": len(pattern.runs) - pattern.excess,
        "runs": on_page(pattern.runs),
        "uncertain": on_page(pattern.uncertain),
        "examples": on_page([example.id for example in pattern.examples]),
        **_comparison(pattern, pattern.summary.rated),
    }


def page_data(
    logs: Sequence[Trajectory],
    answers: Sequence[Attribution | None],
    masking: Masking,
    report: Report | None,
    model: Model | None = None,
) -> dict[str, Any]:
    masked = masking.apply(logs, "the page")
    answers = [answer and run.answer(answer) for run, answer in zip(masked, answers, strict=True)]
    runs = [_run(run, answer, model) for run, answer in zip(masked, answers, strict=True)]
    if report is None:
        # Logs from several sources may share an id.
        uses = Counter(log.id for log in logs)
        logs = [
            replace(run.log, id=f"{run.log.id}#{place}") if uses[run.log.id] > 1 else run.log
            for place, run in enumerate(masked)
        ]
        report = group_failures(logs, {log.id: own for log, own in zip(logs, answers, strict=True) if own})
    instructions: dict[str, int] = {}  # long, and the same for many runs, so the page holds each once
    for run, log, own in zip(runs, logs, masked, strict=True):
        run["value"] = _shown(report.values.get(log.id))
        run["instructions"] = instructions.setdefault(_shown(own.log.instructions), len(instructions))
    places = {log.id: place for place, log in enumerate(logs)}
    return {
        "digest": digest(repr(sorted(run["digest"] for run in runs))),
        "faults": FAULTS,
        "guesses": GUESSES,
        "instructions": list(instructions),
        "runs": runs,
        "patterns": [_pattern(pattern, places) for pattern in report.patterns],
        "summary": _summary(report.summary),
        "descriptions": _descriptions(),
    }
