"""A classifier's speed on real logs, as ratios to other runtimes, stock transformers and stock PEFT."""

import argparse
import json
import logging
import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib.metadata import version
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
import transformers
from cpu_peers import PEERS, Layers, Runtime
from peft import LoraConfig, get_peft_model
from torch import Tensor
from transformers import AutoModel, AutoModelForTokenClassification

import whowhen
from whowhen.models.backbone.base_model import load_decoder, load_tokenizer
from whowhen.models.budget import Cutter
from whowhen.models.head import Vector
from whowhen.models.load import load, locate_adapter
from whowhen.models.manifest import read_manifest, stored_recipe
from whowhen.models.options import Options
from whowhen.models.step_model import StepJudge, StepModel
from whowhen.models.step_reader import StepReader
from whowhen.recipe.hardware import device_and_dtype
from whowhen.recipe.settings import LLAMA_PROJECTIONS, Recipe
from whowhen.records import Excerpt, Trajectory, Window
from whowhen.runtime import processor
from whowhen.runtime.versions import versions
from whowhen.strategies import search
from whowhen.training.classifier import train_classifier
from whowhen.training.examples import TrainingData
from whowhen.training.job import Training

STOCK_TOKENS = 2048
STOCK_WINDOWS = 4
PARTS = ("attribution", "training", "cold_start")
LOAD_BASE = """
import sys, torch, transformers
for part in (transformers.AutoTokenizer, transformers.AutoModel):
    part.from_pretrained(sys.argv[1], revision=sys.argv[2] or None)
"""

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--data", default="who-and-when")
parser.add_argument("--model", default="general", help="a classifier")
parser.add_argument("--parts", nargs="+", default=PARTS, choices=PARTS)
parser.add_argument("--peers", nargs="*", default=list(PEERS), choices=list(PEERS))
parser.add_argument("--logs", type=int, default=16, help="to train on, taken evenly from the data")
parser.add_argument("--read-logs", type=int, default=8, help="of the subset with the longest logs, to answer")
parser.add_argument("--dtype", default="auto", choices=["auto", "float32", "bfloat16"])
parser.add_argument("--repeats", type=int, default=2, help="rivals take turns, and each one's best counts")
parser.add_argument("--cpu-time", action="store_true", help="for one thread of a busy machine")

clock = time.perf_counter


def cpu_time() -> float:
    return time.process_time() + sum(os.times()[2:4])  # with that of child processes


def seconds(work: Callable[[], Any]) -> float:
    started = clock()
    work()
    return clock() - started


def race(rivals: Mapping[str, Callable[[], Any]], repeats: int) -> dict[str, float]:
    rounds = [{name: seconds(work) for name, work in rivals.items()} for _ in range(repeats)]
    return {name: min(times[name] for times in rounds) for name in rivals}


