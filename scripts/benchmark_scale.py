"""What `attribute --html` costs on a log ten times as long as the longest in DATA.

The long log joins the steps of DATA's longest logs, so no text repeats and nothing is reused.
"""

import argparse
import json
import resource
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

import whowhen
from whowhen.reports.page import write_page


def cost(model: whowhen.Model, log: whowhen.Trajectory) -> dict[str, float]:
    with TemporaryDirectory() as folder:
        whowhen.write_logs([log], path := Path(folder) / "log.jsonl")
        started = time.perf_counter()
        (read,) = whowhen.read_logs(path)
        answer = model.attribute(read)
        write_page(Path(folder) / "page.html", [read], [answer])
        seconds = time.perf_counter() - started
    return {"steps": len(log.steps), "tokens": answer.tokens, "seconds": round(seconds, 2)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="who-and-when")
    parser.add_argument("--model", default="general")
    arguments = parser.parse_args()
    short, *others = sorted(whowhen.read_logs(arguments.data), key=lambda log: (-len(log.steps), log.id))
    steps = tuple(step for log in others for step in log.steps)[: 10 * len(short.steps)]
    model = whowhen.load_model(arguments.model)
    model.attribute(others[-1])  # warms up
    costs = [cost(model, log) for log in (short, replace(short, steps=steps))]
    result = {
        "logs": costs,
        "time_ratio": round(costs[1]["seconds"] / costs[0]["seconds"], 1),
        "peak_memory_gb": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9, 2),
        "threads": torch.get_num_threads(),
    }
    print(json.dumps(result, indent=2))


if __name__ == "__main__":
    main()
