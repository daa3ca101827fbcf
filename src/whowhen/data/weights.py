"""DATA:WEIGHT, by which one source counts for more or less in training."""

import math
import os
from dataclasses import replace
from pathlib import Path

from whowhen.errors import InputError
from whowhen.records import Trajectory


def split_weight(source: str | Path) -> tuple[str | Path, float]:
    """Split `SOURCE:WEIGHT` in two. An existing path is never split."""
    name, _, text = str(source).rpartition(":")
    if isinstance(source, Path) or not name or os.path.lexists(os.path.expanduser(source)):  # noqa: PTH111
        return source, 1.0
    try:
        weight = float(text)
    except ValueError:
        return source, 1.0
    if not 0 < weight < math.inf:
        raise InputError(f"{source}: a weight should be a number above 0. Write it as in {name}:0.5.")
    return name, weight


def weighted(log: Trajectory, weight: float) -> Trajectory:
    return log if weight == 1 else replace(log, weight=log.weight * weight)
