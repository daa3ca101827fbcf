import json
import re
import shutil

import pytest
from datasets import load_from_disk
from support import manifest, marked_records, read_rows, record, snapshot, weights, whowhen, write_rows

from whowhen import Label, Step, read_logs
from whowhen.data.sources import read_corpus


@pytest.fixture(scope="module")
def prepared(tmp_path_factory, recipe, data):
    folder = tmp_path_factory.mktemp("prepare") / "out"
    whowhen("prepare", data, "--recipe", recipe, "--out", folder).ok()
    return folder


def prepare(folder, recipe, records, *overrides):
    folder.mkdir(exist_ok=True)
    source = write_rows(folder / "in.jsonl", records)
    return whowhen("prepare", source, "--recipe", recipe, "--out", folder / "out", *overrides)


def test_step_examples_mark_the_labelled_step(prepared, data):
    rows = {row["id"]: row for row in load_from_disk(prepared / "steps")}
    assert len(rows) == 24
    for log in read_logs(data):
        row = rows[log.id]
        assert row["labels"] == [number == log.label.step for number in range(len(log.steps))]
        assert len(row["steps"]) == len(log.steps)


def test_chat_examples_show_what_each_strategy_would_and_answer_rightly(prepared, data):
    labels = {log.id: log.label for log in read_logs(data)}
    chat = load_from_disk(prepared / "chat")
    assert len(chat["which_step"]) == len(labels)
    assert len(chat["is_error"]) == sum(2 if label.step else 1 for label in labels.values())
    for question, rows in chat.items():
        for row in rows:
            label, first, last = labels[row["id"]], row["first_step"], row["last_step"]
            shown = re.findall(r"^\[Step (\d+)\]", row["prompt"][-1]["content"], re.MULTILINE)
            assert list(map(int, shown)) == list(range(first, last + 1))
            expected = {
                "which_step": f"Analysis: SECRETREASON\nStep: {label.step}\nAgent: {label.agent}",
                "is_error": "Answer: Yes" if last == label.step else "Answer: No",
                "which_half": "Answer: First" if label.step <= (first + last) // 2 else "Answer: Second",
            }
            assert row["completion"][0]["content"].startswith(expected[question])
            assert "SECRET" not in json.dumps(row["prompt"])


def test_no_task_spans_two_folds(prepared):
    rows = [*load_from_disk(prepared / "steps"), *load_from_disk(prepared / "chat")["is_error"]]
    pairs = {(row["task_id"], row["fold"]) for row in rows}
    assert len(pairs) == len({task for task, _ in pairs}) == 12
    assert {fold for _, fold in pairs} == {0, 1, 2}


def test_the_label_changes_no_input(tmp_path, recipe):
    inputs = []
    for step in (0, 3):
        prepare(
            tmp_path / str(step),
            recipe,
            [marked_records()[0] | {"mistake_step": step, "mistake_agent": None}],
        ).ok()
        out = tmp_path / str(step) / "out"
        prompt = load_from_disk(out / "chat")["which_step"][0]["prompt"]
        inputs.append((load_from_disk(out / "steps")[0]["steps"], prompt))
    assert inputs[0] == inputs[1]


def test_the_correct_answer_is_shown_when_asked_for(tmp_path, recipe):
    prepare(tmp_path, recipe, [record()], "input.show_answer=true").ok()
    assert "Correct answer: 12" in load_from_disk(tmp_path / "out" / "steps")[0]["task"]


def test_a_log_far_over_the_budget_keeps_every_step_and_is_reported(tmp_path, recipe):
    long = record(history=[{"name": "Coder", "content": "price total " * 900}] * 12, mistake_step=11)
    unlabelled = {"id": "bare", "history": record()["history"]}
    tight = ("input.prompt_tokens=730", "sft.search_share=0")
    assert "bare" in prepare(tmp_path, recipe, [long, unlabelled], *tight).ok().err
    (row,) = load_from_disk(tmp_path / "out" / "chat")["which_step"]
    assert row["squeezed"] and row["prompt_tokens"] <= 730
    assert row["prompt"][-1]["content"].count("] Coder: p") == 12
    summary = json.loads((tmp_path / "out" / "summary.json").read_text())
    assert (summary["logs"], summary["labelled"], summary["steps_cut"]) == (2, 1, 12)
    assert len(read_logs(tmp_path / "out")) == 2


