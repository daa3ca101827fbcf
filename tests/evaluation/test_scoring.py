import random

import pytest
from support import plain_log, record, whowhen, write_rows

from whowhen import Attribution
from whowhen.evaluation.baselines import commonest_step
from whowhen.evaluation.metrics import mean_with_interval, paired_gain
from whowhen.evaluation.predictions import Prediction
from whowhen.evaluation.scoring import chance, step_hits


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
    third, fourth = [0.4, 0.2, 0.3, 0.1, *[0] * 8], [0.4, 0.1, 0.3, 0.2, *[0] * 8]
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
    logs = [plain_log(2, id=str(n), task_id=str(n), task=str(n)) for n in range(40)]

    def right_on(count):
        return [
            Prediction(Attribution(id=log.id, strategy="s", agent="a", step=int(n >= count)))
            for n, log in enumerate(logs)
        ]

    def gain_over_half(count):
        hits = zip(step_hits(right_on(count), logs), step_hits(right_on(20), logs), strict=True)
        return paired_gain([ours - theirs for ours, theirs in hits], [log.task_id for log in logs])

    same = gain_over_half(20)
    assert (same.gain, same.interval, same.p) == (0, pytest.approx([-0.0881, 0.0881], abs=1e-4), 1)
    gain = gain_over_half(26)
    assert gain.gain == 0.15 and gain.interval[0] > 0


def test_the_random_baseline_is_the_exact_expectation():
    row = chance([plain_log(2), plain_log(4, task_id="other")])
    assert (row.step_accuracy, row.agent_accuracy, row.top3_accuracy) == (0.375, 0.5, 0.875)


def test_the_commonest_step_is_one_that_the_log_has_and_follows_its_subset():
    counts = {"a": {1: 2, 7: 5}, "b": {2: 4}}
    assert commonest_step(plain_log(9, subset="a"), counts).step == 7
    assert commonest_step(plain_log(5, subset="a"), counts).step == 1
    assert commonest_step(plain_log(5, subset="new"), counts).step == 2


def test_a_step_without_an_agent_is_scored_by_its_speaker_and_the_table_says_so(score, tmp_path):
    result = score(
        {"id": "a", "step": 1},
        {"id": "b", "step": 4, "agent": " "},
        {"id": "c", "step": 1, "agent": "Planner"},
        {"id": "d", "step": -2},
    )
    assert figures(result) == (4, 0.5, 0.5)
    assert "2 predictions name no agent" in result.err and result.rows()[0]["agents_inferred"] == 2
    table = whowhen("score", tmp_path / "p.jsonl", "--data", tmp_path / "logs.jsonl").ok().out
    assert "the step's speaker is scored (2)" in table


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"scores": [1] * 11}, "11 `scores`, but its log has 12 steps"),
        ({"scores": [1] * 13}, "13 `scores`, but its log has 12 steps"),
        ({"scores": []}, "0 `scores`"),
        ({"scores": [float("nan")] * 12}, "not finite"),
        ({"suspects": [1, 12]}, "step 12 among its `suspects`"),
    ],
)
def test_rankings_that_do_not_fit_their_log_are_refused(score, tmp_path, fields, cause):
    score({"id": "a", "step": 1, **fields}).refused("p.jsonl", "'a'", cause)
    files = (tmp_path / "p.jsonl", "--data", tmp_path / "logs.jsonl")
    whowhen("report", *files, "--out", tmp_path / "out").refused(cause)


def test_the_paired_test_matches_the_sign_test_and_counts_a_task_once():
    assert paired_gain([1] * 5 + [0] * 3, list("abcdefgh")).p == pytest.approx(2 / 32, abs=0.01)
    assert paired_gain([1] * 10, list("abcde") * 2).p == 2 / 32
    assert paired_gain([1] * 9 + [-1], list("abcdefghij")).p == pytest.approx(22 / 1024, abs=0.005)
    assert paired_gain([0, 0], ["a", "b"]).p == paired_gain([1, -1], ["a", "b"]).p == 1


def test_an_interval_excludes_zero_exactly_when_p_is_small_and_mirrors_when_the_systems_swap():
    rng, significant = random.Random(0), []
    for _ in range(60):
        tasks = [str(rng.randrange(30)) for _ in range(rng.randint(1, 40))]
        differences = rng.choices([1, 1 / 3, 0, -1], [rng.random(), 0.1, rng.random(), 0.1], k=len(tasks))
        gain, mirrored = paired_gain(differences, tasks), paired_gain([-d for d in differences], tasks)
        low, high = gain.interval
        significant.append(gain.p < 0.05)
        assert (low > 0 or high < 0) == significant[-1] and low <= gain.gain <= high
        assert (mirrored.interval, mirrored.p) == (pytest.approx((-high, -low)), gain.p)
    assert 10 < sum(significant) < 50


def test_the_interval_of_a_gain_covers_the_true_one():
    rng, tasks = random.Random(0), [str(n) for n in range(40)]
    draws = (rng.choices([1, 0, -1], [0.3, 0.6, 0.1], k=40) for _ in range(100))
    intervals = [paired_gain(differences, tasks).interval for differences in draws]
    assert sum(low <= 0.2 <= high for low, high in intervals) >= 90
    assert max(high - low for low, high in intervals) < 0.6
