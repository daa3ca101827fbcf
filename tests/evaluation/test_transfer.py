"""The protocols beside cross-validation, and tasks that go by two ids."""

import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import manifest, marked_records, plain_log, read_rows, whowhen, write_rows

import whowhen as package
from whowhen.data.corpus import data_hash, of_marked_tasks
from whowhen.data.folds import assign_folds

QUICK = ("training.num_train_epochs=0", "protocol.strategies=all_at_once")


def steps(folder):
    rows = json.loads((folder / "metrics.json").read_text())["rows"]
    return {(row["subset"], row.get("label_budget"), row["system"]): row["step_accuracy"] for row in rows}


def test_each_system_is_scored_by_a_model_that_saw_neither_it_nor_its_tasks(recipe, tmp_path):
    records = marked_records(16)
    shared = records[0] | {
        "id": "again",
        "question_ID": "another-id",
        "question": records[0]["question"].upper(),
    }
    a, b = (
        write_rows(tmp_path / "a.jsonl", records[:16]),
        write_rows(tmp_path / "b.jsonl", [*records[16:], shared]),
    )
    faults = tmp_path / "faults.jsonl"
    package.write_logs(
        [
            replace(
                log,
                id="spoilt",
                task_id="new",
                task="New",
                synthetic=True,
                injection=package.Injection(log.id, "omission", False),
            )
            for log in package.read_logs(a)[5:6]
        ],
        faults,
    )
    data, out = ("--data", a, "--data", b, "--data", faults), tmp_path / "out"
    table = whowhen("run", recipe, *data, "--out", out, "protocol.split=system", *QUICK).ok().out

    for fold, (source, name) in enumerate([(b, "b"), (a, "a")]):
        logs = [log for log in package.read_logs(source) if log.task_id not in ("job-0", "another-id")]
        if name == "a":
            logs += package.read_logs(faults)
        stored = manifest(out / "folds" / f"seed-0-fold-{fold}" / "adapter")
        assert stored["data_hash"] == data_hash(replace(log, subset=name) for log in logs)
    figures = steps(out)
    assert all(
        figures[name, None, "commonest_step"] < 0.5 < figures[name, None, "classifier"] for name in "ab"
    )
    assert "Held-out systems" in table and "trained on 16, 15 logs" in table
    assert whowhen("score", out, *data).ok().out == table
    whowhen("run", recipe, "--data", a, "--out", tmp_path / "no", "protocol.split=system").refused(
        "two agent systems"
    )
    whowhen("train", recipe, *data, "--out", tmp_path / "no", "protocol.split=system").refused("`run` only")
    whowhen("score", out, "--data", a, "--data", write_rows(tmp_path / "c.jsonl", records[:1])).refused(
        "also in a"
    )


@pytest.mark.slow
def test_a_learning_curve_tests_only_the_tasks_that_each_draw_left(recipe, data, tmp_path):
    out, curve = tmp_path / "out", ("protocol.labels=[4,12]", "protocol.draws=2", *QUICK)
    table = whowhen("run", recipe, "--data", data, "--out", out, *curve).ok().out
    rows, logs = read_rows(out / "predictions.jsonl"), package.read_logs(data)
    hits = {}
    for budget in (4, 12):
        for draw in (0, 1):
            own = {r["id"]: r["step"] for r in rows if (r["label_budget"], r["seed"]) == (budget, draw)}
            stored = manifest(out / "folds" / f"labels-{budget}-draw-{draw}" / "adapter")
            assert {log.id for log in of_marked_tasks(logs, stored["task_marks"])} == {
                log.id for log in logs if log.id not in own
            }
            # One run of each task comes first, and a third of the 12 tasks are left for last.
            assert (stored["logs"], len(own)) == (budget, {4: 16, 12: 8}[budget])
            for log in (log for log in logs if log.id in own and budget == 4):
                hits.setdefault(log.id, []).append(own[log.id] == log.label.step)
    assert {len(own) for own in hits.values()} == {1, 2}
    expected = sum(sum(own) / len(own) for own in hits.values()) / len(hits)
    assert steps(out)["all logs", 4, "classifier"] == pytest.approx(expected)
    assert steps(out)["all logs", 12, "classifier"] > 0.75
    rescored = whowhen("score", out, "--data", data).ok()
    assert rescored.out == table and "no prediction" not in rescored.err
    page = whowhen("report", f"mine={out}", "--data", data, "--out", tmp_path / "report").ok().out
    assert "4 labels |" in page and "| mine over it" in page
    for labels, cause in ((24, "no task to test on"), (1, "Raise protocol.labels")):
        whowhen("run", recipe, "--data", data, "--dry-run", f"protocol.labels={labels}").refused(cause)


@given(
    st.lists(st.tuples(st.integers(0, 15), st.sampled_from(["", *"abcdefgh", " A\n", "B"])), min_size=1),
    st.integers(0, 9),
)
def test_logs_that_share_an_id_or_a_text_share_a_fold(cases, seed):
    logs = [plain_log(2, id=str(n), task_id=str(task), task=text) for n, (task, text) in enumerate(cases)]
    folds = assign_folds(logs, 3, seed)
    assert folds == assign_folds(logs[::-1], 3, seed)
    for text in "abcdefgh":
        assert len({folds[log.task_id] for log in logs if log.task.strip().lower() == text}) <= 1


def test_a_table_says_held_out_only_when_no_task_text_was_trained_on(recipe, tmp_path):
    records = [record | {"question_ID": record["id"]} for record in marked_records(6)]
    data, out = write_rows(tmp_path / "logs.jsonl", records), tmp_path / "out"
    assert whowhen("run", recipe, "--data", data, "--out", out, *QUICK).ok().out.startswith("Held-out")
    rows = read_rows(out / "predictions.jsonl")
    assert len({(row["id"].rpartition("-")[0], row["fold"]) for row in rows}) == 6

    # As a folder has them whose folds went by id alone.
    write_rows(out / "predictions.jsonl", [rows[0] | {"fold": 2}, *rows[1:]])
    metrics = json.loads((out / "metrics.json").read_text())
    del metrics["logs_of_trained_tasks"]
    (out / "metrics.json").write_text(json.dumps(metrics))
    assert whowhen("score", out, "--data", data).ok().out.startswith("NOT held out: the tasks of 2 of")
    whowhen("prepare", data, "--recipe", recipe, "--out", tmp_path / "prepared").ok()
    stored = json.loads((path := tmp_path / "prepared" / "prepared.json").read_text())
    stored["folds"]["0"]["job-0-0"] = (stored["folds"]["0"]["job-0-1"] + 1) % 3
    path.write_text(json.dumps(stored))
    assert (
        "separate logs with the same task text"
        in whowhen("run", recipe, "--data", path.parent, "--dry-run").ok().err
    )
