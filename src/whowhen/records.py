"""Plain records. Steps count from 0."""

import hashlib
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

KINDS = ("agent", "tool", "user", "system")
SURE = 0.5
ERROR_MARK = "[error]"
BUILT_IN_HEADING = "\n\nThe program's built-in prompt:\n"  # in `instructions`, after the user's own rules

# The kinds of mistake. Judges are shown these words, so a change to them changes the `ranked` prompt.
FAULTS = {
    "wrong_fact": "stated, assumed or invented something that is false or unsupported",
    "bad_reasoning": "made a slip in logic or arithmetic",
    "misread_result": "misread or overlooked what a tool or another speaker gave",
    "bad_tool_call": "used the wrong tool or action, or gave it wrong arguments",
    "bad_code": "wrote code that fails or computes the wrong thing",
    "bad_plan": "chose an approach, or gave an instruction, that could not succeed",
    "ignored_instruction": "went against the task, a rule or the user's wish",
    "stopped_early": "gave up, or finished without a needed step or check",
    "tool_failure": "a tool or the environment failed, through no agent's fault",
    "user_error": "the user gave wrong information or asked for the wrong thing",
    "other": "none of these",
}

Candidates = tuple[tuple[int, float], ...]  # steps and their probabilities, the likeliest first

# Speakers that are no agent by convention, in any letter case and without their spaces, `_` and `-`.
CONVENTIONAL_NAMES = {
    "user": ("user", "human", "customer"),
    "system": ("system", "developer"),
    "tool": (
        *("tool", "function", "toolresult", "toolresponse", "tooloutput", "observation", "environment"),
        *("computerterminal", "terminal", "codeexecutor", "codeinterpreter", "ipython"),
    ),
}
_CONVENTIONAL = {name: kind for kind, names in CONVENTIONAL_NAMES.items() for name in names}
_UNNAMED_TOOLS = CONVENTIONAL_NAMES["tool"][:6]
_FLAGGED = re.compile(rf"{re.escape(ERROR_MARK)}(\s|$)|(?i:exit ?code): *-?[1-9]")


def _bare(name: str) -> str:
    return re.sub(r"[ _-]", "", name.casefold())


def fault_kind(written: object) -> str:
    """One of FAULTS, however it is spelled."""
    return next((kind for kind in FAULTS if _bare(kind) == _bare(str(written).strip())), "other")


def conventional_kind(name: str) -> str:
    return _CONVENTIONAL.get(_bare(name), "agent")


@dataclass(frozen=True)
class Step:
    """One turn of one agent. `note` qualifies the turn, as "thought" does in `Planner (thought)`.

    A step that is given no `kind` infers it, its `tool` and `failed` from its speaker, note and text.
    """

    agent: str
    content: str
    note: str = ""
    source: str | None = field(default=None, compare=False)  # its index or span id in the file
    kind: str = field(default="", compare=False)  # one of KINDS
    tool: str | None = field(default=None, compare=False)  # whose result this is
    failed: bool = field(default=False, compare=False)  # a result that is flagged as an error
    trace: str | None = field(default=None, compare=False)  # the id of the trace that holds its span

    def __post_init__(self) -> None:
        if self.kind:
            return
        word, _, tool = self.note.partition(" ")
        kind = "tool" if word == "tool" or self.tool else conventional_kind(self.agent)
        object.__setattr__(self, "kind", kind)
        if kind == "tool":
            if word != "tool":
                tool = "" if _bare(self.agent) in _UNNAMED_TOOLS else self.agent
            object.__setattr__(self, "tool", self.tool or tool or None)
            object.__setattr__(self, "failed", self.failed or is_flagged(self.content))

    @property
    def speaker(self) -> str:
        return f"{self.agent} ({self.note})" if self.note else self.agent


def is_flagged(result: str) -> bool:
    """Whether a tool's result opens with the readers' mark of an error, or with a bad exit code."""
    return bool(_FLAGGED.match(result))


@dataclass(frozen=True)
class Label:
    """The decisive step: the earliest one whose correction would have made the run succeed."""

    agent: str
    step: int
    reason: str | None = None
    by: str | None = field(default=None, compare=False)  # model:NAME; None for a person's
    fault: str | None = field(default=None, compare=False)  # its kind
    # A teacher's ranking: steps and their probabilities, the likeliest first.
    candidates: tuple[tuple[int, float], ...] = field(default=(), compare=False)
    analysis: str | None = field(default=None, compare=False)  # the reasoning, from the log alone
    fix: str | None = field(default=None, compare=False)  # what to change in the prompt, tool or code
    # False if its maker thinks that the mistake shows only beside the reference outcome.
    visible: bool | None = field(default=None, compare=False)
    # model:NAME, if a teacher that reached this step unaided wrote the analysis. `by` is still the step's.
    diagnosed_by: str | None = field(default=None, compare=False)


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
    instructions: str | None = field(default=None, compare=False)  # a policy or system prompt that is no step
    error: str | None = field(default=None, compare=False)  # what ended the run
    started: str | None = field(default=None, compare=False)  # ISO 8601
    # The run's other scalar keys. They can hold secrets and labels, so no model sees them.
    meta: Mapping[str, str | float | bool] = field(default_factory=dict, compare=False)
    system: str | None = field(default=None, compare=False)  # the agent system, where that is not the subset
    blamed: str | None = field(default=None, compare=False)  # a label that names only the agent
    wrong_steps: tuple[int, ...] = field(default=(), compare=False)  # from labels on every step
    found_sound: bool = field(default=False, compare=False)  # by a teacher, which is no stated outcome
    weight: float = field(default=1.0, compare=False)  # in training
    # Of a publisher's file read by path: its id as a plain log, which stored labels and answers may use.
    alias: str | None = field(default=None, compare=False, repr=False)
    # What labels files gave it beside a label, under a row's keys, so that the page's export can repeat it.
    given: Mapping[str, object] = field(default_factory=dict, compare=False, repr=False)
    # The traces that it was joined from, so that labels and marks on those can be carried over.
    parts: "tuple[Part, ...]" = field(default=(), compare=False, repr=False)


