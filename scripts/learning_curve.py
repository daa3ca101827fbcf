"""How far a few labels go on one agent system, with and without injected faults.

Each draw trains the specialist's head on the failures of some tasks, and tests it on the natural failures
of all other tasks. With no logs to train on, the released adapter answers.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

import whowhen
from whowhen import Trajectory
from whowhen.data_prep.corpus import data_hash, step_counts
from whowhen.data_prep.fitting import Fitter
from whowhen.data_prep.records import digest
from whowhen.eval.baselines import commonest_step
from whowhen.eval.metrics import mean_with_interval
from whowhen.files import make_folder, write_bytes, write_json
from whowhen.models.adapter import load_adapter, load_backbone
from whowhen.models.head import WHICH_STEP, Head
from whowhen.models.loading import load_tokenizer
from whowhen.models.locate import locate
from whowhen.models.state_cache import StateCache
from whowhen.progress import progress
from whowhen.provenance import versions
from whowhen.recipe import Recipe
from whowhen.recipe_files import load_recipe
from whowhen.report.tables import gain_text, markdown
from whowhen.strategies import search
from whowhen.train.head_fit import fit_head, fit_ranker
from whowhen.trajectory import Excerpt, label_of

SYSTEMS = ("random", "commonest step", "structure ranker", "specialist", "with injected faults")
GAINS = (
    ("specialist", "commonest step"),
    ("specialist", "structure ranker"),
    ("with injected faults", "specialist"),
)


class Trial:
    def __init__(self, recipe: Recipe, states: StateCache, released: str | None) -> None:
        backbone, fitter = load_backbone(recipe, states), Fitter(load_tokenizer(recipe), recipe.input)
        self.recipe = recipe
        self.released = cache(lambda: load_adapter(Path(locate(released).name), states))
        self.pooled = cache(
            lambda log: torch.cat([backbone(w) for w in fitter.windows(Excerpt.of(log))]).cpu()
        )
        self.heads = cache(self._fit)

    def _fit(self, logs: tuple[Trajectory, ...]) -> tuple[Head, Head]:
        settings, seed = self.recipe.head, self.recipe.protocol.seeds[0]
        ranker, chosen = fit_ranker(logs, settings, seed, [WHICH_STEP])
        return ranker, fit_head(logs, [self.pooled(log) for log in logs], chosen, settings, seed)[0]

    def _step(self, head: Head, log: Trajectory) -> int:
        text = self.pooled(log)[:, : len(head.mean)]
        return int(head(text, head.structure(Excerpt.of(log)))[:, WHICH_STEP].argmax())

    def steps(
        self, labelled: tuple[Trajectory, ...], injected: tuple[Trajectory, ...], log: Trajectory
    ) -> Iterator[tuple[str, int | None]]:
        if labelled:
            (ranker, head), counts = self.heads(labelled), step_counts(labelled)
            yield "specialist", self._step(head, log)
        else:
            ranker, counts = self.released().ranker.cpu(), self.released().manifest.step_counts
            yield "specialist", search(log, self.released().judge(), "all_at_once").step
        yield "commonest step", commonest_step(log, counts).step
        yield "structure ranker", self._step(ranker, log)
        if injected:
            yield "with injected faults", self._step(self.heads(labelled + injected)[1], log)


def point(
    trial: Trial, failed: Sequence[Trajectory], injected: Sequence[Trajectory], labels: int, draws: int
) -> dict[str, Any]:
    """A log's hits are averaged over the draws that held it out, and then tasks are resampled."""
    hits: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for draw in progress(f"{labels} labels", range(draws if labels else 1)):
        order = sorted(failed, key=lambda log: digest(f"{draw} {log.task_id}"))
        labelled = tuple(sorted(order[:labels], key=lambda log: log.id))
        seen = {log.task_id for log in labelled}
        held_out = [log for log in failed if log.task_id not in seen]
        unseen = {log.task_id for log in held_out}
        extra = tuple(log for log in injected if log.task_id not in unseen)
        for log in held_out:
            hits["random"][log.id].append(1 / len(log.steps))
            for system, step in trial.steps(labelled, extra, log):
                hits[system][log.id].append(step == label_of(log).step)
    tested = [log for log in failed if log.id in hits["random"]]
    tasks = [log.task_id for log in tested]
    means = {system: [fmean(own[log.id]) for log in tested] for system, own in hits.items()}
    gains = {
        f"{ours} over {theirs}": [a - b for a, b in zip(means[ours], means[theirs], strict=True)]
        for ours, theirs in GAINS
        if ours in means
    }
    return {
        "labels": labels,
        "logs_tested": len(tested),
        "step_accuracy": {name: mean_with_interval(means[name], tasks) for name in SYSTEMS if name in means},
        "step_gain": {name: mean_with_interval(own, tasks, least=-1) for name, own in gains.items()},
    }


def table(points: Sequence[dict[str, Any]]) -> str:
    def accuracy(mean: float, interval: Sequence[float]) -> str:
        return f"{100 * mean:.1f} ({100 * interval[0]:.0f}-{100 * interval[1]:.0f})"

    def gain(mean: float, interval: Sequence[float]) -> str:
        return gain_text({"gain": mean, "interval": interval})

    rows = [
        [name, *(text(*own[key][name]) for own in points)]
        for key, text in (("step_accuracy", accuracy), ("step_gain", gain))
        for name in points[0][key]
    ]
    return markdown(["Step accuracy"], [f"{own['labels']} labels" for own in points], rows) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="labelled failures, and any successful runs")
    parser.add_argument("--out", required=True, type=Path)
    parser.add_argument("--labels", nargs="+", type=int, default=[0, 10, 20])
    parser.add_argument("--draws", type=int, default=20)
    parser.add_argument("--recipe", default="specialist")
    parser.add_argument("--model", help="answers at 0 labels; default: the released adapter")
    parser.add_argument("--cache", type=Path)
    arguments = parser.parse_args()

    logs, recipe = whowhen.read_logs(arguments.data), load_recipe(arguments.recipe)
    failed = sorted((log for log in logs if log.label and not log.injection), key=lambda log: log.id)
    if max(arguments.labels) >= len(failed):
        parser.error(f"--labels should be under {len(failed)}, the number of labelled natural failures")
    injected = whowhen.inject(log for log in logs if not log.label and log.succeeded is not False)
    trial = Trial(recipe, StateCache(arguments.cache), arguments.model)
    with torch.no_grad():
        for log in progress("Reading logs", failed + injected):
            trial.pooled(log)
        points = [point(trial, failed, injected, labels, arguments.draws) for labels in arguments.labels]
    make_folder(arguments.out)
    record = {"draws": arguments.draws, "failures": len(failed), "injected": len(injected), "points": points}
    about = {"data_hash": data_hash(failed + injected), "recipe": recipe.record(), "versions": versions()}
    write_json(arguments.out / "curve.json", record | about)
    write_bytes(arguments.out / "table.md", table(points).encode())
    print(table(points))


if __name__ == "__main__":
    main()
