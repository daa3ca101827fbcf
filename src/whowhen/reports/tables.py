"""The tables of every result and report: Markdown, padded so that it also reads well in a terminal."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import fmean

from whowhen.data.corpus import MODEL_LABELLED
from whowhen.evaluation.figures import POOLED, Gain, Metrics, Row, measure_name
from whowhen.evaluation.predictions import (
    BASE,
    BASELINES,
    BEST_CONSTANT,
    COMMONEST,
    PARTS,
    RANDOM,
    SFT,
    family,
)
from whowhen.reports.fusion import asking_text, fusion_conditions
from whowhen.reports.markup import escaped, interval_text, markdown, percent


def gain_text(gain: Gain) -> str:
    low, high = gain.interval
    return f"{100 * gain.gain:+.1f} ({100 * low:+.1f} to {100 * high:+.1f})"


def system_name(system: str) -> str:
    if system == SFT:
        return "SFT alone"
    return system.replace("_", " ") if system in (*BASELINES, *PARTS) else system


def section_name(subset: str, label_budget: int | None) -> str:
    return subset if label_budget is None else f"{subset}, {label_budget} labels"


def row_names(row: Row) -> list[str]:
    return [row.strategy or "-", system_name(row.system)]


def _by_section(rows: Sequence[Row]) -> list[list[Row]]:
    groups: dict[tuple[str, int | None], list[Row]] = {}
    for row in rows:
        groups.setdefault((row.subset, row.label_budget), []).append(row)
    return list(groups.values())


def _grid(corner: str, columns: dict[str, dict[str, str]]) -> str:
    """Make a table of columns whose cells are keyed by the names of their rows."""
    names = dict.fromkeys(name for cells in columns.values() for name in cells)
    lines = [[name, *(cells.get(name, "-") for cells in columns.values())] for name in names]
    return markdown([corner], list(columns), lines)


def _accuracy_table(rows: Sequence[Row]) -> str:
    suffix = " agreement" if rows[0].model_labelled else ""
    columns = {
        f"Agent{suffix}": [interval_text(row.agent_accuracy, row.agent_interval) for row in rows],
        f"Step{suffix}": [interval_text(row.step_accuracy, row.step_interval) for row in rows],
        "Top-3": [percent(row.top3_accuracy) for row in rows],
        "No answer": [percent(row.no_answer) for row in rows],
        "Tokens": [f"{row.tokens:,.0f}" for row in rows],
    }
    if any(row.judge_tokens is not None for row in rows):
        columns["Paid"] = [f"{row.judge_tokens or 0:,.0f}" for row in rows]
    if any(row.shortened is not None for row in rows):
        columns["Shortened"] = [percent(row.shortened) for row in rows]
    lines = [[*row_names(row), *cells] for row, *cells in zip(rows, *columns.values(), strict=True)]
    return markdown(["Strategy", "System"], list(columns), lines)


def _notes(rows: Sequence[Row]) -> Iterator[str]:
    if count := rows[0].model_labelled:
        yield (
            f"{count} of these {rows[0].n} logs are model-labelled, so the figures are "
            "agreement with a model, not accuracy."
        )
    if not any(row.system == COMMONEST for row in rows):
        yield "The data has too few tasks to fit the commonest step and the structure ranker."
    for row in rows:
        names = ", ".join(row_names(row))
        # A walk that finds nothing is an ordinary result, and the column already counts it.
        if row.causes.keys() - {"every verdict was no"}:
            counts = "; ".join(f"{cause} ({count})" for cause, count in row.causes.items())
            yield f"No answer, {names}: {counts}."
        if row.agents_inferred:
            yield f"No agent named, {names}: the step's speaker is scored ({row.agents_inferred})."
    if sources := [f"{system_name(row.system)} from {row.taken_from}" for row in rows if row.taken_from]:
        yield f"Baselines: {'; '.join(dict.fromkeys(sources))}."


def _gain_tables(rows: Sequence[Row]) -> Iterator[str]:
    """Yield a table for each result, with a column for each strategy."""
    for system in dict.fromkeys(row.system for row in rows if row.is_result):
        columns = {
            str(row.strategy): {system_name(name): gain_text(gain) for name, gain in gains.items()}
            for row in rows
            if row.system == system and (gains := row.step_gain_over)
        }
        if columns:
            yield _grid(f"Step gain of {system} over", columns)


def verdicts(rows: Sequence[Row]) -> str:
    """Say in words whether each result's step accuracy beats that of the strongest baseline."""
    lines = []
    for row in rows:
        if not row.step_gain_over or not row.strongest_baseline:
            continue
        gain = row.step_gain_over[row.strongest_baseline]
        name = "a random step" if row.strongest_baseline == RANDOM else f"the {row.strongest_baseline}"
        rival = f"the strongest baseline, {name.replace('_', ' ')}"
        if gain.gain <= 0:
            finding = f"does NOT beat {rival}"
        elif gain.interval[0] <= 0:
            finding = f"leads {rival}, but only within noise"
        else:
            finding = f"beats {rival}"
        if row.model_labelled:
            finding += ", in agreement with a model's labels"
        place = f"{section_name(row.subset, row.label_budget)}, under {row.strategy}"
        lines.append("- " + escaped(f"On {place}, {row.system} {finding}: {gain_text(gain)}."))
    return "\n".join(lines)


