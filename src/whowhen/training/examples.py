"""The examples that a recipe trains on. `prepare` writes these, and `train` reads or makes the same."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from whowhen.data.corpus import task_count
from whowhen.data.folds import assign_folds
from whowhen.errors import InputError
from whowhen.models.budget import Cutter
from whowhen.models.chat.prompts import Messages, Question, TooLong, prompt_for
from whowhen.models.chat.templates import markup
from whowhen.models.head import Vector
from whowhen.models.step_model import evidence_scores, steps_to_read
from whowhen.recipe.settings import QUESTIONS, QuestionKind, Recipe
from whowhen.records import Excerpt, Trajectory, Window, digest, label_of
from whowhen.runtime.progress import progress
from whowhen.strategies import midpoint, segments_towards
from whowhen.training.targets import Target

logger = logging.getLogger(__name__)

Row = dict[str, Any]  # an example as a prepared folder holds it


def step_row(log: Trajectory, cutter: Cutter) -> Row:
    """Return a classifier's example: the text that its language model reads, and each step's target."""
    excerpt = Excerpt.of(log, cutter.settings.show_answer)
    return {
        "task": cutter.task_line(excerpt).text,
        "steps": [line.text for line in cutter.step_lines(excerpt)],
        "agents": [step.agent for step in log.steps],
        "labels": Target.of(log).shares.tolist(),
    }


def reason_of(log: Trajectory) -> str:
    return " ".join((label_of(log).reason or "").split())


def _questions(log: Trajectory, recipe: Recipe) -> list[tuple[Question, int]]:
    """Return a draw of the questions that the strategies would ask, each with its right option."""
    decisive, reasons = label_of(log).step, recipe.input.ask_reason
    whole = Excerpt.of(log, recipe.input.show_answer)

    def drawn(excerpts: list[Excerpt], count: int) -> list[Excerpt]:
        seed = recipe.protocol.seeds[0]
        return sorted(excerpts, key=lambda own: digest(f"{seed} {log.id} {own.start} {own.end}"))[:count]

    questions = [
        (Question("which_step", whole, reasons), decisive),
        (Question("is_error", whole.segment(0, decisive), reasons), 0),
    ]
    # One no, to balance the yes. Nobody has said whether the steps after the decisive one are sound.
    for prefix in drawn([whole.segment(0, step) for step in range(decisive)], 1):
        questions.append((Question("is_error", prefix, reasons), 1))
    for segment in drawn(segments_towards(whole, decisive), recipe.sft.halves_per_log):
        half = 0 if decisive <= midpoint(segment.start, segment.end) else 1
        questions.append((Question("which_half", segment, reasons), half))
    return questions


def _completion(log: Trajectory, question: Question, option: int, cutter: Cutter) -> str:
    reason, settings = reason_of(log), cutter.settings
    answer = question.answer(option, cutter)
    if reason and question.needs_reason(option):
        answer += f"\nReason: {cutter.opening(reason, settings.reason_tokens)}"
    if not settings.thinking_tokens:
        return answer
    # A label holds no reasoning but its reason, which before the decisive step would tell of unseen steps.
    marks, is_sound = markup(cutter), question.kind == "is_error" and option == 1
    thought = "" if is_sound else cutter.opening(reason.replace(marks.end, ""), settings.thinking_tokens)
    return f"{marks.start}\n{thought.rstrip()}{marks.closing}{answer}"


def chat_rows(
    log: Trajectory, recipe: Recipe, cutter: Cutter, kinds: Sequence[QuestionKind] = QUESTIONS
) -> list[Row]:
    """Return a generator's examples of one log."""
    rows = []
    for question, option in _questions(log, recipe):
        if question.kind not in kinds:
            continue
        try:
            prompt = prompt_for(question, cutter)
        except TooLong as error:
            raise InputError(f"{log.id}: {error}. Raise input.prompt_tokens.") from None
        rows.append(
            {
                "question": question.kind,
                "prompt": prompt.messages,
                "completion": [{"role": "assistant", "content": _completion(log, question, option, cutter)}],
                "first_step": question.excerpt.start,
                "last_step": question.excerpt.end,
                "prompt_tokens": len(prompt.ids),
                "squeezed": prompt.squeezed,
            }
        )
    return rows


def _prepared_windows(row: Row, read: Sequence[int], cutter: Cutter) -> list[Window]:
    return cutter.arranged(row["task"], lambda number: cutter.encode(row["steps"][number]), read)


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
    squeezed: bool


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
            suspicion = logits[place] if logits else np.array(evidence_scores(excerpt))
            read = steps_to_read(Excerpt.of(log), suspicion, cutter.settings)
            windows = _prepared_windows(rows[0], read, cutter) if rows else cutter.windows(excerpt, read)
            examples.append(StepExample(log, read, windows))
        return examples

    def chat_examples(
        self, recipe: Recipe, cutter: Cutter, kinds: Sequence[QuestionKind]
    ) -> list[ChatExample]:
        return [
            ChatExample(
                log, row["question"], row["prompt"], row["completion"][-1]["content"], row["squeezed"]
            )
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


def warn_of_reasons(logs: Sequence[Trajectory], cutter: Cutter) -> None:
    """Warn of reasons that are cut, and of labels that give a thinking generator no thought."""
    settings = cutter.settings
    lengths = [len(cutter.encode(cutter.inert(reason))) for log in logs if (reason := reason_of(log))]
    limits = {
        "reason": settings.reason_tokens if settings.ask_reason else 0,
        "thinking": settings.thinking_tokens,
    }
    for name, most in limits.items():
        if most and (cut := sum(length > most for length in lengths)):
            logger.warning(
                "%d of %d reasons are cut to input.%s_tokens (%d). The longest has %d tokens.",
                cut,
                len(lengths),
                name,
                most,
                max(lengths),
            )
    if settings.thinking_tokens and (without := len(logs) - len(lengths)):
        logger.warning("%d of %d labels have no reason, so they teach no thought.", without, len(logs))
