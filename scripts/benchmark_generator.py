"""What `generator-tau2` adds to the signals that choose its steps, on known customers and on new ones."""

import argparse
import json
import re
from pathlib import Path

import whowhen
from whowhen.evaluation.metrics import mean_with_interval, paired_gain
from whowhen.evaluation.predictions import PREDICTIONS_FILE, read_predictions
from whowhen.models.signals.table import plain_scores
from whowhen.records import Excerpt

SHOWN = 8
CUSTOMER = re.compile(r"\b[a-z]+_[a-z]+_\d{4}\b")  # tau2's user ids

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("result", type=Path, help="the folder of `whowhen run generator-tau2`")


def customers(log: whowhen.Trajectory) -> set[str]:
    return {found for step in log.steps for found in CUSTOMER.findall(step.content)}


def ranked_by_signals(log: whowhen.Trajectory) -> list[int]:
    scores = plain_scores(Excerpt.of(log))
    return sorted(range(len(scores)), key=lambda step: -scores[step])


def percent(*shares: float) -> list[float]:
    return [round(100 * share, 1) for share in shares]


def measured(logs: list[whowhen.Trajectory], steps: dict[str, int | None]) -> dict[str, object]:
    """Each figure is followed by the ends of its interval."""
    tasks = [log.task_id for log in logs]
    places = [ranked_by_signals(log).index(log.label.step) for log in logs]
    hits = {
        "generator": [steps[log.id] == log.label.step for log in logs],
        "first_by_signals": [place == 0 for place in places],
        "label_is_shown": [place < SHOWN for place in places],
    }
    figures: dict[str, object] = {"logs": len(logs)}
    for name, own in hits.items():
        mean, interval = mean_with_interval(own, tasks)
        figures[name] = percent(mean, *interval)
    gain = paired_gain(
        [a - b for a, b in zip(hits["generator"], hits["first_by_signals"], strict=True)], tasks
    )
    return figures | {"gain_over_signals": percent(gain.gain, *gain.interval)}


def main(arguments: argparse.Namespace) -> None:
    answers = [own.answer for own in read_predictions(arguments.result / PREDICTIONS_FILE)]
    steps = {answer.id: answer.step for answer in answers if answer.strategy == "all_at_once"}
    logs = [log for data in ("tau2-retail", "tau2-airline") for log in whowhen.read_logs(data) if log.label]
    tested = [log for log in logs if log.id in steps]
    known = set().union(*(customers(log) for log in logs if log.id not in steps))
    groups = {
        "all": tested,
        "known_customer": [log for log in tested if customers(log) & known],
        "new_customer": [log for log in tested if not customers(log) & known],
    }
    print(json.dumps({name: measured(own, steps) for name, own in groups.items()}, indent=1))


if __name__ == "__main__":
    main(parser.parse_args())