def test_a_budget_that_cannot_hold_the_steps_is_refused(tmp_path, recipe):
    prepare(tmp_path, recipe, [record()], "input.prompt_tokens=50").refused("crates", "input.prompt_tokens")
    assert [path.name for path in tmp_path.iterdir()] == ["in.jsonl"]


@pytest.fixture
def folder(prepared, tmp_path):
    return shutil.copytree(prepared, tmp_path / "prepared")


def edit(path, change):
    """As the manual says to."""
    change(load_from_disk(path, keep_in_memory=True)).save_to_disk(path)


def train(recipe, folder, *settings):
    return whowhen("train", recipe, "--data", folder, "--out", folder.parent / "model", *settings)


def same_weights(one, other):
    return all(own.equal(weights(other)[name]) for name, own in weights(one).items())


@pytest.mark.parametrize("kind", ["adapter", pytest.param("generator", marks=pytest.mark.slow)])
def test_a_prepared_folder_trains_the_same_adapter_as_its_source(folder, kind, request):
    recipe = request.getfixturevalue("recipe" if kind == "adapter" else "generator_recipe")
    assert "anew" not in train(recipe, folder).ok().err
    for path in request.getfixturevalue(kind).iterdir():
        assert (folder.parent / "model" / path.name).read_bytes() == path.read_bytes(), path.name


def test_filtered_and_relabelled_examples_are_what_is_trained_on(folder, recipe):
    def first_step(row):
        return {"labels": [float(number == 0) for number in range(len(row["labels"]))]}

    edit(folder / "steps", lambda rows: rows.filter(lambda row: row["id"].endswith("-0")).map(first_step))
    train(recipe, folder, "training.num_train_epochs=0").ok()
    trained = manifest(folder.parent / "model")
    assert (trained["logs"], trained["step_counts"]) == (12, {"": {"0": 12}})


def test_edited_text_is_what_the_language_model_reads(folder, recipe, adapter):
    def harmless(row):
        return {"steps": [text.replace("guessing blindly", "price total") for text in row["steps"]]}

    edit(folder / "steps", lambda rows: rows.map(harmless))
    train(recipe, folder).ok()
    assert not same_weights(adapter, folder.parent / "model")


def test_a_generator_learns_from_the_chat_examples_that_are_left(folder, generator_recipe, generator):
    def only_yes(chat):
        chat["is_error"] = chat["is_error"].filter(lambda row: "Yes" in row["completion"][0]["content"])
        chat["which_half"] = chat["which_half"].filter(lambda row: False)
        return chat.filter(lambda row: row["id"].endswith("-0"))

    edit(folder / "chat", only_yes)
    train(generator_recipe, folder).ok()
    assert manifest(folder.parent / "model")["examples"] == {"is_error Yes": 12, "which_step": 12}


def test_a_run_trains_on_the_edited_examples_and_tests_on_every_log_with_its_own_label(folder, recipe, data):
    def last_step(row):
        return {"labels": [0] * (len(row["labels"]) - 1) + [1]}

    edit(folder / "steps", lambda rows: rows.filter(lambda row: row["id"].endswith("-0")).map(last_step))
    settings = ("training.num_train_epochs=0", "protocol.strategies=all_at_once")
    whowhen("run", recipe, "--data", folder, "--out", folder.parent / "run", *settings).ok()
    metrics = json.loads((folder.parent / "run" / "metrics.json").read_text())
    assert [fold["training_logs"] for fold in metrics["folds"]] == [8, 8, 8]
    (scored,) = whowhen("score", folder.parent / "run", "--data", data, "--json").rows()
    assert scored["n"] == 24 and scored["step_accuracy"] < 0.5


def test_an_edit_makes_it_another_job(folder, recipe):
    train(recipe, folder, "training.num_train_epochs=0").ok()
    edit(folder / "steps", lambda rows: rows.map(lambda row: {"task": "Task: other"}))
    asked = train(recipe, folder, "training.num_train_epochs=0")
    assert asked.code == 2 and "key examples" in asked.err


def test_a_log_that_is_removed_or_relabelled_takes_its_examples_with_it(folder, recipe):
    logs = read_rows(folder / "logs.jsonl")[:6]
    for log in logs:
        log["label"] = {"agent": log["steps"][1]["agent"], "step": 1}
    write_rows(folder / "logs.jsonl", logs)
    train(recipe, folder, "training.num_train_epochs=0").ok()
    assert manifest(folder.parent / "model")["step_counts"] == {"": {"1": 6}}


