"""The typed results of the workflows, and the result folders behind them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from whowhen.errors import InputError
from whowhen.evaluation.figures import (
    METRICS_FILE,
    Agreement,
    Figures,
    Interval,
    Metrics,
    Row,
    measure_name,
    read_metrics,
)
from whowhen.evaluation.predictions import PREDICTIONS_FILE, TABLE_FILE, Prediction, read_predictions
from whowhen.records import Attribution, Trajectory
from whowhen.reports.fusion import PLOT_FILE, plot_asking
from whowhen.reports.tables import result_text
from whowhen.runtime import ranks
from whowhen.runtime.files import read_text, write_bytes, write_json
from whowhen.strategies import spelled

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Result:
    """One strategy's figures on all the logs, as fractions, and every row. It prints as its table."""

    n: int
    agent_accuracy: float
    agent_interval: Interval
    step_accuracy: float
    step_interval: Interval
    strategy: str
    model_labelled: int = 0  # of the n logs; with any, the figures are only agreement with a model
    folder: Path | None = None
    adapter: Path | None = None  # from `run` with test_data: the first seed's, trained on all the data
    plugins: dict[str, str | None] = field(default_factory=dict)
    agreement: Agreement | None = field(default=None, repr=False)  # with a second set of labels
    rows: tuple[Row, ...] = field(repr=False)
    predictions: tuple[Attribution, ...] = field(repr=False)
    table: str = field(repr=False)

    def __str__(self) -> str:
        return self.table


@dataclass(frozen=True, kw_only=True)
class Trained:
    """An adapter's folder. It serves wherever a path or a MODEL does."""

    folder: Path
    logs: int
    estimate: Result | None = None  # cross-validated, if the recipe asks for it
    advice: str | None = None  # from the estimate: whether it beats the model that it started from

    def __fspath__(self) -> str:
        return str(self.folder)


def leading(
    predictions: Sequence[Prediction], logs: Sequence[Trajectory], strategy: str | None = None
) -> tuple[list[Prediction], list[Trajectory]]:
    """Return the predictions and logs behind a `Result`'s own figures.

    They are those of one strategy, and of a learning curve's last point.
    """
    from whowhen.evaluation.scoring import by_strategy, sections

    *_, section = sections({"": list(logs)}, predictions)
    groups = by_strategy(section.of(predictions))
    usual = "all_at_once" if "all_at_once" in groups else next(iter(groups))
    name = spelled(strategy) if strategy else usual
    if name not in groups:
        raise InputError(f"No prediction has the strategy {name!r}. Use one of {', '.join(groups)}.")
    return groups[name], section.logs


def result_of(
    figures: Figures,
    strategy: str,
    predictions: Sequence[Prediction],
    rows: Sequence[Row],
    table: str,
    folder: Path | None,
    metrics: Metrics | None,
) -> Result:
    return Result(
        **figures.model_dump(
            include={
                "n",
                "agent_accuracy",
                "agent_interval",
                "step_accuracy",
                "step_interval",
                "model_labelled",
            }
        ),
        strategy=strategy,
        folder=folder,
        plugins=dict(metrics.plugins) if metrics else {},
        rows=tuple(rows),
        predictions=tuple(prediction.answer for prediction in predictions),
        table=table,
    )


def read_result(folder: Path, logs: Sequence[Trajectory]) -> Result:
    """Read a finished folder, whose predictions are for `logs`."""
    from whowhen.evaluation.scoring import figures

    predictions, metrics = read_predictions(folder / PREDICTIONS_FILE), read_metrics(folder)
    own, tested = leading(predictions, logs)
    table = read_text(folder / TABLE_FILE)
    return result_of(
        figures(own, tested), own[0].answer.strategy, predictions, metrics.rows, table, folder, metrics
    )


def write_result(folder: Path, metrics: Metrics) -> None:
    write_json(folder / METRICS_FILE, metrics.record())
    if metrics.asking:
        plot_asking(metrics.asking, measure_name(metrics.rows), folder / PLOT_FILE)
    write_bytes(folder / TABLE_FILE, result_text(metrics).encode())


def is_finished(folder: Path) -> bool:
    if finished := ranks.on_first((folder / TABLE_FILE).exists):  # the last file to be written
        logger.info("%s: already done, and nothing was changed.", folder)
    return finished
