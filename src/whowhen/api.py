"""The Python API. torch is imported only when a local model is loaded."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache
from os import fspath
from pathlib import Path
from typing import Any, Unpack

from whowhen import plugins
from whowhen.data.faults import Replay, failure_at
from whowhen.data.second_labels import read_second_labels
from whowhen.data.sources import Data, read_anything, read_corpus
from whowhen.errors import InputError
from whowhen.evaluation.figures import Gain as Gain
from whowhen.evaluation.figures import Row as Row
from whowhen.logs import writing
from whowhen.logs.read_options import ReadOptions, cut_off, read_instructions
from whowhen.models.chat_models import ChatModel
from whowhen.models.load import load
from whowhen.models.model import Model as Model
from whowhen.models.model import require_one_log
from whowhen.models.options import Folder, Keywords, ModelName, Options, Plugin, as_path
from whowhen.recipe import hardware as machine
from whowhen.records import Attribution, Trajectory
from whowhen.reports.patterns import Pattern as Pattern
from whowhen.workflows import attribute as attributing
from whowhen.workflows import evaluate as evaluating
from whowhen.workflows import inject as injection
from whowhen.workflows import label as labelling
from whowhen.workflows import patterns as finding
from whowhen.workflows import run as running
from whowhen.workflows import score as scoring
from whowhen.workflows import train as training
from whowhen.workflows.label import Labelled as Labelled
from whowhen.workflows.results import Result as Result
from whowhen.workflows.results import Trained as Trained


def read_logs(
    source: str | Path | object,
    *,
    format: str | None = None,
    labels: str | Path | None = None,
    agents: Mapping[str, str] | None = None,
    kinds: Mapping[str, str] | None = None,
    outcome: str | None = None,
    instructions: str | Path | None = None,
    since: str | None = None,
) -> list[Trajectory]:
    """Read the logs in a file, a folder, a tracer or a named data set, or messages or runs in memory.

    `format` overrides recognition, `labels` names a labels file, `agents` maps old names to new ones,
    `kinds` maps names to "agent", "tool", "user" or "system", and `outcome` is "KEY" or "KEY=VALUE".
    `instructions` names a file with the agents' system prompt or policy, for runs whose log lacks it.
    `since`, such as "24h", keeps only the recent runs of "phoenix:PROJECT" or "langfuse:".
    """
    files = [Path(labels)] if labels else []
    rules = read_instructions(instructions)
    options = ReadOptions(
        format, files, agents or {}, kinds or {}, outcome, instructions=rules, since=cut_off(since)
    )
    return read_anything(source, options)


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
    """Make synthetic, labelled failures from the successful runs among `logs`.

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


def _loaded(model: ModelName, options: Options) -> Model:
    loaded = load(model, options)
    if options.hardware:
        attributing.start(loaded)  # to refuse what this machine can't do
    return loaded


def load_model(model: ModelName = None, **options: Unpack[Keywords]) -> Model:
    """Load a folder, a Hub id, "openai:NAME" or your own method. The default is "general".

    A `judge`'s ranking is fused with its scores: for every log, or where its best score is under `ask_below`.
    """
    loaded = _loaded(model, Options.of(**options))
    loaded.open()
    return loaded


@cache
def _default_model() -> Model:
    return load(None)


def attribute(
    log: Trajectory, model: Model | ModelName = None, strategy: Plugin | None = None
) -> Attribution:
    """Attribute one log. A named model is loaded on each call, so for many logs use `load_model`."""
    if not isinstance(model, Model):
        model = _default_model() if model is None else load(model)
    return model.attribute(log, strategy)


def build_prompt(
    log: Trajectory, model: Model | ModelName, **options: Unpack[Keywords]
) -> list[dict[str, str]]:
    """Return the chat messages that ask a generator or chat model about this log. No weights are loaded.

    They are those that it gets under `all_at_once`, and a generator was trained on prompts made the same way.
    """
    require_one_log(log)
    if not isinstance(model, Model):
        model = load(model, Options.of(**options))
    elif options:
        raise TypeError(f"a loaded Model takes no {next(iter(options))}. Pass the model's name")
    if not isinstance(model, ChatModel):
        raise InputError(f"{model.name}: reads no prompt. Pass a generator, its export or a chat model.")
    return model.prompt(log)


