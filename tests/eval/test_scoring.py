import pytest
from support import plain_log, record, whowhen, write_rows

from whowhen import Attribution
from whowhen.eval.baselines import commonest_step
from whowhen.eval.metrics import mean_with_interval
from whowhen.eval.predictions import Prediction
from whowhen.eval.scoring import chance, step_gain


@pytest.fixture
def score(tmp_path):
    """Scores rows against four logs of 12 steps, whose labels are all step 1 by Coder."""
    history = record()["history"] * 4
    data = write_rows(tmp_path / "logs.jsonl", [record(question_ID=name, history=history) for name in "abcd"])
    return lambda *rows: whowhen("score", write_rows(tmp_path / "p.jsonl", rows), "--data", data, "--json")


def figures(result):
    (row,) = result.rows()
    return row["n"], row["agent_accuracy"], row["step_accuracy"]


def test_matching_is_exact_and_silence_counts_as_wrong(score):
    result = score(
        {"id": "a", "agent": "Coder", "step": 1},
        {"id": "b", "agent": "Coder", "step": 10},
        {"id": "c", "agent": None, "step": None},
    )
    assert figures(result) == (4, 0.5, 0.25)
    assert result.rows()[0]["no_answer"] == 0.5
    assert "1 of 4 logs have no prediction" in result.err


def test_an_answer_that_contains_the_label_is_wrong(score):
    assert figures(score(*({"id": n, "agent": "Coder Planner", "step": 1234567890} for n in "abcd"))) == (
        4,
        0,
        0,
    )


def test_predictions_are_read_as_typed(score):
    assert figures(score(*({"ID": f" {n}", "Agent": "coder ", "Step": "1"} for n in "ABCD"))) == (4, 1, 1)


def test_seeds_are_averaged_and_strategies_are_not_mixed(score):
    right = [{"id": n, "agent": "Coder", "step": 1, "strategy": "all_at_once", "seed": 0} for n in "abcd"]
    second_seed = [row | {"seed": 1, "step": 0} for row in right]
    walked = [row | {"strategy": "step_by_step", "step": 0} for row in right]
    result = score(*walked, *right, *second_seed)
    assert figures(result) == (4, 1, 0.5)
    by_strategy = {row["strategy"]: row["step_accuracy"] for row in result.rows()[0]["rows"]}
    assert by_strategy == {"all_at_once": 0.5, "step_by_step": 0}


def test_top3_follows_the_scores(score):
    third, fourth = [0.4, 0.2, 0.3, 0.1], [0.4, 0.1, 0.3, 0.2]
    result = score({"id": "a", "step": 0, "scores": third}, {"id": "b", "step": 0, "scores": fourth})
    assert result.rows()[0]["top3_accuracy"] == 0.25


def test_unknown_ids_are_reported(score):
    assert "1 ids match no labelled log" in score({"id": "a", "step": 1}, {"id": "z", "step": 1}).ok().err
    score({"id": "z", "step": 1}).refused("p.jsonl", "no id matches", "'a'")


def test_bad_predictions_are_refused(score):
    score({"id": "a", "step": 1}, {"id": "a", "step": 2}).refused("p.jsonl, line 2", "already predicted")
    score({"id": "a", "step": 1}, {"id": "A", "step": 2}).refused("p.jsonl", "twice")
    score({"id": "a", "step": "one"}).refused("line 1, step", "whole number")
    score({"id": "a", "step": 1, "scores": "high"}).refused("line 1, scores")
    score({"step": 1}).refused("line 1", "`id`")
    score().refused("no predictions")


def test_the_interval_is_that_of_the_tasks_however_often_each_is_run():
    hits, tasks = [1] * 50 + [0] * 50, [str(n) for n in range(100)]
    mean, interval = mean_with_interval(hits, tasks)
    assert (mean, interval) == (0.5, pytest.approx([0.402, 0.598], abs=0.011))
    assert mean_with_interval(hits * 3, tasks * 3) == (mean, interval)


def test_all_wrong_or_all_right_gets_the_clopper_pearson_interval():
    tasks = list("abcdefghij")
    assert mean_with_interval([False] * 10, tasks) == (0, pytest.approx([0, 0.3085], abs=1e-4))
    assert mean_with_interval([True] * 10, tasks) == (1, pytest.approx([0.6915, 1], abs=1e-4))


def test_a_gain_is_paired():
    logs = [plain_log(2, id=str(n), task_id=str(n)) for n in range(40)]

    def right_on(count):
        return [
            Prediction(Attribution(id=log.id, strategy="s", agent="a", step=int(n >= count)))
            for n, log in enumerate(logs)
        ]

    same = step_gain(right_on(20), right_on(20), logs)
    assert same == {"gain": 0, "interval": pytest.approx([-0.0881, 0.0881], abs=1e-4)}
    gain = step_gain(right_on(26), right_on(20), logs)
    assert gain["gain"] == 0.15 and gain["interval"][0] > 0


def test_the_random_baseline_is_the_exact_expectation():
    row = chance([plain_log(2), plain_log(4, task_id="other")])
    assert (row["step_accuracy"], row["agent_accuracy"], row["top3_accuracy"]) == (0.375, 0.5, 0.875)


def test_the_commonest_step_is_one_that_the_log_has_and_follows_its_subset():
    counts = {"a": {1: 2, 7: 5}, "b": {2: 4}}
    assert commonest_step(plain_log(9, subset="a"), counts).step == 7
    assert commonest_step(plain_log(5, subset="a"), counts).step == 1
    assert commonest_step(plain_log(5, subset="new"), counts).step == 2
