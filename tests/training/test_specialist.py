import pytest
import yaml
from support import manifest, marked_records, read_rows, snapshot, whowhen, write_rows

import whowhen as api


@pytest.fixture(scope="module")
def specialist(recipe, tmp_path_factory):
    """It has no start, because an estimate would run the real language model of `general` in each fold."""
    tiny = {key: value for key, value in yaml.safe_load(recipe.read_text()).items() if key != "protocol"}
    tiny["head"]["signal_penalties"] = [100]
    path = tmp_path_factory.mktemp("recipe") / "specialist.yaml"
    path.write_text(yaml.safe_dump(tiny | {"extends": "specialist", "start": None}))
    return path


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """Failures of tasks 0 to 7, and successes of tasks 6 to 11."""
    folder, records = tmp_path_factory.mktemp("mixed"), marked_records()
    write_rows(folder / "failed.jsonl", records[:16])
    clean = [
        {"id": f"good-{n}", "question": row["question"], "question_ID": row["question_ID"], "success": True}
        | {"history": [step for number, step in enumerate(row["history"]) if number != row["mistake_step"]]}
        for n, row in enumerate(records[12::2])
    ]
    for row in clean:
        row["history"] += [
            {"name": "Coder", "content": "It is 480."},
            {"name": "Checker", "content": "Answer: 480"},
        ]
    write_rows(folder / "good.jsonl", clean)
    whowhen("inject", folder, "--out", folder / "injected.jsonl").ok()
    return folder


@pytest.mark.slow
def test_it_reports_an_estimate_and_then_trains_on_everything(specialist, data, tmp_path):
    command = ("train", specialist, "--data", data, "--out", tmp_path / "model")
    out = whowhen(*command).ok().out
    assert "5 folds grouped by task" in out and "beats the strongest baseline" in out
    assert manifest(tmp_path / "model")["logs"] == 24
    whowhen("run", specialist, "--data", data, "--out", tmp_path / "run").ok()
    assert read_rows(tmp_path / "model/estimate/predictions.jsonl") == read_rows(
        tmp_path / "run/predictions.jsonl"
    )
    before = snapshot(tmp_path / "model")
    assert whowhen(*command).ok().out == out and snapshot(tmp_path / "model") == before
    publish = ("--repo", "a/b", "--base-model", "a/base", "--dry-run", "--out", tmp_path / "staged")
    whowhen("publish", tmp_path / "model", *publish).ok()
    card = (tmp_path / "staged" / "README.md").read_text()
    assert "commonest step" in card and "LoRA weights are untrained" in card


@pytest.mark.parametrize("start", ["start=null", pytest.param("start=general", marks=pytest.mark.slow)])
def test_it_says_when_a_constant_is_as_good(specialist, tmp_path, start):
    rows = [row | {"mistake_step": 0, "mistake_agent": None} for row in marked_records(4)]
    data = write_rows(tmp_path / "logs.jsonl", rows)
    out = whowhen("train", specialist, "--data", data, "--out", tmp_path / "model", start).ok().out
    assert "4 folds" in out and "does NOT beat the strongest baseline" in out


def test_too_few_tasks_give_a_model_and_a_warning(specialist, tmp_path):
    data = write_rows(tmp_path / "logs.jsonl", marked_records(3))
    result = whowhen("train", specialist, "--data", data, "--out", tmp_path / "model", "start=general").ok()
    assert "No estimate" in result.err and not result.out and manifest(tmp_path / "model")["logs"] == 6
    assert len(api.read_logs(tmp_path)) == 6  # the model beside the logs is not taken for logs


@pytest.mark.slow
def test_injected_faults_are_trained_on_but_never_tested_on(specialist, mixed, tmp_path):
    out = whowhen("run", specialist, "--data", mixed, "--out", tmp_path).ok().out
    assert "12 other logs were trained on too" in out
    logs = [log for log in api.read_logs(mixed) if log.label]
    assert {row["id"] for row in read_rows(tmp_path / "predictions.jsonl")} == {
        log.id for log in logs if not log.injection
    }
    fold_of = {row["id"]: row["fold"] for row in read_rows(tmp_path / "predictions.jsonl")}
    folds = {log.task_id: fold_of[log.id] for log in logs if not log.injection}
    card = ("--repo", "a/b", "--base-model", "a/base", "--dry-run", "--out", tmp_path / "staged")
    whowhen("publish", tmp_path / "folds/seed-0-fold-0/adapter", *card).ok()
    assert "no replay verified" in (tmp_path / "staged" / "README.md").read_text()
    for fold in range(5):
        trained = manifest(tmp_path / "folds" / f"seed-0-fold-{fold}" / "adapter")
        assert trained["logs"] == sum(folds.get(log.task_id) != fold for log in logs)


@pytest.mark.slow
def test_a_prompted_judge_is_evaluated_on_mixed_data(base_model, mixed, tmp_path):
    command = ("eval", "--model", base_model, "--data", mixed, "--strategy", "all_at_once", "--no-reasons")
    assert "12 of the logs are synthetic" in whowhen(*command, "--out", tmp_path).ok().out
