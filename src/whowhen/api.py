"""The Python API. torch is imported only when a local model is loaded."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from whowhen import plugins
from whowhen.data import injection
from whowhen.data.faults import Replay, failure_at
from whowhen.data.second_labels import read_second_labels
from whowhen.data.sources import Data, read_anything, read_corpus
from whowhen.errors import InputError
from whowhen.evaluation.figures import Gain as Gain
from whowhen.evaluation.figures import Row as Row
from whowhen.logs import writing
from whowhen.logs.read_options import ReadOptions
from whowhen.masking.runs import Masking, Wanted
from whowhen.models.adapters.attributor import Attributor, Options
from whowhen.models.adapters.model_names import ModelName
from whowhen.models.chat.completions import Sampling
from whowhen.models.chat.ledger import Ledger
from whowhen.recipe import hardware as machine
from whowhen.records import Attribution, Trajectory
from whowhen.reports.patterns import Pattern as Pattern
from whowhen.strategies import strategy_name
from whowhen.workflows import evaluate as evaluating
from whowhen.workflows import label as labelling
from whowhen.workflows import patterns as finding
from whowhen.workflows import run as running
from whowhen.workflows import score as scoring
from whowhen.workflows import train as training
from whowhen.workflows.label import Labelled as Labelled
from whowhen.workflows.models import Plugin, ask, gather_requests, load_strategy, open_asked, require_remote
from whowhen.workflows.results import Result as Result
from whowhen.workflows.results import Trained as Trained

Folder = str | PathLike[str]


class Model:
    """What `load_model` returns. Use each one from one thread at a time."""

    def __init__(self, _opened: Attributor, *_given: object) -> None:
        self._opened = _opened
        self._functions: list[plugins.Function] = [own for own in _given if callable(own)]

    def attribute(self, log: Trajectory, strategy: Plugin = "all_at_once") -> Attribution:
        """Name the agent and the step that made this run fail."""
        if not isinstance(log, Trajectory):
            raise TypeError(
                f"log should be one Trajectory from whowhen.read_logs, not a {type(log).__name__}"
            )
        plugins.require_distinct(self._functions, strategy)
        for function in self._functions:
            plugins.load(function)  # another of the same name may have been loaded since
        return self._opened.attribute(log, load_strategy(strategy))


def read_logs(
    source: str | Path | object,
    *,
    format: str | None = None,
    labels: str | Path | None = None,
    agents: Mapping[str, str] | None = None,
    kinds: Mapping[str, str] | None = None,
    outcome: str | None = None,
) -> list[Trajectory]:
    """The logs in a file, a folder or a named data set, or in messages or runs that are in memory.

    `format` overrides recognition, `labels` names a labels file, `agents` maps old names to new ones,
    `kinds` maps names to "agent", "tool", "user" or "system", and `outcome` is "KEY" or "KEY=VALUE".
    """
    files = [Path(labels)] if labels else []
    return read_anything(source, ReadOptions(format, files, agents or {}, kinds or {}, outcome))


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


def _ledger(replies: Folder | Iterable[Folder], batch: Folder | None = None) -> Ledger:
    files = [replies] if isinstance(replies, str | PathLike) else replies
    return Ledger(_path(batch), [Path(file).expanduser() for file in files])


def load_model(
    model: ModelName = None,
    *,
    show_answer: bool | None = None,
    reasons: bool | None = None,
    template: Plugin | None = None,
    temperature: float | None = None,
    reasoning_effort: str | None = None,
    samples: int = 1,
    replies: Folder | Iterable[Folder] = (),
    mask: Wanted = True,
    judge: ModelName = None,
    ask_below: float | None = None,
) -> Model:
    """Load a folder, a Hub id, "openai:NAME" or your own method. The default is "general".

    A `judge`'s ranking is fused with its scores: for every log, or where its best score is under `ask_below`.
    """
    plugins.require_distinct(model, template, judge)
    sampling = Sampling(temperature, reasoning_effort, samples)
    asked = ask(
        model,
        (),
        Options(show_answer, reasons, sampling=sampling, ledger=_ledger(replies), masking=Masking.of(mask)),
        template,
        judge=judge,
        ask_below=ask_below,
    )
    require_remote(asked)
    return Model(open_asked(asked), model, template, judge)


@cache
def _released_model() -> Model:
    return load_model()


def attribute(
    log: Trajectory, model: Model | ModelName = None, strategy: Plugin = "all_at_once"
) -> Attribution:
    """Attribute one log. A named model is loaded on each call, so for many logs use `load_model`."""
    if isinstance(strategy, str):
        strategy_name(strategy)  # a slip is refused before the model is loaded
    if not isinstance(model, Model):
        model = _released_model() if model is None else load_model(model)
    return model.attribute(log, strategy)


def write_batch(
    logs: Iterable[Trajectory],
    model: ModelName,
    path: Folder,
    *,
    strategy: Plugin = "all_at_once",
    show_answer: bool | None = None,
    reasons: bool | None = None,
    template: Plugin | None = None,
    temperature: float | None = None,
    reasoning_effort: str | None = None,
    samples: int = 1,
    replies: Folder | Iterable[Folder] = (),
    mask: Wanted = True,
    judge: ModelName = None,
    ask_below: float | None = None,
) -> list[Path]:
    """Write the requests that have no reply yet as OpenAI batch files, and return those. Nothing is sent.

    `load_model` and `evaluate` take the batch's output as `replies`.
    """
    sampling, ledger = Sampling(temperature, reasoning_effort, samples), _ledger(replies, path)
    asked = ask(
        model,
        [strategy],
        Options(show_answer, reasons, sampling=sampling, ledger=ledger, masking=Masking.of(mask)),
        template,
        judge=judge,
        ask_below=ask_below,
    )
    require_remote(asked)
    gather_requests(asked, _listed(logs))
    return ledger.settle()


def _path(folder: Folder | None) -> Path | None:
    return None if folder is None else Path(folder).expanduser()


def label(
    data: Data,
    teacher: ModelName,
    *,
    out: Folder,
    model: ModelName = "evidence",
    review: int = labelling.REVIEW,
    show_answer: bool | None = None,
    reasons: bool | None = None,
    template: Plugin | None = None,
    cache: Folder | None = None,
    temperature: float | None = None,
    reasoning_effort: str | None = None,
    samples: int = 1,
    batch: Folder | None = None,
    replies: Folder | Iterable[Folder] = (),
    mask: Wanted = True,
) -> Labelled:
    """Add the teacher's label of each failed run to the labels file `out`, unless it is there already.

    With `batch`, only the requests are written. `model` gives a second opinion, to choose the `review`.
    """
    if review < 0:
        raise InputError(f"review is {review}. Pass 0 or more.")
    plugins.require_distinct(teacher, model, template)
    sampling, ledger = Sampling(temperature, reasoning_effort, samples), _ledger(replies, batch)
    options = Options(
        show_answer, reasons, cache=_path(cache), sampling=sampling, ledger=ledger, masking=Masking.of(mask)
    )
    asked, path = ask(teacher, ["ranked"], options, template), Path(out).expanduser()
    require_remote(asked)
    return labelling.label(
        asked, read_corpus(data, ReadOptions(second_labels=path)).logs, path, model, review
    )


def find_patterns(
    data: Data,
    model: Model | ModelName = None,
    *,
    by: str | None = None,
    newest: str | int | None = None,
    strategy: Plugin = "all_at_once",
    judge: ModelName = None,
    ask_below: float | None = None,
    cache: Folder | None = None,
    mask: Wanted = True,
) -> list[Pattern]:
    """Group the failed runs by what went wrong, the largest group first. Labelled runs need no model.

    `by` is "day" or a key of `meta`. It compares each pattern's rate among all runs, so pass successes too.
    """
    masking, logs = Masking.of(mask), read_corpus(data).logs
    values = finding.compared(logs, by, None if newest is None else str(newest))
    if isinstance(model, Model):
        if judge or ask_below is not None or cache:
            raise TypeError("a loaded Model takes no judge, ask_below or cache. Pass the model's name")
        answers = {log.id: model.attribute(log, strategy) for log in finding.unlabelled(logs)}
    else:
        plugins.require_distinct(model, strategy, judge)
        options = Options(cache=_path(cache), masking=masking)
        asked = ask(model, [strategy], options, judge=judge, ask_below=ask_below)
        answers = finding.answers_for(asked, logs)
    return finding.masked_patterns(logs, answers, values, masking)


def train(
    recipe: Folder,
    data: Data | None = None,
    *,
    out: Folder,
    settings: Mapping[str, Any] | None = None,
    exclude: Data | None = None,
    start: Folder | None = None,
    hardware: str | None = None,
    cache: Folder | None = None,
) -> Trained:
    """Train one adapter on all of `data`. `settings` has dotted keys, and `start` is what --from is."""
    plugins.require_distinct(settings)
    experiment = running.Experiment(
        fspath(recipe), data, settings or {}, hardware, cache=_path(cache), exclude=exclude
    )
    return training.train(experiment, Path(out).expanduser(), start)


def run(
    recipe: Folder,
    data: Data | None = None,
    *,
    out: Folder | None = None,
    settings: Mapping[str, Any] | None = None,
    exclude: Data | None = None,
    start: Folder | None = None,
    hardware: str | None = None,
    cache: Folder | None = None,
) -> Result:
    """Train and test a recipe under its protocol, in `out` or else runs/RECIPE."""
    plugins.require_distinct(settings)
    experiment = running.Experiment(
        fspath(recipe), data, settings or {}, hardware, cache=_path(cache), exclude=exclude
    )
    return running.run(experiment, _path(out), start)


def evaluate(
    model: ModelName,
    data: Data,
    *,
    out: Folder | None = None,
    strategies: Plugin | Iterable[Plugin] = (),
    fold: int | None = None,
    limit: int | None = None,
    show_answer: bool | None = None,
    reasons: bool | None = None,
    template: Plugin | None = None,
    hardware: str | None = None,
    cache: Folder | None = None,
    temperature: float | None = None,
    reasoning_effort: str | None = None,
    samples: int = 1,
    replies: Folder | Iterable[Folder] = (),
    mask: Wanted = True,
    judge: ModelName = None,
    ask_below: float | None = None,
) -> Result:
    """Test a model, or your function of an `Excerpt`, beside the baselines. Only `out` keeps files."""
    if isinstance(model, Model):
        raise TypeError("model should be what you gave load_model, not what it returned")
    wanted = [strategies] if isinstance(strategies, str) or callable(strategies) else list(strategies)
    plugins.require_distinct(model, wanted, template, judge)
    sampling, ledger = Sampling(temperature, reasoning_effort, samples), _ledger(replies)
    options = Options(
        show_answer, reasons, cache=_path(cache), sampling=sampling, ledger=ledger, masking=Masking.of(mask)
    )
    asked = ask(model, wanted, options, template, hardware, judge=judge, ask_below=ask_below)
    require_remote(asked)
    machine.start(asked.machine)
    result = evaluating.evaluate(asked, evaluating.select(read_corpus(data), fold, limit), _path(out))
    ledger.settle(strict=False)
    return result


def score(
    predictions: scoring.Predictions,
    data: Data,
    *,
    strategy: str | None = None,
    second_labels: Folder | None = None,
) -> Result:
    """Score a file, a `Result` or its folder, or a list of `Attribution` or of dicts with `id` and `step`."""
    corpus = read_corpus(data, options := ReadOptions(second_labels=_path(second_labels)))
    return scoring.score(predictions, corpus, strategy, read_second_labels(corpus, options)).result
