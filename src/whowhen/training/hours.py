"""How long a training would take on one GPU. It counts operations, and assumes the two rates below."""

import math
from collections.abc import Sequence
from statistics import fmean

from whowhen.models.backbone.base_model import load_config
from whowhen.models.backbone.lora import tuned_layers
from whowhen.models.backbone.room import layer_widths
from whowhen.models.chat.prompts import answer_tokens
from whowhen.recipe.settings import InputSettings, Recipe
from whowhen.records import Trajectory
from whowhen.training.sampling import Sampling
from whowhen.training.sizes import Size, of_whole_logs, supervised
from whowhen.training.trainers import recomputes

FLOPS = 300e12  # a second, in bf16: under a third of an H100's peak
LAYER_SECONDS = 0.001  # for each written token, however many samples are written together
ASSUMED = (
    f"{FLOPS / 1e12:.0f} TFLOP/s, {1000 * LAYER_SECONDS:.0f} ms a layer for each written token, and answers "
    "as long as the recipe allows"
)
_READ_TWICE = ("binary_search", "hybrid")  # A walk continues its last prompt, so it reads a log once.


class Clock:
    """The seconds that a model takes for a number of tokens."""

    def __init__(self, recipe: Recipe) -> None:
        config = load_config(recipe)
        text = config.get_text_config()
        hidden, queries, keys, inner = layer_widths(text)
        self._queries = queries
        self._weights = hidden * (2 * queries + 2 * keys + 3 * inner)  # of one layer
        self._layers, self._tuned = text.num_hidden_layers, len(tuned_layers(recipe, config))
        self._repeats = int(recomputes(recipe, cuda=True))
        # A classifier keeps the output of its frozen layers.
        self._run = self._tuned if recipe.kind == "classifier" else self._layers

    def _layer(self, tokens: int, backward: bool = False) -> float:
        """Return the seconds of one pass through one layer.

        The backward pass doubles only the attention, because a frozen matrix needs no gradient of its own.
        """
        attention = 2 * tokens**2 * self._queries  # two products, each over half of the pairs of tokens
        return float(2 * tokens * self._weights + attention * (2 if backward else 1)) / FLOPS

    def reading(self, tokens: int) -> float:
        return float(self._layers * self._layer(tokens))

    def validating(self, tokens: int) -> float:
        return float(self._run * self._layer(tokens))

    def learning(self, tokens: int) -> float:
        again = self._repeats * self._layer(tokens)
        return self.validating(tokens) + self._tuned * (again + self._layer(tokens, backward=True))

    def writing(self, tokens: int) -> float:
        return float(tokens * self._layers * LAYER_SECONDS)


def _validations(steps: int, recipe: Recipe) -> int:
    return 1 + math.ceil(steps / recipe.monitor.eval_steps)


def _grpo_seconds(clock: Clock, recipe: Recipe, learnt: Sequence[Size], aside: Sequence[Size]) -> float:
    """TRL reads each sample's prompt to sample it, and again to learn from it."""
    sampling, steps = Sampling.of(recipe, 1, len(learnt)), recipe.grpo.max_steps
    written = sampling.completion_tokens
    readings = 2 if recipe.grpo.passed_on().get("beta") else 1  # the reference model reads it too
    sample = fmean(readings * clock.reading(own.read) + clock.learning(own.read + written) for own in learnt)
    step = sampling.rounds * (sampling.samples * sample + clock.writing(written))
    validation = sum((readings + 1) * clock.reading(own.read) + clock.writing(written) for own in aside)
    return steps * step + _validations(steps, recipe) * validation


def _written_tokens(strategy: str, log: Trajectory, settings: InputSettings) -> int:
    """A search thinks before each of its answers, and gives a reason only after the last."""
    answers = {"step_by_step": len(log.steps), "binary_search": math.ceil(math.log2(len(log.steps)))}
    if strategy not in answers:
        return answer_tokens(settings)
    return answers[strategy] * settings.thinking_tokens + settings.reason_tokens


def _test_seconds(clock: Clock, recipe: Recipe, tested: Sequence[Size], started: bool) -> float:
    reading = sum(clock.reading(own.read) for own in tested)
    seconds = 0.0
    for strategy in recipe.protocol.strategies:
        seconds += reading * (2 if strategy in _READ_TWICE else 1)
        if recipe.kind == "generator":
            seconds += clock.writing(sum(_written_tokens(strategy, own.log, recipe.input) for own in tested))
    # Tested are the result, the base without LoRA, and any stage between them.
    has_two_stages = recipe.grpo.max_steps and recipe.training.num_train_epochs
    return seconds * (3 if started or has_two_stages else 2)


def hours(
    recipe: Recipe,
    learnt: Sequence[Size],
    aside: Sequence[Size],
    steps: int,
    tested: Sequence[Size],
    started: bool,
) -> dict[str, float]:
    """Return each stage's hours, with its validation. `steps` are those of the supervised stage."""
    clock, seconds = Clock(recipe), {}
    if recipe.kind == "classifier":
        seconds["Reading"] = sum(clock.reading(own.tokens) for own in (*learnt, *aside))
    if steps:
        epoch = sum(clock.learning(own.tokens) for own in supervised(learnt, recipe))
        validation = sum(clock.validating(own.tokens) for own in supervised(aside, recipe))
        stage = "LoRA" if recipe.kind == "classifier" else "SFT"
        seconds[stage] = recipe.training.num_train_epochs * epoch + _validations(steps, recipe) * validation
    if recipe.grpo.max_steps and learnt:
        seconds["GRPO"] = _grpo_seconds(clock, recipe, of_whole_logs(learnt), of_whole_logs(aside))
    if tested:
        seconds["Testing"] = _test_seconds(clock, recipe, tested, started)
    return {stage: own / 3600 for stage, own in seconds.items()}
