"""What a teacher's tokens buy: which runs to label on a budget, and which to send on with --ask-below.

Every figure is a percentage, and agreement is with the data's labels. The specialists have no language model.
They get no successful runs either, because reading those would take most of the time.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import whowhen
from whowhen import Trajectory
from whowhen.data.choosing import in_turns, labelling_order, shuffled
from whowhen.data.folds import STANDARD_FOLDS, assign_folds
from whowhen.evaluation.metrics import paired_gain
from whowhen.evaluation.scoring import is_hit, tasks_of
from whowhen.models.chat_models import RemoteModel
from whowhen.models.fusion import is_unsure
from whowhen.models.head import Head
from whowhen.models.manifest import read_manifest
from whowhen.models.model import answer_all
from whowhen.models.options import Options
from whowhen.models.step_model import StepModel
from whowhen.recipe.yaml_files import load_recipe
from whowhen.training.head_fit import fit_head

SETTINGS = load_recipe("specialist", {"model": "none", "head.questions": "which_step"}).head
PARTS = 3  # a draw tests on one part of the tasks, and chooses among the runs of the others
LIMITS = (0.0, 0.2, 0.3, 0.4, 0.5, 0.7)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("start", type=Path, help="a classifier that was trained on none of the tested tasks")
parser.add_argument("--data", nargs="+", default=["tau2-retail", "tau2-airline"])
parser.add_argument("--labels", nargs="+", type=int, default=[20, 100])
parser.add_argument("--draws", type=int, default=6)


def percent(share: float) -> float:
    return round(100 * share, 1)


def specialist(logs: Sequence[Trajectory], start: Head) -> StepModel:
    """A run in which the teacher found nothing wrong was paid for, but teaches nothing."""
    taught = sorted((log for log in logs if log.label), key=lambda log: log.id)
    return StepModel("specialist", fit_head(taught, [], SETTINGS, 0, start).head)


def orders(pool: Sequence[Trajectory], sureness: dict[str, float], seed: int) -> dict[str, list[Trajectory]]:
    """Return each chooser's order of the pool. A budget buys the labels of the first runs."""
    at_random = shuffled(pool, seed)
    tools = [frozenset(step.tool for step in log.steps) for log in at_random]
    return {
        "random": at_random,
        "one run a task": labelling_order(pool, seed),
        "one run a set of tools": in_turns(at_random, tools),
        "least sure": sorted(at_random, key=lambda log: sureness[log.id]),
    }


def choosing(logs: Sequence[Trajectory], start: Head, budgets: list[int], draws: int) -> dict[int, Any]:
    """Return each chooser's agreement and its gain over random runs, by the budget."""
    evidence = StepModel("evidence", start)
    sureness = {log.id: max(evidence.attribute(log).scores) for log in logs}
    tested, hits = [], {budget: defaultdict(list) for budget in budgets}
    for draw in range(draws):
        parts = assign_folds(logs, PARTS, seed=draw // PARTS)
        pool = [log for log in logs if parts[log.task_id] != draw % PARTS]
        held_out = [log for log in logs if parts[log.task_id] == draw % PARTS and log.label]
        tested += held_out
        for name, order in orders(pool, sureness, draw).items():
            for budget in budgets:
                model = specialist(order[:budget], start)
                hits[budget][name] += [is_hit(log, model.attribute(log)) for log in held_out]
    return {budget: compared(hits[budget], tasks_of(tested)) for budget in budgets}


def compared(hits: dict[str, list[bool]], tasks: Sequence[str]) -> dict[str, Any]:
    figures = {name: {"agreement": percent(fmean(own))} for name, own in hits.items()}
    for name in hits.keys() - {"random"}:
        gain = paired_gain([a - b for a, b in zip(hits[name], hits["random"], strict=True)], tasks)
        figures[name] |= {"gain": percent(gain.gain), "interval": [percent(end) for end in gain.interval]}
    return figures


def asking(logs: Sequence[Trajectory], start: Head) -> dict[str, Any]:
    """Return what each --ask-below sends to the teacher, from answers on tasks that were held out."""
    folds, answers = assign_folds(logs, STANDARD_FOLDS, seed=0), {}
    for fold in range(STANDARD_FOLDS):
        model = specialist([log for log in logs if folds[log.task_id] != fold], start)
        answers |= {log.id: model.attribute(log) for log in logs if folds[log.task_id] == fold}
    hits = {log.id: is_hit(log, answers[log.id]) for log in logs}
    teacher, _ = RemoteModel("openai", "teacher", Options()).dry()  # as --dry-run does, it sends nothing
    tokens = {log.id: answer.tokens for log, answer in answer_all(teacher, logs, ["ranked"])}
    alone, by_limit = fmean(hits.values()), {}
    for limit in LIMITS:
        sent = {name for name, answer in answers.items() if is_unsure(answer, limit)}
        kept = [hit for name, hit in hits.items() if name not in sent]
        paid = sum(tokens[name] for name in sent) / sum(tokens.values())
        by_limit[limit] = {
            "runs_sent": percent(len(sent) / len(logs)),
            "tokens_sent": percent(paid),
            "agreement_of_kept_runs": percent(fmean(kept)) if kept else None,
            # The teacher made the labels, so a run that is sent on counts as agreeing: an upper bound.
            "agreement_at_most": percent((len(sent) + sum(kept)) / len(logs)),
            # The expected figure if each run is sent with the chance `paid`, which costs as many tokens.
            "agreement_at_most_if_random": percent(paid + (1 - paid) * alone),
        }
    return {"runs": len(logs), "prompt_tokens_a_run": round(fmean(tokens.values())), "ask_below": by_limit}


def main(arguments: argparse.Namespace) -> None:
    start, results = read_manifest(arguments.start).heads["model"].signals_alone(), {}
    for data in arguments.data:
        failed = [log for log in whowhen.read_logs(data) if not log.succeeded]
        results[data] = {
            "choosing": choosing(failed, start, arguments.labels, arguments.draws),
            "asking": asking([log for log in failed if log.label], start),
        }
    print(json.dumps(results, indent=1))


if __name__ == "__main__":
    main(parser.parse_args())
