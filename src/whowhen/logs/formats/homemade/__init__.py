"""Logs that people write themselves, whose rows are not messages but whole turns of a loop.

A row is a thought with its action and observation, or a model call with its prompt and reply. Each reader
turns rows into messages. The rows of a file may belong to several runs.
"""

from whowhen.logs.formats.homemade import loops, model_calls, stepwise
from whowhen.logs.formats.producer import Producer
from whowhen.logs.formats.values import Fields

HOMEMADE_FORMATS: dict[str, Producer] = {
    "react": loops.SHAPES,
    "model-calls": model_calls.SHAPES,
    "trl-stepwise": stepwise.SHAPES,
}


def is_homemade(fields: Fields) -> bool:
    return loops.fits_loop(fields) or model_calls.fits_call(fields)
