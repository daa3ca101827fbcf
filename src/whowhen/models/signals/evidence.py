"""Say which signals put a step ahead of the others."""

import numpy as np
from numpy.typing import NDArray

from whowhen.models.signals.table import NAMES, Signals
from whowhen.records import Evidence

_LEAST_WEIGHT = 0.02  # of a signal that is worth a sentence


def evidence_for(signals: Signals, weights: NDArray[np.float64], step: int) -> tuple[Evidence, ...]:
    """Return the signals that mark this step, by how far each lifts it above the other steps of its kind."""
    turns, place = signals.facts.turns, step - signals.facts.excerpt.start
    others = [
        index
        for index, turn in enumerate(turns)
        if index != place and turn.kind == turns[place].kind and not turn.is_trivial
    ]
    own = signals.values[place]
    lead = own - signals.values[others].mean(axis=0) if others else own
    gains = np.where((own > 0) & (weights > 0), lead * weights, 0)
    return tuple(
        Evidence(step, NAMES[index], signals.sentence(NAMES[index], step), round(float(gains[index]), 3))
        for index in np.argsort(-gains, kind="stable")
        if gains[index] >= _LEAST_WEIGHT
    )
