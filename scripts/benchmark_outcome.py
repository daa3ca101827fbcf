"""How often a judge tells tau2's failed runs from its successful ones, with their outcomes hidden.

With --batch it writes the requests that --replies leaves open. Without --batch it prints the figures, as
percentages. The reference steps are model-labelled. Nothing is sent.
"""

import argparse
import json
import logging
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from scipy.stats import binomtest

from whowhen import Attribution, Trajectory, read_logs
from whowhen.data.choosing import shuffled
from whowhen.models.chat_models import RemoteModel
from whowhen.models.model import answer_all
from whowhen.models.options import Options
from whowhen.records import label_of
from whowhen.workflows.label import unaided

DATA = ("tau2-retail", "tau2-airline")
RUNS = 25  # of each outcome, from each data set
SEED = 0

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--batch", type=Path)
parser.add_argument("--replies", type=Path, nargs="+", default=[])


def one_a_task(logs: Sequence[Trajectory]) -> list[Trajectory]:
    return list({log.task_id: log for log in shuffled(logs, SEED)}.values())


def sample(logs: Sequence[Trajectory]) -> list[Trajectory]:
    """The successes are of other tasks than the failures if possible, so that no run gives another away."""
    failed = one_a_task([log for log in logs if not log.succeeded])[:RUNS]
    taken = {log.task_id for log in failed}
    succeeded = one_a_task([log for log in logs if log.succeeded])
    return failed + sorted(succeeded, key=lambda log: log.task_id in taken)[:RUNS]


def hidden(log: Trajectory) -> Trajectory:
    return Trajectory(id=log.id, task_id="", task=log.task, steps=log.steps, instructions=log.instructions)


def share(hits: Sequence[bool]) -> dict[str, Any]:
    """Wilson's 95% interval suits, because no two runs of one outcome share a task."""
    interval = binomtest(sum(hits), len(hits)).proportion_ci(method="wilson")
    mean, low, high = (round(100 * float(own), 1) for own in (sum(hits) / len(hits), *interval))
    return {"right": sum(hits), "of": len(hits), "mean": mean, "interval": [low, high]}


def figures(logs: Sequence[Trajectory], answers: dict[str, Attribution]) -> dict[str, Any]:
    """A run without a verdict counts as wrong, and so does the step of a failure that was found sound."""
    failed = [log for log in logs if not log.succeeded]
    labelled = [log for log in failed if log.label]
    found = [log for log in labelled if answers[log.id].failed]

    def agreement(runs: Sequence[Trajectory], most: int) -> dict[str, Any] | None:
        hits = [label_of(log).step in (answers[log.id].suspects or ())[:most] for log in runs]
        return share(hits) if hits else None

    return {
        "verdict_on_failed_runs": share([answers[log.id].failed is True for log in failed]),
        "verdict_on_successful_runs": share(
            [answers[log.id].failed is False for log in logs if log.succeeded]
        ),
        "runs_without_a_verdict": sum(answers[log.id].failed is None for log in logs),
        "step_agreement": agreement(labelled, 1),
        "top3_agreement": agreement(labelled, 3),
        "step_agreement_where_found_failed": agreement(found, 1),
    }


def main(arguments: argparse.Namespace, cache: str) -> None:
    options = Options.of(arguments.batch, replies=arguments.replies, cache=cache)
    if not options.ledger.offline:
        parser.error("pass --batch, --replies or both")
    samples = {name: sample(read_logs(name)) for name in DATA}
    # Another seed than the sample's, or the order would show which runs were drawn from the larger class.
    logs = shuffled([log for own in samples.values() for log in own], SEED + 1)
    judge = RemoteModel("openai", "frontier", unaided(options))
    answers = {log.id: answer for log, answer in answer_all(judge, list(map(hidden, logs)), ["ranked"])}
    options.ledger.settle()
    if not arguments.batch:
        results = {name: figures(own, answers) for name, own in (samples | {"both": logs}).items()}
        print(json.dumps(results, indent=1))


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    with TemporaryDirectory() as scratch:  # so that only these replies count
        main(parser.parse_args(), scratch)
