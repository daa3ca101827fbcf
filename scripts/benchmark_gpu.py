"""Training speed and memory at the shape of Qwen2.5-7B, with random weights and logs: it downloads nothing.

`passes` sets our passes beside those of a stock transformers and PEFT loop. `recipes` trains the classifier,
SFT, GRPO and QLoRA as `whowhen train` does, and fails if the dry run's memory is far from the measured peak.
Usage: python scripts/benchmark_gpu.py [--part passes|recipes] [--tiny]
"""

import argparse
import gc
import json
import os
import random
import string
import sys
import time
from collections.abc import Callable
from dataclasses import astuple, dataclass
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import peft
import torch
import transformers
from peft import LoraConfig, get_peft_model
from peft.helpers import disable_input_dtype_casting
from tokenizers import ByteLevelBPETokenizer
from torch import Tensor, nn
from transformers import (
    AutoModel,
    AutoModelForCausalLM,
    AutoModelForTokenClassification,
    PreTrainedTokenizerFast,
    Qwen2Config,
)

from whowhen.models.backbone.decoder import Backbone
from whowhen.models.backbone.kernels import use_fused_attention
from whowhen.models.backbone.lora import import_bitsandbytes
from whowhen.models.backbone.packing import packed_attention
from whowhen.models.backbone.state_cache import StateCache
from whowhen.models.head import Head, Term, Weights
from whowhen.models.manifest import read_manifest
from whowhen.recipe.settings import QUESTIONS
from whowhen.recipe.yaml_files import load_recipe
from whowhen.records import Label, Step, Trajectory, Window
from whowhen.training.examples import TrainingData
from whowhen.training.job import Training
from whowhen.training.lessons import lessons_of
from whowhen.training.losses import AnswerExample, LogExample, answer_loss, classifier_loss
from whowhen.training.plan import plan
from whowhen.training.stages import train_adapter
from whowhen.training.trainers import free_memory

SHAPE = {
    "hidden_size": 3584,
    "intermediate_size": 18944,
    "num_attention_heads": 28,
    "num_key_value_heads": 4,
    "vocab_size": 152064,
}
TINY = dict(zip(SHAPE, (32, 64, 4, 2, 512), strict=True))
LAYERS = 28
# As in the recipes classifier-qwen2.5-7b and sft-qwen2.5-7b.
READ_LAYERS, TUNED_LAYERS = [9, 14, 19], 8
LORA = {
    "r": 16,
    "lora_alpha": 32,
    "target_modules": ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"],
}
STEPS_IN_A_LOG, ANSWER_TOKENS = 64, 48
RECIPES = {  # each one's objective and hardware
    "classifier": ("classifier", "one-gpu"),
    "sft": ("sft", "one-gpu"),
    "grpo": ("grpo", "one-gpu"),
    "qlora": ("sft", "qlora"),
}
LOGS = 4
FAIR_ESTIMATE = (2 / 3, 1.2)  # the peak over the estimate. The dry run says to leave a fifth more.


@dataclass
class Loop:
    model: nn.Module
    backward: Callable[[], Tensor]  # one pass each way, giving the loss
    forward_layers: int
    backward_layers: int
    projected: int  # positions that get vocabulary logits


def _model(auto_class: Any, shape: dict[str, int], layers: int, tuned: int, device: torch.device) -> Any:
    config = Qwen2Config(**shape, num_hidden_layers=layers, max_position_embeddings=32768, use_cache=False)
    with device:
        base = auto_class.from_config(config, dtype=torch.bfloat16)
    lora = LoraConfig(
        **LORA, layers_to_transform=list(range(layers - tuned, layers)), layers_pattern="layers"
    )
    import_bitsandbytes()  # first, or PEFT imports it, and it then fetches code from the Hub
    model = get_peft_model(base, lora)
    model.activation_checkpointing_enable()
    return model.train()


def _ours(model: Any, loss: Callable[[], Tensor]) -> Callable[[], Tensor]:
    """What whowhen's training sets around the loss."""
    model.disable_input_require_grads()

    def step() -> Tensor:
        with disable_input_dtype_casting(model), packed_attention(model.config):
            return _backward(loss())

    return step