def test_other_settings_make_the_examples_anew_unless_that_would_lose_edits(folder, recipe):
    other = ("input.step_tokens=12", "--dry-run")
    assert "input.step_tokens, so the examples are made anew" in train(recipe, folder, *other).ok().err
    edit(folder / "steps", lambda rows: rows.select(range(10)))
    train(recipe, folder, *other).refused("was edited", "input.step_tokens")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows.map(lambda row: {"labels": row["labels"][1:]}), "one for each step"),
        (lambda rows: rows.map(lambda row: {"labels": [0.0] * len(row["labels"])}), "one above 0"),
        (lambda rows: rows.map(lambda row: {"id": row["id"] + "x"}), "no log has the id"),
        (lambda rows: rows.select([0, 0, 1, 2, 3]), "several rows"),
        (lambda rows: rows.remove_columns("labels"), "Keep the columns"),
    ],
)
def test_examples_that_cannot_be_trained_on_are_named(folder, recipe, change, message):
    edit(folder / "steps", change)
    train(recipe, folder).refused(folder / "steps", message)


def test_several_sets_are_prepared_with_their_weights_and_keep_their_edits_in_a_mix(tmp_path, recipe):
    rows = marked_records(9)
    north, south, west = (
        write_rows(tmp_path / f"{name}.jsonl", rows[at : at + 6])
        for name, at in (("n", 0), ("s", 6), ("w", 12))
    )
    out = tmp_path / "both"
    whowhen("prepare", north, f"{south}:0.5", "protocol.folds=2", "--recipe", recipe, "--out", out).ok()
    assert {(log.subset, log.weight) for log in read_logs(out)} == {("n", 1), ("s", 0.5)}
    assert set(load_from_disk(out / "steps")["fold"]) == {0, 1}
    edit(out / "steps", lambda rows: rows.select(range(8)))
    assert "logs: 14\n" in train(recipe, out, "--data", west, "--dry-run").ok().out


def test_run_keeps_to_the_stored_folds(tmp_path, recipe):
    prepare(tmp_path, recipe, marked_records(6)).ok()
    path = tmp_path / "out" / "prepared.json"
    folds = {f"job-{task}": task // 2 for task in range(6)}
    assert json.loads(path.read_text())["folds"]["0"] != folds
    path.write_text(json.dumps(json.loads(path.read_text()) | {"folds": {"0": folds}}))
    quick = ("training.num_train_epochs=0", "protocol.strategies=all_at_once", "head.questions=which_step")
    whowhen("run", recipe, "--data", tmp_path / "out", "--out", tmp_path / "run", *quick).ok()
    rows = read_rows(tmp_path / "run" / "predictions.jsonl")
    assert {row["id"][:-2]: row["fold"] for row in rows} == folds


def test_nothing_is_overwritten(prepared, recipe):
    before = snapshot(prepared)
    whowhen("prepare", "sample", "--recipe", recipe, "--out", prepared).refused(prepared, "already exists")
    assert snapshot(prepared) == before


def test_a_folder_in_format_1_opens(tmp_path):
    (tmp_path / "prepared.json").write_text('{"format_version": 1, "folds": {"0": {"t": 3}}}')
    (tmp_path / "logs.jsonl").write_text(
        '{"id": "s/a", "task_id": "t", "task": "Add.", "steps": [{"agent": "A", "content": "5", '
        '"note": "n"}], '
        '"label": {"agent": "A", "step": 0, "reason": "r"}, "subset": "s", "correct_answer": "4", '
        '"synthetic": true}\n'
    )
    corpus = read_corpus(tmp_path)
    assert [source.stored_folds for source in corpus.sources] == [{0: {"t": 3}}]
    (log,) = corpus.logs
    assert (log.id, log.task_id, log.task, log.subset) == ("s/a", "t", "Add.", "s")
    assert (log.steps, log.label) == ((Step("A", "5", "n", "0"),), Label("A", 0, "r"))
    assert (log.correct_answer, log.synthetic, log.succeeded, log.injection) == ("4", True, False, None)


def test_a_later_format_is_refused(tmp_path):
    (tmp_path / "prepared.json").write_text('{"format_version": 99}')
    whowhen("show", tmp_path).refused("prepared.json", "Upgrade whowhen")
