"""A generator's two stages: supervised examples, and GRPO from a saved generator."""

import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from torch import Tensor, cat
from transformers import set_seed
from trl.trainer.sft_config import SFTConfig
from trl.trainer.sft_trainer import SFTTrainer

from whowhen.models.adapters.generator import Generator, load_chat, load_generator
from whowhen.models.adapters.manifest import adapter_hash
from whowhen.models.backbone.base_model import add_lora, fingerprint
from whowhen.models.backbone.packing import packed_attention
from whowhen.recipe.hardware import device_and_dtype
from whowhen.records import Trajectory
from whowhen.runtime.jobs import UNFINISHED
from whowhen.training.examples import answer_examples, set_aside
from whowhen.training.grpo import grpo_config, reinforce
from whowhen.training.head_fit import fit_ranker
from whowhen.training.losses import AnswerExample, answer_loss
from whowhen.training.questions import balanced_examples, warn_of_reasons
from whowhen.training.record import manifest_for, with_history
from whowhen.training.supervised import PassTrainer, train_supervised
from whowhen.training.trainers import Training, trained_weights


class AnswerTrainer(PassTrainer, SFTTrainer):
    pass


def fine_tune(
    generator: Generator,
    examples: Sequence[AnswerExample],
    validation: Sequence[AnswerExample],
    training: Training,
) -> None:
    model = generator.model
    trainer = partial(AnswerTrainer, processing_class=generator.cutter.tokenizer)

    def config(**arguments: Any) -> SFTConfig:
        # The rows already fit. Left to itself, TRL would cut them and drop those that lose their answer.
        arguments |= {"max_length": None, "dataset_kwargs": {"skip_prepare_dataset": True}}
        return SFTConfig(**arguments | training.recipe.sft.passed_on())

    with packed_attention(model.config) if training.recipe.training.batch_tokens else nullcontext():
        train_supervised(
            model, answer_loss, examples, validation, training, generator.manifest, trainer, config
        )


logger = logging.getLogger(__name__)


def _taken_over(start: Path, training: Training, logs: Sequence[Trajectory]) -> Generator:
    """The earlier logs are not at hand, so the baselines are those of this training's."""
    recipe, seed = training.recipe, training.seed
    learnt, aside = set_aside(recipe, logs, seed)
    generator = load_generator(start, recipe.hardware.model_dump(), recipe.input.model_dump())
    generator.ranker, chosen = fit_ranker(learnt, recipe.head, seed)
    first = generator.manifest
    own = manifest_for(recipe, logs, seed, first.base_fingerprint, generator.ranker.speakers, chosen)
    own.validation_logs = len(aside)
    generator.manifest = with_history(own, first, adapter_hash(start))
    return generator


def _untrained(training: Training, logs: Sequence[Trajectory]) -> Generator:
    recipe, seed = training.recipe, training.seed
    learnt, aside = set_aside(recipe, logs, seed)
    base, cutter = load_chat(recipe)
    ranker, chosen = fit_ranker(learnt, recipe.head, seed)
    manifest = manifest_for(recipe, logs, seed, fingerprint(recipe), ranker.speakers, chosen)
    manifest.validation_logs = len(aside)
    set_seed(seed)
    return Generator(manifest, recipe, add_lora(base, recipe), cutter, ranker)


def train_generator(training: Training, logs: Sequence[Trajectory], start: Path | None = None) -> Generator:
    recipe, seed = training.recipe, training.seed
    learnt, aside = set_aside(recipe, logs, seed)
    if recipe.grpo.max_steps and recipe.grpo.passed_on() and not recipe.hardware.deepspeed:
        grpo_config(training, bool(aside))  # what TRL refuses should not cost the supervised stage first
    generator = _taken_over(start, training, logs) if start else _untrained(training, logs)
    cutter, manifest = generator.cutter, generator.manifest
    if recipe.training.num_train_epochs:
        warn_of_reasons(learnt, cutter)
        examples, validation = (
            balanced_examples(own, cutter.settings, recipe.sft, seed) for own in (learnt, aside)
        )
        kinds = (" ".join([e.question.kind, *e.question.words[e.option :][:1]]) for e in examples)
        manifest.examples = dict(sorted((Counter(kinds) + Counter(manifest.examples)).items()))
        fine_tune(generator, answer_examples(examples, cutter), answer_examples(validation, cutter), training)
    return generator


def continue_generator(start: Path, training: Training, logs: Sequence[Trajectory]) -> Generator:
    """GRPO. The generator's base, input and LoRA settings stay as they are."""
    recipe, seed = training.recipe, training.seed
    learnt, aside = set_aside(recipe, logs, seed)
    if start.is_relative_to(training.folder / UNFINISHED):  # this training's supervised stage
        generator = load_generator(start, recipe.hardware.model_dump())
    else:
        generator = _taken_over(start, training, logs)
    manifest = generator.manifest

    def lora_weights() -> Tensor:
        return cat([weight.detach().flatten().cpu() for weight in trained_weights(generator.model)])

    before = lora_weights()
    if recipe.hardware.deepspeed:  # It starts from rounded weights, and rounding is no learning.
        before = before.to(device_and_dtype(recipe.hardware)[1]).float()
    rewards, validation = reinforce(generator, learnt, aside, training)
    manifest.validation_rewards |= {len(manifest.rewards) + step: value for step, value in validation.items()}
    manifest.rewards += rewards
    manifest.grpo_weight_change = change = float((lora_weights() - before).norm() / before.norm())
    if varied := sum(step["spread"] > 0 for step in rewards):
        logger.info(
            "GRPO: rewards varied in %d of %d steps, and LoRA's weights moved by %.2g of their norm.",
            *(varied, len(rewards), change),
        )
    else:
        logger.warning("GRPO learnt nothing: each log's samples got equal rewards. Raise grpo.temperature.")
    return generator
