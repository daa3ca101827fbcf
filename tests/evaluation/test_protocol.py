import json
import shutil

import pytest
from support import STRATEGIES, marked_records, read_rows, snapshot, whowhen, write_rows

from whowhen import read_logs
from whowhen.data.corpus import data_hash, task_marks
from whowhen.evaluation import rounds as protocol

FILES = ("predictions.jsonl", "frozen_backbone.jsonl", "structure_ranker.jsonl", "commonest_step.jsonl")


def run(recipe, data, out, *overrides):
    return whowhen("run", recipe, "--data", data, "--out", out, *overrides)


def step_accuracy(folder, system, strategy="all_at_once"):
    rows = json.loads((folder / "metrics.json").read_text())["rows"]
    (row,) = [row for row in rows if (row["system"], row["strategy"]) == (system, strategy)]
    return row["step_accuracy"]


@pytest.fixture(scope="module")
def finished(tmp_path_factory, recipe, data):
    out = tmp_path_factory.mktemp("run") / "out"
    assert run(recipe, data, out).ok().out.strip() == (out / "table.md").read_text().strip()
    return out


def test_each_log_is_predicted_once_for_each_strategy_and_seed(recipe, tmp_path):
    data = write_rows(tmp_path / "few.jsonl", marked_records(6))
    run(
        recipe,
        data,
        tmp_path / "out",
        "protocol.seeds=[3, 4]",
        "protocol.folds=2",
        "training.num_train_epochs=0",
    ).ok()
    rows = read_rows(tmp_path / "out" / "predictions.jsonl")
    assert sorted((row["id"], row["strategy"], row["seed"]) for row in rows) == sorted(
        (log.id, strategy, seed) for log in read_logs(data) for strategy in STRATEGIES for seed in (3, 4)
    )
    assert set(rows[0]) - {"cause", "source"} == {
        *("id", "strategy", "agent", "step", "tokens", "scores", "suspects", "unfamiliar", "fold", "seed"),
        *("prompt_tokens", "reply_tokens", "coverage", "uncertain", "failed"),
    }


def test_each_fold_was_trained_on_exactly_the_other_tasks(finished, data):
    logs = read_logs(data)
    fold_of = {row["id"]: row["fold"] for row in read_rows(finished / "predictions.jsonl")}
    assert len({(log.task_id, fold_of[log.id]) for log in logs}) == len({log.task_id for log in logs})
    for fold in range(3):
        path = finished / "folds" / f"seed-0-fold-{fold}" / "adapter" / "whowhen.json"
        manifest = json.loads(path.read_text())
        assert manifest["data_hash"] == data_hash(log for log in logs if fold_of[log.id] != fold)
        for log in logs:
            assert bool(task_marks(log) & set(manifest["task_marks"])) == (fold_of[log.id] != fold)


def test_changing_a_label_changes_none_of_that_logs_scores(finished, recipe, tmp_path):
    records = marked_records()
    step = (records[0]["mistake_step"] + 1) % len(records[0]["history"])
    records[0] |= {"mistake_step": step, "mistake_agent": None, "mistake_reason": "another"}
    run(recipe, write_rows(tmp_path / "changed.jsonl", records), tmp_path / "out").ok()
    for name in FILES:
        before, after = read_rows(finished / name), read_rows(tmp_path / "out" / name)
        (fold,) = {row["fold"] for row in before if row["id"] == records[0]["id"]}
        assert [row for row in after if row["fold"] == fold] == [row for row in before if row["fold"] == fold]
        assert after != before  # the other folds learnt from it


@pytest.mark.slow
def test_the_text_is_what_the_model_learns_from(finished, recipe, data, tmp_path):
    assert all(step_accuracy(finished, "classifier", strategy) > 0.75 for strategy in STRATEGIES)
    assert step_accuracy(finished, "structure_ranker") < 0.4
    control = ("protocol.shuffle_text=true", "protocol.strategies=all_at_once")
    assert "shuffled" in run(recipe, data, tmp_path, *control).ok().out
    assert step_accuracy(tmp_path, "classifier") < 0.4


