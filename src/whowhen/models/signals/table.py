"""Every signal with its sentence, and a log's signals as a matrix.

Stored models weigh signals by name, so a signal that is meant to find something else needs a new name.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from heapq import nsmallest

import numpy as np
from numpy.typing import NDArray

from whowhen.models.signals import signals
from whowhen.models.signals.facts import Facts, Turn
from whowhen.models.signals.signals import Mark, Marks
from whowhen.models.signals.words import numbers_of
from whowhen.records import Excerpt

Matrix = NDArray[np.float32]

# Each follows "Step N". `{}` is what the signal found.
SIGNALS: dict[Callable[[Facts], Marks], str] = {
    signals.agent_turn: "is an agent's own turn",
    signals.user_turn: "is a turn of the user in the middle of the run",
    signals.early: "comes early: it is the {} turn that says or does something",
    signals.long_turn: "is a long turn, with more room for a mistake",
    signals.own_work: "is the agent's own work, not a bare look-up that went well",
    signals.new_content: "says much that is new, with words such as {}",
    signals.unsupported_value: "brings in {}, which neither the task nor an earlier step contains",
    signals.value_reaches_answer: (
        "brings in {}, which no earlier step contains, and it reaches the final answer"
    ),
    signals.first_to_name_answer: "is the first turn of an agent to name {}, on which the run ends",
    signals.value_spreads: "brings in {}, which later turns take up",
    signals.assumption: "assumes or simulates something ({})",
    signals.hedge: "hedges ({})",
    signals.gives_up: "says that something can't be done ({})",
    signals.own_error: "speaks of a failure ({})",
    signals.conclusion: "states an answer",
    signals.final_answer: "gives the agents' last word",
    signals.action: "calls {}",
    signals.code: "writes code that is then run",
    signals.write: "calls {}, which by its name changes something",
    signals.edits_file: "edits {}",
    signals.leads_to_write: "is the request on which {} changes something",
    signals.failed_call: "gets an error back, in {}",
    signals.empty_result: "gets nothing back, in {}",
    signals.ignored_error: "goes on without another try, though {} failed or was empty",
    signals.claims_success: "speaks of success, though {} failed or was empty",
    signals.reads_result: "interprets the result in {}",
    signals.contradicts_result: "states {}, which the result before it does not hold",
    signals.regretted: "is followed by an apology or a correction, in {}",
    signals.trouble_begins: "is followed by talk of a setback, in {}",
    signals.repeated_later: "has to be repeated, in {}",
    signals.carries_out: "takes over from another agent, after {}",
    signals.first_handover: "is the {} step that takes over from another agent",
    signals.ignores_instruction: "shares few words with the instruction in {}",
    signals.drops_constraint: "leaves out {}, which the task names",
    signals.first_commitment: "is the {} step that commits to a value, an answer, code or a change",
    signals.first_mishap: "is the {} step that meets an error, gives up or assumes",
    signals.first_write: "is the {} step that changes something",
    signals.first_failed_call: "is the {} step whose call fails",
    signals.departs_in_calls: "calls {} at a point where no successful run in training did",
}
# For a result that only its words make an error or empty.
_GUESSED: dict[Callable[[Facts], Marks], str] = {
    signals.failed_call: "gets back what reads like an error, in {}",
    signals.empty_result: "gets back what reads like an empty result, in {}",
    signals.ignored_error: "goes on without another try, though {} reads like an error or an empty result",
    signals.claims_success: "speaks of success, though {} reads like an error or an empty result",
    signals.first_failed_call: "is the {} step whose result reads like an error",
}
_PLAINLY_BAD = re.compile(r"\w*(?:error|exception):|traceback \(|(?:\[\]|\{\}|none|null)?\Z", re.I)
NOTHING_BEFORE = "nothing_before"
NAMES = (*(signal.__name__ for signal in SIGNALS), NOTHING_BEFORE)

# Before any label is seen, every signal counts the same. These stand for more than one.
_SCALES = {"agent_turn": 5.0, "user_turn": 5.0, NOTHING_BEFORE: 3.0}
_SCALE = np.array([_SCALES.get(name, 1.0) for name in NAMES], np.float32)
_PLAIN_WEIGHT = 0.4
_SHOWN = 3
_SEARCHED = 4000  # characters, for a word's own spelling
_WITH_DIGITS = re.compile(r"[$€£#]?\d+(?:[.,]\d+)*%?")


def softmax(logits: NDArray[np.floating]) -> NDArray[np.float64]:
    """Return the softmax. Importing scipy's would take longer than the whole answer."""
    shares = np.exp(logits.astype(np.float64) - logits.max())
    return np.asarray(shares / shares.sum())


