"""Figures as typed records, and the `metrics.json` that stores them. Accuracies are fractions."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from whowhen.errors import InputError
from whowhen.evaluation.predictions import family
from whowhen.runtime.files import read_json

METRICS_FILE = "metrics.json"
POOLED = "the pooled subsets"  # the name of the section that `report --pool` adds

Interval = tuple[float, float]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)

    def record(self) -> dict[str, Any]:
        """Return this as JSON values, without the fields that don't apply."""
        return self.model_dump(mode="json", exclude_unset=True)


class Gain(Record):
    """A paired difference in step accuracy. Its 95% interval excludes 0 exactly when `p` is under 0.05."""

    gain: float
    interval: Interval
    p: float | None = None  # older folders lack it


class Figures(Record):
    n: int
    agent_accuracy: float
    agent_interval: Interval
    step_accuracy: float
    step_interval: Interval
    top3_accuracy: float | None
    no_answer: float
    tokens: float
    prompt_tokens: float | None = None
    reply_tokens: float | None = None
    judge_tokens: float | None = None  # of a fused model's tokens, those that are paid for
    suspect_coverage: float | None = None  # how often the suspects hold the decisive step
    suspect_interval: Interval | None = None
    suspect_share: float | None = None  # of a log's steps
    loss: float | None = None  # where the scores are probabilities: minus the log of the decisive step's
    unfamiliar: float | None = None
    shortened: float | None = None
    causes: dict[str, int] = {}  # why answers are missing
    agents_inferred: int = 0  # answers that named only a step, and so its speaker
    model_labelled: int = 0  # of the n logs; with any, the accuracies are only agreement with a model


class Row(Figures):
    """One system's figures on one subset, under one strategy."""

    subset: str
    system: str = "predictions"
    strategy: str | None  # None for a guess that needs no search
    label_budget: int | None = None  # in a learning curve, how many labelled logs it trained on
    step_gain_over: dict[str, Gain] | None = None  # only a result has it: by baseline, part or earlier result
    step_gain_over_base: Gain | None = None  # of a generator's SFT stage, over the prompted base
    strongest_baseline: str | None = None  # the key of the headline gain; older folders lack it
    taken_from: str | None = None  # of a baseline, the result that it came with

    @property
    def is_result(self) -> bool:
        return self.step_gain_over is not None

    def is_compared_under(self, strategy: str | None) -> bool:
        return self.strategy is None or family(self.strategy) == family(strategy or "")


class AgainstLabels(Record):
    system: str
    strategy: str
    labels: str  # first, second or either
    agent_accuracy: float
    agent_interval: Interval
    step_accuracy: float
    step_interval: Interval


class Agreement(Record):
    """Between two sets of labels, on the `n` logs that have both."""

    n: int
    same_step: int
    same_agent: int
    rows: list[AgainstLabels]


class DataFacts(Record):
    hash: str
    logs: int
    tasks: int
    correct_answers: int | None = None
    synthetic_logs: int
    findings: dict[str, list[str]] = {}


class Asking(Record):
    """A fused model that asks its judge only where its own best score is under `ask_below`."""

    subset: str
    ask_below: float | None  # None: about every log
    asked: float
    judge_tokens: float
    step_accuracy: float
    step_interval: Interval


class Fusion(Record):
    own: str
    judge: str
    ask_below: float | None = None
    weights: dict[str, float] | None = None  # fitted on all the logs, and used for none of them
    fold_weights: list[dict[str, Any]] = []
    estimated_tokens: int = 0  # rankings that came without a count
    unranked_logs: int = 0
    note: str | None = None


class Metrics(Record):
    """What a result folder says of itself."""

    system: str
    folds: list[dict[str, Any]] | None = None  # from `run`: each training's cost and penalties
    logs_only_trained_on: int = 0
    logs_of_trained_tasks: int = 0
    training_data_hash: str | None = None
    started_from: str | None = None  # the hash of the adapter that every training started from
    limited_from: int | None = None  # how many logs there were before `--limit`
    failed_requests: int = 0  # to a remote model; a rerun sends them again
    plugins: dict[str, str | None] = {}  # each one's name, and the hash of its source file
    baselines_in: str | None = None  # a folder, from this one, that holds the baselines that this one lacks
    trained_on_model_labels: int = 0  # logs
    fusion: Fusion | None = None
    asking: list[Asking] = []
    recipe: dict[str, Any]
    versions: dict[str, str]
    data: DataFacts
    rows: list[Row]

    @property
    def protocol(self) -> dict[str, Any]:
        return dict(self.recipe.get("protocol") or {})

    @property
    def of_test_data(self) -> bool:
        """Whether it is from a `run` that tested on a recipe's `test_data`, which needs no folds."""
        return any("fold" in own and own["fold"] is None for own in self.folds or ())


def measure_name(rows: Iterable[Figures]) -> str:
    """Return "accuracy", or "agreement" if a model made any of the labels."""
    return "agreement" if any(row.model_labelled for row in rows) else "accuracy"


def read_metrics(folder: Path) -> Metrics:
    path = folder / METRICS_FILE
    try:
        metrics = Metrics.model_validate(read_json(path))
        metrics.recipe["kind"], metrics.recipe["input"]["show_answer"]
    except ValidationError as error:
        key = ".".join(map(str, error.errors()[0]["loc"]))
    except (KeyError, TypeError):
        key = "recipe"
    else:
        return metrics
    raise InputError(f"{path}{key and f', key {key}'}: not as whowhen wrote it. Make the results again.")
