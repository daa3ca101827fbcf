"""The examples that a recipe trains on."""

from collections.abc import Sequence

from whowhen.data.corpus import task_count
from whowhen.data.folds import assign_folds
from whowhen.errors import InputError
from whowhen.models.budget import Cutter
from whowhen.models.classifier.head import Head
from whowhen.recipe.settings import Recipe
from whowhen.records import Excerpt, Trajectory
from whowhen.runtime.progress import progress
from whowhen.training.losses import AnswerExample, LogExample
from whowhen.training.questions import ChatExample, reason_of
from whowhen.training.targets import Target


def set_aside(
    recipe: Recipe, logs: Sequence[Trajectory], seed: int
) -> tuple[list[Trajectory], list[Trajectory]]:
    """The logs to learn from, and those of other tasks for the validation curve."""
    if not (share := recipe.training.validation_share):
        return list(logs), []
    folds = assign_folds(logs, round(1 / max(share, 1 / len(logs))), seed)
    if task_count([log for log in logs if folds[log.task_id]]) < 2:
        raise InputError(
            f"training.validation_share: leaves under 2 of the {task_count(logs)} tasks. Set it to 0."
        )
    return [log for log in logs if folds[log.task_id]], [log for log in logs if not folds[log.task_id]]


def log_examples(logs: Sequence[Trajectory], cutter: Cutter, head: Head) -> list[LogExample]:
    excerpts = [Excerpt.of(log, cutter.settings.show_answer) for log in logs]
    return [
        LogExample(cutter.windows(excerpt), head, head.structure(excerpt), Target.of(log), log.weight)
        for excerpt, log in zip(excerpts, logs, strict=True)
    ]


def answer_examples(examples: Sequence[ChatExample], cutter: Cutter) -> list[AnswerExample]:
    """The prompts' ids are the very ones that the judge feeds the model."""

    def encoded(example: ChatExample) -> AnswerExample:
        prompt, thought = example.prompt(cutter).ids, cutter.encode(example.thought(cutter))
        answer = (*cutter.encode(example.answer(cutter)), cutter.tokenizer.eos_token_id)
        if not reason_of(example.log):  # or it would teach the model to skip its thinking
            return AnswerExample(prompt + thought, answer, example.log.weight)
        return AnswerExample(prompt, thought + answer, example.log.weight)

    return [encoded(example) for example in progress("Making examples", examples)]
