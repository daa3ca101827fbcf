import json

import pytest
from support import marked_records, plain_log, whowhen, write_rows

from whowhen import Attribution
from whowhen.eval import breakdowns


def pairs(*cases):
    """Each case is the log's length, its decisive step, and the answer's step."""
    logs = [(plain_log(length, decisive), step) for length, decisive, step in cases]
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
    assert [tuple(level.values()) for level in levels] == [(5, 5, 6), (7, 8, 2), (30, 40, 2)]
    assert breakdowns.by_length(answers, levels) == [1, 0.5, 0]


def test_precision_recall_and_the_histogram():
    answers = pairs((6, 0, 3), (6, 0, 1), (6, 1, 1), (6, 2, None))
    agents = breakdowns.by_agent(answers, ["agent 0", "agent 1"])
    assert agents["agent 0"] == {"labelled": 0.5, "predicted": 0.25, "precision": 1, "recall": 0.5}
    assert agents["agent 1"] == {"labelled": 0.25, "predicted": 0.5, "precision": 0.5, "recall": 1}
    assert (agents["(others)"]["recall"], agents["(no answer)"]["predicted"]) == (0, 0.25)
    assert breakdowns.histogram_distance(answers) == 0.5


def test_the_paired_test_matches_the_sign_test_and_counts_a_task_once():
    assert breakdowns.paired_p([1] * 5 + [0] * 3, list("abcdefgh")) == pytest.approx(2 / 32, abs=0.01)
    assert breakdowns.paired_p([1] * 10, list("abcde") * 2) == pytest.approx(2 / 32, abs=0.01)
    assert breakdowns.paired_p([0, 0], ["a", "b"]) == breakdowns.paired_p([1, -1], ["a", "b"]) == 1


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
    assert list(rows) == ["random", "commonest step", "structure ranker", "mute.jsonl", "judge"]
    assert {row["n"] for row in rows.values()} == {6}
    (test,) = [test for test in subset["tests"] if test["against"] == "mute.jsonl"]
    assert (test["system"], test["gain"], test["p"]) == ("judge", 1, pytest.approx(0.25, abs=0.02))
    measured, cited = page.split("## Published figures")
    assert "GPT-4o" in cited and "GPT-4o" not in measured and "Cited, not measured" in cited
    assert r"\$\\frac\$\|\<b\>\[x\](y)" in measured
    assert (tmp_path / "out" / "plot-1.png").read_bytes().startswith(b"\x89PNG") and "(plot-1.png)" in page

    relabelled = write_rows(tmp_path / "other.jsonl", [record | {"mistake_step": 0} for record in records])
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
        json.loads((tmp_path / n / "metrics.json").read_text())["rows"][2] for n in ("seen", "judge")
    )
    assert report["subsets"][0]["rows"][2]["step_accuracy"] == fair["step_accuracy"] < seen["step_accuracy"]
