"""Tell which agent system a run is from, by its shape and by how its steps open."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise

from pydantic import BaseModel

from whowhen.models.signals.words import spaced
from whowhen.records import Step, digest, name_key

_OPENING = 3  # words of each step
_PROMPT = 24  # words of the first step, where a system's own wording usually stands
_TYPICAL = 0.25  # of a system's tasks, for a trait to belong to its profile


def traits(steps: Sequence[Step]) -> set[str]:
    """Return a run's traits as hashes, so that a stored profile holds no text of a log."""
    found = {f"{a.kind} then {b.kind}" for a, b in pairwise(steps)}
    for step in steps:
        words = spaced(step.content[:60]).split()[:_OPENING]
        found |= {f"speaker {name_key(step.speaker)}", f"{step.kind} opens {words!r}"}
    found |= {f"prompt {pair!r}" for pair in pairwise(spaced(steps[0].content[:400]).split()[:_PROMPT])}
    return {digest(trait)[:8] for trait in found}


class Profile(BaseModel):
    shares: dict[str, float]  # of the tasks whose runs have each trait
    limit: float = 0.0  # the least likeness of a familiar run
    opening_limits: list[float] = []  # the same for its first step, its first two, and so on

    @classmethod
    def of(cls, runs: Sequence[tuple[str, set[str]]]) -> "Profile":
        """Make a profile from each run's task and traits."""
        runs_of, shares = Counter(task for task, _ in runs), defaultdict[str, float](float)
        for task, own in runs:
            for trait in own:
                shares[trait] += 1 / runs_of[task] / len(runs_of)
        least = max(_TYPICAL, min(1.5 / len(runs_of), 0.99))
        return cls(
            shares={trait: round(share, 3) for trait, share in sorted(shares.items()) if share >= least}
        )

    def likeness(self, own: set[str]) -> float:
        """Return how typical a run is, from 0 to 1. Traits that nearly every run has count most."""
        total = sum(share**2 for share in self.shares.values())
        return sum(share**2 for trait, share in self.shares.items() if trait in own) / total if total else 0.0

    def opening_limit(self, steps: int) -> float:
        """Return the limit for a run's first steps, which can't yet have all the traits of a whole run."""
        return self.opening_limits[steps - 1] if steps <= len(self.opening_limits) else self.limit
