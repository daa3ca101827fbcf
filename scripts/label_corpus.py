"""Have a teacher label the failed runs of `swe-bench-mini` and `agentdojo`, through `whowhen label --batch`.

python scripts/label_corpus.py requests FOLDER   writes FOLDER/JOB/requests.jsonl for each job
python scripts/label_corpus.py replies FOLDER    takes in each FOLDER/JOB/replies.jsonl, a batch's output

The jobs under second/ label some runs again, to give the teacher's agreement with itself. Run both commands
with the same version of whowhen, because a reply is matched to its exact prompt.
"""

import argparse
import json
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from whowhen import Trajectory, read_logs, write_logs
from whowhen.logs.run_fields import steps_digest
from whowhen.records import digest

SEED = 0
# For each data set: the runs to label, those of them to label twice, and a prompt's tokens.
SETS = {"swe-bench-mini": (129, 12, 22_000), "agentdojo": (520, 48, 8_000)}


def spread(logs: list[Trajectory], count: int, seed: int) -> list[Trajectory]:
    """Choose runs one at a time, each from the task and the agent that have had the least of their share."""
    left = sorted(logs, key=lambda log: digest(f"{seed} {log.id}"))
    tasks = Counter(dict.fromkeys((log.task_id for log in logs), 0))
    agents = Counter(dict.fromkeys((log.meta["model"] for log in logs), 0))

    def taken(log: Trajectory) -> int:
        return tasks[log.task_id] * len(tasks) + agents[log.meta["model"]] * len(agents)

    chosen = []
    while left and len(chosen) < count:
        left.remove(log := min(left, key=taken))
        tasks[log.task_id] += 1
        agents[log.meta["model"]] += 1
        chosen.append(log)
    return sorted(chosen, key=lambda log: log.id)


def label(folder: Path, tokens: int, *flags: str | Path) -> int:
    """Run `whowhen label` on one job. Each has a cache of its own, so that no reply serves twice."""
    command = [sys.executable, "-m", "whowhen", "label", folder / "logs.jsonl", "--cache", folder / "cache"]
    command += ["--teacher", "openai:frontier", "--show-answer", "--prompt-tokens", str(tokens), *flags]
    return subprocess.run(command, check=False).returncode


def write_requests(folder: Path) -> int:
    statuses = []
    for name, (count, twice, tokens) in SETS.items():
        failed = [replace(log, label=None) for log in read_logs(name) if not log.succeeded]
        # Two agents can write the very same run, and one label of it is enough.
        distinct = {steps_digest(log): log for log in failed}
        first = spread(list(distinct.values()), count, SEED)
        for job, logs in ((folder / name, first), (folder / "second" / name, spread(first, twice, SEED + 1))):
            write_logs(logs, job / "logs.jsonl")
            flags = ("--out", job / "unused.labels.jsonl", "--batch", job / "requests.jsonl")
            statuses.append(label(job, tokens, *flags))
    return max(statuses)


def rows_by_id(path: Path) -> dict[str, Any]:
    lines = path.read_text().splitlines() if path.exists() else []
    return {row["id"]: row for row in map(json.loads, lines)}


def print_agreement(name: str, labels: Path) -> None:
    """Two rows that both found nothing wrong agree."""
    first, second = (rows_by_id(own / f"{name}.labels.jsonl") for own in (labels, labels / "second"))
    pairs = [(first[key], row) for key, row in second.items() if key in first]
    steps = sum(one["step"] == other["step"] for one, other in pairs)
    faults = sum(one["fault"] == other["fault"] for one, other in pairs)
    print(
        f"{name}: of {len(pairs)} runs labelled twice, {steps} got the same step and {faults} the same fault."
    )


def take_replies(folder: Path, labels: Path) -> int:
    statuses = [0]
    for name, (_, _, tokens) in SETS.items():
        for job in (name, f"second/{name}"):
            if (replies := folder / job / "replies.jsonl").exists():
                flags = ("--out", labels / f"{job}.labels.jsonl", "--replies", replies, "--review", "0")
                statuses.append(label(folder / job, tokens, *flags))
            else:
                print(f"{replies}: no such file, so that job was passed over.")
    for name in SETS:
        print_agreement(name, labels)
    return max(statuses)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("action", choices=["requests", "replies"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--labels", type=Path, default=Path(__file__).parents[1] / "eval" / "labels")
    given = parser.parse_args()
    if given.action == "requests":
        sys.exit(write_requests(given.folder))
    sys.exit(take_replies(given.folder, given.labels))
