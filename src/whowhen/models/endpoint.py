"""One model on an OpenAI-compatible server. The client does the retrying."""

import logging
import os
import re
from dataclasses import dataclass
from typing import Any

import httpx2
import openai

from whowhen.data_prep.prompts import Messages, TooLong
from whowhen.errors import InputError, gist

logger = logging.getLogger(__name__)

RETRIES = 3
_MOST_REJECTIONS = 8  # before any answer; more means that the fault is not one log's
_NO_MODEL = re.compile(r"(invalid|not a valid|unknown|no such) model|model_not_found", re.I)
_AZURE_VERSION = "2024-10-21"
_CONTEXT = re.compile(
    r"context[ _](length|window|size)|maximum (model|context) length|prompt is too long", re.I
)
# For each parameter that a server may refuse, the one to send in its place.
_FALLBACKS = {"max_tokens": "max_completion_tokens", "temperature": None}


@dataclass(frozen=True)
class Completion:
    text: str = ""
    cause: str | None = None  # why the text may be missing or cut short
    tokens: int | None = None
    paid: bool = True


def _client(service: str, model: str, timeout: float) -> openai.OpenAI:
    options: dict[str, Any] = {"max_retries": RETRIES, "timeout": openai.Timeout(timeout, connect=5)}
    variable = "AZURE_OPENAI_API_KEY" if service == "azure" else "OPENAI_API_KEY"
    key = os.environ.get(variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{variable}: holds a character that no key has. Copy the key again.")
    if service == "azure":
        if not (key and os.environ.get("AZURE_OPENAI_ENDPOINT")):
            raise InputError(f"azure:{model}: set AZURE_OPENAI_ENDPOINT and {variable}.")
        version = os.environ.get("OPENAI_API_VERSION") or _AZURE_VERSION
        return openai.AzureOpenAI(api_key=key, api_version=version, **options)
    url = os.environ.get("OPENAI_BASE_URL", "").strip() or None
    if not (key or url):
        raise InputError(f"openai:{model}: set {variable}, or OPENAI_BASE_URL for your own server.")
    return openai.OpenAI(
        api_key=key or "no-key-was-set", base_url=url or "https://api.openai.com/v1", **options
    )


class Endpoint:
    """Safe to share between threads."""

    def __init__(self, service: str, model: str, max_tokens: int, timeout: float) -> None:
        try:
            self._client = _client(service, model, timeout)
        except httpx2.InvalidURL:
            raise InputError(f"{service}:{model}: the server's address is not a URL. Correct it.") from None
        self.model = model
        self.max_tokens = max_tokens
        url = self._client.base_url
        self.address = f"{url.scheme}://{url.netloc.decode()}{url.path}"  # without any password
        self._refused: set[str] = set()
        self._statuses: list[int] = []  # of requests that failed for good
        self._answered = False
        self._stop: InputError | None = None

    def _scrubbed(self, text: str) -> str:
        # A short key is a placeholder, and might be a common word or a step's number.
        key = self._client.api_key
        return text.replace(key, "[key]") if len(key) >= 8 else text

    def _gist(self, error: openai.APIError) -> str:
        return gist(
            Exception(self._scrubbed(error.message))
        )  # scrubbed first, since a cut key would not match

    def _stopped(self, problem: str) -> InputError:
        self._stop = InputError(self._scrubbed(f"{self.model} at {self.address}: {problem}"))
        return self._stop

    def stop(self) -> None:
        """Make every thread give up before its next request."""
        self._stop = self._stop or InputError("Stopped.")

    def _parameters(self) -> dict[str, Any]:
        wanted = {"max_tokens": self.max_tokens, "temperature": 0}
        sent = {_FALLBACKS[name] if name in self._refused else name: value for name, value in wanted.items()}
        return {name: value for name, value in sent.items() if name}

    def _failed(self, error: openai.APIError) -> Completion:
        """Stop the run for a fault that every request would meet."""
        if isinstance(error, openai.APIStatusError):
            status = error.status_code
            if status in (401, 403):  # The server's own words may quote part of the key.
                raise self._stopped(f"the key was refused (HTTP {status}). Check the key and its rights.")
            if status in (404, 405):
                raise self._stopped(f"not found (HTTP {status}). Check the model's name and the address.")
            if status == 402 or error.code == "insufficient_quota":
                raise self._stopped("the account has no quota left. Add some; replies so far are cached.")
            if error.code == "content_filter":
                return Completion(cause="refused", paid=False)
            self._statuses.append(status)
            rejections = sum(own in (400, 422) for own in self._statuses)
            if _NO_MODEL.search(error.message) or (rejections >= _MOST_REJECTIONS and not self._answered):
                raise self._stopped(f"rejects every request ({self._gist(error)}). Check the model's name.")
            if self._statuses.count(status) == 1:
                logger.warning("%s: %s. Requests that fail so get no answer.", self.model, self._gist(error))
            return Completion(cause=f"HTTP {status}", paid=False)
        if isinstance(
            error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.UnsupportedProtocol
        ):
            raise self._stopped(f"can't be reached ({gist(error.__cause__)}). Check the address and network.")
        timed_out = isinstance(error, openai.APITimeoutError)
        return Completion(cause="timed out" if timed_out else "the connection broke", paid=False)

    def _read(self, response: Any) -> Completion:
        try:
            choice, usage = response.choices[0], response.usage
            text, refusal = choice.message.content or "", choice.message.refusal
            if isinstance(text, list):  # some servers send parts
                text = "".join(part.get("text", "") for part in text)
            text = self._scrubbed(text.encode(errors="replace").decode())
            tokens = int(usage.total_tokens) if usage and usage.total_tokens else None
        except (AttributeError, IndexError, TypeError, ValueError):
            return Completion(cause="the response was not a chat completion", paid=False)
        self._answered = True
        if refusal or choice.finish_reason == "content_filter":
            return Completion(cause="refused", tokens=tokens)
        return Completion(
            text, "cut off at --max-tokens" if choice.finish_reason == "length" else None, tokens
        )

    def complete(self, messages: Messages) -> Completion:
        while self._stop is None:
            parameters = self._parameters()
            request: dict[str, Any] = {"model": self.model, "messages": messages, **parameters}
            try:
                return self._read(self._client.chat.completions.create(**request))
            except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
                if _CONTEXT.search(error.message):
                    raise TooLong from None
                if not (named := {name for name in _FALLBACKS.keys() & parameters if name in error.message}):
                    return self._failed(error)
                self._refused = self._refused | named
            except openai.APIError as error:
                return self._failed(error)
            except ValueError:  # a body that claims to be JSON and isn't
                return self._read(None)
        raise self._stop
