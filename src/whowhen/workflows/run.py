"""Measure a recipe: train and test it under its protocol."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from whowhen import plugins
from whowhen.data.corpus import Corpus, data_hash
from whowhen.data.exclusion import without_tasks_of
from whowhen.data.second_labels import labels_in_files
from whowhen.data.sources import Data, read_corpus
from whowhen.errors import InputError
from whowhen.evaluation.protocols import Schedule, schedule, trained_on
from whowhen.logs.read_options import ReadOptions
from whowhen.models.adapters.manifest import adapter_hash
from whowhen.models.signals.successes import beside_successes
from whowhen.recipe import hardware
from whowhen.recipe.settings import Recipe
from whowhen.recipe.yaml_files import labels_files, load_recipe
from whowhen.records import Trajectory
from whowhen.runtime import ranks
from whowhen.runtime.jobs import Job, remove_unfinished, require_own_or_unused
from whowhen.training.job import claimed_for_training, training_job
from whowhen.workflows.results import Result, is_finished, read_result, states_in, write_result
from whowhen.workflows.starts import AdapterName, started, warn_of_seen

if TYPE_CHECKING:
    from whowhen.models.backbone.state_cache import StateCache
    from whowhen.training.plan import Plan

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Experiment:
    """A recipe and its data, as a user names them."""

    recipe_name: str
    data: Data | None = None  # None: the recipe's
    settings: Mapping[str, Any] = field(default_factory=dict)  # by dotted key
    hardware: str | None = None
    reading: ReadOptions = field(default_factory=ReadOptions)
    cache: Path | None = None
    exclude: Data | None = None  # whose tasks are dropped

    def recipe(self) -> Recipe:
        return load_recipe(self.recipe_name, self.settings, self.hardware)

    def corpus(self, recipe: Recipe) -> Corpus:
        if (source := recipe.data if self.data is None else self.data) is None:
            raise InputError(f"{self.recipe_name}, key data: missing. Pass --data.")
        labels = labels_files(recipe, self.recipe_name)
        corpus = read_corpus(source, replace(self.reading, more_labels=labels))
        return without_tasks_of(corpus, self.exclude) if self.exclude else corpus


def training_logs(corpus: Corpus, recipe: Recipe) -> list[Trajectory]:
    """A generator is taught to write a step, so a label that names only an agent is no use to it."""
    logs = corpus.trainable() if recipe.kind == "classifier" else corpus.labelled()
    return beside_successes(logs, corpus.logs) if recipe.head.signals else logs


def _relabelled(corpus: Corpus, paths: Sequence[Path], reading: ReadOptions) -> Corpus:
    """With these files' labels, and none of the data's own."""
    labels = labels_in_files(paths, corpus, reading)
    logs = [replace(log, label=labels.get(log.id), blamed=None, wrong_steps=()) for log in corpus.logs]
    if not labels:
        raise InputError(f"{paths[0]}: labels no log of {corpus.source}. Name another as training_labels.")
    return replace(corpus, logs=[log for log in logs if log.label or log.succeeded])


def _planned(
    experiment: Experiment, recipe: Recipe, from_adapter: bool
) -> tuple[Schedule, list[Trajectory], Job]:
    """The rounds, the logs that they train on, and what else tells this run from another."""
    corpus = experiment.corpus(recipe)
    logs = training_logs(corpus, recipe)
    rounds = schedule(corpus, logs, recipe.protocol, from_adapter)
    if not (paths := labels_files(recipe, experiment.recipe_name, "training_labels")):
        return rounds, logs, {}
    taught = training_logs(_relabelled(corpus, paths, experiment.reading), recipe)
    return trained_on(rounds, taught, recipe.protocol, corpus.source), taught, {"tested": data_hash(logs)}


def job_of(recipe: Recipe, logs: Sequence[Trajectory]) -> Job:
    """The base model's weights are downloaded last, when all else is known to be right."""
    from whowhen.models.adapters.generator import chat_cutter
    from whowhen.models.backbone.base_model import fingerprint, load_tokenizer
    from whowhen.training.plan import require_room

    require_room(recipe)
    (load_tokenizer if recipe.kind == "classifier" else chat_cutter)(recipe)
    sources = plugins.fingerprints(recipe.plugins())
    return training_job(recipe, fingerprint(recipe), logs) | ({"plugins": sources} if sources else {})


def carry_out(
    recipe: Recipe, rounds: Schedule, job: Job, out: Path, states: "StateCache", start: Path | None
) -> Result:
    from whowhen.evaluation.rounds import join_rounds, run_rounds

    warn_of_seen(start, rounds.tested)
    with claimed_for_training(
        out, job | {"folds": {str(seed): folds for seed, folds in rounds.splits.items()}}
    ):
        if not is_finished(out):
            run_rounds(recipe, rounds, out, states, start)
            ranks.on_first(lambda: write_result(out, join_rounds(recipe, rounds, out, start)))
            logger.info("Wrote %s", out)
        remove_unfinished(out)
    return read_result(out, rounds.tested)


def run(experiment: Experiment, out: Path | None, start_name: AdapterName | None = None) -> Result:
    recipe, start = started(experiment.recipe(), experiment.recipe_name, start_name)
    hardware.start_training(recipe)
    rounds, logs, more = _planned(experiment, recipe, bool(start))
    name = re.sub(r"\.ya?ml$", "", Path(experiment.recipe_name).name, flags=re.IGNORECASE)
    folder = out or Path("runs") / name
    require_own_or_unused(folder)
    job = job_of(recipe, logs) | more | ({"from": adapter_hash(start)} if start else {})
    return carry_out(recipe, rounds, job, folder, states_in(folder, experiment.cache), start)


def plan_run(experiment: Experiment, start_name: str | None = None) -> tuple[int, "Plan"]:
    """How many trainings there would be, and what the first would take."""
    recipe, start = started(experiment.recipe(), experiment.recipe_name, start_name)
    hardware.check_settings(recipe.hardware)
    rounds = _planned(experiment, recipe, bool(start))[0].rounds
    rounds = [own for own in rounds if own.training] or rounds
    from whowhen.training.plan import plan

    return len(rounds), plan(recipe, rounds[0].training)
