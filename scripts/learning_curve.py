"""How far a few labels go on one agent system, with and without injected faults.

Each draw trains the specialist's head on the failures of some tasks, and tests it on the natural failures
of all other tasks. With no logs to train on, the released adapter answers.
"""

import argparse
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from frozen_heads import FrozenHeads
from step_tables import CURVE_GAINS, Column, step_table, write_steps

import whowhen
from whowhen import Trajectory
from whowhen.data_prep.corpus import step_counts
from whowhen.data_prep.records import digest
from whowhen.eval.baselines import commonest_step
from whowhen.models.adapter import load_adapter
from whowhen.models.locate import locate
from whowhen.models.state_cache import StateCache
from whowhen.progress import progress
from whowhen.recipe_files import load_recipe
from whowhen.strategies import search

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--data", required=True, help="labelled failures, and any successful runs")
parser.add_argument("--out", required=True, type=Path, help="a JSON file for the predictions")
parser.add_argument("--subset", help="only this subset of the data")
parser.add_argument("--labels", nargs="+", type=int, default=[0, 10, 20])
parser.add_argument("--draws", type=int, default=20)
parser.add_argument("--recipe", default="specialist")
parser.add_argument("--model", help="answers at 0 labels; default: the released adapter")
parser.add_argument("--cache", type=Path)


def main(arguments: argparse.Namespace) -> None:
    logs, recipe = whowhen.read_logs(arguments.data), load_recipe(arguments.recipe)
    logs = [log for log in logs if arguments.subset in (None, log.subset)]
    failed = sorted((log for log in logs if log.label and not log.injection), key=lambda log: log.id)
    if max(arguments.labels) >= len(failed):
        parser.error(f"--labels should be under {len(failed)}, the number of labelled natural failures")
    injected = whowhen.inject(log for log in logs if not log.label and log.succeeded is not False)
    states, seed = StateCache(arguments.cache), recipe.protocol.seeds[0]
    heads = FrozenHeads(recipe, states, failed + injected)

    def systems(
        labelled: tuple[Trajectory, ...], extra: Sequence[Trajectory]
    ) -> dict[str, Callable[[Trajectory], int | None]]:
        released = None if labelled else load_adapter(Path(locate(arguments.model).name), states)
        counts = released.manifest.step_counts if released else step_counts(labelled)
        ranker = released.ranker.cpu() if released else heads.ranker(labelled, seed)[0]
        found = {
            "commonest step": lambda log: commonest_step(log, counts).step,
            "structure ranker": partial(heads.step, ranker),
            "specialist": (lambda log: search(log, released.judge(), "all_at_once").step)
            if released
            else partial(heads.step, heads.head(labelled, recipe.head, seed)),
        }
        if extra:
            both = heads.head((*labelled, *extra), recipe.head, seed)
            found["with injected faults"] = partial(heads.step, both)
        return found

    columns: dict[str, Column] = {}
    for labels in arguments.labels:
        column = columns[f"{labels} labels"] = {}
        for draw in progress(f"{labels} labels", range(arguments.draws if labels else 1)):
            order = sorted(failed, key=lambda log: digest(f"{draw} {log.task_id}"))
            labelled = tuple(sorted(order[:labels], key=lambda log: log.id))
            unseen = {log.task_id for log in failed} - {log.task_id for log in labelled}
            extra = [log for log in injected if log.task_id not in unseen]
            for name, answer in systems(labelled, extra).items():
                for log in (log for log in failed if log.task_id in unseen):
                    column.setdefault(name, {}).setdefault(log.id, []).append(answer(log))
    write_steps(arguments.out, columns, recipe, failed, draws=arguments.draws, injected=len(injected))
    print(step_table(columns, failed, CURVE_GAINS))


if __name__ == "__main__":
    main(parser.parse_args())
