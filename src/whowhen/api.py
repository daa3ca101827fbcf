"""The Python API. torch is imported only when a local model is loaded."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path

from whowhen.data_prep import injection, writing
from whowhen.data_prep.faults import Replay, failure_at
from whowhen.data_prep.read_options import ReadOptions
from whowhen.data_prep.sources import read_corpus
from whowhen.errors import InputError
from whowhen.models.locate import locate
from whowhen.models.opening import Opened, Options, open_model
from whowhen.strategies import strategy_name
from whowhen.trajectory import Attribution, Trajectory


class Model:
    """What `load_model` returns. Use each one from one thread at a time."""

    def __init__(self, _opened: Opened) -> None:
        self._opened = _opened

    def attribute(self, log: Trajectory, strategy: str = "all_at_once") -> Attribution:
        """Name the agent and the step that made this run fail."""
        if not isinstance(log, Trajectory):
            raise TypeError(
                f"log should be one Trajectory from whowhen.read_logs, not a {type(log).__name__}"
            )
        return self._opened.attribute(log, strategy)


def read_logs(
    source: str | Path,
    *,
    format: str | None = None,
    labels: str | Path | None = None,
    agents: Mapping[str, str] | None = None,
) -> list[Trajectory]:
    """The logs in a file or folder, or those of "who-and-when" or "sample".

    `format` overrides recognition, `labels` names a labels file, and `agents` maps old names to new ones.
    """
    return read_corpus(source, ReadOptions(format, [Path(labels)] if labels else (), agents or {})).logs


def _listed(logs: Iterable[Trajectory]) -> list[Trajectory]:
    own = list(logs) if isinstance(logs, Iterable) else None
    if own is not None and all(isinstance(log, Trajectory) for log in own):
        return own
    raise TypeError("logs should be a list of Trajectory, such as whowhen.read_logs returns")


def write_logs(logs: Iterable[Trajectory], path: str | Path) -> None:
    """Write a new JSON Lines file that reads back as the same logs."""
    writing.write_logs(_listed(logs), Path(path).expanduser())


def inject(
    logs: Iterable[Trajectory],
    *,
    replay: Replay | None = None,
    per_run: int = injection.PER_RUN,
    seed: int = 0,
) -> list[Trajectory]:
    """Synthetic, labelled failures from the successful runs among `logs`.

    `replay(log, first_steps)` runs the log's task again from those steps. It returns the whole new run, with
    `succeeded` set. A fault is then kept only if the replay fails with it and succeeds without it.
    """
    if per_run < 1:
        raise InputError(f"per_run is {per_run}. Pass 1 or more.")
    return injection.inject(_listed(logs), per_run, seed, replay)


def confirm(log: Trajectory, step: int, correction: str, replay: Replay) -> bool:
    """Whether the replay fails from this step as it is, and succeeds with `correction` as its content."""
    if step not in range(len(log.steps)):
        raise InputError(f"{log.id}: has no step {step!r}. Pass one from 0 to {len(log.steps) - 1}.")
    if not isinstance(correction, str):
        raise TypeError(f"correction should be the step's new text, not a {type(correction).__name__}")
    suspect = log.steps[step]
    return failure_at(replay, log, step, suspect, replace(suspect, content=correction)) is not None


def load_model(
    model: str | Path | None = None, *, show_answer: bool | None = None, reasons: bool | None = None
) -> Model:
    """Load a folder, a Hub id or "openai:NAME". The default is the released adapter."""
    return Model(open_model(locate(model), Options(show_answer=show_answer, ask_reason=reasons)))


@cache
def _released_model() -> Model:
    return load_model()


def attribute(
    log: Trajectory, model: Model | str | Path | None = None, strategy: str = "all_at_once"
) -> Attribution:
    """Attribute one log. A named model is loaded on each call, so for many logs use `load_model`."""
    strategy = strategy_name(strategy)
    if not isinstance(model, Model):
        model = _released_model() if model is None else load_model(model)
    return model.attribute(log, strategy)
