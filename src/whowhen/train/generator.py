"""Train one generator: supervised examples first, then GRPO if the recipe asks for it."""

import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from torch import Tensor, cat
from transformers import set_seed

from whowhen.data_prep.chat import balanced_examples
from whowhen.data_prep.corpus import task_marks
from whowhen.errors import InputError
from whowhen.models.generator import Generator, load_chat, load_generator, with_lora
from whowhen.models.loading import fingerprint
from whowhen.models.manifest import read_manifest
from whowhen.recipe import Recipe
from whowhen.train.grpo import reinforce
from whowhen.train.head_fit import fit_ranker
from whowhen.train.provenance import manifest_for
from whowhen.train.sft import fine_tune
from whowhen.trajectory import Trajectory

logger = logging.getLogger(__name__)


def _reinforce(generator: Generator, logs: Sequence[Trajectory], recipe: Recipe, seed: int) -> None:
    def lora_weights() -> Tensor:
        return cat(
            [weight.detach().flatten() for weight in generator.model.parameters() if weight.requires_grad]
        )

    before = lora_weights()
    rewards = reinforce(generator.model, generator.fitter, logs, recipe, seed)
    generator.manifest.rewards += rewards
    generator.manifest.grpo_weight_change = change = float((lora_weights() - before).norm() / before.norm())
    if varied := sum(step["spread"] > 0 for step in rewards):
        logger.info(
            "GRPO: rewards varied in %d of %d steps, and LoRA's weights moved by %.2g of their norm.",
            *(varied, len(rewards), change),
        )
    else:
        logger.warning("GRPO learnt nothing: each log's samples got equal rewards. Raise grpo.temperature.")


def train_generator(recipe: Recipe, logs: Sequence[Trajectory], seed: int) -> Generator:
    base, fitter = load_chat(recipe)
    ranker, chosen = fit_ranker(logs, recipe.head, seed)
    manifest = manifest_for(recipe, logs, seed, fingerprint(base), ranker.speakers, chosen)
    set_seed(seed)
    generator = Generator(manifest, recipe, with_lora(base, recipe), fitter, ranker)
    if recipe.training.num_train_epochs:
        examples = balanced_examples(logs, fitter.settings, recipe.sft.halves_per_log, seed)
        kinds = (" ".join([e.question.kind, *e.question.words[e.option :][:1]]) for e in examples)
        manifest.examples = dict(sorted(Counter(kinds).items()))
        manifest.losses = fine_tune(generator.model, fitter, examples, recipe.training, seed)
    if recipe.grpo.max_steps:
        _reinforce(generator, logs, recipe, seed)
    return generator


def continue_generator(start: Path, recipe: Recipe, logs: Sequence[Trajectory], seed: int) -> Generator:
    """GRPO alone, from a trained generator. Its base, input and LoRA settings stay as they are."""
    if read_manifest(start).recipe.get("kind") != "generator":
        raise InputError(f"{start}: not a generator, so GRPO can't continue it. Leave out --from.")
    generator = load_generator(start, recipe.hardware.model_dump())
    _reinforce(generator, logs, recipe, seed)
    manifest = generator.manifest
    manifest.recipe["grpo"] = recipe.grpo.model_dump()
    manifest.task_marks = sorted({*manifest.task_marks, *(mark for log in logs for mark in task_marks(log))})
    return generator
