"""Inspect AI's logs. Each epoch of each sample is a run."""

from dataclasses import replace
from typing import Any

from whowhen.errors import InputError
from whowhen.logs.formats.frameworks.entries import objects, with_steps
from whowhen.logs.formats.frameworks.inspect_events import rebuilt, system_messages, turns_in
from whowhen.logs.formats.message_formats import Message
from whowhen.logs.formats.message_formats.inspect_messages import message_of
from whowhen.logs.formats.producer import Objects, run_of
from whowhen.logs.formats.values import Fields, items, loose, word
from whowhen.logs.run_facts import error_text
from whowhen.logs.run_fields import Remarks, Run, text_of
from whowhen.logs.system_prompts import joined_instructions
from whowhen.runtime.files import MAX_BYTES

_ATTACHMENT = "attachment://"
_GRADES = {
    **dict.fromkeys(("c", "1", "1.0", "true", "yes"), True),
    **dict.fromkeys(("i", "n", "0", "0.0", "false", "no"), False),
}


class _Attachments:
    """Long texts are stored once, and referred to wherever they occur."""

    def __init__(self, stored: Any, place: str) -> None:
        self._stored, self._place, self._room = stored if isinstance(stored, dict) else {}, place, MAX_BYTES

    def resolve(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.resolve(item) for item in value]
        if isinstance(value, dict):
            return {key: self.resolve(item) for key, item in value.items()}
        if not isinstance(value, str) or not value.startswith(_ATTACHMENT):
            return value
        text = text_of(self._stored.get(value.removeprefix(_ATTACHMENT), value))
        self._room -= len(text)
        if self._room < 0:
            limit = f"{MAX_BYTES // 10**6} MB"
            raise InputError(f"{self._place}: over the limit of {limit} with its attachments. Leave it out.")
        return text


def _agents(sample: Any) -> set[str]:
    return {turn.agent for turn in turns_in(loose(sample)) if turn.reply}


def _is_team(sample: Any) -> bool:
    """A model that is called outside any agent may be a simulated user."""
    return len(_agents(sample) - {""}) > 1


def _messages(sample: Fields, place: str, team: bool) -> list[Message]:
    resolve = _Attachments(sample.get("attachments"), place).resolve
    said = objects(resolve(sample.get("messages")), place, "message")
    # A solver that calls the model by itself need not keep the replies.
    if (team or not any(word(own, "role") == "assistant" for own in said)) and _agents(sample):
        turns = list(turns_in(sample))
        for turn in turns:
            turn.event.update({key: resolve(turn.event.get(key)) for key in ("output", "result")})
        return list(rebuilt(said, turns))
    return [replace(message_of(own), source=word(own, "id") or str(index)) for index, own in enumerate(said)]


def _instructions(sample: Fields, messages: list[Message], place: str) -> str:
    """Return the system prompts that are no steps, of the calls whose replies are."""
    resolve = _Attachments(sample.get("attachments"), place).resolve
    speakers = {own.source: own.name or "assistant" for own in messages if own.role == "assistant"}
    steps = {own.content for own in messages if own.role == "system"}
    first: dict[str, list[Fields]] = {}
    for turn in turns_in(sample):
        if agent := speakers.get(word(turn.reply, "id") or None):
            first.setdefault(agent, system_messages(sample, turn))
    prompts = ((agent, message_of(own).content) for agent, given in first.items() for own in resolve(given))
    return joined_instructions((agent, text) for agent, text in prompts if text not in steps)


def _task(given: Any) -> str:
    """The last request of a list, since examples come first."""
    if isinstance(given, str):
        return text_of(given).strip()
    asked = [own for own in map(loose, items(given)) if word(own, "role") == "user"]
    return message_of(asked[-1]).content.strip() if asked else ""


def _scores(sample: Fields) -> Fields:
    """Early logs have one `score`."""
    scores = sample.get("scores") or {"score": sample.get("score")}
    return {name: loose(own).get("value") for name, own in scores.items()} if isinstance(scores, dict) else {}


def _outcome(scores: Fields) -> bool | None:
    """By the first scorer, as Inspect's headline is. A partial score, or parts that disagree, say nothing."""
    value = next(iter(scores.values()), None)
    parts = value.values() if isinstance(value, dict) else [value]
    grades = {_GRADES.get(text_of(part).strip().lower()) for part in parts}
    return grades.pop() if len(grades) == 1 else None


def _error(sample: Fields) -> str:
    limit = loose(sample.get("limit"))
    reached = f"Reached the {word(limit, 'type')} limit of {text_of(limit.get('limit'))}." if limit else ""
    return error_text(sample.get("error")) or reached


def _run(value: Fields, place: str, header: Fields, team: bool) -> Run:
    """`team` says that several agents took part, here or in another sample of the log."""
    sample, spec = loose(value), loose(header.get("eval"))
    name, epoch, target = word(sample, "id"), word(sample, "epoch"), sample.get("target")
    wrapper = {key: item for key, item in value.items() if key.lower() not in ("input", "target", "setup")}
    wrapper["id"] = name if epoch in ("", "1") else f"{name}_epoch_{epoch}"
    wrapper["correct_answer"] = "\n".join(map(text_of, target)) if isinstance(target, list) else target
    scores, messages = _scores(sample), _messages(sample, place, team)
    return run_of(
        messages,
        place,
        wrapper,
        task=_task(sample.get("input")),
        instructions=_instructions(sample, messages, place),
        local_id=True,
        succeeded=_outcome(scores),
        error=_error(sample),
        started=loose(header.get("stats")).get("startedat") or spec.get("created"),
        meta={"eval": spec.get("task"), "model": spec.get("model"), **scores},
    )


def _is_sample(fields: Fields) -> bool:
    return {"id", "epoch", "input", "target", "messages"} <= fields.keys()


def _is_log(fields: Fields) -> bool:
    return "task" in loose(fields.get("eval")) and bool(fields.keys() & {"version", "plan", "samples"})


def _read_log(value: Fields, place: str, remarks: Remarks) -> list[Run]:
    header = loose(value)
    if not objects(header.get("samples"), place, "sample"):
        raise InputError(
            f"{place}: an Inspect log with no samples. It ended before its first, or was saved without them. "
            "Run the evaluation again without --no-log-samples."
        )
    team = any(_is_team(sample) for sample in header["samples"])
    runs = (
        _run(own, f"{place}, samples, item {index}", header, team)
        for index, own in enumerate(header["samples"])
    )
    return with_steps(runs, remarks)


def _read_sample(value: Fields, place: str, remarks: Remarks) -> list[Run]:
    return with_steps([_run(value, place, {}, _is_team(value))], remarks)


SHAPES = (Objects(_is_log, _read_log), Objects(_is_sample, _read_sample))
