"""The Python API. torch is imported only when a local model is loaded."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path

from whowhen.data_prep.read_options import ReadOptions
from whowhen.data_prep.sources import read_corpus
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
    return read_corpus(source, ReadOptions(format, Path(labels) if labels else None, agents or {})).logs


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