def _as_written(values: set[bytes], text: str) -> list[str]:
    """Return a few of these numbers, or else of these words, as the text spells them."""
    found: dict[str, None] = {}
    if any(value[:1].isdigit() for value in values):
        for match in _WITH_DIGITS.finditer(text):
            if (len(match[0]) > 1 and numbers_of(match[0]) & values) or match[0].encode() in values:
                found[match[0]] = None
            if len(found) >= min(_SHOWN, len(values)):
                break
    # Long words tell most.
    for word in () if found else nsmallest(_SHOWN, values, key=lambda word: (-len(word), word)):
        own = word.decode(errors="replace")[:60]
        start = text[:_SEARCHED].lower().find(own)
        found[text[start : start + len(own)] if text[start : start + len(own)].lower() == own else own] = None
    return list(found)


def _ordinal(number: int) -> str:
    ending = "th" if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return {1: "first", 2: "second", 3: "third"}.get(number, f"{number}{ending}")


def _found(mark: Mark, task: str) -> str:
    found = mark.found
    if isinstance(found, Turn):
        return f"step {found.number}"
    if isinstance(found, int):
        return _ordinal(found)
    if isinstance(found, set):
        found = _as_written(found, f"{mark.turn.text}\n{task}")
    names = list(dict.fromkeys(found or ["a tool"]))[:_SHOWN]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _is_guessed(mark: Mark) -> bool:
    result = mark.found
    if not isinstance(result, Turn):
        result = next(own for own in mark.turn.results if own.is_error)
    return not (result.step.failed or _PLAINLY_BAD.match(result.step.content.strip()))


def named_values(signal: str, sentence: str) -> list[str]:
    """Return the numbers, words and tools that `_found` put into a signal's sentence."""
    wording = next((text for own, text in SIGNALS.items() if own.__name__ == signal), "")
    before, slot, after = map(re.escape, wording.partition("{}"))
    found = slot and re.fullmatch(rf"Step \d+ {before}(.+){after}\.", sentence, re.DOTALL)
    if not found or wording.partition("{}")[2].startswith((" step", " turn")):  # an ordinal
        return []
    return [value for value in re.split(", | and ", found[1]) if not re.fullmatch(r"step \d+|a tool", value)]


@dataclass(frozen=True)
class Signals:
    """The value of every signal at every step of an excerpt."""

    facts: Facts
    values: Matrix  # [steps, NAMES]

    @classmethod
    def of(cls, excerpt: Excerpt, usual_calls: frozenset[str] = frozenset()) -> "Signals":
        facts = Facts(excerpt, usual_calls)
        values = np.zeros((len(excerpt.steps), len(NAMES)), np.float32)
        for column, signal in enumerate(SIGNALS):
            for mark in signal(facts):
                values[mark.turn.number - excerpt.start, column] = mark.strength
        # The decisive step is the earliest bad one, so suspicion of earlier steps counts against a step.
        suspicion = softmax(values @ _SCALE * _PLAIN_WEIGHT)
        values[:, -1] = (1 - suspicion.cumsum() + suspicion) * values[:, :2].any(axis=1)
        return cls(facts, values * _SCALE)

    def sentence(self, name: str, step: int) -> str:
        if name == NOTHING_BEFORE:
            return f"Step {step} comes before most of what else looks suspect."
        signal = list(SIGNALS)[NAMES.index(name)]
        mark = next(mark for mark in signal(self.facts) if mark.turn.number == step)
        wording = _GUESSED[signal] if signal in _GUESSED and _is_guessed(mark) else SIGNALS[signal]
        return f"Step {step} {wording.format(_found(mark, self.facts.excerpt.task))}."


def plain_scores(excerpt: Excerpt) -> list[float]:
    """Return each step's probability when every signal counts the same.

    Generators' prompts are cut by it, so a signal that is added later must be left out here.
    """
    scores: list[float] = softmax(Signals.of(excerpt).values.sum(axis=1) * _PLAIN_WEIGHT).tolist()
    return scores