def section_text(rows: Sequence[Row]) -> str:
    """Render the rows of one subset: the headline, the accuracies, and all paired gains."""
    parts = [
        f"## {escaped(section_name(rows[0].subset, rows[0].label_budget))} ({rows[0].n} logs)",
        verdicts(rows),
        _accuracy_table(rows),
        "\n".join(f"- {escaped(note)}" for note in _notes(rows)),
        *_gain_tables(rows),
    ]
    return "\n\n".join(part for part in parts if part)


def _overview_cells(rows: Sequence[Row]) -> dict[str, str]:
    """Give each row's step accuracy, and each result's gain over the strongest baseline and the row above."""
    cells = {system_name(row.system): interval_text(row.step_accuracy, row.step_interval) for row in rows}
    for row in rows:
        if row.step_gain_over and row.strongest_baseline:
            cells["The strongest baseline"] = system_name(row.strongest_baseline)
            cells[f"{row.system} over it"] = gain_text(row.step_gain_over[row.strongest_baseline])
    for row in rows:
        if gain := row.step_gain_over_base or (row.step_gain_over or {}).get(BASE):
            cells[f"{system_name(row.system)} over {system_name(BASE)}"] = gain_text(gain)
    for above, row in pairwise(rows):
        if row.step_gain_over and above.system in row.step_gain_over.keys() - BASELINES:
            cells[f"{row.system} over {system_name(above.system)}"] = gain_text(
                row.step_gain_over[above.system]
            )
    return cells


def _overview_table(rows: Sequence[Row], strategy: str) -> str:
    one_curve = len({row.subset for row in rows}) == 1 and rows[0].label_budget is not None
    columns = {}
    for own in _by_section(rows):
        subset, labels = own[0].subset, own[0].label_budget
        columns[f"{labels} labels" if one_curve else section_name(subset, labels)] = _overview_cells(own)
    apart = [row for row in rows if row.subset != POOLED]
    if rows[0].label_budget is None and len({row.subset for row in apart}) > 1:
        # Each subset counts the same, however many logs it has.
        columns["Mean of subsets"] = {
            system_name(system): percent(fmean(row.step_accuracy for row in apart if row.system == system))
            for system in dict.fromkeys(row.system for row in apart)
        }
    return _grid(f"Step {measure_name(rows)}, {strategy}", columns)


def overview(rows: Sequence[Row]) -> list[str]:
    """Return a heading and a table for each strategy, if there are several sections, results or stages."""
    results = [row for row in rows if row.is_result]
    stages = [row for row in rows if row.system == BASE]
    if len({(row.subset, row.label_budget, row.system) for row in results + stages}) < 2:
        return []
    parts = ["## Overview"]
    for strategy in dict.fromkeys(family(row.strategy or "") for row in results):
        parts.append(_overview_table([row for row in rows if row.is_compared_under(strategy)], strategy))
    return parts


def legend(rows: Sequence[Row]) -> str:
    text = "Percent, with 95% intervals resampled by task. Tokens are the mean for a log."
    if any(row.system == BEST_CONSTANT for row in rows):
        text += (
            "\nThe own best constant is one step, counted from either end, that was picked with the tested "
            "labels, so it never counts as the strongest baseline."
        )
    if any(row.system == BASE for row in rows):
        text += "\nThe prompted base is the base model before any training, with the generator's prompts."
    if any(row.system == SFT for row in rows):
        text += " SFT alone is after supervised fine-tuning, and the generator is after SFT and then GRPO."
    return text


def tables(rows: Sequence[Row]) -> str:
    return "\n\n".join([*overview(rows), *map(section_text, _by_section(rows)), legend(rows)]) + "\n"


