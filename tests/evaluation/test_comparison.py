import csv
import json

import pytest
from support import marked_records, plain_log, record, whowhen, write_rows

import whowhen as api
from whowhen import Attribution
from whowhen.evaluation import breakdowns

BASELINES = ["random", "commonest_step", "last_agent_step", "own_best_constant", "structure_ranker"]


def pairs(*cases):
    """Each case is the log's length, its decisive step, and the answer's step."""
    logs = [
        (plain_log(length, decisive, id=str(n)), step) for n, (length, decisive, step) in enumerate(cases)
    ]
    return [
        (
            log,
            Attribution(id="", strategy="", step=step, agent=None if step is None else log.steps[step].agent),
        )
        for log, step in logs
    ]


def test_accuracy_within_so_many_steps():
    answers = pairs((9, 4, 4), (9, 4, 2), (20, 4, 10), (9, 0, None))
    assert breakdowns.within_steps(answers) == [0.25, 0.25, 0.5, 0.5, 0.5, 0.5]


def test_accuracy_by_length_keeps_equal_lengths_together():
    answers = pairs(*[(5, 1, 1)] * 6, (7, 1, 0), (8, 1, 1), (30, 1, 0), (40, 1, 0))
    levels = breakdowns.length_levels([log for log, _ in answers])
    assert [(level.shortest, level.longest, level.n) for level in levels] == [
        (5, 5, 6),
        (7, 8, 2),
        (30, 40, 2),
    ]
    assert breakdowns.by_length(answers, levels) == [1, 0.5, 0]


def test_precision_recall_and_the_histogram():
    answers = pairs((6, 0, 3), (6, 0, 1), (6, 1, 1), (6, 2, None))
    agents = breakdowns.by_agent(answers, ["agent 0", "agent 1"])
    assert agents["agent 0"].record() == {"labelled": 0.5, "predicted": 0.25, "precision": 1, "recall": 0.5}
    assert agents["agent 1"].record() == {"labelled": 0.25, "predicted": 0.5, "precision": 0.5, "recall": 1}
    assert (agents["(others)"].recall, agents["(no answer)"].predicted) == (0, 0.25)
    assert breakdowns.histogram_distance(answers) == 0.5


def test_a_report_compares_on_shared_logs_and_keeps_cited_figures_apart(server, tmp_path):
    hostile = "$\\frac$|<b>[x](y)"
    records = [record | {"subset": "Hand-Crafted", "mistake_agent": hostile} for record in marked_records()]
    data = write_rows(tmp_path / "logs.jsonl", records)
    options = ["--data", data, "--strategy", "all_at_once", "--fold", "0", "--out", tmp_path / "judge"]
    whowhen("eval", "--model", "openai:judge", *options).ok()
    wrong = [{"id": record["id"], "step": None} for record in records[1:]]
    results = [write_rows(tmp_path / "mute.jsonl", wrong), tmp_path / "judge"]
    result = whowhen("report", *results, "--data", data, "--out", tmp_path / "out").ok()
    page = result.out
    assert "1 of 24 logs have no prediction" in result.err

    (subset,) = json.loads((tmp_path / "out" / "report.json").read_text())["subsets"]
    rows = {row["system"]: row for row in subset["rows"]}
    assert list(rows) == [*BASELINES, "mute.jsonl", "judge"]
    assert {row["n"] for row in rows.values()} == {6}
    gain = rows["judge"]["step_gain_over"]["mute.jsonl"]
    assert (gain["gain"], gain["p"]) == (1, pytest.approx(0.25, abs=0.02))
    measured, cited = page.split("## Published figures")
    assert "GPT-4o" in cited and "GPT-4o" not in measured and "Cited, not measured" in cited
    assert r"\$\\frac\$\|\<b\>\[x\](y)" in measured
    assert (tmp_path / "out" / "plot-1.png").read_bytes().startswith(b"\x89PNG") and "(plot-1.png)" in page

    relabelled = write_rows(
        tmp_path / "other.jsonl", [record | {"mistake_step": 0, "mistake_agent": None} for record in records]
    )
    whowhen("report", *results, "--data", relabelled, "--out", tmp_path / "again").refused("data.hash")


