"""Say which signals put a step ahead of the others."""

import numpy as np
from numpy.typing import NDArray

from whowhen.models.signals.table import NAMES, NOTHING_BEFORE, Signals
from whowhen.records import Evidence

_LEAST_WEIGHT = 0.02  # of a signal that is worth a sentence
MOST_LINES = 3
# Signals that tell one fact in different words. Only the strongest of each group is shown.
_SAME_FACT = {
    "value": (
        "unsupported_value value_reaches_answer first_to_name_answer value_spreads contradicts_result "
        "conclusion final_answer"
    ),
    "call": "action code write first_write edits_file",
    "mishap": "failed_call first_failed_call empty_result",
    "admission": "gives_up own_error",
    "earlier result": "ignored_error claims_success reads_result",
    "handover": "carries_out first_handover ignores_instruction",
    "what follows": "regretted trouble_begins",
    "user": "user_turn leads_to_write",
}
_FACT_OF = {name: fact for fact, names in _SAME_FACT.items() for name in names.split()}
# These add to a score, but tell a reader nothing that could be checked.
_NO_FACT = (
    "agent_turn",
    "own_work",
    "long_turn",
    "early",
    "new_content",
    "first_commitment",
    "first_mishap",
    NOTHING_BEFORE,
)


def evidence_for(signals: Signals, weights: NDArray[np.float64], step: int) -> tuple[Evidence, ...]:
    """Return a few facts about this step, by how far each lifts it above the other steps of its kind."""
    turns, place = signals.facts.turns, step - signals.facts.excerpt.start
    others = [
        index
        for index, turn in enumerate(turns)
        if index != place and turn.kind == turns[place].kind and not turn.is_trivial
    ]
    own = signals.values[place]
    lead = own - signals.values[others].mean(axis=0) if others else own
    gains = np.where((own > 0) & (weights > 0), lead * weights, 0)
    evidence: dict[str, Evidence] = {}  # by the fact that it tells
    for index in np.argsort(-gains, kind="stable"):
        name = NAMES[index]
        if gains[index] < _LEAST_WEIGHT or len(evidence) == MOST_LINES:
            break
        if name not in _NO_FACT and (fact := _FACT_OF.get(name, name)) not in evidence:
            evidence[fact] = Evidence(step, name, signals.sentence(name, step), round(float(gains[index]), 3))
    return tuple(evidence.values())
