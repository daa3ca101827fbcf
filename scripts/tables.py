"""Make every accuracy table from the predictions in RESULTS and the labels in the data. It loads no model."""

import argparse
import math
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean

import numpy as np
from step_tables import CURVE_GAINS, TRANSFER_GAINS, share_text, step_table

import whowhen
from whowhen import Trajectory
from whowhen.data_prep.corpus import data_hash
from whowhen.eval.predictions import FROZEN, METRICS_FILE, MODEL, RANKER, TABLE_FILE, Prediction, read_systems
from whowhen.eval.results import metrics_record
from whowhen.eval.scoring import by_strategy, by_subset, figures, paired, step_gain
from whowhen.files import read_json
from whowhen.report.tables import gain_text, markdown, percent, report
from whowhen.trajectory import label_of

PAGE = Path(__file__).parents[1] / "docs" / "results.md"
ABLATION = {
    "structure only": ("classifier-cpu", RANKER),
    "+ frozen backbone": ("plain-head", MODEL),
    "+ word overlap": ("word-overlap", MODEL),
    "+ context": ("classifier-cpu", FROZEN),
    "+ LoRA": ("classifier-cpu", MODEL),
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("results", type=Path)
parser.add_argument("--data", default="who-and-when")
parser.add_argument("--other", help="tau_retail; without it, the tables that need it are left out")
parser.add_argument("--check", action="store_true", help="fail unless each table stands as it is printed")


def at_once(folder: Path, system: str) -> list[Prediction]:
    return by_strategy(read_systems(folder)[system])["all_at_once"]


def folder_table(folder: Path, logs: Sequence[Trajectory]) -> str:
    systems, stored = read_systems(folder), read_json(folder / METRICS_FILE)
    ids = {prediction.answer.id for prediction in systems[MODEL]}
    fresh = metrics_record(
        stored["system"], systems, [log for log in logs if log.id in ids], stored["recipe"]
    )
    return report(stored | fresh)


def ablation(results: Path, logs: Sequence[Trajectory]) -> str:
    rows, before = [], None
    for name, (folder, system) in ABLATION.items():
        ours, row = at_once(results / folder, system), [name]
        for own in by_subset(logs).values():
            pairs = paired(ours, own)
            row += [
                percent(fmean(answer.step == label_of(log).step for log, answer in pairs)),
                gain_text(step_gain(ours, before, own)) if before else "-",
                f"{-fmean(math.log(answer.scores[label_of(log).step]) for log, answer in pairs):.2f}",
            ]
        rows.append(row)
        before = ours
    return markdown(
        ["Model"], [cell for subset in by_subset(logs) for cell in (subset, "Gain", "Loss")], rows
    )


def shuffled(results: Path, logs: Sequence[Trajectory]) -> str:
    rows, subsets = [], by_subset(logs)
    for name, real, control in (("frozen backbone", FROZEN, MODEL), ("structure ranker", RANKER, RANKER)):
        mixed = at_once(results / "shuffled-text", control)
        seeds = {prediction.seed for prediction in mixed}
        ours = [p for p in at_once(results / "classifier-cpu", real) if p.seed in seeds]
        for text, own in (("real", ours), ("shuffled", mixed)):
            rows.append([name, text, *(percent(figures(own, s)["step_accuracy"]) for s in subsets.values())])
    return markdown(["System", "Text"], list(subsets), rows)


def suspects(results: Path, logs: Sequence[Trajectory]) -> str:
    rows = []
    for subset, own in {"all logs": logs, **by_subset(logs)}.items():
        for name, system in (("structure ranker", RANKER), ("classifier", MODEL)):
            predictions = at_once(results / "classifier-cpu", system)
            pairs, found = paired(predictions, own), figures(predictions, own)
            held = [label_of(log).step in answer.suspects for log, answer in pairs]
            coverage = share_text(held, [log for log, _ in pairs])
            rows.append(
                [subset, name, coverage, percent(found["suspect_share"]), percent(found["unfamiliar"])]
            )
    return markdown(["Logs", "System"], ["Coverage", "Share to read", "Unfamiliar"], rows)


def reliability(results: Path, logs: Sequence[Trajectory]) -> str:
    pairs = paired(at_once(results / "classifier-cpu", MODEL), logs)
    scores = np.concatenate([answer.scores for _, answer in pairs])
    decisive = np.concatenate([np.arange(len(log.steps)) == label_of(log).step for log, _ in pairs])
    edges = [0, 0.02, 0.1, 0.2, 0.4, 1]
    bins = np.digitize(scores, edges[1:-1])
    groups = {f"{edges[n]} to {edges[n + 1]}": bins == n for n in np.unique(bins)}
    rows = [
        ["steps", *(f"{own.sum():,}" for own in groups.values())],
        ["mean score", *(f"{scores[own].mean():.3f}" for own in groups.values())],
        ["share that is decisive", *(f"{decisive[own].mean():.3f}" for own in groups.values())],
    ]
    return markdown(["Score"], list(groups), rows)


def tables(
    results: Path, logs: list[Trajectory], others: list[Trajectory]
) -> Iterator[tuple[str, Path, str]]:
    """Each table's name, the file that shows it, and its text."""
    for path in sorted(results.glob(f"*/{METRICS_FILE}")):
        yield path.parent.name, path.with_name(TABLE_FILE), folder_table(path.parent, logs)
    for make in (ablation, shuffled, suspects, reliability):
        yield make.__name__, PAGE, make(results, logs)
    for path in [*results.glob("transfer.json"), *sorted(results.glob("learning-curve/*.json"))]:
        stored = read_json(path)
        ids = {log_id for column in stored["steps"].values() for log_id in column["commonest step"]}
        own = [log for log in logs + others if log.id in ids]
        if len(own) < len(ids):
            print(f"{path}: left out, because the data lacks some of its logs.", file=sys.stderr)
        elif data_hash(own) != stored["data_hash"]:
            parser.error(f"{path}: was made from other logs or labels than these")
        else:
            gains = TRANSFER_GAINS if path.stem == "transfer" else CURVE_GAINS
            yield path.stem, PAGE, step_table(stored["steps"], own, gains)


def main(arguments: argparse.Namespace) -> None:
    logs, others = (
        [log for log in whowhen.read_logs(source) if log.label] if source else []
        for source in (arguments.data, arguments.other)
    )
    differing = []
    for name, shown_in, text in tables(arguments.results, logs, others):
        print(f"# {name}\n\n{text}\n")
        if arguments.check and text not in shown_in.read_text(encoding="utf-8"):
            differing.append(f"{shown_in} does not show the table {name} as its predictions give it.")
    sys.exit("\n".join(differing) or None)


if __name__ == "__main__":
    main(parser.parse_args())
