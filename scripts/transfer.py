"""Train the head on other agent systems only, and test it on this one.

Each subset of DATA is tested with the other subsets' logs from the training folds, because subsets share
tasks. OTHER is tested with all of DATA.
"""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

from frozen_heads import FrozenHeads
from step_tables import TRANSFER_GAINS, Column, step_table, write_steps

import whowhen
from whowhen import Step, Trajectory
from whowhen.data_prep.corpus import step_counts
from whowhen.data_prep.splits import assign_folds
from whowhen.eval.baselines import commonest_step
from whowhen.eval.scoring import by_subset
from whowhen.models.state_cache import StateCache
from whowhen.progress import progress
from whowhen.recipe_files import load_recipe

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--data", default="who-and-when")
parser.add_argument("--other", required=True, help="labelled failures of a third system, on other tasks")
parser.add_argument("--out", required=True, type=Path, help="a JSON file for the predictions")
parser.add_argument("--recipe", default="classifier-cpu")
parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
parser.add_argument("--cache", type=Path)


def blank(log: Trajectory) -> Trajectory:
    """Only positions are left for the structure ranker to see."""
    return replace(log, steps=(Step("", ""),) * len(log.steps))


def main(arguments: argparse.Namespace) -> None:
    recipe = load_recipe(arguments.recipe)
    logs, others = (
        sorted((log for log in whowhen.read_logs(source) if log.label), key=lambda log: log.id)
        for source in (arguments.data, arguments.other)
    )
    if {log.task_id for log in logs} & {log.task_id for log in others}:
        parser.error("--other shares tasks with --data")
    heads = FrozenHeads(recipe, StateCache(arguments.cache), logs + others)
    plain = recipe.head.model_copy(update={"word_overlap": False, "context_size": 0})
    columns: dict[str, Column] = {}

    def test(name: str, training: tuple[Trajectory, ...], tested: Sequence[Trajectory], seed: int) -> None:
        position, ranker = (heads.ranker(own, seed)[0] for own in (tuple(map(blank, training)), training))
        linear, full = (heads.head(training, settings, seed) for settings in (plain, recipe.head))
        counts = step_counts(training)
        for log in tested:
            for system, step in {
                "commonest step": commonest_step(log, counts).step,
                "position only": heads.step(position, blank(log)),
                "structure ranker": heads.step(ranker, log),
                "plain head": heads.step(linear, log),
                "full head": heads.step(full, log),
            }.items():
                columns.setdefault(name, {}).setdefault(system, {}).setdefault(log.id, []).append(step)

    rounds = list(product(by_subset(logs).items(), arguments.seeds, range(recipe.protocol.folds)))
    for (subset, own), seed, fold in progress("Subsets", rounds):
        folds = assign_folds(logs, recipe.protocol.folds, seed)
        training = tuple(log for log in logs if log.subset != subset and folds[log.task_id] != fold)
        test(f"To {subset}", training, [log for log in own if folds[log.task_id] == fold], seed)
    for seed in arguments.seeds:
        test(f"To {Path(arguments.other).stem}", tuple(logs), others, seed)
    write_steps(arguments.out, columns, recipe, logs + others, seeds=arguments.seeds)
    print(step_table(columns, logs + others, TRANSFER_GAINS))


if __name__ == "__main__":
    main(parser.parse_args())
