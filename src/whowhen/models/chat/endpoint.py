"""One model on an OpenAI-compatible server. The client does the retrying."""

import asyncio
import logging
import os
import re
import threading
import weakref
from concurrent.futures import CancelledError, Future
from dataclasses import replace
from functools import cache
from typing import Any

import httpx2
import openai

from whowhen.errors import InputError, gist
from whowhen.models.chat.completions import (
    BROKEN,
    TIMED_OUT,
    Completion,
    ParameterError,
    Request,
    read_completion,
    refusal_in,
    refused_parameters,
    says_too_long,
)
from whowhen.models.chat.prompts import TooLong

logger = logging.getLogger(__name__)

RETRIES = 3
_MOST_FAILURES = 8  # rejections before any answer, or time-outs in a row; more are not one log's fault
_NO_MODEL = re.compile(r"(invalid|not a valid|unknown|no such) model|model_not_found", re.I)
_NO_CREDIT = re.compile(r"insufficient[_ ](quota|credit|balance|funds)|credit balance|billing_hard", re.I)
_BAD_KEY = re.compile(r"API_KEY_INVALID|API key (not valid|expired)|(incorrect|valid) API key", re.I)
_AZURE_VERSION = "2025-04-01-preview"  # reasoning models refuse those before 2024-12-01


def _url(service: str) -> str:
    if service == "azure":
        # Azure's portal shows the endpoint bare, with /openai/v1, or with a deployment's whole path.
        endpoint = os.environ.get("AZURE_OPENAI_ENDPOINT", "").strip().rstrip("/")
        root, *path = re.split(r"(?<!/)/openai(?:/|$)", endpoint, maxsplit=1)
        return f"{root}/openai/v1" if path and path[0].startswith("v1") else f"{root}/openai"
    return os.environ.get("OPENAI_BASE_URL", "").strip() or "https://api.openai.com/v1"


def address_of(service: str, model: str) -> str:
    """Return the server's address, without any password."""
    try:
        url = httpx2.URL(_url(service))
    except httpx2.InvalidURL:
        raise InputError(f"{service}:{model}: the server's address is not a URL. Correct it.") from None
    return f"{url.scheme}://{url.netloc.decode()}{url.path.removesuffix('/')}/"


