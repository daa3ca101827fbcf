"""Refuse a training that would fail, before any weights are downloaded. A dry run makes the same checks."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
from transformers import Trainer, TrainingArguments

from whowhen.errors import InputError, gist
from whowhen.models.backbone.base_model import load_config, require_chat_precision
from whowhen.models.backbone.room import require_vllm_fits, require_weights_fit
from whowhen.models.budget import FEWEST_TOKENS, Cutter
from whowhen.recipe.settings import QuestionKind, Recipe
from whowhen.records import Trajectory
from whowhen.runtime import ranks
from whowhen.runtime.progress import progress
from whowhen.training.chat_rows import chat_rows
from whowhen.training.examples import TrainingData
from whowhen.training.job import Training
from whowhen.training.plan import memory
from whowhen.training.sampling import Sampling
from whowhen.training.sizes import cutter_for, prompt_tokens, whole_prompt
from whowhen.training.trainers import configured, trainer_arguments

Part = tuple[Sequence[Trajectory], int]  # one training's logs, and its seed


def _check_model(recipe: Recipe) -> None:
    config = load_config(recipe)
    if recipe.kind == "generator":
        require_chat_precision(recipe)
    memory(recipe, 0, ranks.count())  # this checks the LoRA settings, on a model without weights
    require_weights_fit(recipe, config)
    require_vllm_fits(recipe, config)


def _check_options(recipe: Recipe) -> None:
    """Let the trainers refuse the options that the recipe passes on to them."""
    if not (recipe.training.passed_on() or recipe.sft.passed_on() or recipe.grpo.passed_on()):
        return
    if recipe.hardware.deepspeed and ranks.launched():  # where making a config would set up the ranks
        return
    from trl.trainer.sft_config import SFTConfig

    from whowhen.training.grpo import grpo_config

    here: dict[str, str | None] = {"deepspeed": None}  # the hardware on which the configs are made
    if not torch.cuda.is_available():
        here["device"] = "cpu"
    recipe = recipe.model_copy(update={"hardware": recipe.hardware.model_copy(update=here)})
    training, validated = Training(recipe, 0, Path()), bool(recipe.training.validation_share)
    arguments = trainer_arguments(training, validated)
    configs: list[TrainingArguments] = []
    if recipe.kind == "classifier":
        configs.append(configured(TrainingArguments, arguments))
    elif recipe.training.num_train_epochs:
        configs.append(configured(SFTConfig, arguments | recipe.sft.passed_on()))
    if recipe.grpo.max_steps:
        configs.append(grpo_config(training, validated))
    for config in configs:
        try:
            Trainer.get_optimizer_cls_and_kwargs(config, torch.nn.Module())  # type: ignore[arg-type,unused-ignore]
        except (ImportError, ValueError) as error:
            raise InputError(f"optim: the trainer can't make it ({gist(error)}). Name another.") from None


def _with_rows(data: TrainingData, parts: Sequence[Part], recipe: Recipe, cutter: Cutter) -> TrainingData:
    """Make each log's examples, once for all folds and stages."""
    kinds: list[QuestionKind] = list(recipe.sft.questions) if recipe.training.num_train_epochs else []
    if recipe.grpo.max_steps:
        kinds.append("which_step")
    lacking = {log.id: log for logs, _ in parts for log in logs if log.id not in data.prepared}
    made = {
        log.id: chat_rows(log, recipe, cutter, kinds) for log in progress("Cutting logs", lacking.values())
    }
    return replace(data, prepared={**data.prepared, **made})


def _check_test_logs(logs: Sequence[Trajectory], cutter: Cutter) -> None:
    """A log that doesn't fit with its steps at their shortest would get no answer."""
    shortest = Cutter(cutter.tokenizer, cutter.settings.model_copy(update={"step_tokens": FEWEST_TOKENS}))
    for log in logs:
        whole_prompt(log, shortest)


def _check_grpo(recipe: Recipe, learnt: TrainingData, aside: TrainingData, cutter: Cutter) -> None:
    from whowhen.training.grpo import expected_of, require_enough, sampled_examples

    examples, validation = (
        sampled_examples(own.chat_examples(recipe, cutter, ["which_step"]), recipe) for own in (learnt, aside)
    )
    require_enough(len(examples), recipe)
    for example in (*examples, *validation):
        expected_of(example, cutter)
    rows = (row for log in (*learnt.logs, *aside.logs) for row in learnt.prepared[log.id])
    longest = max(prompt_tokens(row, cutter) for row in rows if row["question"] == "which_step")
    context = getattr(load_config(recipe).get_text_config(), "max_position_embeddings", 2**31)
    if (needed := longest + Sampling.of(recipe, ranks.count()).completion_tokens) > context:
        raise InputError(
            f"{recipe.model}: has {context} tokens of context, and GRPO's longest sample needs {needed}. "
            "Lower grpo.max_completion_length or input.prompt_tokens."
        )


def checked_data(
    recipe: Recipe, data: TrainingData, parts: Sequence[Part], tested: Sequence[Trajectory]
) -> TrainingData:
    """Check each training of `parts`, and return the data with a generator's examples in it."""
    splits = [replace(data, logs=logs).split(recipe.training.validation_share, seed) for logs, seed in parts]
    cutter = cutter_for(recipe)
    _check_model(recipe)
    _check_options(recipe)
    if recipe.kind == "classifier":
        return data
    _check_test_logs(tested, cutter)
    data = _with_rows(data, parts, recipe, cutter)
    for split in splits:
        learnt, aside = (replace(data, logs=own.logs) for own in split)
        asked = {row["question"] for log in learnt.logs for row in data.prepared[log.id]}
        if recipe.training.num_train_epochs and not asked & set(recipe.sft.questions):
            raise InputError("sft.questions: the data has no example of these questions. Name others.")
        if recipe.grpo.max_steps:
            _check_grpo(recipe, learnt, aside, cutter)
    return data
