"""Set several results side by side, on the logs that all of them answer for."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

from whowhen.data_prep.corpus import Corpus, data_hash
from whowhen.errors import InputError
from whowhen.eval import breakdowns
from whowhen.eval.predictions import COMMONEST, METRICS_FILE, RANKER, Prediction, read_systems
from whowhen.eval.scoring import (
    by_strategy,
    by_subset,
    chance,
    figures,
    paired,
    step_differences,
    step_gain,
    warn_of_missing,
)
from whowhen.eval.sources import read_answers
from whowhen.files import read_json
from whowhen.trajectory import Trajectory


@dataclass
class Entry:
    system: str
    strategy: str | None  # None for the constant guess, which is compared under every strategy
    predictions: list[Prediction]
    baseline: bool = False


def _names(paths: Sequence[Path]) -> list[str]:
    """The shortest ends of the paths that tell them apart."""
    parts = [path.resolve().parts for path in paths]
    if len(set(parts)) < len(parts):
        raise InputError(f"{Path(*Counter(parts).most_common(1)[0][0])}: is named twice. Name it once.")
    depth = next(n for n in range(1, max(map(len, parts)) + 1) if len({p[-n:] for p in parts}) == len(parts))
    return ["/".join(own[-depth:]) for own in parts]


def _fair(metrics: dict[str, Any]) -> bool:
    """Whether a folder's baselines were fitted on other tasks, and on the real text."""
    shuffled = metrics.get("recipe", {}).get("protocol", {}).get("shuffle_text")
    return bool(metrics) and not shuffled and not metrics.get("logs_of_trained_tasks")


def _baselines(folder: Path) -> Iterator[Entry]:
    systems = read_systems(folder)
    for name in (COMMONEST, RANKER):
        for strategy, own in by_strategy(systems.get(name, [])).items():
            yield Entry(name.replace("_", " "), strategy if name == RANKER else None, own, baseline=True)


def _family(strategy: str | None) -> str | None:
    """Predictions that name no strategy are compared with those that saw the whole log."""
    return "all_at_once" if strategy == "unnamed" else strategy


def _tests(entries: Sequence[Entry], logs: Sequence[Trajectory]) -> Iterator[dict[str, Any]]:
    tasks = [log.task_id for log in logs]
    for theirs, ours in combinations(entries, 2):
        if not ours.baseline and _family(theirs.strategy) in (None, _family(ours.strategy)):
            yield {
                "strategy": ours.strategy,
                "system": ours.system,
                "against": theirs.system,
                **step_gain(ours.predictions, theirs.predictions, logs),
                "p": breakdowns.paired_p(step_differences(ours.predictions, theirs.predictions, logs), tasks),
            }


def _subset(name: str, entries: Sequence[Entry], logs: Sequence[Trajectory]) -> dict[str, Any]:
    levels, agents = breakdowns.length_levels(logs), breakdowns.main_agents(logs)
    rows = [{"system": "random", "strategy": None, "baseline": True, **chance(logs)}]
    for entry in entries:
        pairs = paired(entry.predictions, logs)
        rows.append(
            {
                "system": entry.system,
                "strategy": entry.strategy,
                "baseline": entry.baseline,
                **figures(entry.predictions, logs),
                "within_steps": breakdowns.within_steps(pairs),
                "by_length": breakdowns.by_length(pairs, levels),
                "agents": breakdowns.by_agent(pairs, agents),
                "histogram_distance": breakdowns.histogram_distance(pairs),
            }
        )
    return {
        "name": name,
        "n": len(logs),
        "levels": levels,
        "rows": rows,
        "tests": list(_tests(entries, logs)),
    }


def compare(paths: Sequence[Path], corpus: Corpus) -> dict[str, Any]:
    labelled = shared = corpus.labelled()
    entries, sources = [], []
    baselines: dict[tuple[str, str | None], Entry] = {}
    for name, path in zip(_names(paths), paths, strict=True):
        predictions, own = read_answers(path, corpus, labelled)
        warn_of_missing(predictions, own, path)
        ids = {log.id for log in own}
        if not (shared := [log for log in shared if log.id in ids]):
            raise InputError(f"{path}: shares no log with the results before it. Report on them separately.")
        entries += [Entry(name, strategy, group) for strategy, group in by_strategy(predictions).items()]
        metrics = read_json(path / METRICS_FILE) if (path / METRICS_FILE).exists() else {}
        about = {key: value for key, value in metrics.items() if key != "rows"}
        offered = {(e.system, e.strategy): e for e in _baselines(path)} if _fair(metrics) else {}
        supplies = bool(offered.keys() - baselines.keys())
        baselines |= {key: entry for key, entry in offered.items() if key not in baselines}
        sources.append({"name": name, "logs": len(own), "baselines": supplies, "metrics": about or None})
    asked = list(dict.fromkeys([None, *(_family(entry.strategy) for entry in entries)]))
    entries = [entry for entry in baselines.values() if entry.strategy in asked] + entries
    entries.sort(key=lambda entry: asked.index(_family(entry.strategy)))
    return {
        "data": {"hash": data_hash(shared), "logs": len(shared)},
        "sources": sources,
        "subsets": [_subset(name, entries, own) for name, own in by_subset(shared).items()],
    }
