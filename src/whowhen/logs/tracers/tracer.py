"""What reading from a tracer and writing to it have in common, whichever tracer it is.

The spans of all pages go to the readers of files together, so a project gives the same runs as its export.
Each step names its trace and its span. That leads from a run back to its scores, and to where an answer goes.
"""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Literal

from whowhen.errors import InputError, listed
from whowhen.logs.conversations import joined_conversations
from whowhen.logs.formats.runs import find_runs
from whowhen.logs.formats.spans.otlp import plain_id
from whowhen.logs.formats.spans.trace_facts import outcome_of
from whowhen.logs.formats.values import Fields
from whowhen.logs.label_fields import labelled_run
from whowhen.logs.read_options import ReadOptions
from whowhen.logs.run_fields import Found, Origin, Remarks, Run
from whowhen.records import Step, Trajectory

OUR_NAME = "whowhen"  # of the scores that we write. None of that name is ever read into a run
OUR_PREFIX = "whowhen-"  # of their ids. A score without it is someone else's, and is never removed
TIMEOUT = 60  # seconds


@dataclass(frozen=True)
class ServerSpan:
    id: str
    trace: str
    session: str
    is_root: bool
    start: datetime
    metadata: Fields
    fields: Fields  # as an export would have it


@dataclass(frozen=True)
class Score:
    """A Langfuse score, or a Phoenix annotation."""

    id: str
    name: str
    value: Any
    level: Literal["span", "trace", "session"]
    subject: str  # the id of that span, trace or session
    trace: str  # empty for a session's


@dataclass(frozen=True)
class Note:
    """An answer, as it is written to a tracer."""

    step: int
    label: str
    score: float | None
    text: str
    details: Fields
    stopgap: bool = False  # the judge gave no answer, so this replaces no earlier one


def batches(values: Iterable[Any], size: int = 100) -> Iterator[list[Any]]:
    """Ids go into a request's address, and servers limit its length."""
    own = list(values)
    return (own[start : start + size] for start in range(0, len(own), size))


def gathered(flat: Fields, name: str) -> Fields:
    """Undo a server's flattening of one object: move each `name.KEY` back under `name`."""
    prefix = f"{name}."
    inner = {key.removeprefix(prefix): value for key, value in flat.items() if key.startswith(prefix)}
    others = {key: value for key, value in flat.items() if not key.startswith(prefix)}
    return others | {name: inner} if inner else flat


def _traces_of(steps: Sequence[Step]) -> list[str]:
    """A conversation has several."""
    return list(dict.fromkeys(step.trace for step in steps if step.trace))


