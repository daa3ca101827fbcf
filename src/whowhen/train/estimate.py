"""What a recipe's training would take, from the model's config and tokenizer alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from transformers import AutoModel, AutoModelForCausalLM

from whowhen import ranks
from whowhen.data_prep.chat import balanced_examples
from whowhen.data_prep.fitting import Fitter
from whowhen.data_prep.prepare import cuts
from whowhen.data_prep.prompts import ANSWER_TOKENS
from whowhen.errors import InputError
from whowhen.hardware import device_and_dtype, zero_settings
from whowhen.models.generator import chat_fitter
from whowhen.models.head import Head
from whowhen.models.loading import load_config, load_tokenizer, tuned_layers
from whowhen.recipe import Recipe
from whowhen.train.batches import Example, tokens, training_steps
from whowhen.train.examples import answer_examples, log_examples, set_aside
from whowhen.train.trainers import recomputes
from whowhen.trajectory import Trajectory

_NF4_BYTES = 0.5 + 4 / 64  # and a scale for each block
_TRAINED_BYTES = 16  # a weight, its gradient and Adam's two moments, in fp32


@dataclass(frozen=True)
class Memory:
    """Bytes on one device."""

    weights: float
    lora: float
    activations: float


def _on_gpu(recipe: Recipe) -> bool:
    """A plan may be made on a machine without the GPUs that it is for."""
    hardware = recipe.hardware
    return hardware.device == "cuda" or (hardware.device == "auto" and torch.cuda.is_available())


def memory(recipe: Recipe, pass_tokens: int, rank_count: int) -> Memory:
    hardware, config, zero = recipe.hardware, load_config(recipe), zero_settings(recipe.hardware)
    if hardware.dtype == "auto" and _on_gpu(recipe):
        size = 2
    else:
        size = device_and_dtype(hardware.model_copy(update={"device": "cpu"}))[1].itemsize
    auto_class: Any = AutoModel if recipe.kind == "classifier" else AutoModelForCausalLM
    with torch.device("meta"):
        model = auto_class.from_config(config)
    text, tuned = config.get_text_config(), len(tuned_layers(recipe, config))
    linear = {n: m for n, m in model.named_modules() if isinstance(m, nn.Linear) and ".layers." in f".{n}"}
    in_layers = sum(module.weight.numel() for module in linear.values())
    weights: float = size * sum(weight.numel() for weight in model.parameters())
    if hardware.quantization == "nf4":
        weights += in_layers * (_NF4_BYTES - size)
    if zero["stage"] == 3:
        offloaded = (zero.get("offload_param") or {}).get("device", "none") != "none"
        # Its shard, and whole copies of the embedding and of the layers in use.
        in_use = size * (2 * in_layers / text.num_hidden_layers + text.vocab_size * text.hidden_size)
        weights = in_use + (0 if offloaded else weights / rank_count)
    targets = (m for n, m in linear.items() if n.rpartition(".")[2] in recipe.lora.target_modules)
    lora = (
        recipe.lora.r * sum(m.in_features + m.out_features for m in targets) * tuned / text.num_hidden_layers
    )

    # For each token: a layer's input, what its backward pass reads, and the gradients then in flight.
    hidden, inner = text.hidden_size, getattr(text, "intermediate_size", 4 * text.hidden_size)
    entry, kept, passing = size * hidden, size * (8 * hidden + 4 * inner) + 8 * hidden, size * 2 * inner
    layers = tuned * entry + kept if recomputes(recipe, _on_gpu(recipe)) else tuned * kept
    logits = 0 if recipe.kind == "classifier" else 12 * ANSWER_TOKENS * text.vocab_size
    return Memory(weights, lora * _TRAINED_BYTES, pass_tokens * (layers + passing) + logits)


def require_room(recipe: Recipe) -> None:
    """Refuses weights that can't fit before they are downloaded."""
    device = device_and_dtype(recipe.hardware)[0]
    if device.type == "cuda":
        needed, room = memory(recipe, 0, ranks.count()).weights, torch.cuda.mem_get_info(device)[1]
        if needed > room:
            raise InputError(
                f"{recipe.model}: its weights need {needed / 1e9:.0f} GB on each GPU, which has "
                f"{room / 1e9:.0f}. Use --hardware qlora, zero3 with more ranks, or zero3-offload."
            )


def plan(recipe: Recipe, logs: Sequence[Trajectory]) -> tuple[dict[str, Any], dict[int, Memory]]:
    """The counts of one adapter's training, and its memory for some numbers of ranks."""
    seed, settings = recipe.protocol.seeds[0], recipe.training
    learnt, aside = set_aside(recipe, logs, seed)
    examples: Sequence[Example]
    if recipe.kind == "classifier":
        fitter = Fitter(load_tokenizer(recipe), recipe.input)
        examples, squeezed = log_examples(learnt, fitter, Head(0, [])), {}
    else:
        fitter = chat_fitter(recipe)
        questions = balanced_examples(learnt, fitter.settings, recipe.sft.halves_per_log, seed)
        examples = answer_examples(questions, fitter)
        squeezed = {"prompts_squeezed": sum(question.prompt(fitter).squeezed for question in questions)}
    steps = training_steps(examples, settings, seed, 1)
    passes = [tokens(planned.examples) for step in steps for planned in step]
    largest = max([*passes, *(example.tokens for example in examples)])
    counts = {
        "logs": len(learnt),
        "validation_logs": len(aside),
        "examples": len(examples),
        "tokens_in_an_epoch": tokens(examples),
        "tokens_in_the_largest_pass": largest,
        "optimiser_steps": len(steps),
        **({"grpo_steps": recipe.grpo.max_steps} if recipe.grpo.max_steps else {}),
        **cuts(learnt, fitter),
        **squeezed,
    }
    most = (
        int(math.log2(settings.gradient_accumulation_steps))
        if zero_settings(recipe.hardware)["stage"] == 3
        else 0
    )
    return counts, {2**power: memory(recipe, largest, 2**power) for power in range(most + 1)}