def test_baselines_that_saw_the_logs_are_never_used(server, adapter, data, tmp_path):
    for name, model in (("seen", adapter), ("judge", "openai:judge")):
        whowhen(
            "eval", "--model", model, "--data", data, "--strategy", "all_at_once", "--out", tmp_path / name
        ).ok()
    assert "NOT held out" in whowhen("score", tmp_path / "seen", "--data", data).ok().err
    whowhen("report", tmp_path / "seen", tmp_path / "judge", "--data", data, "--out", tmp_path / "out").ok()
    report = json.loads((tmp_path / "out" / "report.json").read_text())
    assert [source["baselines"] for source in report["sources"]] == [False, True]
    seen, fair = (
        json.loads((tmp_path / n / "metrics.json").read_text())["rows"][4] for n in ("seen", "judge")
    )
    assert report["subsets"][0]["rows"][4]["step_accuracy"] == fair["step_accuracy"] < seen["step_accuracy"]


def report(out, data, *results):
    page = whowhen("report", *results, "--data", data, "--out", out).ok().out
    return page, json.loads((out / "report.json").read_text())["subsets"][0]


@pytest.mark.slow
def test_the_order_of_results_changes_no_baseline_and_no_gain(server, adapter, tmp_path):
    records = [record | {"mistake_step": 3, "mistake_agent": None} for record in marked_records(22)[24:]]
    data = write_rows(tmp_path / "logs.jsonl", records)
    # The adapter's baselines were fitted on other logs, so they miss what the judge's learn from these.
    for name, model in (("elsewhere", adapter), ("judge", "openai:judge")):
        whowhen(
            "eval", "--model", model, "--data", data, "--strategy", "all_at_once", "--out", tmp_path / name
        ).ok()
    seen = []
    for order in (["elsewhere", "judge"], ["judge", "elsewhere"]):
        page, subset = report(tmp_path / f"{order[0]}-first", data, *(tmp_path / name for name in order))
        baselines, results = subset["rows"][:5], subset["rows"][5:]
        gains = {(row["system"], name): row["step_gain_over"][name] for row in results for name in BASELINES}
        seen.append((baselines, gains))
        assert (baselines[1]["system"], baselines[1]["step_accuracy"]) == ("commonest_step", 1)
        assert "commonest step from judge" in page
    assert seen[0] == seen[1] and len(seen[0][1]) == 10


def test_a_report_lists_disagreements_and_writes_inert_latex_and_csv(tmp_path):
    records = [record | {"subset": "R&D_1 \\input{x}"} for record in marked_records(3)]
    records[0]["id"] = "=SUM(A1)"
    data = write_rows(tmp_path / "logs.jsonl", records)
    right = [{"id": record["id"], "step": record["mistake_step"]} for record in records]
    flawed = [right[0] | {"step": None}, right[1] | {"agent": "Nobody"}, *right[2:]]
    results = [f"100%={write_rows(tmp_path / 'a.jsonl', right)}", write_rows(tmp_path / "b.jsonl", flawed)]
    page, subset = report(tmp_path / "out", data, *results)

    assert [found["id"] for found in subset["disagreements"]] == ["=SUM(A1)", "job-0-1"]
    assert "job-0-1" in page and "job-1-0" not in page
    with (tmp_path / "out" / "disagreements.csv").open() as file:
        rows = [(row["id"], row["system"], row["step"]) for row in csv.DictReader(file)]
    assert rows[:2] == [("'=SUM(A1)", "100%", str(right[0]["step"])), ("'=SUM(A1)", "b.jsonl", "")]
    with (tmp_path / "out" / "report.csv").open() as file:
        figures = {row["system"]: float(row["step_accuracy"]) for row in csv.DictReader(file)}
    assert (figures["100%"], figures["b.jsonl"]) == (1, pytest.approx(5 / 6))
    latex = (tmp_path / "out" / "report.tex").read_text()
    assert r"\textit{R\&D\_1 \textbackslash{}input\{x\} (6 logs)}" in latex
    assert r"unnamed & 100\% & 100.0 (29--100) & 100.0 (29--100) \\" in latex
    for name in ("random", "last agent step", "commonest_step"):
        whowhen("report", f"{name}={results[1]}", "--data", data, "--out", tmp_path / "no").refused(
            "two rows"
        )


