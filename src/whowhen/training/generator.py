"""A generator's two stages: supervised examples, and GRPO from a saved generator."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

from peft import PeftModel
from torch import Tensor, cat
from transformers import set_seed
from trl.trainer.sft_config import SFTConfig
from trl.trainer.sft_trainer import SFTTrainer

from whowhen.models.backbone.base_model import add_lora, fingerprint
from whowhen.models.backbone.packing import fast_cpu_attention, packed_attention
from whowhen.models.chat.questions import FAULT, diagnosis_keys
from whowhen.models.chat.replies import read_text
from whowhen.models.generator import Generator, load_chat, load_generator
from whowhen.models.manifest import Manifest, adapter_hash
from whowhen.recipe.hardware import device_and_dtype
from whowhen.training.chat_rows import label_counts, warn_of_unused
from whowhen.training.examples import ChatExample, TrainingData
from whowhen.training.grpo import reinforce
from whowhen.training.head_fit import fit_ranker
from whowhen.training.job import Training
from whowhen.training.losses import AnswerExample, answer_loss
from whowhen.training.record import manifest_for, with_history
from whowhen.training.supervised import PassTrainer, train_supervised
from whowhen.training.trainers import trained_weights

logger = logging.getLogger(__name__)

_EXTRAS: tuple[Literal["fault", "fix"], ...] = ("fault", "fix")


class AnswerTrainer(PassTrainer, SFTTrainer):
    """TRL's trainer with our loss and packing. scripts/benchmark_sft.py measures what they save."""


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

    with (
        packed_attention(model.config) if training.recipe.training.batch_tokens else fast_cpu_attention(model)
    ):
        train_supervised(
            model, answer_loss, examples, validation, training, generator.manifest, trainer, config
        )


def _new_generator(training: Training, data: TrainingData) -> Generator:
    """Return the base with new LoRA weights, or else the start, with a manifest of this training."""
    recipe, seed, start = training.recipe, training.seed, training.start
    learnt, aside = data.split(recipe.training.validation_share, seed)
    heads = {"ranker": fit_ranker(learnt.logs, recipe.head, seed)}
    manifest = manifest_for(recipe, data.logs, seed, fingerprint(recipe), heads, {})
    manifest.validation_logs = len(aside.logs)
    if start:
        generator = load_generator(start, recipe.hardware.model_dump(), recipe.input.model_dump())
        generator.manifest = with_history(manifest, generator.manifest, adapter_hash(start))
        return generator
    base, cutter = load_chat(recipe)
    set_seed(seed)
    return Generator(manifest, recipe, add_lora(base, recipe), cutter)


def _kind(example: ChatExample) -> str:
    """Return an example's question, with its answer if it has two."""
    answer = re.search(r"^Answer: (Yes|No|First|Second)$", example.completion, re.MULTILINE)
    return f"{example.question} {answer[1]}" if answer else example.question


def train_generator(training: Training, data: TrainingData) -> tuple[Manifest, PeftModel]:
    """Run the supervised stage."""
    recipe = training.recipe
    learnt, aside = data.split(recipe.training.validation_share, training.seed)
    generator = _new_generator(training, data)
    cutter, manifest = generator.cutter, generator.manifest
    manifest.recipe["grpo"]["max_steps"] = 0  # or a card could quote GRPO's results for this stage
    if recipe.training.num_train_epochs:
        warn_of_unused(learnt.logs, cutter)
        examples = learnt.chat_examples(recipe, cutter, recipe.sft.questions)
        manifest.label_counts = label_counts(learnt.logs, cutter.settings)
        if unused := len(learnt.logs) - len({example.log.id for example in examples}):
            manifest.label_counts["no_example"] = unused
            logger.warning("%d of %d labels give no example at all.", unused, len(learnt.logs))
        if FAULT in diagnosis_keys(cutter.settings):
            manifest.untaught = [
                field
                for field in (manifest.untaught if training.start else _EXTRAS)
                if not any(read_text(example.completion, field) for example in examples)
            ]
        validation = aside.chat_examples(recipe, cutter, recipe.sft.questions)
        manifest.examples = dict(sorted((Counter(map(_kind, examples)) + Counter(manifest.examples)).items()))
        fine_tune(
            generator,
            [AnswerExample.of(example, cutter) for example in examples],
            [AnswerExample.of(example, cutter) for example in validation],
            training,
        )
    return manifest, generator.model


def reinforce_generator(
    training: Training, data: TrainingData, supervised: Path | None
) -> tuple[Manifest, PeftModel]:
    """Run GRPO on this training's own `supervised` stage, or else on its start."""
    recipe = training.recipe
    learnt, aside = data.split(recipe.training.validation_share, training.seed)
    if supervised:
        generator = load_generator(supervised, recipe.hardware.model_dump())
        generator.manifest.recipe = recipe.record()
    else:
        generator = _new_generator(training, data)
    manifest, cutter = generator.manifest, generator.cutter

    def lora_weights() -> Tensor:
        return cat([weight.detach().flatten().cpu() for weight in trained_weights(generator.model)])

    before = lora_weights()
    if recipe.hardware.deepspeed:  # It starts from rounded weights, and rounding is no learning.
        before = before.to(device_and_dtype(recipe.hardware)[1]).float()
    examples = learnt.chat_examples(recipe, cutter, ["which_step"])
    rewards, validation = reinforce(
        generator, examples, aside.chat_examples(recipe, cutter, ["which_step"]), training
    )
    manifest.validation_rewards |= {len(manifest.rewards) + step: value for step, value in validation.items()}
    manifest.rewards += rewards
    manifest.grpo_weight_change = change = float((lora_weights() - before).norm() / before.norm())
    if varied := sum(step["spread"] > 0 for step in rewards):
        logger.info(
            "GRPO: rewards varied in %d of %d steps, and LoRA's weights moved by %.2g of their norm.",
            varied,
            len(rewards),
            change,
        )
    else:
        logger.warning("GRPO learnt nothing: each log's samples got equal rewards. Raise grpo.temperature.")
    return manifest, generator.model