def _backward(loss: Tensor) -> Tensor:
    loss.backward()
    return loss


def our_classifier(shape: dict[str, int], ids: list[int], device: torch.device) -> Loop:
    """With no cache, as in a first epoch. Later ones skip the layers under LoRA."""
    depth, size = READ_LAYERS[-1], len(ids) // STEPS_IN_A_LOG
    model = _model(AutoModel, shape, depth, TUNED_LAYERS, device)
    backbone = Backbone(model.get_base_model(), READ_LAYERS, depth - TUNED_LAYERS, "random", StateCache())
    text = np.random.default_rng(0).normal(scale=backbone.width**-0.5, size=backbone.width)
    head = Head(terms=[Term(weights=dict.fromkeys(QUESTIONS, Weights(text=text.astype(np.float32))))])
    spans = tuple((step * size, (step + 1) * size) for step in range(STEPS_IN_A_LOG))
    lessons = [(own, np.zeros(len(own.view))) for own in lessons_of(random_logs(STEPS_IN_A_LOG, 8)[0])]
    log = LogExample([Window(tuple(ids), spans)], range(STEPS_IN_A_LOG), lessons, head, 1.0)
    return Loop(model, _ours(model, lambda: classifier_loss(backbone, [log])), depth, TUNED_LAYERS, 0)


def our_generator(shape: dict[str, int], ids: list[int], device: torch.device) -> Loop:
    model = _model(AutoModelForCausalLM, shape, LAYERS, LAYERS, device)
    example = AnswerExample(ids[:-ANSWER_TOKENS], ids[-ANSWER_TOKENS:])
    loss = _ours(model, lambda: answer_loss(model, [example]) / ANSWER_TOKENS)
    return Loop(model, loss, LAYERS, LAYERS, ANSWER_TOKENS)


def _stock(model: nn.Module, ids: list[int], labels: list[int], device: torch.device) -> Callable[[], Tensor]:
    batch = {"input_ids": torch.tensor([ids], device=device), "labels": torch.tensor([labels], device=device)}

    def step() -> Tensor:
        with torch.autocast(device.type, torch.bfloat16):
            loss = model(**batch).loss
        return _backward(loss)

    return step


def stock_classifier(shape: dict[str, int], ids: list[int], device: torch.device) -> Loop:
    """A label on each step's last token, and LoRA on all layers."""
    model, size = (
        _model(AutoModelForTokenClassification, shape, LAYERS, LAYERS, device),
        len(ids) // STEPS_IN_A_LOG,
    )
    labels = [-100 if (place + 1) % size else 0 for place in range(len(ids))]
    return Loop(model, _stock(model, ids, labels, device), LAYERS, LAYERS, 0)


def stock_generator(shape: dict[str, int], ids: list[int], device: torch.device) -> Loop:
    model = _model(AutoModelForCausalLM, shape, LAYERS, LAYERS, device)
    labels = [-100] * (len(ids) - ANSWER_TOKENS) + ids[-ANSWER_TOKENS:]
    return Loop(model, _stock(model, ids, labels, device), LAYERS, LAYERS, len(ids))


LOOPS = {
    "classifier": {"whowhen": our_classifier, "stock": stock_classifier},
    "generator": {"whowhen": our_generator, "stock": stock_generator},
}


def flops(loop: Loop, shape: dict[str, int], tokens: int) -> int:
    """Of one step, without LoRA's own products or what checkpointing computes again."""
    hidden = shape["hidden_size"]
    keys = hidden // shape["num_attention_heads"] * shape["num_key_value_heads"]
    linear = 2 * tokens * hidden * (2 * hidden + 2 * keys + 3 * shape["intermediate_size"])
    attention = 2 * tokens**2 * hidden  # two products, over the causal half
    # Frozen weights need no gradient, so their backward pass costs as much as their forward one.
    layers = loop.forward_layers * (linear + attention) + loop.backward_layers * (linear + 2 * attention)
    return layers + 4 * loop.projected * hidden * shape["vocab_size"]


