"""Carry labels over to a conversation, from its single traces and from its shorter beginnings."""

from collections.abc import Sequence
from dataclasses import replace

from whowhen.logs.run_fields import Remarks, steps_digest
from whowhen.records import Label, Part, Trajectory

_CARRIED = {"exported", "removed", "succeeded"}  # of the keys that a row gives beside a label


def earlier_runs(log: Trajectory) -> list[Part]:
    """Return the runs that were labelled in this one's place: each trace, then each longer beginning."""
    if log.injection:  # its steps are no longer the conversation's
        return []
    bare = replace(log, parts=(), label=None, succeeded=None, given={})
    beginnings = [
        Part(replace(bare, steps=log.steps[: part.end]), tuple(range(part.end)), part.end)
        for part in log.parts[1:-1]
    ]
    return [*log.parts, *beginnings]


def _moved(label: Label, part: Part, whole: Trajectory) -> Label | None:
    if (step := part.places[label.step]) is None:
        return None
    ranked = ((part.places[own], share) for own, share in label.candidates)
    candidates = tuple((own, share) for own, share in ranked if own is not None)
    return replace(label, agent=whole.steps[step].agent, step=step, candidates=candidates)


def _by_person(label: Label | None) -> bool:
    return label is not None and not label.by


def _is_decided(log: Trajectory) -> bool:
    """Whether a person has labelled the run, or taken its label away."""
    return _by_person(log.label) or bool(log.given.get("removed"))


def _standing(whole: Trajectory, parts: Sequence[Part]) -> list[Part]:
    """Return the labelled parts that count. Whoever saw more of the conversation outranks the others."""
    if _is_decided(whole):
        return []
    seen = [part for part in parts if part.log.id == whole.id and _is_decided(part.log)]
    longest = max(seen, key=lambda part: part.end, default=None)
    left = [
        own for own in parts if own.log.label and (not longest or own is longest or own.end > longest.end)
    ]
    by_people = [part for part in left if _is_decided(part.log)]
    return by_people or ([] if whole.label or whole.succeeded else left)


def _with_outcome(whole: Trajectory, parts: Sequence[Part]) -> Trajectory:
    """One failed turn fails the run, and only the last turn can say that it succeeded."""
    if any(part.log.given.get("succeeded") is False or _by_person(part.log.label) for part in parts):
        return replace(whole, succeeded=False)
    last_succeeded = any(part.log.given.get("succeeded") and part.end == len(whole.steps) for part in parts)
    if last_succeeded and not whole.label and "succeeded" not in whole.given:
        return replace(whole, succeeded=True)
    return whole


def with_carried_labels(whole: Trajectory, rows: Sequence[tuple[Part, str]], remarks: Remarks) -> Trajectory:
    """Give a conversation its parts' label and outcome. `rows` has each labelled part and its row's place."""
    parts = [part for part, _ in rows]
    if not whole.given.get("removed"):
        whole = _with_outcome(whole, parts)
    standing = _standing(whole, parts)
    labels = [_moved(part.log.label, part, whole) for part in standing if part.log.label]
    if len({label and label.step for label in labels}) == 1 and labels[-1]:
        given = dict(whole.given)
        if "exported" in standing[-1].log.given:
            given["exported"] = standing[-1].log.given["exported"]
        whole = replace(whole, label=labels[-1], succeeded=False, given=given)
    for part, place in rows:
        if lost := _lost(part, whole):
            remarks.notes.append(
                f"{place}: stale, because its run is now only a part of the conversation {whole.id!r}. "
                f'{lost} To label the conversation, give a row its id and `"log": "{steps_digest(whole)}"`.'
            )
    return whole


def _lost(part: Part, whole: Trajectory) -> str:
    """Say what a row gave its run that the conversation does not have."""
    log = part.log
    if log.label and not (moved := _moved(log.label, part, whole)):
        return "Its label was not used, because its step can't be found there for certain."
    if log.label and moved and (not whole.label or whole.label.step != moved.step):
        return f"Its label is on step {moved.step} there, and was not used: other rows or scores disagree."
    keys = sorted(log.given.keys() - _CARRIED)
    if log.given.get("succeeded") and not whole.succeeded:
        keys.append("succeeded")
    return f"These keys were not used: {', '.join(keys)}." if keys else ""
