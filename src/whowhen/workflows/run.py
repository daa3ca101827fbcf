"""Measure a recipe: train and test it under its protocol."""

import json
import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from whowhen import plugins
from whowhen.data.corpus import Corpus, data_hash, details_hash, natural
from whowhen.data.exclusion import without_tasks_of
from whowhen.data.second_labels import labels_in_files
from whowhen.data.sources import Data, read_corpus
from whowhen.errors import InputError
from whowhen.evaluation.protocols import Schedule, held_apart, schedule, trained_on, with_examples
from whowhen.logs.read_options import ReadOptions
from whowhen.models.manifest import adapter_hash
from whowhen.recipe import hardware
from whowhen.recipe.settings import Recipe
from whowhen.recipe.yaml_files import labels_files, load_recipe
from whowhen.records import Trajectory, digest
from whowhen.runtime import ranks
from whowhen.runtime.files import make_folder
from whowhen.runtime.jobs import UNFINISHED, Job, claimed, remove_unfinished, require_claimable
from whowhen.training.examples import TrainingData
from whowhen.training.job import Training
from whowhen.training.prepared import read_prepared
from whowhen.workflows.results import Result, is_finished, read_result, write_result
from whowhen.workflows.starts import AdapterName, started, warn_of_seen

if TYPE_CHECKING:
    from whowhen.training.checks import Part
    from whowhen.training.plan import Plan

logger = logging.getLogger(__name__)

BASE_KEY = "base_model"  # the one key of a job that needs the weights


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
        """Read the data, without the tasks of the recipe's test data and of `exclude`."""
        if (source := recipe.data if self.data is None else self.data) is None:
            raise InputError(f"{self.recipe_name}, key data: missing. Pass --data.")
        labels = labels_files(recipe, self.recipe_name)
        corpus = read_corpus(source, replace(self.reading, more_labels=labels))
        if recipe.test_data:
            corpus = without_tasks_of(corpus, recipe.test_data, "set test_data=null to train on them")
        return without_tasks_of(corpus, self.exclude) if self.exclude else corpus


def require_base(recipe: Recipe, needed_by: str) -> None:
    if not recipe.has_base:
        raise InputError(
            f"{needed_by} counts a language model's tokens, and model=none has none. Train it directly."
        )


@dataclass(frozen=True)
class Material:
    """What a corpus gives a recipe to learn from."""

    corpus: Corpus
    logs: list[Trajectory]  # with the corpus's own labels, which tests are scored against
    data: TrainingData  # as a prepared folder's examples have them
    edits: list[str]

    @classmethod
    def of(cls, corpus: Corpus, recipe: Recipe) -> "Material":
        logs = corpus.trainable()
        successes = [log for log in corpus.logs if log.succeeded] if recipe.kind == "classifier" else []
        prepared = read_prepared(corpus, recipe)
        return cls(corpus, logs, prepared.training_data(logs, successes), prepared.edits)

    def job(self, recipe: Recipe, start: Path | None) -> Job:
        """Return what tells this training from any other, so that only the same command resumes it."""
        return {
            "recipe": recipe.deciding(),
            "data": data_hash(self.data.logs),
            "details": details_hash(self.data.logs),
            "successes": data_hash(self.data.successes),
            "examples": self.edits,
            "plugins": plugins.fingerprints(recipe.plugins()),
            "from": adapter_hash(start) if start else None,
        }

    def checked(self, recipe: Recipe, parts: Sequence["Part"], tested: Sequence[Trajectory]) -> "Material":
        """Refuse any of these trainings that would fail. The result holds a generator's examples."""
        if not recipe.has_base:
            return self
        from whowhen.training.checks import checked_data

        return replace(self, data=checked_data(recipe, self.data, parts, tested))


def with_base(job: Job, recipe: Recipe) -> Job:
    """Add the base's fingerprint. That downloads its weights, so every check comes first."""
    if not recipe.has_base:
        return job | {BASE_KEY: recipe.model}
    from whowhen.models.backbone.base_model import fingerprint

    return job | {BASE_KEY: fingerprint(recipe)}


def parts_of(rounds: Schedule) -> list["Part"]:
    return [(own.training, own.training_seed) for own in rounds.rounds if own.training]


def _job_of(rounds: Schedule) -> Job:
    folds = {own.name: digest(json.dumps([log.id for log in own.tested])) for own in rounds.rounds}
    return {"folds": folds, "tested": data_hash(rounds.tested)}


