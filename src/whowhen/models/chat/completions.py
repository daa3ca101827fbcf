"""What a chat completion asks for and what comes back, the same from a server and from a batch's files."""

import json
import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from whowhen.errors import InputError
from whowhen.models.chat.prompts import Messages, TooLong

CUT_OFF = "cut off at --max-tokens"
NOT_A_COMPLETION = "the response was not a chat completion"
SERVER_ERROR = "the server reported an error"
TIMED_OUT, BROKEN, NO_REPLY = "timed out", "the connection broke", "no reply in the batch yet"
REFUSED, FLAGGED = "refused", "refused by the service's moderation"
MOST_SAMPLES = 100

_TOO_LONG = re.compile(
    r"context[ _](length|window|size|limit)|maximum (model|context|prompt) length|(prompt|input) is too long"
    r"|request[ _]too[ _]large|input token count.{0,40}exceeds|string_above_max_length",
    re.IGNORECASE,
)
# OpenAI's code and OpenRouter's words for a prompt that their moderation stopped.
_FLAGGED = re.compile(r'"invalid_prompt"|"flagged_input"|requires moderation|input was flagged')
# Each parameter that a server may refuse, and how its refusals name it.
_REFUSABLE = {
    "max_tokens": "max_tokens",
    "temperature": "temperature",
    "reasoning_effort": r"reasoning[_. ]effort|\bthink(ing)?\b",  # Ollama calls it `think`
    "response_format": "response[_ ]format|json[_ ]schema|structured output",
}


@dataclass(frozen=True)
class Sampling:
    """How a remote model is to answer. None leaves the choice to us, or to the server."""

    temperature: float | None = None
    reasoning_effort: str | None = None
    samples: int = 1

    def __post_init__(self) -> None:
        if self.temperature is not None:
            if not (math.isfinite(self.temperature) and 0 <= self.temperature <= 2):
                raise InputError(f"The temperature is {self.temperature}. Pass a number from 0 to 2.")
            object.__setattr__(self, "temperature", float(self.temperature))  # 1 and 1.0 share a cache
        if not 1 <= self.samples <= MOST_SAMPLES:
            raise InputError(f"{self.samples} samples were asked for. Pass 1 to {MOST_SAMPLES}.")
        if self.samples > 1 and self.temperature == 0:
            raise InputError("At temperature 0 the samples would all be the same. Raise it, or take one.")
        object.__setattr__(self, "reasoning_effort", (self.reasoning_effort or "").strip().lower() or None)

    def parameters(self) -> dict[str, Any]:
        """Return the request's parameters that the user's choices call for."""
        temperature = 1.0 if self.temperature is None and self.samples > 1 else self.temperature
        chosen = {"temperature": temperature, "reasoning_effort": self.reasoning_effort}
        return {name: value for name, value in chosen.items() if value is not None}


@dataclass(frozen=True)
class Request:
    model: str
    messages: Messages
    max_tokens: int
    chosen: Mapping[str, Any]  # `Sampling.parameters`
    response_format: Mapping[str, Any] | None = None
    sample: int = 0
    left_out: frozenset[str] = frozenset()  # parameters that the server does not take

    def without(self, parameters: Collection[str]) -> "Request":
        return replace(self, left_out=self.left_out.union(parameters))

    def sampling(self) -> dict[str, Any]:
        """Return how this request departs from the default, which is temperature 0 and no stated effort."""
        sent = {name: value for name, value in self.chosen.items() if name not in self.left_out}
        if "temperature" in self.left_out:
            sent["temperature"] = None  # the server chooses
        return sent

    def body(self) -> dict[str, Any]:
        optional = {"temperature": 0, **self.chosen, "response_format": self.response_format}
        sent = {name: value for name, value in optional.items() if name not in self.left_out}
        return {
            "model": self.model,
            "messages": self.messages,
            "max_completion_tokens" if "max_tokens" in self.left_out else "max_tokens": self.max_tokens,
            **{name: value for name, value in sent.items() if value is not None},
        }


class ParameterError(Exception):
    """The server may take the request without these parameters."""

    def __init__(self, parameters: set[str]) -> None:
        self.parameters = parameters


@dataclass(frozen=True)
class Completion:
    text: str = ""
    cause: str | None = None  # why the text may be missing or cut short
    tokens: int | None = None
    paid: bool = True
    reply_tokens: int | None = None  # of `tokens`, with any thinking


def refusal_in(error: str) -> Completion | None:
    """Return a refusal if an error's text says that the prompt's content was not accepted."""
    if _FLAGGED.search(error):
        return Completion(cause=FLAGGED, paid=False)
    return Completion(cause=REFUSED, paid=False) if '"content_filter"' in error else None


def says_too_long(status: int, error: str) -> bool:
    return status == 413 or (status not in (401, 403) and bool(_TOO_LONG.search(error)))


def refused_parameters(error: str) -> set[str]:
    return {name for name, words in _REFUSABLE.items() if re.search(words, error, re.IGNORECASE)}


def _counts(usage: Any) -> tuple[int | None, int | None]:
    """Return the total tokens and the reply's. A count that makes no sense becomes None."""
    try:
        read = int(usage.get("prompt_tokens") or 0)
        tokens = int(usage.get("total_tokens") or (read and read + int(usage.get("completion_tokens") or 0)))
    except (AttributeError, TypeError, ValueError, OverflowError):
        return None, None
    return (tokens, max(0, tokens - read) if read > 0 else None) if tokens > 0 else (None, None)


def _reported(error: Any) -> Completion:
    if refusal := refusal_in(json.dumps(error)):
        return refusal
    if says_too_long(200, json.dumps(error)):
        raise TooLong
    return Completion(cause=SERVER_ERROR, paid=False)


def read_completion(body: Any) -> Completion:
    """Read the body of an HTTP 200. Gateways also report errors with that status."""
    try:
        body = json.loads(body) if isinstance(body, str | bytes) else body
        if body.get("error") and not body.get("choices"):
            return _reported(body["error"])
        choice = body["choices"][0]
        finish = str(choice.get("finish_reason")).lower()
        if finish in ("error", "abort", "insufficient_system_resource") or choice.get("error"):
            return _reported(choice.get("error"))
        text, refusal = choice["message"].get("content") or "", choice["message"].get("refusal")
        if isinstance(text, list):  # some servers send parts
            text = "".join(part.get("text", "") for part in text)
        text = text.encode(errors="replace").decode()
    except TooLong:
        raise
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError):
        return Completion(cause=NOT_A_COMPLETION, paid=False)
    tokens, written = _counts(body.get("usage"))
    if refusal or finish == "content_filter":
        return Completion(cause=REFUSED, tokens=tokens, reply_tokens=written)
    return Completion(text, CUT_OFF if finish == "length" else None, tokens, reply_tokens=written)
