"""What a log or a labels row says for training: rankings, weaker and fuller labels, a system, a weight."""

import math
import re
from dataclasses import replace
from typing import Any

from whowhen.errors import InputError
from whowhen.logs.outcomes import verdict
from whowhen.logs.run_fields import (
    Origin,
    Remarks,
    Run,
    fields_of,
    first_text,
    from_run,
    label_at,
    step_number,
    steps_digest,
    text_of,
)
from whowhen.logs.who_and_when import BLAMING_ANOTHER
from whowhen.records import Label, Step, Trajectory, same_agent

LABEL_KEYS = {"by", "fault", "candidates", "analysis", "fix", "visible", "diagnosed_by"}
_INSIDE = ("label", "mistake_step", "mistake_agent", "mistake_reason")
_OF_OUR_RECORD = {"id", "task_id", "steps", "label", "synthetic"}
# Claude is also a person's name, so a family counts only with a version or a size after it.
_MODEL_NAME = re.compile(
    r"(?i)^(?:llm|ai|teacher|judge)$|openai:|\bo\d\b|gpt\b|gpt\d"
    r"|\b(?:claude|gemini|llama|qwen|deepseek|mistral|grok)[\w ]{0,8}[-:. ]?(?:\d|opus|sonnet|haiku|chat|pro)"
)


def number_in(value: Any) -> float:
    """Read a number or its text, and return NaN for anything else."""
    try:
        return float(text_of(value))
    except ValueError:
        return math.nan


def _step_in(steps: tuple[Step, ...], value: Any, place: str) -> int:
    if (step := step_number(value, place)) is None:
        raise InputError(f"{place}: a step is missing. Write a whole number, counted from 0.")
    return label_at(steps, step, "", "", place, Remarks()).step


def candidates_in(
    fields: dict[str, Any], steps: tuple[Step, ...], place: str
) -> tuple[tuple[int, float], ...]:
    """Read a label's ranked steps, the likeliest first."""
    given, place, ranked = fields.get("candidates") or [], f"{place}, candidates", dict[int, float]()
    for value in given if isinstance(given, list) else [given]:
        own = fields_of(value, place, "a list of objects with `step` and `probability`")
        step, probability = _step_in(steps, own.get("step"), place), number_in(own.get("probability"))
        if not 0 <= probability <= 1 or step in ranked:
            raise InputError(f"{place}: step {step} needs one `probability` from 0 to 1. Give it that.")
        ranked[step] = probability
    if ranked and not any(ranked.values()):
        raise InputError(f"{place}: every probability is 0. Raise one, or remove `candidates`.")
    return tuple(sorted(ranked.items(), key=lambda pair: -pair[1]))


def labelling_model(fields: dict[str, Any], place: str, remarks: Remarks) -> str | None:
    word, _, name = (by := first_text(fields, "by")).partition(":")
    if word.strip().lower() == "model":
        return f"model:{name.strip() or 'unnamed'}"
    if _MODEL_NAME.search(by) and "@" not in by:
        return f"model:{by}"
    if by:
        remarks.notes.append(f"{place}: `by` is not `model:NAME`, so the label counts as a person's.")
    return None


def completed(
    label: Label | None, fields: dict[str, Any], steps: tuple[Step, ...], place: str, remarks: Remarks
) -> Label | None:
    """Add its maker, fault and ranking to a label. Without a label, make one of the likeliest candidate."""
    candidates = candidates_in(fields, steps, place)
    if not label and candidates:
        agent, reason = (first_text(fields, key, f"mistake_{key}") for key in ("agent", "reason"))
        label = label_at(steps, candidates[0][0], agent, reason, place, remarks)
    if not label:
        return None
    return replace(
        label,
        by=labelling_model(fields, place, remarks),
        fault=first_text(fields, "fault") or None,
        candidates=candidates,
        analysis=first_text(fields, "analysis") or None,
        fix=first_text(fields, "fix") or None,
        visible=verdict(fields.get("visible")),
        diagnosed_by=first_text(fields, "diagnosed_by") or None,
    )


def _wrong_steps(fields: dict[str, Any], steps: tuple[Step, ...], place: str) -> tuple[int, ...]:
    ratings, wrong = fields.get("step_labels") or {}, fields.get("wrong_steps") or []
    if not isinstance(ratings, dict | list) or not isinstance(wrong, list):
        raise InputError(f"{place}: `step_labels` should map steps to ratings, and `wrong_steps` list steps.")
    rated = ratings.items() if isinstance(ratings, dict) else enumerate(ratings)
    numbers = {step: number_in(rating) for step, rating in rated if rating is not None}
    if any(map(math.isnan, numbers.values())):
        raise InputError(
            f"{place}, step_labels: a rating is no number. Write -1 for a wrong step, else 0 or 1."
        )
    wrong = [*wrong, *(step for step, rating in numbers.items() if rating < 0)]
    return tuple(sorted({_step_in(steps, step, f"{place}, a wrong step") for step in wrong}))


def training_fields(
    fields: dict[str, Any], steps: tuple[Step, ...], place: str, remarks: Remarks
) -> dict[str, Any]:
    """Return those of `system`, `wrong_steps` and `weight` that are stated.

    A log may use these keys for something else, so a bad value is no reason to refuse it.
    """
    stated: dict[str, Any] = {"system": first_text(fields, "agent_system")}
    try:
        stated["wrong_steps"] = _wrong_steps(fields, steps, place)
    except InputError as error:
        remarks.notes.append(f"{error} Its labels on every step were not read.")
    if 0 < (weight := number_in(fields.get("weight", 1))) < math.inf:
        stated["weight"] = weight if weight != 1 else None
    else:
        remarks.notes.append(f"{place}: `weight` is not a number above 0, so it was not read.")
    return {name: value for name, value in stated.items() if value}


