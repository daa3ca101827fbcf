"""Tracers' servers as sources of logs. Their clients are optional, so each is imported only when named."""

import os

from whowhen.errors import InputError
from whowhen.logs.tracers.tracer import Tracer

_CLIENTS = {"phoenix": "arize-phoenix-client>=3.5,<4", "langfuse": "langfuse>=5.4,<6"}


def names_tracer(source: object) -> bool:
    """Whether this is `phoenix:PROJECT` or `langfuse:`. An existing path never is."""
    if not isinstance(source, str):
        return False
    kind, colon, _ = source.partition(":")
    return bool(colon) and kind.lower() in _CLIENTS and not os.path.lexists(source)


def open_tracer(source: str) -> Tracer:
    """Set up the client for a source that `names_tracer`. Nothing is sent yet."""
    kind, _, project = source.partition(":")
    try:
        if kind.lower() == "phoenix":
            from whowhen.logs.tracers.phoenix import Phoenix

            return Phoenix(project)
        from whowhen.logs.tracers.langfuse import Langfuse

        return Langfuse(project)
    except ImportError:
        client = _CLIENTS[kind.lower()]
        raise InputError(f"{kind}: its client is missing or too old. Run: pip install '{client}'") from None