def _seconds(work: Callable[[], Any], repeats: int, device: torch.device) -> float:
    wait = torch.get_device_module(device).synchronize
    work()  # kernels are chosen, and Adam's state is made
    wait()
    started = time.perf_counter()
    for _ in range(repeats):
        work()
    wait()
    return (time.perf_counter() - started) / repeats


def matrix_rate(size: int, device: torch.device) -> float:
    a, b = torch.randn(2, size, size, dtype=torch.bfloat16, device=device)
    return 2 * size**3 / _seconds(lambda: a @ b, 200, device)


def measure(loop: Loop, steps: int, device: torch.device) -> tuple[float, float]:
    """Seconds for each optimiser step, and the last loss."""
    weights = [weight for weight in loop.model.parameters() if weight.requires_grad]
    optimiser, losses = torch.optim.AdamW(weights, lr=1e-4, fused=True), []

    def step() -> None:
        losses.append(loop.backward().detach())
        nn.utils.clip_grad_norm_(weights, 1.0)
        optimiser.step()
        optimiser.zero_grad()

    return _seconds(step, steps, device), float(losses[-1])


def _forget_peak(device: torch.device) -> None:
    gc.collect()
    if device.type == "cuda":
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()


def peak_bytes(device: torch.device) -> int | None:
    return torch.cuda.max_memory_allocated() if device.type == "cuda" else None


def _figures(
    make: Callable[..., Loop],
    shape: dict[str, int],
    tokens: int,
    steps: int,
    rate: float,
    device: torch.device,
) -> dict[str, Any]:
    _forget_peak(device)
    torch.manual_seed(0)
    try:
        loop = make(shape, torch.randint(shape["vocab_size"], (tokens,)).tolist(), device)
        seconds, loss = measure(loop, steps, device)
    except torch.OutOfMemoryError:
        return {"out_of_memory": True}
    return {
        "tokens_per_second": round(tokens / seconds, 1),
        "peak_memory_gb": (peak := peak_bytes(device)) and round(peak / 1e9, 1),
        "share_of_matrix_rate": round(flops(loop, shape, tokens) / seconds / rate, 4),
        "loss": round(loss, 3),
    }


def write_base(folder: Path, shape: dict[str, int], layers: int, device: torch.device) -> None:
    """Its tokens are bytes, so a log's length in tokens is known beforehand."""
    pieces = ByteLevelBPETokenizer()
    pieces.train_from_iterator([], special_tokens=["<|endoftext|>"], show_progress=False)
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=pieces._tokenizer,
        eos_token="<|endoftext|>",
        pad_token="<|endoftext|>",
        chat_template="{% for m in messages %}{{ m.content + eos_token }}{% endfor %}",
    )
    tokenizer.save_pretrained(folder)
    config = Qwen2Config(
        **shape, num_hidden_layers=layers, max_position_embeddings=32768, eos_token_id=tokenizer.eos_token_id
    )
    torch.manual_seed(0)
    with device:
        AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)


def random_logs(steps: int, step_tokens: int) -> list[Trajectory]:
    rng = random.Random(0)

    def log(name: str) -> Trajectory:
        texts = ("".join(rng.choices(string.ascii_lowercase, k=step_tokens)) for _ in range(steps))
        own = tuple(Step("Agent", text) for text in texts)
        return Trajectory(id=name, task_id=name, task=name, steps=own, label=Label("Agent", steps - 1))

    return [log(f"Task {number}") for number in range(LOGS)]


