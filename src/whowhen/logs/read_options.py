"""What a user can say about how logs are read."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from pathlib import Path

from whowhen.errors import InputError, listed
from whowhen.logs.kinds import kinds_of, with_kinds
from whowhen.records import Trajectory, name_key, normalised
from whowhen.runtime.files import read_text

_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def pairs_in(given: Sequence[str] | None, flag: str, form: str) -> dict[str, str]:
    """Read the values of a repeated flag, each as NAME=VALUE."""
    pairs: dict[str, str] = {}
    for pair in given or ():
        name, _, value = map(str.strip, pair.rpartition("=") if flag == "--kind" else pair.partition("="))
        if not name or not value:
            raise InputError(f"{flag}: {pair!r} lacks a part. Write {form}.")
        if pairs.setdefault(name_key(name), value) != value:
            raise InputError(f"{flag}: {name!r} is given twice, with different values. Keep one.")
    return pairs


def read_instructions(path: str | Path | None) -> str | None:
    """Return the text of the file that --instructions names."""
    if path is None:
        return None
    if not (text := read_text(Path(path).expanduser()).strip()):
        raise InputError(f"{path}: is empty. Write the agents' system prompt or policy in it.")
    if "\0" in text:
        raise InputError(f"{path}: not UTF-8 text. Save the file as UTF-8.")
    return text


def cut_off(since: str | None) -> datetime | None:
    """Return the time that --since means: so long ago, or a date. A date without a zone is in UTC."""
    if since is None:
        return None
    try:
        if ago := re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) ?([mhdw])", since.strip()):
            return datetime.now(UTC) - timedelta(**{_UNITS[ago[2]]: float(ago[1])})
        time = datetime.fromisoformat(since.strip())
        return time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        raise InputError(f"--since: {since!r} is not a time. Write 30m, 24h, 7d, 2w or 2030-01-31.") from None


def _has_system_prompt(log: Trajectory) -> bool:
    """A system step that comes after an agent has spoken is a notice, and not the prompt."""
    opening = takewhile(lambda step: step.kind != "agent", log.steps)
    return bool(log.instructions) or any(step.kind == "system" and step.content.strip() for step in opening)


@dataclass(frozen=True)
class ReadOptions:
    format: str | None = None  # None: recognise each file's own
    labels: Sequence[Path] = ()  # read in place of the labels files that lie beside the logs
    agents: Mapping[str, str] = field(default_factory=dict)  # old name, new name
    kinds: Mapping[str, str] = field(default_factory=dict)  # a speaker's old or new name, and its kind
    outcome: str | None = None  # KEY or KEY=VALUE
    more_labels: Sequence[Path] = ()  # a recipe's: read as well, and they need not name any log
    second_labels: Path | None = None  # only scored against, so passed over where it lies beside the logs
    instructions: str | None = None  # the text, for runs that have no system prompt
    since: datetime | None = None  # only a tracer's runs that went on after this

    def __post_init__(self) -> None:
        object.__setattr__(self, "agents", {name_key(old): new for old, new in self.agents.items()})
        object.__setattr__(self, "kinds", kinds_of(self.kinds, "--kind"))
        if self.outcome is not None and not all(map(str.strip, self.outcome.split("=", 1))):
            raise InputError(f"--outcome: {self.outcome!r} lacks a part. Write KEY or KEY=VALUE.")

    def new_name(self, agent: str) -> str:
        return self.agents.get(name_key(agent), agent)

    def applied(self, log: Trajectory) -> Trajectory:
        """Return the log with --kind, --agent and --instructions applied."""
        return self._instructed(self._renamed(log))

    def _instructed(self, log: Trajectory) -> Trajectory:
        """A run's own prompt is what its agents saw, so it outranks the file. Nothing is shown twice."""
        if not self.instructions or _has_system_prompt(log):
            return log
        text = normalised(self.instructions)
        if any(step.kind != "agent" and text in normalised(step.content) for step in log.steps):
            return log
        return replace(log, instructions=self.instructions)

    def _renamed(self, log: Trajectory) -> Trajectory:
        """Return the log with --kind and --agent applied to its speakers, receivers and label."""
        steps = with_kinds(log.steps, self.kinds)
        if not self.agents:
            return replace(log, steps=steps)
        steps = tuple(
            replace(
                step,
                agent=self.new_name(step.agent),
                note=f"-> {self.new_name(step.note[3:])}" if step.note.startswith("-> ") else step.note,
                tool=self.new_name(step.agent) if step.tool == step.agent and not step.note else step.tool,
            )
            for step in steps
        )
        label = log.label and replace(log.label, agent=self.new_name(log.label.agent))
        blamed = log.blamed and self.new_name(log.blamed)
        return replace(log, steps=with_kinds(steps, self.kinds), label=label, blamed=blamed)

    def unmatched(self, speakers: Sequence[str]) -> list[str]:
        """A warning for each flag that names someone who never spoke."""
        old = {name_key(name): name for name in speakers}
        new = {name_key(self.new_name(name)) for name in speakers}
        absent = {
            "--agent": [name for name in self.agents if name not in old],
            "--kind": [name for name in self.kinds if name not in old and name not in new],
        }
        return [
            f"{flag}: no agent is called {listed(names)}. The logs have {listed(list(old.values()), 12)}."
            for flag, names in absent.items()
            if names and old
        ]

    def unused_instructions(self, logs: Sequence[Trajectory]) -> list[str]:
        """A warning if some of these logs, after `applied`, did not take --instructions."""
        kept = sum(log.instructions != self.instructions for log in logs) if self.instructions else 0
        return (
            [f"--instructions: not used for {kept} of {len(logs)} runs, which have their own."]
            if kept
            else []
        )
