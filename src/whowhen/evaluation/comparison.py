"""Set several results side by side on the logs that they share, and look closer at their answers."""

from collections.abc import Iterator, Mapping, Sequence

from whowhen.data.corpus import Corpus, tested_hash
from whowhen.errors import InputError, listed
from whowhen.evaluation import breakdowns
from whowhen.evaluation.answers import Answers
from whowhen.evaluation.breakdowns import AgentShares, Level, ScoreRange
from whowhen.evaluation.figures import POOLED, Metrics, Record, Row
from whowhen.evaluation.predictions import family
from whowhen.evaluation.results import (
    Entry,
    entries_in,
    fitted_baselines,
    result_entries,
    rows_of,
    with_missing_baselines,
)
from whowhen.evaluation.scoring import Section, by_subset, has_probabilities, paired, sections
from whowhen.records import Trajectory, label_of, name_key

Said = dict[str, list[tuple[int | None, str | None]]]  # by system, each seed's step and agent


class DetailedRow(Row):
    """A row with its breakdowns. The random guess has none."""

    within_steps: list[float] = []
    by_length: list[float] = []
    agents: dict[str, AgentShares] = {}
    histogram_distance: float | None = None
    reliability: list[ScoreRange] = []


class Disagreement(Record):
    strategy: str
    id: str
    labelled_step: int
    labelled_agent: str
    answers: Said


class Subset(Record):
    name: str
    label_budget: int | None
    n: int
    levels: list[Level]
    rows: list[DetailedRow]
    disagreements: list[Disagreement]


class Source(Record):
    name: str
    logs: int
    baselines: bool  # whether any is taken from it
    metrics: Metrics | None


class Comparison(Record):
    data: dict[str, str | int]
    sources: list[Source]
    subsets: list[Subset]
    overall: list[DetailedRow]  # on all the subsets together

    @property
    def rows(self) -> list[DetailedRow]:
        return [row for subset in self.subsets for row in subset.rows]


def _disagreements(results: Sequence[Entry], logs: Sequence[Trajectory]) -> Iterator[Disagreement]:
    given: dict[tuple[str, str], Said] = {}
    for entry in results:
        for log, answer in paired(entry.predictions, logs):
            said = given.setdefault((family(entry.strategy or ""), log.id), {})
            said.setdefault(entry.system, []).append((answer.step, answer.agent))
    labels = {log.id: label_of(log) for log in logs}
    for (strategy, log_id), said in given.items():
        distinct = {frozenset((step, name_key(agent or "")) for step, agent in own) for own in said.values()}
        if len(distinct) > 1:
            label = labels[log_id]
            yield Disagreement(
                strategy=strategy,
                id=log_id,
                labelled_step=label.step,
                labelled_agent=label.agent,
                answers=said,
            )


def _subset(section: Section, entries: Sequence[Entry]) -> Subset:
    logs = section.logs
    levels, agents = breakdowns.length_levels(logs), breakdowns.main_agents(logs)
    entries = entries_in(section, entries)
    random, *others = rows_of(section, entries)
    rows = [DetailedRow(**random.record())]
    for row, entry in zip(others, entries, strict=True):
        pairs = paired(entry.predictions, logs)
        rows.append(
            DetailedRow(
                **row.record(),
                within_steps=breakdowns.within_steps(pairs),
                by_length=breakdowns.by_length(pairs, levels),
                agents=breakdowns.by_agent(pairs, agents),
                histogram_distance=breakdowns.histogram_distance(pairs),
                reliability=breakdowns.reliability(pairs) if has_probabilities(pairs) else [],
            )
        )
    return Subset(
        name=section.subset,
        label_budget=section.label_budget,
        n=len(logs),
        levels=levels,
        rows=rows,
        disagreements=list(_disagreements([entry for entry in entries if entry.is_result], logs)),
    )


def _pool(logs: Sequence[Trajectory], names: Sequence[str]) -> list[Trajectory]:
    parts = by_subset(logs)
    if absent := [name for name in names if name_key(name) not in map(name_key, parts)]:
        raise InputError(
            f"--pool: the results share no subset {absent[0]!r}. Name some of {listed(list(parts), 12)}."
        )
    return [log for name, own in parts.items() if name_key(name) in map(name_key, names) for log in own]


def shared_logs(results: Mapping[str, Answers]) -> list[Trajectory]:
    shared = next(iter(results.values())).logs
    for answers in results.values():
        ids = {log.id for log in answers.logs}
        shared = [log for log in shared if log.id in ids]
        if not shared:
            raise InputError(
                f"{answers.source}: shares no log with the results before it. Report on them separately."
            )
    return shared


def _entries(name: str, answers: Answers, strategies: Sequence[str]) -> list[Entry]:
    """Return a result's own entries, and its baselines if they were fitted on other tasks and real text."""
    entries = result_entries(name, answers.predictions)
    wanted = [entry for entry in entries if not strategies or family(entry.strategy or "") in strategies]
    if not wanted:
        present = ", ".join(str(entry.strategy) for entry in entries)
        raise InputError(f"{answers.source}: has only {present}. Add one of those as --strategy.")
    metrics = answers.metrics
    if metrics and not metrics.protocol.get("shuffle_text") and not metrics.logs_of_trained_tasks:
        wanted += fitted_baselines(answers.beside, name)
    return wanted


def compare(
    results: Mapping[str, Answers], corpus: Corpus, strategies: Sequence[str] = (), pooled: Sequence[str] = ()
) -> Comparison:
    """Compare the named results. Without `strategies`, all that they have are compared.

    Subsets that are `pooled` get one more section, of their logs together.
    """
    shared = shared_logs(results)
    predictions = [answers.predictions for answers in results.values()]
    parts = list(sections(by_subset(shared), *predictions))
    if not parts:
        raise InputError("These learning curves share no number of labels. Report on them separately.")
    if pooled:
        parts += sections({POOLED: _pool(shared, pooled)}, *predictions)
    entries = [entry for name, answers in results.items() for entry in _entries(name, answers, strategies)]
    entries = with_missing_baselines(entries, shared, corpus)
    subsets = [_subset(section, entries) for section in parts]
    overall = subsets[-1]
    if len({subset.name for subset in subsets}) > 1:
        *_, whole = sections({"all logs": shared}, *predictions)
        overall = _subset(whole, entries)
    used = {row.taken_from for subset in subsets for row in subset.rows}
    sources = [
        Source(
            name=name,
            logs=len(answers.logs),
            baselines=name in used,
            metrics=answers.metrics and answers.metrics.model_copy(update={"rows": []}),
        )
        for name, answers in results.items()
    ]
    data: dict[str, str | int] = {"hash": tested_hash(shared), "logs": len(shared)}
    return Comparison(data=data, sources=sources, subsets=subsets, overall=overall.rows)
