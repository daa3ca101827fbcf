"""Our own model and a judge, as one attributor."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from threading import Lock
from typing import NamedTuple

from whowhen.errors import InputError
from whowhen.masking.runs import MaskedRun
from whowhen.models.adapters.attributor import Attributor
from whowhen.models.chat.judge import ChatJudge
from whowhen.models.fusion import default_weights, fuse, is_unsure, not_asked
from whowhen.models.signals.model import EvidenceJudge
from whowhen.records import Attribution, Trajectory
from whowhen.strategies import search


class Parts(NamedTuple):
    fused: Attribution
    own: Attribution
    judge: Attribution


def fused_strategy(strategy: str) -> str:
    if strategy not in ("ranked", "all_at_once"):
        raise InputError(
            f"A judge's ranking is fused only under `ranked`. Leave out the strategy {strategy}."
        )
    return "ranked"


@dataclass(kw_only=True)
class Fused(Attributor):
    own: Attributor
    other: Attributor
    ask_below: float | None
    _lock: Lock = field(default_factory=Lock)

    @classmethod
    def of(cls, own: Attributor, other: Attributor, ask_below: float | None) -> "Fused":
        return cls(
            *("fused", own.new_judge, own.settings, own.adapter),
            concurrency=other.concurrency,
            stop=other.stop,
            manifest=own.manifest,
            own=own,
            other=other,
            ask_below=ask_below,
        )

    def _parts(self, log: Trajectory, run: MaskedRun) -> Parts:
        with self._lock:  # Only the requests run side by side.
            own = search(log, ours := self.own.new_judge(), "ranked", self.settings.show_answer)
        theirs = not_asked(log)
        if is_unsure(own, self.ask_below):
            judge = self.other.new_judge()
            if isinstance(judge, ChatJudge) and judge.suspicion and own.scores:
                judge = replace(judge, suspicion=lambda _: own.scores)
            theirs = self.other.answer(run, judge, "ranked")
        evidence_of = ours.evidence_of if isinstance(ours, EvidenceJudge) else None
        return Parts(fuse(log, own, theirs, default_weights(own), evidence_of), own, theirs)

    def parts(self, logs: Sequence[Trajectory]) -> Generator[Parts, None, None]:
        return self.each(
            lambda pair: self._parts(*pair), list(zip(logs, self.other.shown(logs), strict=True))
        )

    def attribute(self, log: Trajectory, strategy: str) -> Attribution:
        fused_strategy(strategy)
        return self._parts(log, self.other.shown([log])[0]).fused

    def attribute_all(
        self, logs: Sequence[Trajectory], strategies: Sequence[str]
    ) -> Generator[Attribution, None, None]:
        with closing(self.parts(logs)) as answers:
            yield from (own.fused for own in answers)
