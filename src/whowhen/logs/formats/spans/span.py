"""What every tracer's span comes down to, and the fields that they share."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from whowhen.logs.formats.spans.otlp import plain_id
from whowhen.logs.formats.values import Fields, items, loose, pick, word
from whowhen.logs.run_fields import text_of

# An "unmarked" span is a tool if a model asked for a tool of its name.
# A "prompt" is the first half of a model call, whose reply has a span of its own.
Kind = Literal["model", "prompt", "tool", "agent", "unmarked", "other"]

KINDS: dict[str, Kind] = {
    **dict.fromkeys(("llm", "chat_model", "generation", "response"), "model"),
    **dict.fromkeys(("tool", "function", "retriever"), "tool"),
    "agent": "agent",
}
UNEXPLAINED = "failed"  # the error of a span that gives no reason


@dataclass
class Span:
    kind: Kind
    name: str
    agent: str  # only if this span names one
    input: Any
    output: Any
    error: str = ""
    call_id: str = ""
    order: str = ""  # outranks the time
    path: tuple[str, ...] = ()  # the graph nodes that it ran in, outermost first
    system: str = ""  # its system prompt, where that is not among its input's messages
    finish: str = ""  # a note for its reply, if that was cut short
    session: str = ""  # the id of its conversation
    evaluations: tuple[tuple[str, Any], ...] = ()  # each one's name, and its label or else its score
    renumbers: bool = False  # release bcc68f4 read it otherwise, so it numbered the later steps otherwise


@dataclass
class Facts:
    """What a format says about a whole trace."""

    meta: Fields = field(default_factory=dict)
    input: Any = None
    scores: list[tuple[str, Any]] = field(default_factory=list)
    id: str = ""  # where its viewer shows another than its spans hold


class SpanFormat(NamedTuple):
    fits: Callable[[Fields], bool]
    read: Callable[[Fields], Span]
    facts: Callable[[Fields, Fields], Facts]  # from its root span, and the object around its spans
    cure: str  # for a trace without text


def ids_of(fields: Fields) -> tuple[str, str, str]:
    """Its trace, itself and its parent."""
    context = loose(fields.get("context"))
    # A dotted order lists the run's ancestors, each as a time, a Z and an id.
    path = [part.partition("Z")[2] for part in word(fields, "dottedorder").split(".")]
    trace = word(fields, "traceid", "context.traceid") or word(context, "traceid") or path[0]
    own = word(fields, "spanid", "context.spanid") or word(context, "spanid") or word(fields, "id")
    above = loose(next(iter(items(fields.get("references"))), fields.get("parent")))
    parent = word(fields, "parentspanid", "parentid", "parentobservationid", "parentrunid")
    parent = parent or word(above or loose(fields.get("parentspancontext")), "spanid")
    return plain_id(trace), plain_id(own), plain_id(parent or "".join(path[-2:-1]))


def _moment(value: Any) -> Decimal:
    """Exact, because a float can't tell nanoseconds apart. A time that can't be read is 0."""
    if isinstance(value, list) and len(value) == 2 and all(isinstance(part, int) for part in value):
        return Decimal(value[0] * 10**9 + value[1])  # JavaScript's seconds and nanoseconds
    text = text_of(value).strip()
    if re.fullmatch(r"[0-9]{1,20}(\.[0-9]{1,20})?(e\+[0-9]{1,2})?", text):
        return Decimal(text)
    try:
        time = datetime.fromisoformat(text.upper())
        return Decimal(f"{time.replace(tzinfo=time.tzinfo or UTC).timestamp():.6f}") * 10**9
    except ValueError:
        return Decimal(0)


def times_of(fields: Fields) -> tuple[Decimal, Decimal]:
    start = _moment(pick(fields, "starttimeunixnano", "starttime", "startedat", "timestamp"))
    end = _moment(pick(fields, "endtimeunixnano", "endtime", "endedat"))
    return start, max(start, end or start + _moment(fields.get("duration")))
