"""The examples that a recipe trains on. `prepare` writes these, and `train` reads or makes the same."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from whowhen.data.corpus import task_count
from whowhen.data.folds import assign_folds
from whowhen.errors import InputError
from whowhen.models.budget import Cutter
from whowhen.models.chat.prompts import Messages
from whowhen.models.head import Vector
from whowhen.models.step_model import evidence_scores, steps_to_read
from whowhen.recipe.settings import InputSettings, QuestionKind, Recipe
from whowhen.records import Excerpt, Trajectory, Window
from whowhen.runtime.progress import progress
from whowhen.training.chat_rows import Row, chat_rows
from whowhen.training.targets import Target


def step_row(log: Trajectory, cutter: Cutter) -> Row:
    """Return a classifier's example: the text that its language model reads, and each step's target."""
    excerpt = Excerpt.of(log, cutter.settings.show_answer)
    return {
        "task": cutter.task_line(excerpt).text,
        "steps": [line.text for line in cutter.step_lines(excerpt)],
        "agents": [step.agent for step in log.steps],
        "labels": Target.of(log).shares.tolist(),
    }


def _prepared_windows(row: Row, read: Sequence[int], cutter: Cutter) -> list[Window]:
    return cutter.arranged(row["task"], lambda number: cutter.encode(row["steps"][number]), read)


def _suspicion(excerpt: Excerpt, settings: InputSettings) -> Vector:
    """Return `evidence`'s scores, which take time, only if they decide which steps are read."""
    decide = settings.likeliest_steps and len(excerpt.steps) > settings.likeliest_steps
    return np.array(evidence_scores(excerpt) if decide else [])


@dataclass(frozen=True)
class StepExample:
    log: Trajectory
    read: list[int]  # the numbers of the steps in the windows
    windows: list[Window]

    targets = 1

    @property
    def tokens(self) -> int:
        return sum(len(window.ids) for window in self.windows)


@dataclass(frozen=True)
class ChatExample:
    log: Trajectory
    question: QuestionKind
    prompt: Messages
    completion: str


@dataclass(frozen=True)
class TrainingData:
    """All that one training learns from."""

    logs: Sequence[Trajectory]  # the labelled ones
    successes: Sequence[Trajectory] = ()
    # By log id, the rows of a prepared folder. Any other log's are made when they are needed.
    prepared: Mapping[str, list[Row]] = field(default_factory=dict)

    def step_examples(self, cutter: Cutter, logits: Sequence[Vector] = ()) -> list[StepExample]:
        """`logits` are each log's without a language model. To only count tokens, leave them out."""
        examples = []
        for place, log in enumerate(progress("Making examples", self.logs)):
            rows = self.prepared.get(log.id)
            excerpt = Excerpt.of(log, cutter.settings.show_answer)
            suspicion = logits[place] if logits else _suspicion(excerpt, cutter.settings)
            read = steps_to_read(Excerpt.of(log), suspicion, cutter.settings)
            windows = _prepared_windows(rows[0], read, cutter) if rows else cutter.windows(excerpt, read)
            examples.append(StepExample(log, read, windows))
        return examples

    def chat_examples(
        self, recipe: Recipe, cutter: Cutter, kinds: Sequence[QuestionKind]
    ) -> list[ChatExample]:
        return [
            ChatExample(log, row["question"], row["prompt"], row["completion"][-1]["content"])
            for log in progress("Making examples", self.logs)
            for row in self.prepared.get(log.id) or chat_rows(log, recipe, cutter, kinds)
            if row["question"] in kinds
        ]

    def split(self, share: float, seed: int) -> tuple["TrainingData", "TrainingData"]:
        """Return the part to learn from, and this share of the tasks, for the validation curve."""
        if not share:
            return self, replace(self, logs=[])
        folds = assign_folds(self.logs, round(1 / max(share, 1 / len(self.logs))), seed)
        learnt = [log for log in self.logs if folds[log.task_id] != 0]
        if task_count([log for log in learnt if log.label]) < 2:
            raise InputError(
                "training.validation_share: leaves under 2 tasks with a labelled step to train on. "
                "Set it to 0."
            )
        aside = [log for log in self.logs if folds[log.task_id] == 0]
        return replace(self, logs=learnt), replace(self, logs=aside)


def cuts(logs: Sequence[Trajectory], cutter: Cutter) -> dict[str, int]:
    """Count how much of the logs' text the examples leave out."""
    excerpts = [Excerpt.of(log, cutter.settings.show_answer) for log in logs]
    lines = [line for excerpt in excerpts for line in cutter.step_lines(excerpt)]
    return {
        "steps": len(lines),
        "steps_cut": sum(line.characters_cut > 0 for line in lines),
        "tasks_cut": sum(cutter.task_line(excerpt).characters_cut > 0 for excerpt in excerpts),
        "characters": sum(len(step.content) for log in logs for step in log.steps),
        "characters_cut": sum(line.characters_cut for line in lines),
    }
