"""TRL's stepwise supervision: a prompt, its steps, and a verdict on each."""

from whowhen.logs.formats.message_formats import Message
from whowhen.logs.formats.producer import Objects, run_of
from whowhen.logs.formats.values import Fields, items, loose, loose_key
from whowhen.logs.outcomes import verdict
from whowhen.logs.run_fields import Remarks, Run, text_of


def _fits_stepwise(fields: Fields) -> bool:
    steps, labels = items(fields.get("completions")), items(fields.get("labels"))
    is_rated = len(steps) == len(labels) > 0 and all(verdict(own) is not None for own in labels)
    return is_rated and "prompt" in fields and all(isinstance(own, str) for own in steps)


def _read_stepwise(value: Fields, place: str, remarks: Remarks) -> list[Run]:
    """The prompt is no step, so that steps are numbered as `completions` is."""
    fields = loose(value)
    wrong = [number for number, label in enumerate(fields["labels"]) if not verdict(label)]
    steps = (
        Message("assistant", texts=[text_of(own)], source=str(at))
        for at, own in enumerate(fields["completions"])
    )
    wrapper = {key: item for key, item in value.items() if loose_key(key) != "prompt"}
    wrapper["wrong_steps"] = wrong
    return [run_of(steps, place, wrapper, task=text_of(fields["prompt"]).strip(), succeeded=not wrong)]


SHAPES = (Objects(_fits_stepwise, _read_stepwise),)
