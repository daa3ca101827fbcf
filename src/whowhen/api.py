"""The Python API. torch is imported only when a model is loaded."""

from functools import cache
from pathlib import Path

from whowhen.data_prep.sources import read_corpus
from whowhen.models.locate import locate
from whowhen.strategies import Judge, search, strategy_name
from whowhen.trajectory import Attribution, Trajectory


class Model:
    """What `load_model` returns. Use each one from one thread at a time."""

    def __init__(self, _judge: Judge, _show_answer: bool) -> None:
        self._judge = _judge
        self._show_answer = _show_answer

    def attribute(self, log: Trajectory, strategy: str = "all_at_once") -> Attribution:
        """Name the agent and the step that made this run fail."""
        if not isinstance(log, Trajectory):
            raise TypeError(
                f"log should be one Trajectory from whowhen.read_logs, not a {type(log).__name__}"
            )
        return search(log, self._judge, strategy, self._show_answer)


def read_logs(source: str | Path) -> list[Trajectory]:
    """The logs in a file or folder, or those of "who-and-when" or "sample"."""
    return read_corpus(source).logs


def load_model(model: str | Path | None = None) -> Model:
    """Load an adapter folder, or by default the released adapter."""
    folder = locate(model)
    from whowhen.models.adapter import load_adapter

    adapter = load_adapter(folder)
    return Model(adapter.judge(), adapter.recipe.input.show_answer)


@cache
def _released_model() -> Model:
    return load_model()


def attribute(
    log: Trajectory, model: Model | str | Path | None = None, strategy: str = "all_at_once"
) -> Attribution:
    """Attribute one log. A folder is loaded on each call, so for many logs use `load_model`."""
    strategy = strategy_name(strategy)
    if not isinstance(model, Model):
        model = _released_model() if model is None else load_model(model)
    return model.attribute(log, strategy)
