"""How often an earlier release's `general` agrees with the teacher, on runs that it had never met.

The signals have since been corrected with these runs in view, so today's figures on them are optimistic.
"""

import argparse
import json
import os
import random
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import whowhen

SETS = ["tau2-retail", "tau2-airline", "agentdojo", "swe-bench-mini"]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--release", default="bcc68f4")
parser.add_argument("--data", nargs="+", default=SETS)
parser.add_argument("--logs", type=int, default=50, help="how many of each set, drawn with a fixed seed")


def measured(data: str, count: int, release: Path) -> dict[str, object]:
    logs = sorted((log for log in whowhen.read_logs(data) if log.label), key=lambda log: log.id)
    random.Random(0).shuffle(logs)
    logs, sample = logs[:count], release / f"{data}.jsonl"
    whowhen.write_logs([replace(log, label=None) for log in logs], sample)
    command = [sys.executable, "-m", "whowhen", "attribute", sample, "--json"]
    environment = os.environ | {"PYTHONPATH": str(release / "src")}
    lines = subprocess.check_output(command, env=environment, text=True).splitlines()
    result = whowhen.score([json.loads(line) for line in lines], logs)
    agreement = {row.system: round(100 * row.step_accuracy, 1) for row in result.rows[:-1]}
    agreement["general"] = round(100 * result.step_accuracy, 1)
    interval = [round(100 * share, 1) for share in result.step_interval]
    return {"logs": result.n, "step_agreement": agreement, "interval": interval}


def main(arguments: argparse.Namespace) -> None:
    with TemporaryDirectory() as folder:
        archive = ["git", "archive", arguments.release, "src", "configs", "checkpoints", "eval/labels"]
        files = subprocess.check_output(archive, cwd=Path(__file__).parents[1])
        subprocess.run(["tar", "-x", "-C", folder], input=files, check=True)
        results = {data: measured(data, arguments.logs, Path(folder)) for data in arguments.data}
    print(json.dumps(results, indent=1))


if __name__ == "__main__":
    main(parser.parse_args())