def evenly(logs: Sequence[Trajectory], count: int) -> Sequence[Trajectory]:
    return logs[:: max(1, len(logs) // count)][:count]


def dtype_of(recipe: Recipe) -> torch.dtype:
    return device_and_dtype(recipe.hardware)[1]


def opened(folder: str, hardware: Mapping[str, Any]) -> StepModel:
    model = load(Path(folder), Options(hardware=hardware))
    model.open()
    return model


def attribute(model: StepModel, logs: Sequence[Trajectory]) -> None:
    reader = model.reader()
    cutter = Cutter(reader.cutter.tokenizer, reader.cutter.settings)  # it tokenises afresh
    for log in logs:
        search(log, StepJudge(model.head, StepReader(reader.backbone, cutter)), "all_at_once")


def step_vectors(runtime: Runtime, windows: Sequence[Window]) -> Tensor:
    states = ((torch.as_tensor(runtime(torch.tensor([own.ids]))), own.spans) for own in windows)
    return torch.stack([rows[start:end].float().mean(0) for rows, spans in states for start, end in spans])


@torch.no_grad()
def attribution(
    folder: str, recipe: Recipe, windows: Mapping[Trajectory, Sequence[Window]], arguments: argparse.Namespace
) -> dict[str, Any]:
    """Ours is timed with tokenising, LoRA and the head. A peer only turns the same windows into vectors.

    A stock pass is one of all the base's layers over STOCK_TOKENS, in fp32.
    """
    logs, read = list(windows), [window for own in windows.values() for window in own]
    usual, hardware = str(dtype_of(recipe)).removeprefix("torch."), recipe.hardware.model_dump()
    changes = {name: {"dtype": name} for name in ("float32", usual)}
    changes |= {"int8": {"quantization": "int8"}} if processor.fast_int8() else {}
    ours = {f"whowhen {name}": opened(folder, hardware | own) for name, own in changes.items()}
    layers, peers = Layers(folder, recipe), {}
    with TemporaryDirectory() as scratch:
        for name in arguments.peers:
            peers |= PEERS[name](layers, Path(scratch))
    stock = AutoModel.from_pretrained(recipe.model, revision=recipe.revision, dtype=torch.float32)
    ids = [i for window in read for i in window.ids]

    # The longest log's vectors show how faithful each is, and warm it up.
    checked = max(windows.values(), key=len)[:2]
    exact = step_vectors(layers, checked)
    vectors = {name: torch.cat(model.reader().backbone.read(checked)) for name, model in ours.items()}
    vectors |= {name: step_vectors(peer, checked) for name, peer in peers.items()}
    errors = {
        name: float((own - exact).norm() / (exact - exact.mean(0)).norm()) for name, own in vectors.items()
    }

    rivals = {name: partial(attribute, model, logs) for name, model in ours.items()}
    rivals |= {name: partial(step_vectors, peer, read) for name, peer in peers.items()}
    stock_ids = list(islice(cycle(ids), STOCK_TOKENS))
    rivals["stock"] = partial(stock, torch.tensor([stock_ids]), use_cache=False)
    times = race(rivals, arguments.repeats)
    stock_seconds = times.pop("stock")

    def row(name: str) -> dict[str, Any]:
        rate = len(ids) / times[name]
        figures = {"tokens_per_second": round(rate), "error": round(errors[name], 5)}
        figures["seconds_a_log"] = round(times[name] / len(logs), 2)
        figures["share_of_a_stock_pass"] = round(times[name] / len(logs) / stock_seconds, 2)
        faithful = [peer for peer in peers if errors[peer] <= max(2 * errors[name], 1e-3)]
        if name in ours and faithful:
            best = min(faithful, key=times.__getitem__)
            figures |= {"best_faithful_peer": best, "times_that_peer": round(times[best] / times[name], 2)}
        return figures

    about = {"subset": logs[0].subset, "logs": len(logs), "tokens": len(ids)}
    about["seconds_of_a_stock_pass"] = round(stock_seconds, 2)
    return about | {"runtimes": {name: row(name) for name in times}}


def stock_training(recipe: Recipe, dtype: torch.dtype, windows: Sequence[Window]) -> float:
    """LoRA on all layers, with a label on each step's last token."""
    base = AutoModelForTokenClassification.from_pretrained(
        recipe.model, revision=recipe.revision, dtype=dtype
    )
    options = recipe.lora.model_dump(exclude={"last_layers"}) | {"target_modules": LLAMA_PROJECTIONS}
    model = get_peft_model(base, LoraConfig(**options)).train()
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
    epoch = recipe.training.model_copy(update={"num_train_epochs": 1})
    recipe = recipe.model_copy(update={"training": epoch})
    trainings = [Training(recipe, 0, scratch / name, states=scratch / "states") for name in "ab"]
    return [seconds(partial(train_classifier, own, TrainingData(logs))) for own in trainings]


def training(recipe: Recipe, windows: Mapping[Trajectory, Sequence[Window]]) -> dict[str, Any]:
    read = [window for own in windows.values() for window in own]
    tokens = sum(len(window.ids) for window in read)
    load_decoder(recipe)  # first, or stock PEFT imports bitsandbytes, which then fetches code from the Hub
    stock = stock_training(recipe, dtype_of(recipe), read[:STOCK_WINDOWS])
    with TemporaryDirectory() as scratch:
        first, cached = (tokens / own for own in our_training(recipe, list(windows), Path(scratch)))
    return {
        "logs": len(windows),
        "tokens": tokens,
        "tokens_per_second": {"first": round(first), "cached": round(cached), "stock": round(stock)},
        "first_times_stock": round(first / stock, 2),
        "cached_times_stock": round(cached / stock, 2),
    }


def cold_start(folder: str, recipe: Recipe, log: Trajectory, repeats: int) -> dict[str, Any]:
    """New processes, with the files in the system's cache and the machine's own dtype."""
    with TemporaryDirectory() as scratch:
        whowhen.write_logs([log], path := Path(scratch) / "log.jsonl")
        commands = {
            "attribute": ["-m", "whowhen", "attribute", path, "--model", folder],
            "load_base": ["-c", LOAD_BASE, recipe.model, recipe.revision or ""],
        }
        run = partial(subprocess.run, check=True, capture_output=True)
        times = race({name: partial(run, [sys.executable, *own]) for name, own in commands.items()}, repeats)
    return {
        "seconds": {name: round(own, 1) for name, own in times.items()},
        "times_load_base": round(times["attribute"] / times["load_base"], 2),
    }


def main(arguments: argparse.Namespace) -> None:
    every = sorted((log for log in whowhen.read_logs(arguments.data) if log.label), key=lambda log: log.id)
    folder, hardware = str(locate_adapter(arguments.model)), {"device": "cpu", "dtype": arguments.dtype}
    recipe = stored_recipe(Path(folder), read_manifest(Path(folder)), hardware)
    cutter, logs = Cutter(load_tokenizer(recipe), recipe.input), evenly(every, arguments.logs)

    head, longest = read_manifest(Path(folder)).heads["model"], max(every, key=lambda log: len(log.steps))
    answered = evenly([log for log in every if log.subset == longest.subset], arguments.read_logs)

    def logits_of(some: Sequence[Trajectory]) -> list[Vector]:
        views = (head.view("which_step", own, head.systems_of(own)) for own in map(Excerpt.of, some))
        return [head.logits_without_text(view) for view in views]

    def windows(some: Sequence[Trajectory]) -> dict[Trajectory, list[Window]]:
        return {own.log: own.windows for own in TrainingData(some).step_examples(cutter, logits_of(some))}

    def of_median_log() -> dict[str, Any]:
        sizes = {log: sum(len(window.ids) for window in own) for log, own in windows(every).items()}
        log = sorted(every, key=sizes.__getitem__)[len(every) // 2]
        return {"tokens": sizes[log], **cold_start(folder, recipe, log, arguments.repeats)}

    parts = {
        "attribution": lambda: attribution(folder, recipe, windows(answered), arguments),
        "training": lambda: training(recipe, windows(logs)),
        "cold_start": of_median_log,
    }
    result = {
        "processor": processor.name(),
        "threads": torch.get_num_threads(),
        "clock": "cpu" if arguments.cpu_time else "wall",
        "dtype": str(dtype_of(recipe)).removeprefix("torch."),
        "versions": versions() | {name: version(name) for name in arguments.peers},
    }
    print(json.dumps(result | {name: parts[name]() for name in arguments.parts}, indent=2))


if __name__ == "__main__":
    logging.getLogger("DeepSpeed").disabled = True  # accelerate imports it, and it logs to standard output
    transformers.logging.set_verbosity_error()  # or it lists the layers that are left out
    transformers.logging.disable_progress_bar()
    asked = parser.parse_args()
    clock = cpu_time if asked.cpu_time else time.perf_counter
    main(asked)
