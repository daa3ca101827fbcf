"""The kind of a fault and its tool, from the decisive step, where no label or judge gives them."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from whowhen.models.signals import signals
from whowhen.models.signals.facts import Facts, Turn
from whowhen.records import Evidence

# The most telling first. Their weights would do worse: those vary with a log's other steps, and so would
# scatter one fault over several kinds.
_KINDS = {
    signals.failed_call: "bad_tool_call",
    signals.first_failed_call: "bad_tool_call",
    signals.empty_result: "bad_tool_call",
    signals.gives_up: "stopped_early",
    signals.claims_success: "misread_result",
    signals.ignored_error: "misread_result",
    signals.assumption: "wrong_fact",
    signals.contradicts_result: "misread_result",
    signals.write: "bad_tool_call",
    signals.first_write: "bad_tool_call",
    signals.code: "bad_code",
    signals.unsupported_value: "wrong_fact",
    signals.drops_constraint: "ignored_instruction",
}
_RANKS = {signal.__name__: rank for rank, signal in enumerate(_KINDS)}
_OUTAGE = {b"timeout", b"timed", b"unavailable", b"unreachable", b"overloaded", b"gateway"}


def most_telling_first(evidence: Sequence[Evidence]) -> list[Evidence]:
    """Put first the evidence that decided the kind of fault, which a reader will want to check."""
    return sorted(evidence, key=lambda own: _RANKS.get(own.signal, len(_RANKS)))


def failed_result(turn: Turn) -> Turn | None:
    return next((result for result in turn.results if result.is_error), None)


def raised_signals(facts: Facts) -> defaultdict[int, set[str]]:
    """Return, for each step's number, the names of its signals that tell a kind of fault."""
    raised = defaultdict[int, set[str]](set)
    for signal in _KINDS:
        for mark in signal(facts):
            raised[mark.turn.number].add(signal.__name__)
    return raised


def inferred_fault(turn: Turn, raised: Collection[str]) -> str:
    """Guess the kind of fault from the names of some signals: a model's evidence, or all the step's."""
    if turn.kind == "user":
        return "user_error"
    if turn.kind == "tool":
        return "tool_failure" if turn.is_error or turn.is_empty else "other"
    for signal, kind in _KINDS.items():
        if signal.__name__ in raised:
            if kind == "bad_tool_call" and turn.runs_code:
                return "bad_code"
            result = failed_result(turn)
            return "tool_failure" if kind == "bad_tool_call" and result and result.words & _OUTAGE else kind
    return "other"


def tool_of(turn: Turn) -> str | None:
    """Of several calls, the one that failed, else one that changes something, else the first."""
    if turn.kind != "agent":
        return turn.step.tool
    result = failed_result(turn)
    return (result and result.step.tool) or next(iter(turn.writing_tools or turn.tools), None)