@dataclass(frozen=True)
class Part:
    """Some of a conversation, as the run that it is when it is read alone."""

    log: Trajectory
    places: tuple[int | None, ...]  # each step's number in the conversation; None if that is uncertain
    end: int  # how many steps the conversation had after it


@dataclass(frozen=True)
class Evidence:
    """A signal that raised a step's score. `weight` is its lead, as a logit, over steps of its kind."""

    step: int
    signal: str
    text: str
    weight: float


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
    uncertain: bool = True  # unless the step's score, or a judge's own, is a probability of at least SURE
    failed: bool | None = None  # by the log, or else a judge. If None, the answer holds only if it did
    coverage: float | None = None  # how often such suspects hold the decisive step, where that was calibrated
    unfamiliar: bool | None = None
    shortened: bool | None = None  # a chat model was shown less than the whole text
    cause: str | None = None  # why there is no answer
    prompt_tokens: int | None = None  # of `tokens`; None if a server didn't count them apart
    reply_tokens: int | None = None
    source: str | None = None  # of the step: its span id or index in the file
    evidence: tuple[Evidence, ...] | None = None  # for the step, strongest first
    fault: str | None = None  # one of FAULTS, from a generator, or any chat model under `ranked`
    analysis: str | None = None  # likewise: its reasoning
    fix: str | None = None  # likewise: what to change in the prompt, tool or code
    candidates: Candidates | None = None  # under `ranked`; empty if the judge found that nothing went wrong
    # Of an answer that was fused with a judge's ranking.
    judge_step: int | None = None  # the judge's first choice, which `fault` and `reason` are about
    judge_tokens: int | None = None  # of `tokens`
    judge_cause: str | None = None  # why the judge had no say, so that the answer is our own model's


@dataclass(frozen=True)
class Excerpt:
    """All that a judge may see: consecutive steps, the first of them numbered `start`.

    It holds no label, id or subset, and doesn't say how long the log is.
    """

    task: str
    steps: tuple[Step, ...]
    start: int = 0
    correct_answer: str | None = None
    error: str | None = None  # what ended the run; only with its last step
    instructions: str | None = None

    @classmethod
    def of(cls, log: Trajectory, show_answer: bool = False) -> "Excerpt":
        answer = log.correct_answer if show_answer else None
        return cls(log.task, tuple(log.steps), 0, answer, log.error, log.instructions)

    @property
    def end(self) -> int:
        """The number of the last step."""
        return self.start + len(self.steps) - 1

    def segment(self, lo: int, hi: int) -> "Excerpt":
        """Steps lo to hi, both included."""
        lo, hi = max(lo, self.start), min(hi, self.end)
        if lo > hi:
            raise ValueError(f"a segment needs some of steps {self.start} to {self.end}, the lower one first")
        steps = self.steps[lo - self.start : hi - self.start + 1]
        return replace(self, steps=steps, start=lo, error=self.error if hi >= self.end else None)


def label_of(log: Trajectory) -> Label:
    """The label of a log that is known to have one."""
    if log.label is None:
        raise ValueError(f"{log.id} has no label")
    return log.label


def has_failed(log: Trajectory) -> bool | None:
    """Whether the run failed, by its outcome or a person's label. None if neither says."""
    if log.succeeded is not None:
        return not log.succeeded
    return True if log.blamed or (log.label and not log.label.by) else None


def system_of(log: Trajectory) -> str:
    """The agent system that made the run. Empty if the log doesn't say."""
    return log.system or log.subset or ""


def name_key(name: str) -> str:
    """Names that differ only in letter case or Unicode normal form are one agent."""
    return unicodedata.normalize("NFC", name.strip().casefold())


def same_agent(a: str, b: str) -> bool:
    return name_key(a) == name_key(b)


@dataclass(frozen=True)
class Window:
    """One forward pass: the task, then consecutive steps. Each span is one step's tokens."""

    ids: tuple[int, ...]
    spans: tuple[tuple[int, int], ...]


def normalised(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
