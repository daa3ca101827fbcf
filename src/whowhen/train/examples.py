"""The examples that a recipe trains on."""

from collections.abc import Sequence

from whowhen.data_prep.chat import ChatExample
from whowhen.data_prep.fitting import Fitter
from whowhen.data_prep.splits import assign_folds
from whowhen.errors import InputError
from whowhen.models.head import Head
from whowhen.progress import progress
from whowhen.recipe import Recipe
from whowhen.train.losses import AnswerExample, LogExample
from whowhen.trajectory import Excerpt, Trajectory, label_of


def set_aside(
    recipe: Recipe, logs: Sequence[Trajectory], seed: int
) -> tuple[list[Trajectory], list[Trajectory]]:
    """The logs to learn from, and those of other tasks for the validation curve."""
    if not (share := recipe.training.validation_share):
        return list(logs), []
    folds = assign_folds(logs, round(1 / max(share, 1 / len(logs))), seed)
    if sum(map(bool, folds.values())) < 2:
        raise InputError(
            f"training.validation_share: leaves under 2 of the {len(folds)} training tasks. Set it to 0."
        )
    return [log for log in logs if folds[log.task_id]], [log for log in logs if not folds[log.task_id]]


def log_examples(logs: Sequence[Trajectory], fitter: Fitter, head: Head) -> list[LogExample]:
    excerpts = [Excerpt.of(log, fitter.settings.show_answer) for log in logs]
    return [
        LogExample(fitter.windows(excerpt), head.structure(excerpt), label_of(log).step)
        for excerpt, log in zip(excerpts, logs, strict=True)
    ]


def answer_examples(examples: Sequence[ChatExample], fitter: Fitter) -> list[AnswerExample]:
    """The prompts' ids are the very ones that the judge feeds the model."""
    end = fitter.tokenizer.eos_token_id
    return [
        AnswerExample(example.prompt(fitter).ids, (*fitter.encode(example.answer(fitter)), end))
        for example in progress("Making examples", examples)
    ]