def _client(service: str, model: str) -> openai.AsyncOpenAI:
    options: dict[str, Any] = {"max_retries": RETRIES, "timeout": openai.Timeout(None, connect=5)}
    variable = "AZURE_OPENAI_API_KEY" if service == "azure" else "OPENAI_API_KEY"
    key = os.environ.get(variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{variable}: holds a character that no key has. Copy the key again.")
    if service == "azure":
        if not (key and os.environ.get("AZURE_OPENAI_ENDPOINT", "").strip()):
            raise InputError(f"azure:{model}: set AZURE_OPENAI_ENDPOINT and {variable}.")
        if not (url := _url(service)).endswith("/v1"):  # Azure's v1 API takes OpenAI's own client
            version = os.environ.get("OPENAI_API_VERSION") or _AZURE_VERSION
            return openai.AsyncAzureOpenAI(api_key=key, base_url=url, api_version=version, **options)
    elif not (key or os.environ.get("OPENAI_BASE_URL", "").strip()):
        raise InputError(f"openai:{model}: set {variable}, or OPENAI_BASE_URL for your own server.")
    return openai.AsyncOpenAI(api_key=key or "no-key-was-set", base_url=_url(service), **options)


@cache
def _loop(_process: int) -> asyncio.AbstractEventLoop:
    """Start the requests' event loop. A task can be cancelled, and a thread on a socket can't."""
    loop = asyncio.new_event_loop()
    # A request that fails as it is cancelled would be logged in the server's words, which may quote the key.
    loop.set_exception_handler(lambda *_: None)
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


def _close(client: openai.AsyncOpenAI, loop: asyncio.AbstractEventLoop) -> None:
    asyncio.run_coroutine_threadsafe(client.close(), loop)


def _message(error: openai.APIStatusError) -> str:
    """Return the server's words. The client misses them in Gemini's errors, which are lists."""
    body = error.body[0] if isinstance(error.body, list) and error.body else error.body
    while isinstance(body, dict):
        body = body.get("error") or body.get("message") or body.get("detail")
    return f"HTTP {error.status_code}: {body}" if isinstance(body, str) and body else error.message


class Endpoint:
    """Safe to share between threads."""

    def __init__(self, service: str, model: str, timeout: float) -> None:
        self.model, self.address, self.timeout = model, address_of(service, model), timeout
        self._client = _client(service, model)
        self._create = self._client.chat.completions.with_raw_response.create
        weakref.finalize(self, _close, self._client, _loop(os.getpid())).atexit = False
        self._refused: set[str] = set()
        self._statuses: list[int] = []  # of requests that failed for good
        self._answered = False
        self._time_outs = 0  # in a row
        self._flying: set[Future[Any]] = set()
        self._stop: InputError | None = None

    def _scrubbed(self, text: str) -> str:
        # A short key is a placeholder, and might be a common word or a step's number.
        key = self._client.api_key
        return text.replace(key, "[key]") if len(key) >= 8 else text

    def _gist(self, error: openai.APIStatusError) -> str:
        # Scrubbed first, since a cut key would not match.
        return gist(Exception(self._scrubbed(_message(error))))

    def _stopped(self, problem: str) -> InputError:
        """Stop new requests, and return the error. Those in flight finish, as they may be paid for."""
        self._stop = InputError(self._scrubbed(f"{self.model} at {self.address}: {problem}"))
        return self._stop

    def stop(self) -> None:
        """Make every thread give up now."""
        self._stop = self._stop or InputError("Stopped.")
        for future in list(self._flying):
            future.cancel()

    def resume(self) -> None:
        """Take requests again, once the threads that were stopped have ended."""
        self._stop = None

    def _send(self, body: dict[str, Any]) -> bytes:
        """Send one request with a total time-out. The client's own never ends a reply that trickles."""
        sending = asyncio.wait_for(self._create(**body), self.timeout)
        future = asyncio.run_coroutine_threadsafe(sending, _loop(os.getpid()))
        self._flying.add(future)
        try:
            if self._stop:
                raise self._stop
            return bytes(future.result().content)
        finally:
            future.cancel()
            self._flying.discard(future)

    def _check_parameters(self, error: openai.APIStatusError, request: Request) -> None:
        """Raise `ParameterError` if the request is worth sending again without some parameter."""
        sent = request.body().keys()
        if named := refused_parameters(error.response.text) & sent:
            for name in (named - self._refused) & request.chosen.keys():
                logger.warning("%s refuses %s (%s), so it is left out.", self.model, name, self._gist(error))
            self._refused = self._refused | named
            raise ParameterError(named)
        # Some servers don't say what they refuse. The guess holds for later requests only if it works.
        if "response_format" in sent and error.status_code in (400, 422) and not self._answered:
            raise ParameterError({"response_format"})

    def _require_usable(self, error: openai.APIStatusError) -> None:
        """Stop the run for a fault that every request would meet."""
        status = error.status_code
        if status == 402 or _NO_CREDIT.search(error.response.text):
            raise self._stopped("the account has no quota left. Add some; replies so far are cached.")
        # The server's own words may quote part of the key.
        if status in (401, 403) or (status == 400 and _BAD_KEY.search(error.response.text)):
            raise self._stopped(f"the key was refused (HTTP {status}). Check the key and its rights.")
        if status in (404, 405):
            raise self._stopped(f"not found (HTTP {status}). Check the model's name and the address.")

    def _rejected(self, error: openai.APIStatusError) -> Completion:
        self._statuses.append(status := error.status_code)
        rejections = sum(own in (400, 422) for own in self._statuses)
        if _NO_MODEL.search(_message(error)) or (rejections >= _MOST_FAILURES and not self._answered):
            raise self._stopped(f"rejects every request ({self._gist(error)}). Check the model's name.")
        if self._statuses.count(status) == 1:
            logger.warning("%s: %s. Requests that fail so get no answer.", self.model, self._gist(error))
        return Completion(cause=f"HTTP {status}", paid=False)

    def _broken(self, error: openai.APIError) -> Completion:
        if isinstance(
            error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.UnsupportedProtocol
        ):
            raise self._stopped(f"can't be reached ({gist(error.__cause__)}). Check the address and network.")
        return Completion(cause=BROKEN, paid=False)

    def _timed_out(self) -> Completion:
        self._time_outs += 1
        if self._time_outs >= _MOST_FAILURES:
            raise self._stopped(
                f"{_MOST_FAILURES} requests in a row timed out after {self.timeout:g} s. Check the server, "
                "or raise --timeout; replies so far are cached."
            )
        return Completion(cause=TIMED_OUT, paid=False)

    def _failed(self, error: openai.APIStatusError, request: Request) -> Completion:
        # First, because moderation may answer 403 as for a bad key, and quotes the log.
        if refusal := refusal_in(error.response.text):
            return refusal
        self._require_usable(error)
        if says_too_long(error.status_code, error.response.text):
            raise TooLong from None
        if error.status_code != 429:
            self._check_parameters(error, request)
        return self._rejected(error)

    def complete(self, request: Request) -> Completion:
        """Send the request as it is, or raise `ParameterError` or `TooLong` if it must change."""
        if self._stop:
            raise self._stop
        body = request.body()
        if refused := self._refused & body.keys():
            raise ParameterError(refused)
        try:
            completion = read_completion(self._send(body))
        except openai.APIStatusError as error:
            return self._failed(error, request)
        except openai.APIError as error:
            return self._broken(error)
        except TimeoutError:
            return self._timed_out()
        except CancelledError:
            raise self._stop or InputError("Stopped.") from None
        self._time_outs = 0
        if completion.paid:
            self._answered = True
            self._refused = self._refused | request.left_out
        return replace(completion, text=self._scrubbed(completion.text))
