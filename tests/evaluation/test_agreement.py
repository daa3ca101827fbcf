import json

import pytest
from support import record, whowhen, write_rows

import whowhen as api

# The first labels are all step 1, by Coder.
SECOND = {"a": (1, "coder"), "b": (2, "Checker"), "c": (0, "Planner"), "d": (0, "Planner")}
PREDICTED = {"a": 1, "b": 2, "c": 1, "d": 2, "e": 1}


def agentrx(name, step, agent):
    failures = [{"failure_id": 1, "step_number": step + 1, "failed_agent": agent}]
    return {"trajectory_id": name, "failures": failures, "root_cause": {"failure_id": 1}}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "logs").mkdir()
    write_rows(tmp_path / "logs/runs.jsonl", [record(question_ID=name, question=name) for name in PREDICTED])
    write_rows(tmp_path / "guesses.jsonl", [{"id": name, "step": step} for name, step in PREDICTED.items()])
    return tmp_path


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("labels.jsonl", [{"id": name, "step": step} for name, (step, _) in SECOND.items()]),
        ("truth.json", [[agentrx(name, *label) for name, label in SECOND.items()]]),
    ],
)
def test_second_labels_are_scored_against_and_replace_none(folder, name, rows):
    second = write_rows(folder / "logs" / name, rows)
    arguments = (folder / "guesses.jsonl", "--data", folder / "logs", "--second-labels", second)
    (scored,) = whowhen("score", *arguments, "--json").rows()
    agreed = scored["agreement"]
    assert (scored["step_accuracy"], agreed["n"], agreed["same_step"], agreed["same_agent"]) == (0.6, 4, 1, 1)
    accuracies = {row["labels"]: (row["agent_accuracy"], row["step_accuracy"]) for row in agreed["rows"]}
    assert accuracies == {"first": (0.5, 0.5), "second": (0.5, 0.5), "either": (0.75, 0.75)}
    result = api.score(folder / "guesses.jsonl", folder / "logs", second_labels=second)
    assert result.agreement.record() == agreed and "1 of 4 steps" in str(result)


@pytest.mark.parametrize("only", [(), ("--strategy", "all_at_once")])
def test_a_report_has_the_agreement(folder, only):
    second = write_rows(folder / "second.jsonl", [{"id": "b", "step": 2}, {"id": "a", "step": 1}])
    arguments = (folder / "guesses.jsonl", "--data", folder / "logs", "--second-labels", second)
    assert "1 of 2 steps" in whowhen("report", *arguments, *only, "--out", folder / "out").ok().out
    rows = json.loads((folder / "out/report.json").read_text())["agreement"]["rows"]
    assert [row["step_accuracy"] for row in rows] == [0.5, 1, 1]


@pytest.mark.parametrize(
    "rows", [None, [{"id": "unknown", "step": 1}], [agentrx("a", 7, "Coder")], [{"root_cause": 1}]]
)
def test_unusable_second_labels_are_refused(folder, rows):
    second = write_rows(folder / "second.json", rows) if rows else folder / "absent.json"
    whowhen("score", folder / "guesses.jsonl", "--data", folder / "logs", "--second-labels", second).refused(
        second
    )


@pytest.mark.slow
def test_agentrx_agrees_with_who_and_when_on_few_steps(real_data):
    if not (second := real_data / "agentrx_magentic/magentic_one_ground_truth.json").is_file():
        pytest.skip("WHOWHEN_DATA has no agentrx_magentic/")
    rows = [{"id": log.id, "step": 0} for log in api.read_logs(real_data / "who_and_when")]
    agreed = api.score(rows, real_data / "who_and_when", second_labels=second).agreement
    assert (agreed.n, agreed.same_step, agreed.same_agent) == (44, 16, 27)