@pytest.mark.slow
def test_pooled_subsets_get_a_section_without_the_others(tmp_path):
    records = [record | {"subset": "abc"[n % 3]} for n, record in enumerate(marked_records(6))]
    data = write_rows(tmp_path / "logs.jsonl", records)
    rows = [{"id": r["id"], "step": None if r["subset"] == "b" else r["mistake_step"]} for r in records]
    report = ("report", write_rows(tmp_path / "own.jsonl", rows), "--data", data, "--out", tmp_path / "out")
    whowhen(*report, "--pool", "d").refused("--pool", "'d'", "a, b")
    whowhen(*report, "--pool", "A", "--pool", "b").ok()
    *_, pooled = json.loads((tmp_path / "out" / "report.json").read_text())["subsets"]
    assert (pooled["name"], pooled["n"], pooled["rows"][-1]["step_accuracy"]) == (
        "the pooled subsets",
        8,
        0.5,
    )


def test_every_command_shows_every_baseline_and_leads_with_the_strongest(tmp_path):
    """The labels are the last step in 9 of 12 logs, at no constant place from the start."""
    records = []
    for number in range(12):
        history = [{"name": "Coder", "content": "Work."}] * (3 + number)
        step = len(history) - 1 if number % 4 else 0
        name = f"task {number}"
        records.append(record(question_ID=name, question=name, history=history, mistake_step=step))
    data = write_rows(tmp_path / "logs.jsonl", records)
    # A file may name any strategy, and none of its code is run.
    right = [{"id": r["question_ID"], "step": r["mistake_step"], "strategy": "py:absent:f"} for r in records]
    given = write_rows(tmp_path / "right.jsonl", right)

    scored = api.score(given, data)
    page, subset = report(tmp_path / "out", data, f"predictions={given}")
    assert [row.system for row in scored.rows] == [*BASELINES, "predictions"]
    assert scored.rows[2].step_accuracy == 0.75
    assert all(
        row.record().items() <= own.items() for row, own in zip(scored.rows, subset["rows"], strict=True)
    )
    headline = "predictions leads the strongest baseline, the last agent step, but only within noise: +25.0"
    assert headline in scored.table and scored.table.partition("\n\nPercent")[0] in page

    *_, row = csv.DictReader((tmp_path / "out" / "report.csv").read_text().splitlines())
    assert (row["strongest_baseline"], row["gain_over_last_agent_step"]) == ("last_agent_step", "0.25")
    latex = (tmp_path / "out" / "report.tex").read_text()
    assert "predictions & last agent step (strongest baseline) & +25.0 (" in latex

    evaluated = api.evaluate("evidence", data, strategies="all_at_once")
    assert [row.system for row in evaluated.rows] == [*BASELINES, "evidence"]


def test_the_own_best_constant_is_never_the_strongest_baseline(tmp_path):
    data = write_rows(tmp_path / "logs.jsonl", [record(question_ID=name, question=name) for name in "ab"])
    *_, constant, ours = api.score([{"id": name, "step": 1} for name in "ab"], data).rows
    assert (constant.system, constant.step_accuracy) == ("own_best_constant", 1)
    assert (ours.strongest_baseline, ours.step_gain_over["random"].gain) == ("random", pytest.approx(2 / 3))
