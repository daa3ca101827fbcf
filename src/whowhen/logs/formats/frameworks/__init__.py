"""What agent frameworks and benchmarks save."""

from typing import Any

from whowhen.logs.formats.frameworks import (
    adk,
    ag2_events,
    agents_state,
    browser_use,
    chatdev,
    crewai,
    inspect_ai,
    langgraph,
    smolagents,
    strands,
    tau_bench,
    verifiers,
)
from whowhen.logs.formats.producer import Producer

FRAMEWORK_FORMATS: dict[str, Producer] = {
    "adk": adk.SHAPES,
    "crewai": crewai.SHAPES,
    "inspect": inspect_ai.SHAPES,
    "tau-bench": tau_bench.SHAPES,
    "smolagents": smolagents.SHAPES,
    "agents-state": agents_state.SHAPES,
    "langgraph": langgraph.SHAPES,
    "strands": strands.SHAPES,
    "ag2-events": ag2_events.SHAPES,
    "browser-use": browser_use.SHAPES,
    "verifiers": verifiers.SHAPES,
    "chatdev": chatdev.SHAPES,
}


def as_object(value: Any) -> Any:
    """An object that a framework saved as another kind of value, or else the value as it is."""
    return adk.unquoted(langgraph.with_names(value))
