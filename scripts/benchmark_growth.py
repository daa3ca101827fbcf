"""What ten times the labels cost a `model=none` specialist in training, and ten times the runs in use."""

import argparse
import json
import resource
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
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


def growth(work: Work, logs: Sequence[whowhen.Trajectory], folders: Sequence[Path]) -> dict[str, Any]:
    tenth, costs = logs[::10][: len(logs) // 10], []
    for some, folder in zip((tenth, logs[: 10 * len(tenth)]), folders, strict=True):
        whowhen.write_logs(some, path := folder.with_name(f"{work.__name__}-{len(some)}.jsonl"))
        # A process for each, from a small server: a child of this one would inherit its peak of memory.
        with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
            costs.append({"logs": len(some)} | pool.submit(cost, work, path, folder).result())
    small, large = costs
    return {"costs": costs, "ratios": {key: round(large[key] / max(small[key], 0.01), 1) for key in small}}


def main(arguments: argparse.Namespace) -> None:
    logs = [log for source in arguments.data for log in whowhen.read_logs(source)]
    with TemporaryDirectory() as scratch:
        small, large = Path(scratch, "small"), Path(scratch, "large")
        training = growth(train, [log for log in logs if log.label], [small, large])
        print(json.dumps({"training": training, "answering": growth(answer, logs, [large, large])}, indent=1))


if __name__ == "__main__":
    main(parser.parse_args())
