"""Inject a fault into a run, and keep it only if replays show that it is decisive."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from whowhen.trajectory import Label, Step


@dataclass(frozen=True)
class Run:
    steps: tuple[Step, ...]
    succeeded: bool


Replay = Callable[[Mapping[int, Step]], Run]
"""Runs one task. The steps given, by number, are taken as they are, and the team produces the rest."""


@dataclass(frozen=True)
class Fault:
    """`step` takes the place of the step numbered `position`."""

    position: int
    step: Step
    reason: str | None = None

    @property
    def label(self) -> Label:
        return Label(self.step.agent, self.position, self.reason)


def inject(replay: Replay, clean: Run, fault: Fault) -> Run | None:
    """The failed run that `fault` makes of `clean`, or None unless the fault is its decisive step."""
    at = fault.position
    if not 0 <= at < len(clean.steps):
        raise ValueError(f"step {at} is outside a run of {len(clean.steps)} steps")
    if not clean.succeeded:
        return None

    def clean_before(end: int) -> dict[int, Step]:
        # Pinned, because a team that samples would not say the same again.
        return dict(enumerate(clean.steps[:end]))

    faulty = replay(clean_before(at) | {at: fault.step})
    if faulty.succeeded or not replay(clean_before(at + 1)).succeeded:
        return None
    if any(replay(clean_before(earlier + 1) | {at: fault.step}).succeeded for earlier in range(at)):
        return None
    return faulty
