"""Walk every step of one long log twice: reusing the key-value cache, and re-reading each prefix.

Usage: python scripts/benchmark_walk.py [--data DATA] [--model MODEL] [--recipe RECIPE] [--dtype DTYPE]
"""

import json
import time

import torch
import typer

from whowhen.data.sources import read_corpus
from whowhen.models.load import load
from whowhen.models.options import Options
from whowhen.recipe.yaml_files import load_recipe
from whowhen.records import Excerpt

LEAST_STEPS = 50


def main(
    data: str = "who-and-when",
    model: str = "HuggingFaceTB/SmolLM2-135M-Instruct",
    recipe: str = "generator-cpu",
    dtype: str = "float32",  # bf16's rounding can flip a verdict that is near a tie
) -> None:
    # The shortest such log, because the ratio only grows with length.
    long_logs = [log for log in read_corpus(data).logs if len(log.steps) >= LEAST_STEPS]
    if not long_logs:
        raise typer.BadParameter(f"{data} has no log of {LEAST_STEPS} steps or more.")
    log = min(long_logs, key=lambda log: (len(log.steps), log.id))
    options = Options(reasons=False, hardware={"dtype": dtype}, recipe_input=load_recipe(recipe).input)
    loaded = load(model, options)
    loaded.open()
    prefixes = [Excerpt.of(log).segment(0, step) for step in range(len(log.steps))]
    loaded.judge().is_error(prefixes[0])  # the first pass also pays for reading the weights in

    walks, result = {}, {"log": log.id, "steps": len(prefixes), "threads": torch.get_num_threads()}
    result |= {"model": model, "recipe": recipe, "dtype": dtype}
    for name in ("reuse", "reread"):
        verdicts, started, started_cpu = [], time.perf_counter(), time.process_time()
        for prefix in prefixes:
            if name == "reread" or not verdicts:
                judge = loaded.judge()  # a new one has read nothing
            verdicts.append(judge.is_error(prefix))
        walks[name] = verdicts
        result[name] = {
            "seconds": round(time.perf_counter() - started, 2),
            "cpu_seconds": round(time.process_time() - started_cpu, 2),
            "tokens": sum(verdict.tokens for verdict in verdicts),
        }
    pairs = list(zip(walks["reuse"], walks["reread"], strict=True))
    result |= {
        "speed_up": round(result["reread"]["seconds"] / result["reuse"]["seconds"], 1),
        "same_verdicts": all(a.yes == b.yes for a, b in pairs),
        "yes_verdicts": sum(a.yes for a, _ in pairs),
        "largest_probability_gap": max(abs(a.probability - b.probability) for a, b in pairs),
    }
    print(json.dumps(result, indent=2))
    if not result["same_verdicts"]:
        raise typer.Exit(1)


if __name__ == "__main__":
    typer.run(main)
