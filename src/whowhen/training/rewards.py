"""GRPO's rewards. A sample is read as any chat model's reply is, so a right answer earns them in any form."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real

from whowhen import plugins
from whowhen.errors import InputError
from whowhen.models.chat.replies import leading_candidate, read_agent, read_step, read_text
from whowhen.records import FAULTS, Label, Step, same_agent

STEP_SIGMA = 1.0


@dataclass(frozen=True)
class Expected:
    """What the samples of one log are rewarded for."""

    agent: str
    step: int | None  # None if the label names only the agent
    steps: Sequence[Step]
    keys: Sequence[str]  # of the lines that the prompt asks for
    shown_agent: str  # as the prompt writes it, which cuts a long name


Reward = Callable[[str, Expected], float | None]  # None where it doesn't apply


def _step(reply: str, expected: Expected) -> int | None:
    step = read_step(leading_candidate(reply))
    return step if step is not None and step < len(expected.steps) else None


def _agent(reply: str, expected: Expected) -> str | None:
    """A reply that names only a step blames whoever took it."""
    step = _step(reply, expected)
    stated = read_agent(leading_candidate(reply), expected.steps)
    return stated or (None if step is None else expected.steps[step].agent)


def _is_answer(reply: str, expected: Expected) -> bool:
    return (_agent if expected.step is None else _step)(reply, expected) is not None


def _has_line(reply: str, key: str) -> bool:
    text = read_text(reply, key.lower()) or ""
    return text.lower().strip(".") in FAULTS if key == "Fault" else bool(text)


def format_reward(reply: str, expected: Expected) -> float:
    """Return the share of the lines that were asked for, or 0 if the reply gives no answer."""
    if not _is_answer(reply, expected):
        return 0.0
    return sum(_has_line(reply, key) for key in expected.keys) / len(expected.keys)


def agent_reward(reply: str, expected: Expected) -> float:
    given = _agent(reply, expected) or ""
    return float(same_agent(given, expected.agent) or same_agent(given, expected.shown_agent))


def step_reward(reply: str, expected: Expected) -> float | None:
    """1 at the decisive step, falling off as a Gaussian, so that a near miss still gives a gradient."""
    if expected.step is None:
        return None
    given = _step(reply, expected)
    return 0.0 if given is None else math.exp(-(((given - expected.step) / STEP_SIGMA) ** 2) / 2)


def gated_reward(reply: str, expected: Expected) -> float:
    """AgenTracer's: the mean of the agent's and the step's, and nothing for a reply that is no answer."""
    if not _is_answer(reply, expected):
        return 0.0
    agent, step = agent_reward(reply, expected), step_reward(reply, expected)
    return agent if step is None else (agent + step) / 2


REWARDS: dict[str, Reward] = {
    "format": format_reward,
    "agent": agent_reward,
    "step": step_reward,
    "gated": gated_reward,
}
AGENT_REWARDS = {"agent", "gated"}  # those that a label without a step can teach by


def reward_named(name: str) -> Reward:
    """A user's own is called with one sample's text, the label, and the log's number of steps."""

    def plugged_in(reply: str, expected: Expected) -> float | None:
        if expected.step is None:
            return None
        value = plugins.call(name, reply, Label(expected.agent, expected.step), len(expected.steps))
        if not isinstance(value, Real) or not math.isfinite(value):
            raise InputError(f"{name}: returned {repr(value)[:60]}. Return one finite number.")
        return float(value)

    return REWARDS.get(name, plugged_in)
