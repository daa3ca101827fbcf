"""Training speed and memory at the shape of Qwen2.5-7B, beside a stock transformers and PEFT loop.

The weights are random, so it downloads nothing, and it needs only torch, transformers and peft.
Usage: PYTHONPATH=src python scripts/benchmark_gpu.py [--tiny]
"""

import argparse
import gc
import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Any

import peft
import torch
import transformers
from peft import LoraConfig, get_peft_model
from peft.helpers import disable_input_dtype_casting
from torch import Tensor, nn
from transformers import AutoModel, AutoModelForCausalLM, AutoModelForTokenClassification, Qwen2Config

from whowhen.models.backbone import Backbone
from whowhen.models.head import Head
from whowhen.models.packing import packed_attention
from whowhen.models.state_cache import StateCache
from whowhen.train.losses import AnswerExample, LogExample, answer_loss, classifier_loss
from whowhen.trajectory import Excerpt, Step, Window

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
    head = Head(backbone.width, []).to(device)
    head.text_weight.normal_(std=backbone.width**-0.5)
    spans = tuple((step * size, (step + 1) * size) for step in range(STEPS_IN_A_LOG))
    structure = head.structure(Excerpt("", (Step("Agent", "text"),) * STEPS_IN_A_LOG))
    log = LogExample([Window(tuple(ids), spans)], structure, STEPS_IN_A_LOG // 2)
    return Loop(model, _ours(model, lambda: classifier_loss(backbone, head, [log])), depth, TUNED_LAYERS, 0)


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


def _figures(
    make: Callable[..., Loop],
    shape: dict[str, int],
    tokens: int,
    steps: int,
    rate: float,
    device: torch.device,
) -> dict[str, Any]:
    cuda = device.type == "cuda"
    gc.collect()
    if cuda:
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    torch.manual_seed(0)
    try:
        loop = make(shape, torch.randint(shape["vocab_size"], (tokens,)).tolist(), device)
        seconds, loss = measure(loop, steps, device)
    except torch.OutOfMemoryError:
        return {"out_of_memory": True}
    return {
        "tokens_per_second": round(tokens / seconds, 1),
        "peak_memory_gb": round(torch.cuda.max_memory_allocated() / 1e9, 1) if cuda else None,
        "share_of_matrix_rate": round(flops(loop, shape, tokens) / seconds / rate, 4),
        "loss": round(loss, 3),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true", help="a toy shape, to test the code on a CPU")
    parser.add_argument("--steps", type=int, default=3, help="timed optimiser steps for each figure")
    options = parser.parse_args()
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if device.type == "cpu" and not options.tiny:
        parser.error("torch finds no GPU. Pass --tiny to test the code on a CPU.")
    shape, lengths = (TINY, [128]) if options.tiny else (SHAPE, [8192, 32768])
    rate = matrix_rate(128 if options.tiny else 8192, device)
    about = {
        "device": torch.cuda.get_device_name() if device.type == "cuda" else "cpu",
        "matrix_tflops": float(f"{rate / 1e12:.4g}"),
        "versions": {library.__name__: library.__version__ for library in (torch, transformers, peft)},
    }
    print(json.dumps(about), flush=True)
    for tokens, (kind, loops) in product(lengths, LOOPS.items()):
        row = {
            name: _figures(make, shape, tokens, options.steps, rate, device) for name, make in loops.items()
        }
        ours, stock = (figures.get("tokens_per_second") for figures in row.values())
        ratio = round(ours / stock, 2) if ours and stock else None
        print(json.dumps({"kind": kind, "tokens": tokens, **row, "times_stock": ratio}), flush=True)


if __name__ == "__main__":
    main()
