"""GRPO's rewards. TRL calls each by keyword, with the completions and every column of the data set."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

from whowhen.models.replies import read_agent, stated_step
from whowhen.trajectory import same_agent

Completions = Sequence[Sequence[dict[str, str]]]

STEP_SIGMA = 1.0
_FORM = re.compile(r"Step: ([0-9]{1,9})\nAgent: \S.*(\nReason: \S.*)?")


def _texts(completions: Completions) -> list[str]:
    return [(completion[-1].get("content") or "").strip() for completion in completions]


def format_reward(completions: Completions, length: Sequence[int], **_: Any) -> list[float]:
    """1 for the form that was asked for, with a step that the log has."""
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


REWARDS: dict[str, Callable[..., list[float]]] = {
    "format": format_reward,
    "agent": agent_reward,
    "step": step_reward,
}