class Tracer(ABC):
    """One project on a server. `write` goes by what `read` found there."""

    def __init__(self, name: str) -> None:
        self.name = name
        # Both are by a trace's id as steps spell it.
        self._spans_by_trace: dict[str, list[ServerSpan]] = defaultdict(list)
        self._scores_by_trace: dict[str, list[Score]] = defaultdict(list)
        self._scores_by_session: dict[str, list[Score]] = defaultdict(list)

    def __str__(self) -> str:
        return self.name

    @abstractmethod
    def _requests(self, loss: str) -> AbstractContextManager[None]:
        """Turn a failed request into a message that ends with `loss`."""

    @abstractmethod
    def _spans_since(self, since: datetime | None) -> Iterable[ServerSpan]: ...

    @abstractmethod
    def _spans_before(self, before: datetime, traces: Sequence[str]) -> Iterable[ServerSpan]: ...

    @abstractmethod
    def _traces_before(self, before: datetime, sessions: Sequence[str]) -> Iterable[str]: ...

    @abstractmethod
    def _scores_on(self, spans: Sequence[ServerSpan]) -> Iterable[Score]:
        """Return at least the scores of these spans, of their traces and of their sessions."""

    @abstractmethod
    def _put(self, notes: Sequence[tuple[ServerSpan, Note]]) -> set[str]:
        """Write each note on its span, and return the ids of the scores that now hold them."""

    @abstractmethod
    def _remove(self, scores: Sequence[Score]) -> None: ...

    def _whole_spans(self, since: datetime | None) -> list[ServerSpan]:
        """Fetch the recent spans, and what came before the cut-off in their traces and their sessions."""
        spans = list(self._spans_since(since))
        if since is None:
            return spans
        traces = {span.trace for span in spans}
        for batch in batches(sorted(traces)):
            spans += self._spans_before(since, batch)
        sessions = sorted({span.session for span in spans} - {""})
        earlier = {trace for batch in batches(sessions, 50) for trace in self._traces_before(since, batch)}
        for batch in batches(sorted(earlier - traces)):
            spans += self._spans_before(since, batch)
        return spans

    def _fetch(self, since: datetime | None) -> list[ServerSpan]:
        with self._requests("No run was read."):
            spans = sorted(self._whole_spans(since), key=lambda span: (span.start, span.id))
            scores = list(self._scores_on(spans)) if spans else []
        for span in spans:
            self._spans_by_trace[plain_id(span.trace)].append(span)
        for score in scores:
            if score.level == "session":
                self._scores_by_session[score.subject].append(score)
            else:
                self._scores_by_trace[plain_id(score.trace)].append(score)
        return spans

    def _spans_of(self, steps: Sequence[Step]) -> list[ServerSpan]:
        return [span for trace in _traces_of(steps) for span in self._spans_by_trace[trace]]

    def _scores_of(self, steps: Sequence[Step]) -> list[Score]:
        return [score for trace in _traces_of(steps) for score in self._scores_by_trace[trace]]

    def _scored(self, run: Run, sessions: Collection[str]) -> Run:
        """Add what users recorded about a trace. A score on an inner span is about that span alone."""
        spans = self._spans_of(run.steps)
        roots = {span.id: span for span in spans if span.is_root}
        scores = [own for own in self._scores_of(run.steps) if own.level == "trace" or own.subject in roots]
        for session in sorted({span.session for span in spans if span.session in sessions}):
            scores += self._scores_by_session[session]
        values = [(score.name, score.value) for score in scores if score.name != OUR_NAME]
        metadata = {key: value for root in roots.values() for key, value in root.metadata.items()}
        run = replace(run, meta={**metadata, **run.meta, **dict(values)})
        if (verdict := outcome_of(values)) is None:
            return run
        return replace(run, succeeded=verdict, episode=run.episode and replace(run.episode, verdict=verdict))

    def _conversations(
        self, runs: Sequence[Run], sessions: Collection[str], outcome: str | None, remarks: Remarks
    ) -> list[Found]:
        """Join the traces that continue each other. Only the scores of these `sessions` count."""
        traces = []
        for trace in runs:
            run = self._scored(trace, sessions)
            origin = Origin(run.place, run.trace_id, traced=True, episode=run.episode)
            traces.append(Found(labelled_run(run, origin, remarks, outcome), origin))
        (joined,) = joined_conversations([traces])
        for found in joined:
            found.origin.episode = None  # so that it is not joined again
        return joined

    def _sessions_of_one_run(self, runs: Sequence[Run]) -> set[str]:
        """A session of several runs may have failed in only one of them, so its score says too little."""
        counts = Counter[str]()
        for found in self._conversations(runs, (), None, Remarks()):
            counts.update({span.session for span in self._spans_of(found.log.steps)})
        return {session for session, count in counts.items() if count == 1}

    def read(self, options: ReadOptions, remarks: Remarks) -> list[Found]:
        since = options.since
        when = f" since {since:%Y-%m-%d %H:%M %Z}. Pass a longer --since" if since else ""
        if not (spans := self._fetch(since)):
            raise InputError(f"{self}: has no traces{when}.")
        runs = find_runs([(span.fields, self.name) for span in spans], self.name, options.format, remarks)
        sessions = self._sessions_of_one_run(runs) if self._scores_by_session else ()
        recent, unfinished = [], []
        for found in self._conversations(runs, sessions, options.outcome, remarks):
            own = self._spans_of(found.log.steps)
            if since and all(span.start < since for span in own):
                continue  # an earlier task of a session
            recent.append(found)
            if {span.trace for span in own} - {span.trace for span in own if span.is_root}:
                unfinished.append(found.log.id)
        if unfinished:
            names = listed(unfinished)
            remarks.notes.append(f"{self}: these runs lack a root span, so may not have ended: {names}.")
        if not recent:
            raise InputError(f"{self}: has no trace with a model's text{when}.")
        return recent

    def _span_of(self, step: Step) -> ServerSpan:
        spans = self._spans_of([step])
        return next((span for span in spans if plain_id(span.id) == step.source), spans[0])

    def write(self, notes: Sequence[tuple[Trajectory, Note | None]]) -> tuple[int, int]:
        """Make each note its run's only one. Return how many were written, and how many old ones removed."""
        placed, old = list[tuple[ServerSpan, Note]](), list[Score]()
        for log, note in notes:
            scores = self._scores_of(log.steps)
            earlier = [own for own in scores if own.name == OUR_NAME and own.id.startswith(OUR_PREFIX)]
            if note and note.stopgap and earlier:
                continue
            old += earlier
            if note:
                placed.append((self._span_of(log.steps[note.step]), note))
        # The new ones go first, so that an outage leaves no run without an answer.
        with self._requests("Not every answer was written. The same command writes them all again."):
            kept = self._put(placed)
            self._remove(stale := [own for own in old if own.id not in kept])
        return len(placed), len(stale)
