"""The project on a Langfuse server that the keys belong to."""

import json
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import partial
from typing import Any

import httpx
from langfuse.api import (
    CreateScoreBatchResults,
    CreateScoreRequest,
    LangfuseAPI,
    ObservationV2,
    ScoreDataType,
)
from langfuse.api.core import ApiError, RequestOptions

from whowhen.errors import InputError
from whowhen.logs.formats.spans.otlp import plain_id
from whowhen.logs.in_memory import as_json
from whowhen.logs.tracers.failures import Failures
from whowhen.logs.tracers.tracer import (
    OUR_NAME,
    OUR_PREFIX,
    TIMEOUT,
    Note,
    Score,
    ServerSpan,
    Tracer,
    batches,
    gathered,
)
from whowhen.masking.messages import masked_start
from whowhen.records import digest

logger = logging.getLogger(__name__)

_FIELDS = "core,basic,io,metadata,model,trace_context"
_PAGE = 250  # of at most 1,000. Each model call holds its whole prompt
_CUT = 200  # characters of a value in `metadata`, unless its key is named
_PATIENCE = RequestOptions(max_retries=4)  # the client waits for as long as Retry-After says
_INTERNAL = "langfuse-"  # the environments of Langfuse's own model calls, such as its evaluators'


def _pages(get: Callable[..., Any]) -> Iterator[Any]:
    """The client doesn't page. Even an empty page may have a next one."""
    cursor = None
    while True:
        page = get(cursor=cursor, request_options=_PATIENCE)
        yield from page.data
        if not (cursor := page.meta.cursor):
            return


def _any_of(column: str, values: Sequence[str]) -> str:
    condition = {"type": "stringOptions", "column": column, "operator": "any of", "value": list(values)}
    return json.dumps([condition], separators=(",", ":"))


def _span(sent: ObservationV2) -> ServerSpan:
    metadata = gathered(sent.metadata or {}, "attributes")
    return ServerSpan(
        id=sent.id,
        trace=sent.trace_id or "",
        session=sent.session_id or "",
        is_root=bool(sent.is_root_observation) or not sent.parent_observation_id,
        start=sent.start_time,
        metadata=metadata,
        fields=as_json(sent) | {"metadata": metadata},
    )


def _say_if_limited(reply: httpx.Response) -> None:
    if reply.status_code == 429:
        logger.info("Waiting for Langfuse's rate limit.")


class Langfuse(Tracer):
    def __init__(self, project: str) -> None:
        super().__init__("langfuse")
        if project:
            raise InputError(
                "langfuse: takes no project, because the keys choose it. Write `langfuse:` alone."
            )
        public, secret = (os.environ.get(f"LANGFUSE_{kind}_KEY", "").strip() for kind in ("PUBLIC", "SECRET"))
        if not (public and secret):
            raise InputError("langfuse: needs keys. Set LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY.")
        url = (
            os.environ.get("LANGFUSE_BASE_URL")
            or os.environ.get("LANGFUSE_HOST")
            or "https://cloud.langfuse.com"
        )
        url = url.strip().rstrip("/")
        self._failures = Failures(
            self.name,
            "LANGFUSE_BASE_URL",
            "LANGFUSE_PUBLIC_KEY, LANGFUSE_SECRET_KEY and the region in LANGFUSE_BASE_URL",
            "Check LANGFUSE_BASE_URL. A server of your own must be Langfuse 4 or later.",
        )
        with self._requests("No run was read."):
            self._failures.url = httpx.URL(url)
            http = httpx.Client(timeout=TIMEOUT, event_hooks={"response": [_say_if_limited]})
        # The class `Langfuse` would also start threads and a tracer of its own.
        self._api = LangfuseAPI(base_url=url, username=public, password=secret, httpx_client=http)

    @contextmanager
    def _requests(self, loss: str) -> Iterator[None]:
        try:
            with self._failures.reported(loss):
                yield
        except ApiError as error:
            raise self._failures.error(self._failures.of_status(error.status_code or 0), loss) from None

    def _uncut_page(self, **query: Any) -> Any:
        """Only named keys of `metadata` come whole, and the attributes' keys can't be known beforehand."""
        get = partial(self._api.observations.get_many, fields=_FIELDS, limit=_PAGE, **query)
        page = get(expand_metadata="attributes")
        cut = {
            key
            for own in page.data
            for key, value in (own.metadata or {}).items()
            if isinstance(value, str) and len(value) == _CUT
        }
        return get(expand_metadata=",".join(["attributes", *sorted(cut)])) if cut else page

    def _spans(self, **filters: Any) -> Iterator[ServerSpan]:
        for own in _pages(partial(self._uncut_page, **filters)):
            if own.trace_id and not (own.environment or "").startswith(_INTERNAL):
                yield _span(own)

    def _spans_since(self, since: datetime | None) -> Iterator[ServerSpan]:
        return self._spans(from_start_time=since)

    def _spans_before(self, before: datetime, traces: Sequence[str]) -> Iterator[ServerSpan]:
        return self._spans(to_start_time=before, filter=_any_of("traceId", traces))

    def _traces_before(self, before: datetime, sessions: Sequence[str]) -> list[str]:
        wanted = _any_of("sessionId", sessions)
        get = partial(
            self._api.observations.get_many, fields="core", limit=1000, to_start_time=before, filter=wanted
        )
        return [own.trace_id for own in _pages(get)]

    def _scores_on(self, spans: Sequence[ServerSpan]) -> Iterator[Score]:
        first = min(span.start for span in spans) - timedelta(hours=1)  # clocks differ
        for own in _pages(
            partial(self._api.scores.get_many, fields="subject", limit=100, from_timestamp=first)
        ):
            kind = own.subject and own.subject.kind
            if kind == "observation":
                yield Score(own.id, own.name, own.value, "span", own.subject.id, own.subject.trace_id or "")
            elif kind == "trace":
                yield Score(own.id, own.name, own.value, "trace", own.subject.id, own.subject.id)
            elif kind == "session":
                yield Score(own.id, own.name, own.value, "session", own.subject.id, "")

    def _score_for(self, span: ServerSpan, note: Note) -> CreateScoreRequest:
        # A score overwrites another only if it has the same id and the same time.
        start = self._spans_by_trace[plain_id(span.trace)][0].start
        return CreateScoreRequest(
            id=OUR_PREFIX + digest(f"{span.trace} {start.timestamp()}"),
            timestamp=start,
            trace_id=span.trace,
            observation_id=span.id,
            environment=span.fields.get("environment") or "default",
            name=OUR_NAME,
            data_type=ScoreDataType("CATEGORICAL"),
            value=note.label,
            comment=note.text,
            metadata=note.details,
        )

    def _put(self, notes: Sequence[tuple[ServerSpan, Note]]) -> set[str]:
        scores = [self._score_for(span, note) for span, note in notes]
        for batch in batches(scores):
            reply = self._api.scores.create(request=batch, request_options=_PATIENCE)
            if isinstance(reply, CreateScoreBatchResults) and reply.rejected:
                why = masked_start("; ".join(own.message for own in reply.errors), 200)
                raise self._failures.error(
                    f"rejected {reply.rejected} scores ({why}).", "Not every answer was written."
                )
        return {str(score.id) for score in scores}

    def _remove(self, scores: Sequence[Score]) -> None:
        for score in scores:
            self._api.scores.delete(score.id, request_options=_PATIENCE)