def _relabelled(corpus: Corpus, paths: Sequence[Path], reading: ReadOptions) -> Corpus:
    """Return the corpus with these files' labels, and none of its own."""
    labels = labels_in_files(paths, corpus, reading)
    logs = [replace(log, label=labels.get(log.id), blamed=None, wrong_steps=()) for log in corpus.logs]
    if not labels:
        raise InputError(f"{paths[0]}: labels no log of {corpus.source}. Name another as training_labels.")
    return replace(corpus, logs=[log for log in logs if log.label or log.succeeded])


def _planned(experiment: Experiment, recipe: Recipe, from_adapter: bool) -> tuple[Schedule, Material]:
    """Return the rounds, and what they learn from."""
    corpus = experiment.corpus(recipe)
    material = Material.of(corpus, recipe)
    if recipe.test_data:
        tested = natural(read_corpus(recipe.test_data).labelled())
        rounds = held_apart(material.logs, tested, recipe.protocol.seeds)
    else:
        rounds = schedule(corpus, material.logs, recipe.protocol, from_adapter)
    if paths := labels_files(recipe, experiment.recipe_name, "training_labels"):
        material = Material.of(_relabelled(corpus, paths, experiment.reading), recipe)
        rounds = trained_on(rounds, material.logs, recipe.protocol, corpus.source)
    return with_examples(rounds, material.data.logs, corpus.source), material


def states_in(out: Path, cache: Path | None) -> Path:
    """Return the folder for hidden states: by default inside `out`, so that a rerun needn't read again."""
    if cache:
        make_folder(cache)
    return cache or out / UNFINISHED / "states"


def carry_out(rounds: Schedule, training: Training, data: TrainingData, job: Job) -> Result:
    from whowhen.evaluation.rounds import join_rounds, run_rounds

    out = training.folder
    warn_of_seen(training.start, rounds.tested)
    with claimed(out, job | _job_of(rounds)):
        if not is_finished(out):
            run_rounds(rounds, training, data)
            ranks.on_first(
                lambda: write_result(out, join_rounds(training.recipe, rounds, out, training.start))
            )
            logger.info("Wrote %s", out)
        remove_unfinished(out)
    return read_result(out, rounds.tested)


def _folder(experiment: Experiment, out: Path | None) -> Path:
    name = re.sub(r"\.ya?ml$", "", Path(experiment.recipe_name).name, flags=re.IGNORECASE)
    return out or Path("runs") / name


def _checked(
    experiment: Experiment, recipe: Recipe, start: Path | None, folder: Path
) -> tuple[Schedule, Material, Job]:
    """Do all that comes before the weights, for a run and its dry run alike."""
    rounds, material = _planned(experiment, recipe, bool(start))
    job = material.job(recipe, start)
    require_claimable(folder, job | _job_of(rounds), [BASE_KEY])
    return rounds, material.checked(recipe, parts_of(rounds), rounds.tested), job


def run(experiment: Experiment, out: Path | None, start_name: AdapterName | None = None) -> Result:
    recipe, start = started(experiment.recipe(), experiment.recipe_name, start_name)
    hardware.start_training(recipe)
    folder = _folder(experiment, out)
    rounds, material, job = _checked(experiment, recipe, start, folder)
    job = with_base(job, recipe)
    training = Training(recipe, recipe.protocol.seeds[0], folder, start, states_in(folder, experiment.cache))
    result = carry_out(rounds, training, material.data, job)
    if not recipe.test_data:
        return result

    from whowhen.evaluation.rounds import FOLDS

    return replace(result, adapter=folder / FOLDS / rounds.rounds[0].name / "adapter")


def plan_run(experiment: Experiment, out: Path | None, start_name: str | None = None) -> tuple[int, "Plan"]:
    """Return how many trainings there would be, and what the first would take."""
    recipe, start = started(experiment.recipe(), experiment.recipe_name, start_name)
    require_base(recipe, "--dry-run")
    hardware.check_training(recipe)
    planned, material, _ = _checked(experiment, recipe, start, _folder(experiment, out))
    warn_of_seen(start, planned.tested)
    rounds = [own for own in planned.rounds if own.training] or planned.rounds

    from whowhen.training.plan import plan

    data = replace(material.data, logs=rounds[0].training)
    return len(rounds), plan(recipe, data, rounds[0].tested, bool(start))
