"""GRPO's rewards. TRL calls each by keyword, with the completions and every column of the data set."""

import math
import re
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

from whowhen import plugins
from whowhen.errors import InputError
from whowhen.models.chat.replies import read_agent, stated_step
from whowhen.records import Label, same_agent

Completions = Sequence[Sequence[dict[str, str]]]

STEP_SIGMA = 1.0
_FORM = re.compile(
    r"(?:<think>(?s:(?!</?think>).)*</think>\s*)?Step: ([0-9]{1,9})\nAgent: \S.*(\nReason: \S.*)?"
)


def _texts(completions: Completions) -> list[str]:
    return [(completion[-1].get("content") or "").strip() for completion in completions]


def format_reward(completions: Completions, length: Sequence[int], **_: Any) -> list[float]:
    """1 for the form that was asked for, with a step that the log has. One thought may come first."""
    forms = map(_FORM.fullmatch, _texts(completions))
    return [float(bool(form and int(form[1]) < steps)) for form, steps in zip(forms, length, strict=True)]


def agent_reward(completions: Completions, agent: Sequence[str], **_: Any) -> list[float]:
    named = (read_agent(text, ()) or "" for text in _texts(completions))
    return [float(same_agent(given, true)) for given, true in zip(named, agent, strict=True)]


def step_reward(
    completions: Completions, step: Sequence[int], length: Sequence[int], **_: Any
) -> list[float]:
    """1 at the decisive step, falling off as a Gaussian, so that a near miss still gives a gradient."""
    return [
        0.0 if given is None or given >= steps else math.exp(-(((given - true) / STEP_SIGMA) ** 2) / 2)
        for given, true, steps in zip(map(stated_step, _texts(completions)), step, length, strict=True)
    ]


def gated_reward(**columns: Any) -> list[float]:
    """AgenTracer's: the mean of the agent's and the step's, and nothing without the format."""
    parts = (reward(**columns) for reward in (format_reward, agent_reward, step_reward))
    return [form * (agent + step) / 2 for form, agent, step in zip(*parts, strict=True)]


REWARDS: dict[str, Callable[..., list[float]]] = {
    "format": format_reward,
    "agent": agent_reward,
    "step": step_reward,
    "gated": gated_reward,
}


def reward_named(name: str) -> Callable[..., list[float]]:
    """A user's own is called with one completion's text, the label, and the log's number of steps."""

    def plugged_in(
        completions: Completions, agent: Sequence[str], step: Sequence[int], length: Sequence[int], **_: Any
    ) -> list[float]:
        values = [
            plugins.call(name, text, Label(own_agent, own_step), steps)
            for text, own_agent, own_step, steps in zip(_texts(completions), agent, step, length, strict=True)
        ]
        for value in values:
            if not isinstance(value, Real) or not math.isfinite(value):
                raise InputError(f"{name}: returned {repr(value)[:60]}. Return one finite number.")
        return list(map(float, values))

    plugged_in.__name__ = name  # under which TRL logs it
    return REWARDS.get(name, plugged_in)
