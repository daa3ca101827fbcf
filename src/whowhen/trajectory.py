"""Plain records. Steps count from 0."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Step:
    """One turn of one agent. `note` qualifies the turn, as "thought" does in `Planner (thought)`."""

    agent: str
    content: str
    note: str = ""
    source: str | None = field(default=None, compare=False)  # its index or span id in the file

    @property
    def speaker(self) -> str:
        return f"{self.agent} ({self.note})" if self.note else self.agent


@dataclass(frozen=True)
class Label:
    """The decisive step: the earliest one whose correction would have made the run succeed."""

    agent: str
    step: int
    reason: str | None = None


@dataclass(frozen=True)
class Injection:
    """How a synthetic failure was made. `verified` says that a replay showed its label to be right."""

    origin: str  # the id of the successful run
    kind: str
    verified: bool


@dataclass(frozen=True, kw_only=True)
class Trajectory:
    """The log of one run. Logs that share a `task_id` always share a fold."""

    id: str
    task_id: str
    task: str
    steps: tuple[Step, ...]
    label: Label | None = None
    subset: str | None = None
    correct_answer: str | None = None
    synthetic: bool = False
    succeeded: bool | None = None  # None if the log doesn't say
    injection: Injection | None = None


@dataclass(frozen=True, kw_only=True)
class Attribution:
    """A model's answer for one log. `agent` and `step` are None when it gave no answer."""

    id: str
    strategy: str
    agent: str | None
    step: int | None
    reason: str | None = None
    tokens: int = 0
    scores: tuple[float, ...] | None = None
    suspects: tuple[int, ...] | None = None
    unfamiliar: bool | None = None
    shortened: bool | None = None  # a chat model was shown less than the whole text
    cause: str | None = None  # why there is no answer


@dataclass(frozen=True)
class Excerpt:
    """All that a judge may see: consecutive steps, the first of them numbered `start`.

    It holds no label, id or subset, and doesn't say how long the log is.
    """

    task: str
    steps: tuple[Step, ...]
    start: int = 0
    correct_answer: str | None = None

    @classmethod
    def of(cls, log: Trajectory, show_answer: bool = False) -> "Excerpt":
        return cls(log.task, tuple(log.steps), 0, log.correct_answer if show_answer else None)

    @property
    def end(self) -> int:
        """The number of the last step."""
        return self.start + len(self.steps) - 1

    def segment(self, lo: int, hi: int) -> "Excerpt":
        """Steps lo to hi, both included."""
        return Excerpt(self.task, self.steps[lo - self.start : hi - self.start + 1], lo, self.correct_answer)


def label_of(log: Trajectory) -> Label:
    """The label of a log that is known to have one."""
    if log.label is None:
        raise ValueError(f"{log.id} has no label")
    return log.label


def same_agent(a: str, b: str) -> bool:
    return a.strip().casefold() == b.strip().casefold()


@dataclass(frozen=True)
class Window:
    """One forward pass: the task, then consecutive steps. Each span is one step's tokens."""

    ids: tuple[int, ...]
    spans: tuple[tuple[int, int], ...]
