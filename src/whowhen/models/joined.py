"""Two models as one: a local model with a judge, or any model with one that explains its answers."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Any

from whowhen.errors import InputError
from whowhen.models.chat.completions import NO_REPLY
from whowhen.models.chat_models import ChatModel
from whowhen.models.fusion import default_weights, fuse, is_unsure, not_asked
from whowhen.models.model import AnswerStore, Model
from whowhen.models.options import Plugin
from whowhen.records import Attribution, Evidence, Trajectory
from whowhen.strategies import with_tokens

logger = logging.getLogger(__name__)


class _Pair(Model):
    def __init__(self, name: str, own: Model, other: Model) -> None:
        super().__init__(name, own.options)
        self.own, self.other, self.manifest = own, other, own.manifest
        self.default_strategy = own.default_strategy
        self._lock = Lock()

    def open(self, states: Path | None = None) -> None:
        self.other.open(states)  # first, because a missing key is quicker to find
        self.own.open(states)
        self.settings = self.own.settings
        self.concurrency = max(self.own.concurrency, self.other.concurrency)

    def _turn_of(self, part: Model) -> AbstractContextManager[object]:
        """Let only remote requests run side by side. A local model answers one log at a time."""
        return nullcontext() if part.concurrency > 1 else self._lock

    @contextmanager
    def answering(self, logs: Sequence[Trajectory]) -> Iterator[None]:
        with self.own.answering(logs), self.other.answering(logs):
            yield

    def stop(self) -> None:
        self.own.stop()
        self.other.stop()

    def parts(self) -> list[Model]:
        return [*self.own.parts(), *self.other.parts()]

    def evidence(self, log: Trajectory, step: int) -> tuple[Evidence, ...] | None:
        return self.own.evidence(log, step)


class FusedModel(_Pair):
    """Joins its own model's scores with the ranking of the other, the judge."""

    def __init__(self, own: Model, judge: Model) -> None:
        super().__init__("fused", own, judge)
        # If this is set to a dict, it gets each log's two answers from before they were fused, by its id.
        self.unfused: dict[str, tuple[Attribution, Attribution]] | None = None

    def strategies(self, asked: Sequence[Plugin] = ()) -> list[str]:
        for name in super().strategies(asked or ["ranked"]):
            if name not in ("ranked", "all_at_once"):
                raise InputError(
                    f"A judge's ranking is fused only under `ranked`. Leave out the strategy {name}."
                )
        return ["ranked"]

    def answer(self, log: Trajectory, strategy: str, store: AnswerStore) -> Attribution:
        with self._turn_of(self.own):
            own = store.answer(self.own, log, "ranked")
        if not is_unsure(own, self.options.ask_below):
            theirs = not_asked(log)
        elif isinstance(self.other, ChatModel):
            theirs = self.other.rank(log, own.scores)
        else:
            theirs = store.answer(self.other, log, "ranked")
        if self.unfused is not None:
            self.unfused[log.id] = own, theirs
        return fuse(log, own, theirs, default_weights(own), partial(self.own.evidence, log))

    def identity(self) -> dict[str, Any]:
        return self.own.identity() | {"judge": self.other.identity() | {"ask_below": self.options.ask_below}}


class ExplainedModel(_Pair):
    """Has a chat model say what is wrong in the step that its own model chose."""

    other: ChatModel

    def __init__(self, own: Model, explainer: ChatModel) -> None:
        super().__init__(own.name, own, explainer)
        self.answers_are_worth_keeping = all(part.answers_are_worth_keeping for part in self.parts())

    def strategies(self, asked: Sequence[Plugin] = ()) -> list[str]:
        return self.own.strategies(asked)

    def answer(self, log: Trajectory, strategy: str, store: AnswerStore) -> Attribution:
        with self._turn_of(self.own):
            answer = store.answer(self.own, log, strategy)
        if answer.step is None:
            return answer
        with self._turn_of(self.other):
            reply = self.other.why(log, answer.step)
        if not reply.reason and reply.cause != NO_REPLY:
            logger.warning(
                "%s: %s gave no reason (%s).", log.id, self.other.name, reply.cause or "empty reply"
            )
        return with_tokens(replace(answer, reason=reply.reason or answer.reason), reply)

    def identity(self) -> dict[str, Any]:
        return self.own.identity() | {"explainer": self.other.identity()}
