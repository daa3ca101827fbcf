"""What a user can say about how logs are read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from whowhen.errors import InputError
from whowhen.trajectory import Trajectory


@dataclass(frozen=True)
class ReadOptions:
    format: str | None = None  # None: recognise each file's own
    labels: Sequence[Path] = ()  # read in place of the labels files that lie beside the logs
    agents: Mapping[str, str] = field(default_factory=dict)  # old name, new name

    @classmethod
    def of(
        cls, format: str | None, labels: Sequence[Path] | None, agents: Sequence[str] | None
    ) -> "ReadOptions":
        """From `--format`, `--labels` and each `--agent OLD=NEW`."""
        names: dict[str, str] = {}
        for pair in agents or ():
            old, _, new = map(str.strip, pair.partition("="))
            if not old or not new:
                raise InputError(f"--agent: {pair!r} is not a renaming. Write OLD=NEW.")
            if names.setdefault(old.casefold(), new) != new:
                raise InputError(f"--agent: {old!r} gets two new names. Keep one.")
        return cls(format, labels or (), names)


def renamed(log: Trajectory, agents: Mapping[str, str]) -> Trajectory:
    """Old names match in any letter case, as speakers, as receivers and in the label."""
    names = {old.strip().casefold(): new for old, new in agents.items()}
    notes = {f"-> {old}": f"-> {new}" for old, new in names.items()}
    steps = tuple(
        replace(
            step,
            agent=names.get(step.agent.casefold(), step.agent),
            note=notes.get(step.note.casefold(), step.note),
        )
        for step in log.steps
    )
    label = log.label and replace(log.label, agent=names.get(log.label.agent.casefold(), log.label.agent))
    return replace(log, steps=steps, label=label)
