"""What a recipe's training would take, from the model's config and tokenizer alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from whowhen.models.backbone.base_model import load_config
from whowhen.models.backbone.lora import tuned_layers, with_lora
from whowhen.models.backbone.room import layer_widths, weight_bytes, without_weights
from whowhen.models.chat.prompts import answer_tokens
from whowhen.recipe.hardware import device_and_dtype, shards_weights
from whowhen.recipe.settings import Recipe
from whowhen.records import Trajectory
from whowhen.training.batches import tokens, training_steps
from whowhen.training.chat_rows import warn_of_unused
from whowhen.training.examples import TrainingData
from whowhen.training.hours import hours
from whowhen.training.sampling import Sampling
from whowhen.training.sizes import (
    Size,
    cutter_for,
    example_sizes,
    of_whole_logs,
    share_cut,
    supervised,
    tested_sizes,
)
from whowhen.training.trainers import recomputes, trained_weights

_TRAINED_BYTES = 16  # a weight, its gradient and Adam's two moments, in fp32


@dataclass(frozen=True)
class Memory:
    """Bytes on one device."""

    weights: float
    lora: float
    activations: float


@dataclass(frozen=True)
class Plan:
    """One adapter's training."""

    counts: dict[str, int]
    shares: dict[str, float]
    memory: dict[int, Memory]  # for some numbers of ranks
    hours: dict[str, float]  # of each stage, if the training is for a GPU


def _on_gpu(recipe: Recipe) -> bool:
    """A plan may be made on a machine without the GPUs that it is for."""
    hardware = recipe.hardware
    return hardware.device == "cuda" or (hardware.device == "auto" and torch.cuda.is_available())


def _value_bytes(recipe: Recipe) -> int:
    hardware = recipe.hardware
    if _on_gpu(recipe) and not torch.cuda.is_available():
        return 4 if hardware.dtype == "float32" else 2  # a GPU that is not at hand is taken to have bf16
    return device_and_dtype(hardware)[1].itemsize


def _sampling_bytes(text: Any, size: int, sampling: Sampling, prompt_tokens: int) -> float:
    """Each sample's key-value cache, and the pass over the last chunk of its prompt."""
    hidden, queries, keys, inner = layer_widths(text)
    chunk = min(prompt_tokens, sampling.chunk_tokens or prompt_tokens)
    # Two projections' outputs, and two temporaries of LoRA's in fp32.
    feed_forward = chunk * ((2 * size + 8) * inner + 4 * size * hidden)
    # A chunk needs a mask, and with one the keys and values are repeated for each head.
    attention = 0
    if chunk < prompt_tokens:
        attention = prompt_tokens * size * (2 * queries + chunk)
    cache = 2 * size * keys * text.num_hidden_layers * (prompt_tokens + sampling.completion_tokens)
    return float(sampling.samples * (cache + max(feed_forward, attention)))


def memory(recipe: Recipe, pass_tokens: int, rank_count: int, prompt_tokens: int = 0) -> Memory:
    """The larger of a supervised pass of `pass_tokens`, and of GRPO on a prompt of `prompt_tokens`."""
    config, size = load_config(recipe), _value_bytes(recipe)
    model = without_weights(recipe, config)
    text, tuned = config.get_text_config(), len(tuned_layers(recipe, config))
    weights = weight_bytes(model, recipe.hardware, size, rank_count)
    with torch.device("meta"):
        lora = sum(weight.numel() for weight in trained_weights(with_lora(model, recipe)))

    # Bytes for each token in one layer.
    hidden, _, _, inner = layer_widths(text)
    entry = size * hidden  # the layer's input
    kept = size * (8 * hidden + 4 * inner) + 8 * hidden  # what its backward pass reads
    passing = size * 2 * inner  # the gradients in flight during that pass
    whole = 1 if recomputes(recipe, _on_gpu(recipe)) else tuned  # layers whose activations are all held
    layers = whole * kept + (tuned * entry if whole < tuned else 0)
    logits = 0 if recipe.kind == "classifier" else 12 * answer_tokens(recipe.input) * text.vocab_size
    activations: list[float] = [pass_tokens * (layers + passing) + logits]
    if prompt_tokens:
        sampling = Sampling.of(recipe, rank_count)
        length = prompt_tokens + sampling.completion_tokens
        # TRL multiplies by LoRA in fp32, and masks the padding after a short sample.
        widened = whole * 4 * (6 * hidden + inner) if size < 4 else 0
        activations.append(length * (layers + passing + widened + (1 + size) * length) + logits)
        if not sampling.by_vllm:  # which takes the share that its own option gives it
            activations.append(_sampling_bytes(text, size, sampling, prompt_tokens))
    return Memory(weights, lora * _TRAINED_BYTES, max(activations))


def _cache_gigabytes(recipe: Recipe, sizes: Sequence[Size]) -> int:
    """A classifier keeps each token's state below LoRA's layers."""
    hidden: int = load_config(recipe).get_text_config().hidden_size
    return math.ceil(tokens(sizes) * hidden * _value_bytes(recipe) / 1e9)


def plan(
    recipe: Recipe, data: TrainingData, tested: Sequence[Trajectory] = (), started: bool = False
) -> Plan:
    """`started` means that training starts from an adapter, which is tested too."""
    seed, settings, cutter = recipe.protocol.seeds[0], recipe.training, cutter_for(recipe)
    parts = data.split(settings.validation_share, seed)
    if recipe.kind == "generator" and settings.num_train_epochs:
        warn_of_unused(parts[0].logs, cutter)
    learnt, aside = (example_sizes(part, recipe, cutter) for part in parts)
    tests, whole = tested_sizes(tested, recipe, cutter), of_whole_logs(learnt)
    examples = supervised(learnt, recipe) if settings.num_train_epochs else whole
    steps = training_steps(examples, settings, seed, 1)
    passes = [tokens(planned.examples) for step in steps for planned in step]
    largest = max([*passes, *(size.tokens for size in (*examples, *aside))], default=0)
    counts = {
        "logs": len(parts[0].logs),
        "validation_logs": len(parts[1].logs),
        "labels_without_an_example": len(parts[0].logs) - len({size.log.id for size in learnt}),
        "examples": len(examples),
        "tokens_in_an_epoch": tokens(examples),
        "tokens_in_the_largest_pass": largest,
        "optimiser_steps": len(steps),
    }
    if recipe.grpo.max_steps:
        counts["grpo_steps"] = recipe.grpo.max_steps
    if recipe.kind == "classifier":
        counts["GB_of_states_on_disk"] = _cache_gigabytes(recipe, [*learnt, *aside, *tests])
    shares = {}
    if whole:
        counts["logs_cut"] = sum(size.characters_cut > 0 for size in whole)
        shares["text_cut"] = share_cut(whole, recipe)
    if tests:
        counts |= {"test_logs": len(tests), "test_logs_cut": sum(size.characters_cut > 0 for size in tests)}
        shares["test_text_cut"] = share_cut(tests, recipe)

    sampled = 0  # the tokens of GRPO's longest prompt
    if whole and recipe.grpo.max_steps:
        sampled = max(size.read for size in of_whole_logs([*learnt, *aside]))
    most = int(math.log2(settings.gradient_accumulation_steps)) if shards_weights(recipe.hardware) else 0
    memories = {2**power: memory(recipe, largest, 2**power, sampled) for power in range(most + 1)}
    stages = hours(recipe, learnt, aside, len(steps), tests, started) if _on_gpu(recipe) else {}
    return Plan(counts, shares, memories, stages)
