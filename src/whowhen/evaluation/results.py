"""The rows of every table: one or more results beside the baselines, with their paired gains.

`eval`, `run`, `score` and `fuse` have one result, and `report` has several. Otherwise they are the same.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from whowhen.data.corpus import Corpus, findings, task_count, tested_hash
from whowhen.data.folds import standard_folds
from whowhen.evaluation.baselines import cross_validated
from whowhen.evaluation.figures import DataFacts, Fusion, Metrics, Row
from whowhen.evaluation.fusion import asking
from whowhen.evaluation.metrics import paired_gain
from whowhen.evaluation.predictions import (
    BASE,
    BEST_CONSTANT,
    COMMONEST,
    FAIR_BASELINES,
    LAST_AGENT,
    MODEL,
    PARTS,
    RANDOM,
    RANKER,
    SFT,
    Prediction,
    Systems,
    family,
)
from whowhen.evaluation.scoring import (
    Section,
    by_strategy,
    by_subset,
    chance,
    figures,
    sections,
    step_hits,
    tasks_of,
)
from whowhen.records import Attribution, Trajectory, label_of
from whowhen.runtime.versions import versions


@dataclass(frozen=True)
class Entry:
    """The predictions behind one row."""

    system: str
    strategy: str | None  # None for a guess that needs no search, which is compared under every strategy
    predictions: list[Prediction]
    is_result: bool = False  # and not a baseline, or a part of a model
    taken_from: str | None = None  # where a baseline came from, if the table should say so


def result_entries(name: str, predictions: Sequence[Prediction]) -> list[Entry]:
    return [Entry(name, strategy, own, is_result=True) for strategy, own in by_strategy(predictions).items()]


def fitted_baselines(systems: Systems, taken_from: str | None = None) -> list[Entry]:
    entries = []
    if COMMONEST in systems:
        entries.append(Entry(COMMONEST, None, systems[COMMONEST], taken_from=taken_from))
    for strategy, own in by_strategy(systems.get(RANKER, [])).items():
        entries.append(Entry(RANKER, strategy, own, taken_from=taken_from))
    return entries


def _strategies(entries: Sequence[Entry]) -> list[str]:
    return list(dict.fromkeys(family(entry.strategy or "") for entry in entries if entry.is_result))


def _ranker_strategy(strategy: str) -> str:
    """Return the ranker's strategy. For a plug-in or an unknown name, it reads the whole log."""
    return strategy if strategy in ("step_by_step", "binary_search", "hybrid") else "all_at_once"


def _rankers(entries: Sequence[Entry], strategy: str) -> list[Entry]:
    """Return the structure rankers that a result under `strategy` can be set against."""
    for wanted in (strategy, _ranker_strategy(strategy)):
        if found := [e for e in entries if (e.system, e.strategy, e.is_result) == (RANKER, wanted, False)]:
            return [replace(entry, strategy=strategy) for entry in found]
    return []


def with_missing_baselines(
    entries: Sequence[Entry], tested: Sequence[Trajectory], corpus: Corpus
) -> list[Entry]:
    """Cross-validate the fitted baselines that no result brought, if the corpus has enough tasks."""
    lacking = [_ranker_strategy(name) for name in _strategies(entries) if not _rankers(entries, name)]
    has_commonest = any(entry.system == COMMONEST and not entry.is_result for entry in entries)
    if has_commonest and not lacking:
        return list(entries)
    labelled = sorted((log for log in corpus.logs if log.label), key=lambda log: log.id)
    folds = standard_folds(corpus)
    if not folds:
        return list(entries)
    systems = cross_validated(labelled, tested, folds, sorted(set(lacking)))
    if has_commonest:
        systems.pop(COMMONEST, None)
    return [*entries, *fitted_baselines(systems, "cross-validation on this data")]


def _last_agent_step(log: Trajectory) -> int:
    return max((n for n, step in enumerate(log.steps) if step.kind == "agent"), default=len(log.steps) - 1)


def _best_constant(logs: Sequence[Trajectory]) -> Callable[[Trajectory], int]:
    """Find the step that these logs' labels name most often, counted from the start or from the end."""
    votes = Counter(label_of(log).step for log in logs)
    votes.update(label_of(log).step - len(log.steps) for log in logs)
    best = max(sorted(votes, reverse=True), key=votes.__getitem__)
    if best >= 0:
        return lambda log: min(best, len(log.steps) - 1)
    return lambda log: max(0, len(log.steps) + best)


