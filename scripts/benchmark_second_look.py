"""What a judge gains from a second look at the Hand-Crafted logs that must be shortened, and what it costs.

With --batch it writes the requests that --replies leaves open: the first looks, and in the next round the
second ones. Without --batch it prints the figures, as percentages. Nothing is sent.
"""

import argparse
import json
import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from whowhen import Attribution, Trajectory, read_logs
from whowhen.evaluation.metrics import mean_with_interval, paired_gain
from whowhen.evaluation.scoring import tasks_of
from whowhen.models.chat_models import RemoteModel
from whowhen.models.model import answer_all
from whowhen.models.options import Options
from whowhen.records import label_of
from whowhen.workflows.label import unaided

PROMPT_TOKENS = 32_000

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--batch", type=Path)
parser.add_argument("--replies", type=Path, nargs="+", default=[])

Answers = dict[str, Attribution]  # by the log's id


def percent(share: float) -> float:
    return round(100 * share, 1)


def answers_to(logs: Sequence[Trajectory], options: Options) -> Answers:
    unlabelled = [replace(log, label=None, blamed=None, correct_answer=None, succeeded=False) for log in logs]
    judge = RemoteModel("openai", "frontier", unaided(options))
    return {log.id: answer for log, answer in answer_all(judge, unlabelled, ["ranked"])}


def compared(logs: Sequence[Trajectory], first: Answers, second: Answers) -> dict[str, Any]:
    tasks, figures = tasks_of(logs), dict[str, Any](logs=len(logs))
    for measure, most in (("step_accuracy", 1), ("top3", 3)):
        before, after = (
            [label_of(log).step in (look[log.id].suspects or ())[:most] for log in logs]
            for look in (first, second)
        )
        figures[measure] = {}
        for name, hits in (("first_look", before), ("second_look", after)):
            mean, interval = mean_with_interval(hits, tasks)
            figures[measure][name] = {"mean": percent(mean), "interval": list(map(percent, interval))}
        changes = [new - old for old, new in zip(before, after, strict=True)]
        gain = paired_gain(changes, tasks)
        figures[measure]["gain"] = {
            "mean": percent(gain.gain),
            "interval": list(map(percent, gain.interval)),
            "p": round(gain.p, 3),
            "logs_won": changes.count(1),
            "logs_lost": changes.count(-1),
        }
    # These are our own estimates of the prompts' tokens, unless the replies give a server's counts.
    once, twice = (sum(look[log.id].tokens for log in logs) for look in (first, second))
    return figures | {
        "first_look_tokens": once,
        "extra_tokens": twice - once,
        "extra": percent(twice / once - 1),
    }


def main(arguments: argparse.Namespace, cache: str) -> None:
    logs = [log for log in read_logs("who-and-when") if log.subset == "Hand-Crafted"]
    options = Options.of(arguments.batch, replies=arguments.replies, prompt_tokens=PROMPT_TOKENS, cache=cache)
    if not options.ledger.offline:
        parser.error("pass --batch, --replies or both")
    second = answers_to(logs, options)
    options.ledger.settle()
    if arguments.batch:
        return
    unanswered = options.ledger.failures.total()
    first = answers_to(logs, replace(options, second_look=False))
    shortened = [log for log in logs if first[log.id].shortened]
    results = {
        "prompt_tokens": PROMPT_TOKENS,
        "requests_without_an_answer": unanswered,
        "all": compared(logs, first, second),
        "shortened": compared(shortened, first, second),
    }
    print(json.dumps(results, indent=1))


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    with TemporaryDirectory() as scratch:  # so that only these replies count
        main(parser.parse_args(), scratch)
