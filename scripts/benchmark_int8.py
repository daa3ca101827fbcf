"""How far int8 changes classifiers' answers and loss, on logs that they were not trained on."""

import argparse
import json
import logging
import math
import random
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import whowhen
from whowhen.models.load import load
from whowhen.models.options import Options
from whowhen.recipe.hardware import device_and_dtype
from whowhen.recipe.settings import Hardware
from whowhen.records import Attribution, Trajectory
from whowhen.runtime import processor
from whowhen.runtime.progress import progress
from whowhen.runtime.versions import versions

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--data", default="agent-process-bench")
parser.add_argument("--models", nargs="+", default=["general"])
parser.add_argument("--logs", type=int, default=100, help="how many, drawn with a fixed seed")
parser.add_argument("--dtype", default="auto", choices=["auto", "float32", "bfloat16"])
parser.add_argument("--cache", type=Path, help="a folder of states, which the models share")


def answers(model: str, hardware: Hardware, logs: Sequence[Trajectory], cache: Path) -> list[Attribution]:
    loaded = load(model, Options(cache=cache, hardware=hardware.model_dump()))
    return [loaded.attribute(log) for log in progress(model, logs)]


def compared(
    logs: Sequence[Trajectory], full: Sequence[Attribution], int8: Sequence[Attribution]
) -> dict[str, float]:
    """The loss is the mean negative log-probability of the labelled step."""
    loss, int8_loss = (
        fmean(-math.log(answer.scores[log.label.step]) for log, answer in zip(logs, own, strict=True))
        for own in (full, int8)
    )
    pairs = list(zip(full, int8, strict=True))
    changes = [abs(p - q) for a, b in pairs for p, q in zip(a.scores, b.scores, strict=True)]
    figures = {
        "same_answers": fmean(a.step == b.step for a, b in pairs),
        "loss": loss,
        "int8_loss": int8_loss,
        "loss_change": int8_loss - loss,
        "largest_score_change": max(changes),
    }
    return {name: round(figure, 4) for name, figure in figures.items()}


def main(arguments: argparse.Namespace) -> None:
    logs = sorted((log for log in whowhen.read_logs(arguments.data) if log.label), key=lambda log: log.id)
    random.Random(0).shuffle(logs)
    logs, both = logs[: arguments.logs], ("none", "int8")
    machines = [Hardware(device="cpu", dtype=arguments.dtype, quantization=name) for name in both]
    with TemporaryDirectory() as scratch:
        cache = arguments.cache or Path(scratch)
        models = {
            model: compared(logs, *(answers(model, machine, logs, cache) for machine in machines))
            for model in arguments.models
        }
    result = {
        "processor": processor.name(),
        "dtype": str(device_and_dtype(machines[0])[1]).removeprefix("torch."),
        "logs": len(logs),
        "models": models,
        "versions": versions(),
    }
    print(json.dumps(result, indent=2))


if __name__ == "__main__":
    logging.getLogger("DeepSpeed").disabled = True  # accelerate imports it, and it logs to standard output
    main(parser.parse_args())