def _guess(system: str, step_of: Callable[[Trajectory], int], logs: Sequence[Trajectory]) -> Entry:
    predictions = []
    for log in logs:
        step = step_of(log)
        answer = Attribution(id=log.id, strategy="constant", agent=log.steps[step].agent, step=step)
        predictions.append(Prediction(answer))
    return Entry(system, None, predictions)


def entries_in(section: Section, entries: Sequence[Entry]) -> list[Entry]:
    """Choose and order the entries of one table: the guesses, then a block for each strategy."""
    logs = section.logs
    entries = [replace(entry, predictions=section.of(entry.predictions)) for entry in entries]
    # In a learning curve, a part of the model can be missing at some points.
    entries = [entry for entry in entries if entry.predictions]

    def strongest(offered: Sequence[Entry]) -> list[Entry]:
        # Several results can bring a baseline. Neither their order nor a weak one may flatter a gain.
        def rank(entry: Entry) -> tuple[float, str]:
            return -round(fmean(step_hits(entry.predictions, logs)), 12), entry.taken_from or ""

        return sorted(offered, key=rank)[:1]

    chosen = strongest([entry for entry in entries if entry.system == COMMONEST and not entry.is_result])
    chosen.append(_guess(LAST_AGENT, _last_agent_step, logs))
    chosen.append(_guess(BEST_CONSTANT, _best_constant(logs), logs))
    models = [entry for entry in entries if entry.is_result or entry.system in PARTS]
    for strategy in _strategies(entries):
        chosen += strongest(_rankers(entries, strategy))
        chosen += [entry for entry in models if family(entry.strategy or "") == strategy]
    return chosen


def rows_of(section: Section, entries: Sequence[Entry]) -> list[Row]:
    """Make the random guess's row, then one for each of `entries_in`.

    A result gains over every row above it that has its strategy, or has none.
    """
    logs, tasks = section.logs, tasks_of(section.logs)
    place: dict[str, Any] = {"subset": section.subset}
    if section.label_budget is not None:
        place["label_budget"] = section.label_budget
    rows = [Row(**place, system=RANDOM, strategy=None, **chance(logs).record())]
    hits = [[1 / len(log.steps) for log in logs]]  # for each row, how often it names each log's step
    for entry in entries:
        fields = figures(entry.predictions, logs).record()
        ours = step_hits(entry.predictions, logs)
        if entry.taken_from:
            fields["taken_from"] = entry.taken_from
        if entry.is_result or entry.system == SFT:
            gains = {
                row.system: paired_gain([a - b for a, b in zip(ours, theirs, strict=True)], tasks)
                for row, theirs in zip(rows, hits, strict=True)
                if row.is_compared_under(entry.strategy)
            }
        if entry.is_result:
            fair = [name for name in gains if name in FAIR_BASELINES]
            fields["step_gain_over"] = gains
            fields["strongest_baseline"] = min(fair, key=lambda name: gains[name].gain)
        elif entry.system == SFT:
            fields["step_gain_over_base"] = gains.get(BASE)
        rows.append(Row(**place, system=entry.system, strategy=entry.strategy, **fields))
        hits.append(ours)
    return rows


def rows_beside_baselines(
    model: str, systems: Systems, logs: Sequence[Trajectory], corpus: Corpus | None = None
) -> list[Row]:
    """Make the rows of one result. Baselines that it lacks are fitted on `corpus`, or else on `logs`."""
    entries = fitted_baselines(systems)
    for part in PARTS:
        entries += [Entry(part, name, own) for name, own in by_strategy(systems.get(part, [])).items()]
    entries += result_entries(model, systems[MODEL])
    entries = with_missing_baselines(entries, logs, corpus or Corpus(model, list(logs)))
    rows = []
    for section in sections(by_subset(logs), systems[MODEL]):
        rows += rows_of(section, entries_in(section, entries))
    return rows


def measured(
    model: str,
    systems: Systems,
    logs: Sequence[Trajectory],
    recipe: Mapping[str, Any],
    fusion: Fusion | None = None,
    **about: Any,
) -> Metrics:
    """Return what a result folder's metrics.json holds. `about` has more fields of `Metrics`."""
    data = DataFacts(
        hash=tested_hash(logs),
        logs=len(logs),
        tasks=task_count(logs),
        correct_answers=sum(log.correct_answer is not None for log in logs),
        synthetic_logs=sum(log.synthetic for log in logs),
        findings=findings(logs),
    )
    rows = rows_beside_baselines(model, systems, logs)
    if fusion:
        about |= {"fusion": fusion, "asking": list(asking(systems, logs, fusion.ask_below))}
    return Metrics(system=model, **about, recipe=dict(recipe), versions=versions(), data=data, rows=rows)
