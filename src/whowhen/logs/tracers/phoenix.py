"""A project on a Phoenix server."""

import logging
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property
from typing import Any, Literal
from urllib.parse import quote

import httpx
from phoenix.client import Client
from phoenix.client.exceptions import PhoenixException
from phoenix.client.resources.spans import SpanAnnotationData
from phoenix.client.utils.config import get_base_url, get_env_client_headers, get_env_project_name

from whowhen.errors import gist, listed
from whowhen.logs.formats.values import decoded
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

_ALL = sys.maxsize  # the client pages until it has this many

# Its warning about a malformed PHOENIX_CLIENT_HEADERS would print the key.
logging.getLogger("phoenix.client.utils.parse_env_headers").setLevel(logging.ERROR)


def _span(sent: Mapping[str, Any]) -> ServerSpan:
    attributes = gathered(sent.get("attributes") or {}, "metadata")
    metadata = decoded(attributes.get("metadata"))
    return ServerSpan(
        id=sent["context"]["span_id"],
        trace=sent["context"]["trace_id"],
        session=str(attributes.get("session.id") or ""),
        is_root=not sent.get("parent_id"),
        start=datetime.fromisoformat(sent["start_time"]),
        metadata=metadata if isinstance(metadata, dict) else {},
        fields={**sent, "attributes": attributes},
    )


def _score(sent: Mapping[str, Any], level: Literal["span", "trace", "session"], trace: str) -> Score:
    result = sent.get("result") or {}
    value = result.get("label") or result.get("score")
    return Score(sent.get("identifier") or "", sent["name"], value, level, sent[f"{level}_id"], trace)


class Phoenix(Tracer):
    def __init__(self, project: str) -> None:
        self._project_name = project or get_env_project_name()
        super().__init__(f"phoenix:{self._project_name}")
        self._failures = Failures(
            self.name,
            "PHOENIX_ENDPOINT",
            "PHOENIX_API_KEY and PHOENIX_CLIENT_HEADERS",
            "Check PHOENIX_ENDPOINT, or upgrade Phoenix.",
        )
        with self._requests("No run was read."):
            self._failures.url = url = get_base_url()
            # We keep the connection, because the client has no method for two of the routes.
            self._http = httpx.Client(base_url=url, headers=get_env_client_headers(), timeout=TIMEOUT)
        self._client = Client(http_client=self._http)

    @contextmanager
    def _requests(self, loss: str) -> Iterator[None]:
        try:
            with self._failures.reported(loss):
                yield
        except PhoenixException as error:  # from its check of the server's version
            raise self._failures.error(f"is too old: {gist(error)}.", loss) from None

    @cached_property
    def _project(self) -> str:
        """The project's id. Routes also take its name, but not one with a slash."""
        ids = {own["name"]: own["id"] for own in self._client.projects.list()}
        if self._project_name in ids:
            return ids[self._project_name]
        # The list leaves out experiments' projects.
        found = self._http.get(f"v1/projects/{quote(self._project_name, safe='')}")
        if found.status_code in (404, 422) or "/" in self._project_name:
            raise self._failures.error("has no such project.", f"It has {listed(sorted(ids), 12)}.")
        return str(found.raise_for_status().json()["data"]["id"])

    def _spans(self, **filters: Any) -> Iterator[ServerSpan]:
        spans = self._client.spans
        return map(
            _span, spans.get_spans(project_identifier=self._project, limit=_ALL, timeout=TIMEOUT, **filters)
        )

    def _spans_since(self, since: datetime | None) -> Iterator[ServerSpan]:
        return self._spans(start_time=since)

    def _spans_before(self, before: datetime, traces: Sequence[str]) -> Iterator[ServerSpan]:
        return self._spans(end_time=before, trace_ids=traces)

    def _traces_before(self, before: datetime, sessions: Sequence[str]) -> list[str]:
        traces = self._client.traces.get_traces(
            project_identifier=self._project,
            end_time=before,
            session_id=sessions,
            limit=_ALL,
            timeout=TIMEOUT,
        )
        return [own["trace_id"] for own in traces]

    def _span_scores(self, traces: Mapping[str, str]) -> list[Score]:
        """`traces` has each span's trace."""
        annotations = self._client.spans.get_span_annotations(
            span_ids=traces, project_identifier=self._project, timeout=TIMEOUT
        )
        return [_score(own, "span", traces[own["span_id"]]) for own in annotations]

    def _annotations(self, level: str, ids: set[str]) -> Iterator[Mapping[str, Any]]:
        """The client can write a trace's or a session's annotations, but not read them."""
        for batch in batches(sorted(ids - {""}), 50):
            query: dict[str, Any] = {f"{level}_ids": batch, "limit": 1000}
            while True:
                reply = self._http.get(f"v1/projects/{self._project}/{level}_annotations", params=query)
                if reply.status_code == 404:  # it knows none of these sessions
                    break
                page = reply.raise_for_status().json()
                yield from page["data"]
                if not page.get("next_cursor"):
                    break
                query["cursor"] = page["next_cursor"]

    def _scores_on(self, spans: Sequence[ServerSpan]) -> Iterator[Score]:
        yield from self._span_scores({span.id: span.trace for span in spans})
        for own in self._annotations("trace", {span.trace for span in spans}):
            yield _score(own, "trace", own["trace_id"])
        for own in self._annotations("session", {span.session for span in spans}):
            yield _score(own, "session", "")

    def _put(self, notes: Sequence[tuple[ServerSpan, Note]]) -> set[str]:
        annotations = []
        for span, note in notes:
            annotation = SpanAnnotationData(
                name=OUR_NAME,
                annotator_kind="LLM",
                span_id=span.id,
                identifier=OUR_PREFIX + span.id,  # Phoenix can delete by identifier, but not by span
                result={"label": note.label, "explanation": note.text},
                metadata=note.details,
            )
            if note.score is not None:
                annotation["result"]["score"] = note.score
            annotations.append(annotation)
        for batch in batches(annotations):
            self._client.spans.log_span_annotations(span_annotations=batch, sync=True)
        return {own["identifier"] for own in annotations}

    def _remove(self, scores: Sequence[Score]) -> None:
        for score in scores:
            # `delete_all` only waives the need for a range of times. The name and the identifier still hold.
            query = {"name": OUR_NAME, "identifier": score.id, "delete_all": "true"}
            self._http.delete(
                f"v1/projects/{self._project}/span_annotations", params=query
            ).raise_for_status()
        # Phoenix passes over another user's annotations without a word.
        removed = {score.id for score in scores}
        if left := [
            own for own in self._span_scores({own.subject: own.trace for own in scores}) if own.id in removed
        ]:
            raise self._failures.error(
                f"kept {len(left)} outdated answers that another user wrote.",
                "The new ones were written. Run this again with that user's key, or an admin's.",
            )