def trained(name: str, folder: Path, tiny: bool, steps: int, device: torch.device) -> dict[str, Any]:
    """One short training from the base in `folder`. GRPO's peak includes that of its supervised stage."""
    objective, hardware = RECIPES[name]
    logs = random_logs(2, 8) if tiny else random_logs(STEPS_IN_A_LOG, 460)  # 31k tokens
    settings: dict[str, Any] = {
        "model": str(folder / "base"),
        "hardware.device": device.type,
        "training.gradient_accumulation_steps": 2,
        "training.validation_share": 0,
        "training.keep_best": False,
        "training.warmup_steps": 0,
        "training.num_train_epochs": 0.2 if tiny else 1,
        "sft.search_share": 1,
        "grpo.max_steps": steps if objective == "grpo" else 0,
        "grpo.logs_per_step": 1,
    }
    if tiny:
        settings |= {"head.layers": [2], "lora.last_layers": 1, "grpo.max_completion_length": 2}
        settings |= {"head.text_penalties": [100], "head.structure_penalties": [1], "head.inner_folds": 2}
    recipe = load_recipe(f"{objective}-qwen2.5-7b", settings, hardware)
    planned = plan(recipe, TrainingData(logs))
    estimate = sum(astuple(planned.memory[1]))
    row = {"tokens": planned.counts["tokens_in_the_largest_pass"], "dry_run_gb": round(estimate / 1e9, 3)}
    free_memory()
    _forget_peak(device)
    started = time.perf_counter()
    try:
        train_adapter(Training(recipe, 0, folder / name), TrainingData(logs))
    except torch.OutOfMemoryError:
        return row | {"out_of_memory": True}
    seconds, peak, manifest = time.perf_counter() - started, peak_bytes(device), read_manifest(folder / name)
    return row | {
        "seconds": round(seconds, 1),
        "supervised_steps": len(manifest.losses),
        "grpo_steps": len(manifest.rewards),
        "quantization": manifest.base_quantization,
        "peak_memory_gb": peak and round(peak / 1e9, 3),
        "peak_over_dry_run": peak and round(peak / estimate, 2),
    }


def check_recipes(tiny: bool, steps: int, device: torch.device) -> list[str]:
    """The recipes that ran out of memory, or whose estimate is not fair."""
    failed, (low, high) = [], FAIR_ESTIMATE
    with TemporaryDirectory() as scratch:
        write_base(Path(scratch, "base"), TINY if tiny else SHAPE, 2 if tiny else LAYERS, device)
        for name in RECIPES:
            row = trained(name, Path(scratch), tiny, steps, device)
            print(json.dumps({"recipe": name, **row}), flush=True)
            ratio = row.get("peak_over_dry_run")
            if row.get("out_of_memory") or (ratio is not None and not low <= ratio <= high):
                failed.append(name)
    return failed


def compare_passes(tiny: bool, steps: int, rate: float, device: torch.device) -> None:
    shape, lengths = (TINY, [128]) if tiny else (SHAPE, [8192, 32768])
    for tokens, (kind, loops) in product(lengths, LOOPS.items()):
        row = {name: _figures(make, shape, tokens, steps, rate, device) for name, make in loops.items()}
        ours, stock = (figures.get("tokens_per_second") for figures in row.values())
        ratio = round(ours / stock, 2) if ours and stock else None
        print(json.dumps({"kind": kind, "tokens": tokens, **row, "times_stock": ratio}), flush=True)


def main() -> None:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true", help="a toy shape, to test the code on a CPU")
    parser.add_argument("--part", choices=["passes", "recipes"], help="only this part")
    parser.add_argument("--steps", type=int, default=3, help="timed optimiser steps for each figure")
    options = parser.parse_args()
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if device.type == "cpu" and not options.tiny:
        parser.error("torch finds no GPU. Pass --tiny to test the code on a CPU.")
    if device.type == "cuda":
        use_fused_attention()  # as whowhen does on loading a model; the stock loop gains from it too
    rate = matrix_rate(128 if options.tiny else 8192, device)
    about = {
        "device": torch.cuda.get_device_name() if device.type == "cuda" else "cpu",
        "matrix_tflops": float(f"{rate / 1e12:.4g}"),
        "versions": {library.__name__: library.__version__ for library in (torch, transformers, peft)},
    }
    print(json.dumps(about), flush=True)
    if options.part != "recipes":
        compare_passes(options.tiny, options.steps, rate, device)
    if options.part != "passes" and (failed := check_recipes(options.tiny, options.steps, device)):
        sys.exit(f"Out of memory, or far from the dry run's estimate: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
