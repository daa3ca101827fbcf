"""How well a specialist without a language model agrees with its teacher, by the number of labels."""

import argparse
import json
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import whowhen
from whowhen.evaluation.predictions import BEST_CONSTANT, LAST_AGENT, RANKER

SETTINGS = {"model": "none", "head.questions": "which_step"}
SETS = ["tau2-retail", "tau2-airline", "agentdojo", "swe-bench-mini"]
SYSTEMS = ("classifier", BEST_CONSTANT, LAST_AGENT, RANKER)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("start", help="a classifier that was trained on none of the tested tasks")
parser.add_argument("--data", nargs="+", default=SETS)
parser.add_argument("--labels", nargs="+", type=int, default=[0, 20, 100])
parser.add_argument("--draws", type=int, default=5)


def figures(result: whowhen.Result) -> dict[str, Any]:
    """Return each system's percentage and its interval, by the number of labels."""
    found: dict[str, Any] = {}
    for row in result.rows:
        if row.system in SYSTEMS:
            labels = "all" if row.label_budget is None else str(row.label_budget)
            shares = (row.step_accuracy, *row.step_interval)
            found.setdefault(labels, {})[row.system] = [round(100 * share, 1) for share in shares]
    return found


def seconds_to_answer(name: str, logs: list[whowhen.Trajectory]) -> float:
    model, started = whowhen.load_model(name), time.process_time()
    for log in logs:
        model.attribute(log)
    return time.process_time() - started


def measured(data: str, arguments: argparse.Namespace, folder: Path) -> dict[str, Any]:
    drawn = SETTINGS | {"protocol.labels": arguments.labels, "protocol.draws": arguments.draws}
    curve = whowhen.run("specialist", data, start=arguments.start, settings=drawn, out=folder / "curve")
    folds = whowhen.run("specialist", data, start=arguments.start, settings=SETTINGS, out=folder / "all")
    logs = [log for log in whowhen.read_logs(data) if log.label][:100]
    ours = seconds_to_answer(str(folder / "all" / "folds" / "seed-0-fold-0" / "adapter"), logs)
    return {
        "logs": folds.n,
        "step_agreement": figures(curve) | figures(folds),
        "milliseconds_a_log": round(1000 * ours / len(logs), 1),
        "time_over_evidence": round(ours / seconds_to_answer("evidence", logs), 2),
    }


def main(arguments: argparse.Namespace) -> None:
    results = {}
    for data in arguments.data:
        with TemporaryDirectory() as folder:
            results[data] = measured(data, arguments, Path(folder))
    print(json.dumps(results, indent=1))


if __name__ == "__main__":
    main(parser.parse_args())