def _protocol(metrics: Metrics) -> Iterator[str]:
    protocol, seen = metrics.protocol, metrics.logs_of_trained_tasks
    seeds = ", ".join(map(str, protocol.get("seeds", ())))
    if seen:
        yield f"NOT held out: the tasks of {seen} of these {metrics.data.logs} logs were also trained on."
    elif metrics.of_test_data:
        yield f"Held-out results: one training on other data, without these logs' tasks, seed {seeds}."
    elif protocol.get("labels"):
        yield (
            f"A learning curve on held-out tasks: {protocol['draws']} draws of each number of labelled logs, "
            "tested on the other tasks. Each log's hits are averaged over the draws that held it out."
        )
    elif protocol.get("split") == "system":
        yield f"Held-out systems: each one's model saw none of its logs and none of its tasks, seed {seeds}."
        sizes = {fold["fold"]: fold["training_logs"] for fold in metrics.folds or ()}
        yield f"In the order below, they trained on {', '.join(map(str, sizes.values()))} logs."
    else:
        yield f"Held-out results: {protocol.get('folds')} folds grouped by task, seed {seeds}."
    if protocol.get("only_folds"):
        yield f"Only fold {', '.join(map(str, protocol['only_folds']))} was run, counted from 0."
    if metrics.of_test_data:
        yield f"It trained on {metrics.logs_only_trained_on} logs."
    elif extra := metrics.logs_only_trained_on:
        yield f"{extra} other logs were trained on too, and are not in these figures."
    if metrics.started_from:
        yield f"Each training started from the adapter {metrics.started_from}."
    if protocol.get("successes"):
        yield "The model could set each tested log against the successful runs in the data."
    if protocol.get("shuffle_text"):
        yield "A control: each log's step texts were shuffled."


def conditions(metrics: Metrics) -> list[str]:
    """All that a reader must know before quoting a result."""
    kind, shown, data = metrics.recipe["kind"], metrics.recipe["input"], metrics.data
    if metrics.folds is not None:
        lines = list(_protocol(metrics))
    elif kind == "prompted":
        lines = [f"A prompted judge, {escaped(metrics.system)}, with no training here."]
    elif kind == "method":
        lines = [f"A plug-in method, {escaped(metrics.system)}. It was shown no label here."]
    elif seen := metrics.logs_of_trained_tasks:
        lines = [f"NOT held out: the adapter was trained on the tasks of {seen} of these {data.logs} logs."]
    else:
        lines = ["The adapter was trained on none of these tasks."]
    if metrics.fusion:
        lines += fusion_conditions(metrics.fusion)
    if taught := metrics.trained_on_model_labels:
        lines.append(f"{taught} of the logs that it trained on are model-labelled.")
    if by_model := len(data.findings.get(MODEL_LABELLED, ())):
        lines.append(f"{by_model} of the tested logs are model-labelled: a hit on one is only agreement.")
    if failed := metrics.failed_requests:
        effect = (
            "our own model's answer stands there" if metrics.fusion else "a missing answer counts as wrong"
        )
        lines.append(
            f"INCOMPLETE: {failed} of the requests got no usable reply, and {effect}. "
            "Run the command again for the rest."
        )
    if sampling := metrics.recipe.get("sampling"):
        chosen = (
            f"{name.replace('_', ' ')} {value}" for name, value in sampling.items() if value is not None
        )
        lines.append(f"Sampling: {escaped(', '.join(chosen))}.")
    if metrics.limited_from:
        lines.append(
            f"Only {data.logs} of {metrics.limited_from} logs were run, drawn by a hash of their ids."
        )
    lines.append(f"The correct answer was {'' if shown['show_answer'] else 'not '}shown to the model.")
    if shown["show_answer"] and data.correct_answers is not None and data.correct_answers < data.logs:
        lines.append(f"But only {data.correct_answers} of the logs have one.")
    if kind in ("generator", "prompted"):
        lines.append(f"Reasons were {'' if shown.get('ask_reason') else 'not '}asked for.")
    if metrics.plugins:
        named = (f"{name} (source {source})" if source else name for name, source in metrics.plugins.items())
        lines.append(f"Plug-ins: {escaped(', '.join(named))}.")
    if data.synthetic_logs:
        lines.append(f"{data.synthetic_logs} of the logs are synthetic and say nothing about real failures.")
    return lines


def result_text(metrics: Metrics) -> str:
    text = "\n".join(conditions(metrics)) + "\n\n" + tables(metrics.rows)
    if metrics.asking:
        text += asking_text(metrics.asking, measure_name(metrics.rows))
    return text
