"""What ten times the labels cost a `model=none` specialist in training, and ten times the runs in use."""

import argparse
import json
import resource
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

import whowhen

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--data", nargs="+", default=["tau2-retail", "tau2-airline"])

Work = Callable[[Path, Path], None]  # of a file of logs, and the specialist's folder


def train(logs: Path, specialist: Path) -> None:
    settings = {"model": "none", "protocol.estimate": False}
    whowhen.train("specialist", logs, settings=settings, out=specialist)


def answer(logs: Path, specialist: Path) -> None:
    model = whowhen.load_model(specialist)
    for log in whowhen.read_logs(logs):
        model.attribute(log)


def cost(work: Work, logs: Path, specialist: Path) -> dict[str, float]:
    """Leave out what importing takes, which would flatter the ratios."""
    import whowhen.api
    import whowhen.training.head_alone  # noqa: F401

    started, before = time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    work(logs, specialist)
    grown = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    return {"cpu_seconds": round(time.process_time() - started, 2), "megabytes": round(grown / 1024, 1)}


def cost_alone(work: Work, logs: Sequence[whowhen.Trajectory], specialist: Path) -> dict[str, float]:
    whowhen.write_logs(logs, path := Path(mkdtemp(dir=specialist.parent), "logs.jsonl"))
    # A process from a small server, because a child of this one would inherit its peak of memory.
    with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
        return {"logs": len(logs)} | pool.submit(cost, work, path, specialist).result()


def growth(work: Work, logs: Sequence[whowhen.Trajectory], folders: Sequence[Path]) -> dict[str, Any]:
    """Measure a tenth, the whole, and another tenth, because a machine's speed drifts."""
    logs = logs[: len(logs) // 10 * 10]
    parts = zip((logs[::10], logs, logs[5::10]), folders, strict=True)
    before, whole, after = costs = [cost_alone(work, some, folder) for some, folder in parts]
    ratios = {key: round(2 * whole[key] / max(before[key] + after[key], 0.01), 1) for key in whole}
    return {"costs": costs, "ratios": ratios}


def main(arguments: argparse.Namespace) -> None:
    logs = [log for source in arguments.data for log in whowhen.read_logs(source)]
    with TemporaryDirectory() as scratch:
        folders = [Path(scratch, name) for name in ("before", "whole", "after")]
        training = growth(train, [log for log in logs if log.label], folders)
        answering = growth(answer, logs, [folders[1]] * 3)
    print(json.dumps({"training": training, "answering": answering}, indent=1))


if __name__ == "__main__":
    main(parser.parse_args())
