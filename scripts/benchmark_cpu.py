"""The classifier's speed on real logs, beside this machine's matrix rate and stock transformers and PEFT."""

import argparse
import json
import logging
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModel, AutoModelForTokenClassification

import whowhen
from whowhen.data_prep.fitting import Fitter
from whowhen.hardware import device_and_dtype
from whowhen.models.adapter import load_adapter
from whowhen.models.locate import locate
from whowhen.models.state_cache import StateCache
from whowhen.provenance import versions
from whowhen.recipe import Recipe
from whowhen.strategies import search
from whowhen.train.classifier import train_classifier
from whowhen.train.trainers import Training
from whowhen.trajectory import Excerpt, Trajectory, Window

STOCK_TOKENS = 2048
STOCK_WINDOWS = 4

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--data", default="who-and-when")
parser.add_argument("--model", help="a classifier; default: the released adapter")
parser.add_argument("--logs", type=int, default=16, help="how many, taken evenly from the data")
parser.add_argument("--dtype", default="auto", choices=["auto", "float32", "bfloat16"])
parser.add_argument("--repeats", type=int, default=3)


def seconds(work: Callable[[], Any], repeats: int = 1) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return median(times)


def matrix_rate(dtype: torch.dtype, repeats: int) -> float:
    """The best over several sizes, so that a slow size can't flatter the share that we reach."""
    squares = [torch.randn(2, size, size, dtype=dtype) for size in (512, 1024, 2048)]
    return max(2 * len(a) ** 3 / seconds(lambda a=a, b=b: a @ b, 3 * repeats) for a, b in squares)


@torch.no_grad()
def stock_pass(recipe: Recipe, dtype: torch.dtype, ids: Sequence[int], repeats: int) -> float:
    model = AutoModel.from_pretrained(recipe.model, revision=recipe.revision, dtype=dtype)
    return len(ids) / seconds(lambda: model(torch.tensor([ids]), use_cache=False), repeats)


def stock_training(recipe: Recipe, dtype: torch.dtype, windows: Sequence[Window]) -> float:
    """LoRA on all layers, with a label on each step's last token."""
    base = AutoModelForTokenClassification.from_pretrained(
        recipe.model, revision=recipe.revision, dtype=dtype
    )
    model = get_peft_model(base, LoraConfig(**recipe.lora.model_dump(exclude={"last_layers"}))).train()
    optimiser = torch.optim.AdamW(weight for weight in model.parameters() if weight.requires_grad)

    def train(some: Sequence[Window]) -> None:
        for window in some:
            labels = torch.full((1, len(window.ids)), -100)
            labels[0, [end - 1 for _, end in window.spans]] = 0
            with torch.autocast("cpu", torch.bfloat16, enabled=dtype == torch.bfloat16):
                loss = model(input_ids=torch.tensor([window.ids]), labels=labels, use_cache=False).loss
            loss.backward()
            optimiser.step()
            optimiser.zero_grad()

    train(windows[:1])  # warms up
    return sum(len(window.ids) for window in windows) / seconds(lambda: train(windows))


def our_training(recipe: Recipe, logs: Sequence[Trajectory], scratch: Path) -> list[float]:
    """Seconds for a whole training, with loading and the head's fit: the first, and one with its cache."""
    states, epoch = StateCache(scratch / "states"), recipe.training.model_copy(update={"num_train_epochs": 1})
    trainings = [Training(recipe.model_copy(update={"training": epoch}), 0, scratch / name) for name in "ab"]
    return [seconds(lambda own=own: train_classifier(own, logs, states)) for own in trainings]


def cold_start(model: str, log: Trajectory, scratch: Path, repeats: int) -> float:
    """A new process, with the files in the system's cache and the machine's own dtype."""
    whowhen.write_logs([log], path := scratch / "log.jsonl")
    command = [sys.executable, "-m", "whowhen", "attribute", path, "--model", model]
    return seconds(lambda: subprocess.run(command, check=True, capture_output=True), repeats)


def main(arguments: argparse.Namespace) -> None:
    every = sorted((log for log in whowhen.read_logs(arguments.data) if log.label), key=lambda log: log.id)
    logs = every[:: max(1, len(every) // arguments.logs)][: arguments.logs]
    folder, repeats = locate(arguments.model).name, arguments.repeats
    adapter = load_adapter(Path(folder), hardware={"device": "cpu", "dtype": arguments.dtype})
    recipe, dtype = adapter.recipe, device_and_dtype(adapter.recipe.hardware)[1]
    windows = {log: adapter.fitter.windows(Excerpt.of(log)) for log in every}
    sizes = {log: sum(len(window.ids) for window in own) for log, own in windows.items()}
    ordinary = sorted(every, key=sizes.__getitem__)[len(every) // 2]
    tokens, read = sum(map(sizes.__getitem__, logs)), [window for log in logs for window in windows[log]]
    # The base's own matrices in the layers that are read. Attention and LoRA count as overhead.
    weights = adapter.backbone.decoder.layers.named_parameters()
    flops = 2 * sum(weight.numel() for name, weight in weights if weight.dim() == 2 and "lora_" not in name)

    def attribute() -> None:
        adapter.fitter = Fitter(adapter.fitter.tokenizer, recipe.input)  # tokenises afresh
        for log in logs:
            search(log, adapter.judge(), "all_at_once")

    rate, ours = matrix_rate(dtype, repeats), tokens / seconds(attribute, repeats)
    stock = stock_pass(recipe, dtype, [i for window in read for i in window.ids][:STOCK_TOKENS], repeats)
    stock_rate = stock_training(recipe, dtype, read[:STOCK_WINDOWS])
    with TemporaryDirectory() as scratch:
        first, cached = (tokens / own for own in our_training(recipe, logs, Path(scratch)))
        cold = cold_start(folder, ordinary, Path(scratch), repeats)
    result = {
        "processor": torch.cpu.get_capabilities().get("cpu_name"),
        "threads": torch.get_num_threads(),
        "dtype": str(dtype).removeprefix("torch."),
        "logs": len(logs),
        "tokens": tokens,
        "matrix_gflops": round(rate / 1e9),
        "tokens_per_second": {
            "matrix_limit": round(rate / flops),
            "attribution": round(ours),
            "stock_pass": round(stock),
            "first_training": round(first),
            "cached_training": round(cached),
            "stock_training": round(stock_rate),
        },
        "attribution_share_of_limit": round(ours * flops / rate, 3),
        "attribution_times_stock": round(ours / stock, 2),
        "first_training_times_stock": round(first / stock_rate, 2),
        "cached_training_times_stock": round(cached / stock_rate, 2),
        "cold_start": {"tokens": sizes[ordinary], "seconds": round(cold, 1)},
        "versions": versions(),
    }
    print(json.dumps(result, indent=2))


if __name__ == "__main__":
    logging.getLogger("DeepSpeed").disabled = True  # accelerate imports it, and it logs to standard output
    main(parser.parse_args())
