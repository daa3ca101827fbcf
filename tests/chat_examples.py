"""A generator's examples of one log, as its training makes them."""

from whowhen.recipe.settings import Recipe
from whowhen.training.examples import TrainingData
from whowhen.training.losses import AnswerExample


def answer_examples(log, cutter, *questions):
    recipe = Recipe(kind="generator", model="unused", input=cutter.settings, sft={"plain_share": 0})
    return [
        AnswerExample.of(own, cutter) for own in TrainingData([log]).chat_examples(recipe, cutter, questions)
    ]


def which_step(log, cutter):
    (example,) = answer_examples(log, cutter, "which_step")
    return example