def is_ambiguous(fields: dict[str, Any], step: int | None, moved: int | None) -> bool:
    """Whether a label's number may count messages and not steps. With `log` or `by` it counts steps."""
    return step is not None and moved is not None and step >= moved and not first_text(fields, "log", "by")


def ambiguity(step: int | None, log: Trajectory) -> str:
    if log.steps and log.steps[0].trace:
        return f"earlier releases numbered the steps of {log.id!r} otherwise, and {step} may be their number"
    return f"the steps of {log.id!r} are not numbered as its messages, and {step} may count either"


def contradiction(step: int, agent: str, log: Trajectory) -> str:
    return f"step {step} of {log.id!r} is by {log.steps[step].agent!r}, not {agent!r}"


def stated_id(run: Run) -> str:
    return first_text(fields_of(run.wrapper, run.place, "each log as an object"), "id", "run_id")


def _blames_another(log: Trajectory) -> bool:
    """Whether the label's agent speaks in the log, but not at the label's step."""
    if not log.label or (log.task_id, len(log.steps), log.label.step) in BLAMING_ANOTHER:
        return False
    own_steps = [number for number, step in enumerate(log.steps) if same_agent(step.agent, log.label.agent)]
    return bool(own_steps) and log.label.step not in own_steps


def labelled_run(run: Run, origin: Origin, remarks: Remarks, outcome: str | None) -> Trajectory:
    """Build a run's log, with the label inside it if that can be used."""

    def built(own: Run, said: Remarks) -> Trajectory:
        return with_training_fields(from_run(own, origin, said, outcome), own.wrapper, own.place, said)

    fields = fields_of(run.wrapper, run.place, "each log as an object")
    if isinstance(fields.get("label"), dict):
        given, place = fields_of(fields["label"], run.place, "a label"), f"{run.place}, label.step"
    else:
        given, place = {"step": fields.get("mistake_step")}, f"{run.place}, mistake_step"
    step = step_number(given.get("step"), place)
    unlabelled = replace(
        run, wrapper={name: item for name, item in run.wrapper.items() if name.strip().lower() not in _INSIDE}
    )
    if is_ambiguous(given, step, run.moved):
        log = built(unlabelled, remarks)
        remarks.notes.append(
            f"{place}: stale, because {ambiguity(step, log)}. It was not used: check the step with "
            f'`whowhen show`, and give it a row in labels.jsonl with `"log": "{steps_digest(log)}"`.'
        )
        return replace(log, succeeded=False)
    log = built(run, remarks)
    if log.label and log.label.by and (bare := built(unlabelled, Remarks())).succeeded:
        remarks.notes.append(f"{run.place}: a model's label is on a successful run, so it was not used.")
        return bare
    # A record that whowhen wrote reads back as it was, because results were measured on it.
    if log.label and _blames_another(log) and not fields.keys() >= _OF_OUR_RECORD:
        remarks.notes.append(
            f"{place}: {contradiction(log.label.step, log.label.agent, log)}. The label was not used: "
            "correct its step or its agent. Steps count from 0."
        )
        return replace(built(unlabelled, Remarks()), succeeded=False)
    return log


def blamed_speaker(agent: str, steps: tuple[Step, ...], place: str, remarks: Remarks) -> str | None:
    speaker = next((step.agent for step in steps if same_agent(step.agent, agent)), None)
    if not speaker:
        remarks.notes.append(f"{place}: blames {agent!r}, who never speaks, so that was not read.")
    return speaker


def settled(log: Trajectory) -> Trajectory:
    """A failed run's first wrong step is its label.

    A step says more than an agent alone, unless it is a model's and contradicts that agent.
    """
    if log.wrong_steps and not log.succeeded and (not log.label or log.label.by):
        first = log.wrong_steps[0]
        log = replace(log, label=Label(log.steps[first].agent, first), succeeded=False)
    if not log.label or not log.blamed:
        return log
    overruled = log.label.by and not same_agent(log.label.agent, log.blamed)
    return replace(log, label=None) if overruled else replace(log, blamed=None)


def with_training_fields(log: Trajectory, wrapper: Any, place: str, remarks: Remarks) -> Trajectory:
    fields, label = fields_of(wrapper, place, "each log as an object"), log.label
    nested = isinstance(fields.get("label"), dict)
    given = fields_of(fields["label"], place, "a label") if nested else {}
    if nested and (label := completed(label, given, log.steps, f"{place}, label", remarks)):
        log = replace(log, label=label, succeeded=log.succeeded if log.label else False)
    if "step_labels" in fields and log.succeeded is None and "final_label" in fields:
        log = replace(log, succeeded={1.0: True, -1.0: False}.get(number_in(fields["final_label"])))
    log = settled(replace(log, **training_fields(fields, log.steps, place, remarks)))
    if log.label:
        return log
    agent = first_text(given, "agent") or first_text(fields, "mistake_agent")
    if agent or first_text(given, "reason") or first_text(fields, "mistake_reason"):
        key = "label.step" if nested else "mistake_step"
        effect = "only its agent is trained on" if agent else "the log counts as unlabelled"
        remarks.notes.append(f"{place}: the label has no {key}, so {effect}.")
    agent = agent or first_text(fields, "blamed")
    return replace(log, blamed=blamed_speaker(agent, log.steps, place, remarks)) if agent else log