def write_batch(
    logs: Iterable[Trajectory],
    model: ModelName,
    path: Folder,
    *,
    strategy: Plugin | None = None,
    **options: Unpack[Keywords],
) -> list[Path]:
    """Write the requests that have no reply yet as OpenAI batch files, and return those. Nothing is sent.

    `load_model` and `evaluate` take the batch's output as `replies`.
    """
    loaded = _loaded(model, Options.of(path, **options))
    attributing.gather_requests(loaded, _listed(logs), loaded.one_strategy(strategy))
    return loaded.options.ledger.settle()


def label(
    data: Data,
    teacher: ModelName,
    *,
    out: Folder,
    model: ModelName = "evidence",
    review: int = labelling.REVIEW,
    budget: int | None = None,
    keep_labels: bool = False,
    batch: Folder | None = None,
    **options: Unpack[Keywords],
) -> Labelled:
    """Add the teacher's label of each failed run to the labels file `out`, unless it is there already.

    With `batch`, only the requests are written. `model` gives a second opinion, to choose the `review`.
    With `budget`, the file ends with the teacher's rows for at most that many of these runs.
    With `keep_labels`, it diagnoses the runs that have a label. A diagnosis is kept if it finds that step.
    """
    if review < 0:
        raise InputError(f"review is {review}. Pass 0 or more.")
    if budget is not None and budget < 1:
        raise InputError(f"budget is {budget}. Pass 1 or more.")
    if options.keys() & {"judge", "ask_below"}:
        raise TypeError("label takes no judge or ask_below, because the teacher labels alone")
    plugins.require_distinct(teacher, model, options)
    given, path = Options.of(batch, **options), Path(out).expanduser()
    loaded = _loaded(teacher, labelling.unaided(given) if keep_labels else given)
    logs = read_corpus(data, labelling.reading_for(loaded, path, ReadOptions())).logs
    return labelling.label(loaded, logs, path, model, review, budget)


def find_patterns(
    data: Data,
    model: Model | ModelName = None,
    *,
    by: str | None = None,
    newest: str | int | None = None,
    strategy: Plugin | None = None,
    **options: Unpack[Keywords],
) -> list[Pattern]:
    """Group the failed runs by what went wrong, the worst group first. Labelled runs need no model.

    `by` is "day" or a key of `meta`. It compares each pattern's rate among all runs, so pass successes too.
    """
    given, logs = Options.of(**options), read_corpus(data).logs
    values = finding.compared(logs, by, None if newest is None else str(newest))
    if not isinstance(model, Model):
        model = _loaded(model, given)
    elif others := [name for name, value in options.items() if name != "mask" and value is not None]:
        raise TypeError(f"a loaded Model takes no {others[0]}. Pass the model's name")
    strategies = model.one_strategy(strategy)
    masking = given.masking if "mask" in options else model.options.masking
    report, _ = finding.find(model, logs, strategies, values, masking)
    model.options.ledger.settle(strict=False)
    if report is None:
        return []
    finding.warn_of_caveats(report)
    return report.patterns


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
        fspath(recipe), data, settings or {}, hardware, cache=as_path(cache), exclude=exclude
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
        fspath(recipe), data, settings or {}, hardware, cache=as_path(cache), exclude=exclude
    )
    return running.run(experiment, as_path(out), start)


def evaluate(
    model: ModelName,
    data: Data,
    *,
    out: Folder | None = None,
    strategies: Plugin | Iterable[Plugin] = (),
    fold: int | None = None,
    limit: int | None = None,
    **options: Unpack[Keywords],
) -> Result:
    """Test a model, or your function of an `Excerpt`, beside the baselines. Only `out` keeps files."""
    if isinstance(model, Model):
        raise TypeError("model should be what you gave load_model, not what it returned")
    wanted = [strategies] if isinstance(strategies, str) or callable(strategies) else list(strategies)
    loaded = load(model, Options.of(**options))
    names = loaded.strategies(wanted)
    machine.start(loaded.options.machine)
    result = evaluating.evaluate(
        loaded, names, evaluating.select(read_corpus(data), fold, limit), as_path(out)
    )
    loaded.options.ledger.settle(strict=False)
    return result


def score(
    predictions: scoring.Predictions,
    data: Data,
    *,
    strategy: str | None = None,
    second_labels: Folder | None = None,
) -> Result:
    """Score a file, a `Result` or its folder, or a list of `Attribution` or of dicts with `id` and `step`."""
    corpus = read_corpus(data, options := ReadOptions(second_labels=as_path(second_labels)))
    return scoring.score(predictions, corpus, strategy, read_second_labels(corpus, options)).result
