"""A generator's two stages: supervised examples, and GRPO from a saved generator."""

import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from torch import Tensor, cat
from transformers import set_seed

from whowhen.data_prep.chat import balanced_examples
from whowhen.data_prep.corpus import task_marks
from whowhen.hardware import device_and_dtype
from whowhen.models.generator import Generator, load_chat, load_generator
from whowhen.models.loading import add_lora, fingerprint
from whowhen.train.examples import answer_examples, set_aside
from whowhen.train.grpo import reinforce
from whowhen.train.head_fit import fit_ranker
from whowhen.train.provenance import manifest_for
from whowhen.train.sft import fine_tune
from whowhen.train.trainers import Training, trained_weights
from whowhen.trajectory import Trajectory

logger = logging.getLogger(__name__)


def train_generator(training: Training, logs: Sequence[Trajectory]) -> Generator:
    recipe, seed = training.recipe, training.seed
    learnt, aside = set_aside(recipe, logs, seed)
    base, fitter = load_chat(recipe)
    ranker, chosen = fit_ranker(learnt, recipe.head, seed)
    manifest = manifest_for(recipe, logs, seed, fingerprint(recipe), ranker.speakers, chosen)
    manifest.validation_logs = len(aside)
    set_seed(seed)
    generator = Generator(manifest, recipe, add_lora(base, recipe), fitter, ranker)
    if recipe.training.num_train_epochs:
        examples, validation = (
            balanced_examples(own, fitter.settings, recipe.sft.halves_per_log, seed)
            for own in (learnt, aside)
        )
        kinds = (" ".join([e.question.kind, *e.question.words[e.option :][:1]]) for e in examples)
        manifest.examples = dict(sorted(Counter(kinds).items()))
        fine_tune(generator, answer_examples(examples, fitter), answer_examples(validation, fitter), training)
    return generator


def continue_generator(start: Path, training: Training, logs: Sequence[Trajectory]) -> Generator:
    """GRPO. The generator's base, input and LoRA settings stay as they are."""
    recipe = training.recipe
    learnt, aside = set_aside(recipe, logs, training.seed)
    generator = load_generator(start, recipe.hardware.model_dump())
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
    manifest.recipe["grpo"] = recipe.grpo.model_dump()
    manifest.base_quantization = recipe.hardware.quantization
    manifest.task_marks = sorted({*manifest.task_marks, *(mark for log in logs for mark in task_marks(log))})
    if varied := sum(step["spread"] > 0 for step in rewards):
        logger.info(
            "GRPO: rewards varied in %d of %d steps, and LoRA's weights moved by %.2g of their norm.",
            *(varied, len(rewards), change),
        )
    else:
        logger.warning("GRPO learnt nothing: each log's samples got equal rewards. Raise grpo.temperature.")
    return generator