def test_the_results_say_what_made_them(finished, data):
    metrics = json.loads((finished / "metrics.json").read_text())
    assert metrics["data"]["hash"] == data_hash(read_logs(data))
    assert metrics["recipe"]["lora"]["r"] == 2
    assert {"torch", "transformers", "peft", "whowhen"} <= metrics["versions"].keys()
    for system in ("random", "commonest step", "structure ranker", "frozen backbone", "classifier"):
        assert f"| {system} " in (finished / "table.md").read_text()


def test_score_agrees_with_the_run(finished, data):
    (scored,) = whowhen("score", finished, "--data", data, "--strategy", "binary_search", "--json").rows()
    assert (scored["n"], scored["step_accuracy"]) == (
        24,
        step_accuracy(finished, "classifier", "binary_search"),
    )


@pytest.mark.slow
def test_the_frozen_row_is_the_same_recipe_without_lora(finished, recipe, data, tmp_path):
    run(recipe, data, tmp_path, "training.num_train_epochs=0").ok()
    frozen = read_rows(finished / "frozen_backbone.jsonl")
    assert read_rows(tmp_path / "predictions.jsonl") == frozen != read_rows(finished / "predictions.jsonl")


@pytest.mark.slow
def test_an_interrupted_run_resumes_and_skips_finished_folds(finished, recipe, data, tmp_path, monkeypatch):
    def interrupted(training, data, train_adapter=protocol.train_adapter):
        if "fold-1" in training.folder.parent.name:
            raise KeyboardInterrupt
        train_adapter(training, data)

    with monkeypatch.context() as patched:
        patched.setattr(protocol, "train_adapter", interrupted)
        assert run(recipe, data, tmp_path).code == 130
    first = snapshot(tmp_path / "folds" / "seed-0-fold-0")
    assert run(recipe, data, tmp_path).ok().err.count("already done") == 1
    assert snapshot(tmp_path / "folds" / "seed-0-fold-0") == first
    assert not (tmp_path / "unfinished").exists()
    for name in FILES:
        assert (tmp_path / name).read_bytes() == (finished / name).read_bytes()


def test_a_finished_run_is_left_alone_even_without_its_folds(finished, recipe, data, tmp_path):
    out = shutil.copytree(finished, tmp_path / "out", ignore=shutil.ignore_patterns("folds"))
    before = snapshot(out)
    assert "structure ranker" in run(recipe, data, out).ok().out
    assert snapshot(out) == before


def test_another_run_is_never_mixed_into_a_folder(finished, recipe, data, tmp_path):
    before = snapshot(finished)
    run(recipe, data, finished, "lora.r=4").refused("run.json, key recipe", "new folder")
    run(recipe, "sample", finished).refused("run.json, key data", "new folder")
    assert snapshot(finished) == before
    (tmp_path / "notes.txt").write_text("mine")
    run(recipe, data, tmp_path).refused(tmp_path, "already exists")


def test_more_folds_than_tasks_are_refused(recipe, data, tmp_path):
    run(recipe, data, tmp_path, "protocol.folds=13").refused("12 labelled tasks", "protocol.folds")


def test_eval_warns_only_about_tasks_that_the_adapter_was_trained_on(adapter, tmp_path):
    def evaluate(name, records):
        path = write_rows(tmp_path / f"{name}.jsonl", records)
        return whowhen(
            "eval", "--model", adapter, "--data", path, "--strategy", "all_at_once", "--out", tmp_path / name
        ).ok()

    records = marked_records(15)
    renamed = [record | {"id": f"new-{n}", "question_ID": f"new-{n}"} for n, record in enumerate(records[:2])]
    mixed = evaluate("mixed", renamed + records[24:])
    assert "trained on the tasks of 2 of these 8 logs" in mixed.err and "NOT held out" in mixed.out
    unseen = evaluate("unseen", records[24:])
    assert "warning" not in unseen.err and "none of these tasks" in unseen.out
    assert len(read_rows(tmp_path / "unseen" / "predictions.jsonl")) == 6
