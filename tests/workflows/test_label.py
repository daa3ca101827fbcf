import json
import re
import threading

import pytest
import yaml
from fake_server import completion, failure, perfect, prompt_of, ranking
from support import ROOT, manifest, marked_records, plain_log, read_rows, whowhen, write_rows

import whowhen as api
from whowhen.training.targets import expert_counts

TEACHER = ("--teacher", "openai:big")


def raw(folder, tasks):
    """A folder of unlabelled runs, one of which succeeded."""
    rows = [{k: v for k, v in row.items() if "mistake" not in k} for row in marked_records(tasks)]
    folder.mkdir()
    write_rows(folder / "runs.jsonl", [*rows, rows[0] | {"id": "good", "success": True}])
    return folder


def truth(tasks):
    return [row["mistake_step"] for row in marked_records(tasks)]


@pytest.fixture(scope="module")
def specialist(recipe, tmp_path_factory):
    tiny = {k: v for k, v in yaml.safe_load(recipe.read_text()).items() if k not in ("protocol", "training")}
    tiny |= {"extends": "specialist", "start": None, "protocol": {"folds": 3}}
    tiny["head"]["signal_penalties"] = [100]
    path = tmp_path_factory.mktemp("recipe") / "specialist.yaml"
    path.write_text(yaml.safe_dump(tiny))
    return path


@pytest.fixture(scope="module")
def general(specialist, tmp_path_factory):
    """Of another system, and it has learnt nothing from the text."""
    folder = tmp_path_factory.mktemp("general")
    rows = [
        row
        | {"question": f"Other {n}", "question_ID": f"other-{n}", "mistake_step": 0, "mistake_agent": None}
        | {"history": [{"name": "Other", "content": f"Step {number}"} for number in range(3)]}
        for n, row in enumerate(marked_records(2))
    ]
    logs = write_rows(folder / "logs.jsonl", rows)
    return api.train(specialist, logs, out=folder / "model", settings={"protocol.estimate": False}).folder


def test_three_commands_take_raw_runs_to_a_specialist_that_says_who_taught_it(
    server, specialist, general, tmp_path
):
    logs, model = raw(tmp_path / "logs", 8), tmp_path / "model"
    labelled = whowhen("label", logs, *TEACHER, "--out", logs / "teacher.labels.jsonl").ok()
    assert "16 runs are model-labelled" in labelled.out and len(server.requests) == 16
    estimate = whowhen("train", specialist, "--from", general, "--data", logs, "--out", model).ok().out
    assert "Step agreement" in estimate and "in agreement with a model's labels" in estimate
    assert "16 of the logs that it trained on are model-labelled" in estimate
    before, after = (manifest(folder)["heads"]["model"]["terms"] for folder in (general, model))
    assert [term["system"] for term in after] == [*(term["system"] for term in before), 1]
    new = write_rows(tmp_path / "new.jsonl", marked_records(12)[16:])
    rows = whowhen("attribute", new, "--model", model, "--json").rows()
    assert sum(row["step"] == step for row, step in zip(rows, truth(12)[16:], strict=True)) >= 6
    for command in (("show", logs), ("attribute", logs, "--model", "evidence")):
        assert "Label (model-labelled, by big): step" in whowhen(*command).ok().out
    predictions = model / "estimate" / "predictions.jsonl"
    assert "agreement with a model, not accuracy" in whowhen("score", predictions, "--data", logs).ok().out
    assert api.score(predictions, logs).model_labelled == 16
    page = whowhen("report", predictions, "--data", logs, "--out", tmp_path / "report").ok().out
    assert "Step agreement within" in page and "Step accuracy" not in page
    assert "step_agreement" in (tmp_path / "report" / "report.csv").read_text()
    publish = ("--repo", "a/b", "--base-model", "a/base", "--dry-run", "--out", tmp_path / "staged")
    whowhen("publish", model, *publish).ok()
    card = (tmp_path / "staged" / "README.md").read_text()
    assert (
        "16 of the logs are model-labelled" in card
        and "type: agreement" in card
        and "type: accuracy" not in card
    )


def test_batch_files_give_the_labels_that_a_server_does(server, tmp_path):
    logs, out = raw(tmp_path / "logs", 3), tmp_path / "batch.labels.jsonl"
    command = ("label", logs, *TEACHER, "--out", out, "--cache", tmp_path / "own-cache")

    def replies(name):
        whowhen(*command, "--batch", tmp_path / name).ok()
        return [
            {"custom_id": row["custom_id"], "response": {"status_code": 200, "body": perfect(row["body"])[1]}}
            for row in read_rows(tmp_path / name)
        ]

    first = replies("1")
    assert len(first) == 6 and not out.exists()
    assert (
        "2 have no answer" in whowhen(*command, "--replies", write_rows(tmp_path / "a", first[:4])).ok().out
    )
    second = replies("2")
    assert len(second) == 2
    kept = whowhen(*command, "--replies", tmp_path / "a", "--batch", tmp_path / "3").ok()
    assert "Passed over 4 of the 4 replies" in kept.err and len(read_rows(tmp_path / "3")) == 2
    strangers = write_rows(tmp_path / "c", [first[0] | {"custom_id": f"other{n}-0"} for n in range(5)])
    assert "to no request" in whowhen(*command, "--replies", strangers, "--batch", tmp_path / "4").err
    both = ("--replies", tmp_path / "a", "--replies", write_rows(tmp_path / "b", second))
    assert "to no request" not in whowhen(*command, *both).ok().err
    assert not server.requests
    served = api.label(logs, "openai:big", out=tmp_path / "served.labels.jsonl")
    assert served.labels == 6 and read_rows(served.path) == read_rows(out)
    label = api.read_logs(logs, labels=served)[0].label
    assert (label.step, label.by, label.fault, label.reason) == (
        truth(1)[0],
        "model:big",
        "wrong_fact",
        "It guessed.",
    )
    assert [share for _, share in label.candidates] == [0.7, 0.2]


def test_a_rerun_asks_only_for_what_is_missing_and_keeps_a_persons_rows(server, tmp_path):
    logs = raw(tmp_path / "logs", 3)
    other = (truth(3)[2] + 1) % 4
    (out := logs / "labels.jsonl").write_bytes(mine := json.dumps({"id": "job-1-0", "step": other}).encode())
    replies = {"Job 0": failure(503), "Job 2": ranking(reason="All is well.")}
    server.reply = lambda asked: next(
        (r for k, r in replies.items() if k in prompt_of(asked)), perfect(asked)
    )
    assert api.label(logs, "openai:big", out=out, cache=tmp_path / "1").missing == ("job-0-0", "job-0-1")
    before, server.reply, server.requests = out.read_bytes(), perfect, []
    done = api.label(logs, "openai:big", out=out, cache=tmp_path / "2")
    assert (done.labels, done.missing, len(server.requests)) == (4, (), 2)
    assert before.startswith(mine) and out.read_bytes().startswith(before)
    assert [own.id for own in done.review[-2:]] == list(done.sound) == ["job-2-0", "job-2-1"]
    assert "job-1-0" not in [own.id for own in done.review]
    label = api.read_logs(logs)[2].label
    assert (label.step, label.by) == (other, None)
    rows = read_rows(logs / "runs.jsonl")
    rows[1]["history"].append({"name": "Coder", "content": "One more step."})
    write_rows(logs / "runs.jsonl", rows)
    api.label(logs, "openai:big", out=out, cache=tmp_path / "3")
    assert len(server.requests) == 3 and api.read_logs(logs)[1].label.by


def ids_in(path):
    return {row["id"] for row in read_rows(path)}


def test_a_budget_is_spread_over_the_tasks_and_counts_what_the_file_holds(server, tmp_path):
    logs, out = raw(tmp_path / "logs", 4), tmp_path / "teacher.labels.jsonl"
    command = ("label", logs, *TEACHER, "--out", out, "--budget")
    first = whowhen(*command, 3).ok()
    assert "3 runs are model-labelled" in first.out and "no answer" not in first.out
    assert "leaves out 5 of 8" in first.err
    before = out.read_bytes()
    for budget in (3, 2):
        whowhen(*command, budget).ok()
    assert len(server.requests) == 3 and out.read_bytes() == before
    assert re.search(r"ranked +\| +2 \|", whowhen(*command, 5, "--dry-run").ok().out)
    assert re.search(r"ranked +\| +0 \|", whowhen(*command, 3, "--dry-run").ok().out)
    whowhen(*command, 4).ok()
    assert {name[:5] for name in ids_in(out)} == {f"job-{task}" for task in range(4)}
    assert out.read_bytes().startswith(before) and len(server.requests) == 4
    assert api.label(logs, "openai:big", out=out, budget=100).labels == len(server.requests) == 8


def test_a_budget_chooses_the_same_runs_whatever_their_order_names_and_labels(server, tmp_path):
    plain = api.label(raw(tmp_path / "logs", 6), "openai:big", out=tmp_path / "a.jsonl", budget=4)
    rows = [row | {"id": f"{n}/{row['id']}"} for n, row in enumerate(reversed(marked_records(6)))]
    other = api.label(
        write_rows(tmp_path / "runs.jsonl", rows), "openai:big", out=tmp_path / "b.jsonl", budget=4
    )
    assert {name.split("/")[1] for name in ids_in(other.path)} == ids_in(plain.path)


def test_a_budget_holds_over_several_batches(tmp_path):
    logs, out = raw(tmp_path / "logs", 4), tmp_path / "teacher.labels.jsonl"
    command = ("label", logs, *TEACHER, "--out", out, "--budget", 5)
    whowhen(*command, "--batch", tmp_path / "1").ok()
    requests = read_rows(tmp_path / "1")
    replies = [
        {"custom_id": row["custom_id"], "response": {"status_code": 200, "body": perfect(row["body"])[1]}}
        for row in requests
    ]
    some = whowhen(*command, "--replies", write_rows(tmp_path / "a", replies[2:])).ok()
    assert "3 runs are model-labelled" in some.out and "2 have no answer" in some.out
    whowhen(*command, "--batch", tmp_path / "2").ok()
    assert read_rows(tmp_path / "2") == requests[:2]
    whowhen(*command, "--replies", write_rows(tmp_path / "b", replies[:2])).ok()
    assert len(read_rows(out)) == 5


def test_a_run_with_nothing_wrong_uses_up_the_budget_too(server, tmp_path):
    logs, out = raw(tmp_path / "logs", 2), tmp_path / "teacher.labels.jsonl"
    server.reply = lambda _: ranking(reason="All is well.")
    for _ in range(2):
        whowhen("label", logs, *TEACHER, "--out", out, "--budget", 2).ok()
    assert len(server.requests) == len(read_rows(out)) == 2


def test_a_budget_of_nothing_is_refused(tmp_path):
    logs, out = raw(tmp_path / "logs", 1), tmp_path / "teacher.labels.jsonl"
    assert whowhen("label", logs, *TEACHER, "--out", out, "--budget", 0).code == 2
    with pytest.raises(api.InputError, match="1 or more"):
        api.label(logs, "openai:big", out=out, budget=0)


def test_the_review_starts_where_the_teacher_is_unsure_or_at_odds_with_our_model(tmp_path):
    logs = [plain_log(4 + n, id=name, label=None) for n, name in enumerate(("sure", "unsure", "odds"))]

    def teacher(excerpt):
        return {4: [0.9, 0.1, 0, 0], 5: [0.4, 0.3, 0.3, 0, 0], 6: [0, 0, 0, 0.6, 0.4, 0]}[len(excerpt.steps)]

    def ours(excerpt):
        return [0.9] + [0.02] * (len(excerpt.steps) - 1)

    review = api.label(logs, teacher, out=tmp_path / "labels.jsonl", model=ours).review
    assert [(own.id, own.why) for own in review] == [
        ("odds", "our model disagrees"),
        ("unsure", "the teacher is unsure"),
    ]


def test_nothing_is_overwritten_and_no_label_is_an_error(server, tmp_path):
    logs = raw(tmp_path / "logs", 1)
    before = (logs / "runs.jsonl").read_bytes()
    whowhen("label", logs / "runs.jsonl", *TEACHER, "--out", logs / "runs.jsonl").refused("not a label")
    theirs = write_rows(tmp_path / "theirs.jsonl", [{"id": "job-0-0", "step": 1, "by": "model:other"}])
    whowhen("label", logs, *TEACHER, "--out", theirs).refused("one teacher")
    assert (logs / "runs.jsonl").read_bytes() == before and not server.requests
    server.reply = lambda _: completion("Hmm.")
    result = whowhen("label", logs, *TEACHER, "--out", tmp_path / "new.jsonl")
    assert result.code == 2 and "unclear reply" in result.err and not (tmp_path / "new.jsonl").exists()


@pytest.mark.parametrize(
    "rows",
    [
        read_rows(ROOT / "tests/logs/inputs/labels/msgs.jsonl"),
        [{"id": "m0", "step": 0, "agent": "Coder", "output": "8"}],
        [{"id": "q0", "question": "What is 24 / 2?", "answer": "12"}],
    ],
    ids=["messages", "steps", "questions"],
)
def test_no_label_is_added_to_a_file_of_other_rows(server, tmp_path, rows):
    out = write_rows(tmp_path / "other.jsonl", rows)
    command = ("label", raw(tmp_path / "logs", 1), *TEACHER, "--out", out)
    whowhen(*command).refused("not a label, and nothing is overwritten")
    assert read_rows(out) == rows and not server.requests


def test_a_second_command_on_the_same_file_is_refused(server, tmp_path):
    logs, out = raw(tmp_path / "logs", 2), tmp_path / "out" / "t.jsonl"
    asked, go_on = threading.Event(), threading.Event()

    def held(request):
        asked.set()
        go_on.wait(60)
        return perfect(request)

    server.reply = held
    first = threading.Thread(target=lambda: api.label(logs, "openai:big", out=out))
    first.start()
    asked.wait(60)
    second = whowhen("label", logs, *TEACHER, "--out", out)
    go_on.set()
    first.join()
    assert second.code == 2 and "another process is working here" in second.err
    whowhen("label", logs, *TEACHER, "--out", out).ok()
    assert (len(read_rows(out)), len(server.requests), list(out.parent.iterdir())) == (4, 4, [out])


def test_batch_files_beside_the_logs_are_no_runs(server, tmp_path):
    logs = raw(tmp_path / "logs", 1)
    out, requests = logs / "teacher.labels.jsonl", logs / "requests.jsonl"
    whowhen("label", logs, *TEACHER, "--out", out, "--batch", requests).ok()
    asked = read_rows(requests)
    replies = [
        {"custom_id": row["custom_id"], "response": {"body": perfect(row["body"])[1]}} for row in asked
    ]
    write_rows(logs / "errors.jsonl", [{"custom_id": asked[0]["custom_id"], "error": {"code": "expired"}}])
    whowhen("label", logs, *TEACHER, "--out", out, "--replies", write_rows(logs / "out.jsonl", replies)).ok()
    result = whowhen("show", logs, "--json")
    assert [row["id"] for row in result.rows()] == ["job-0-0", "job-0-1", "good"]
    assert len(read_rows(out)) == 2 and result.err.count("so it was passed over") == 3
    whowhen("show", requests).refused("batch")


def test_a_reply_in_prose_is_not_stored_as_certain(server, tmp_path):
    server.reply = lambda _: completion("I cannot tell.\nStep: 0\nBut nothing supports it.")
    done = api.label(raw(tmp_path / "logs", 1), "openai:big", out=tmp_path / "p.jsonl")
    assert [row["candidates"] for row in read_rows(done.path)] == [[{"step": 0, "probability": 0.5}]] * 2
    assert ["the teacher is unsure" in own.why for own in done.review] == [True, True]


@pytest.mark.parametrize("order", [1, -1])
def test_a_person_outranks_a_model_in_either_order(tmp_path, order):
    logs = raw(tmp_path / "logs", 1)
    person = write_rows(
        tmp_path / "p.jsonl", [{"id": "job-0-0", "step": 1}, {"id": "job-0-1", "success": True}]
    )
    model = write_rows(
        tmp_path / "m.jsonl", [{"id": f"job-0-{n}", "step": 2, "by": "model:m"} for n in (0, 1)]
    )
    options = [word for path in [person, model][::order] for word in ("--labels", path)]
    first, second, _ = whowhen("show", logs, "--json", *options).rows()
    assert (first["label"]["step"], first["label"]["by"]) == (1, None)
    assert (second["label"], second["succeeded"]) == (None, True)


def test_a_persons_first_labels_do_not_silence_the_teachers():
    logs = [
        plain_log(
            3,
            id=str(n),
            task_id=str(n),
            task=str(n),
            label=api.Label("a", 0, by="model:m" if n > 1 else None),
        )
        for n in range(50)
    ]
    assert expert_counts(logs).tolist() == [1, 1] + [0.5] * 48


def test_run_trains_on_a_teachers_labels_and_tests_on_peoples(specialist, general, tmp_path):
    rows = marked_records(8)
    taught = [{"id": row["id"], "step": 0, "by": "model:m"} for row in rows]
    rows[12:] = [{k: v for k, v in row.items() if "mistake" not in k} for row in rows[12:]]
    data, key = (
        write_rows(tmp_path / "logs.jsonl", rows),
        f"training_labels={write_rows(tmp_path / 't', taught)}",
    )
    command = (specialist, "--from", general, "--data", data, "--out", tmp_path / "run")
    table = whowhen("run", *command, key).ok().out
    assert "16 of the logs that it trained on are model-labelled" in table and "(12 logs)" in table
    assert "agreement" not in table and str(tmp_path) not in (tmp_path / "run" / "metrics.json").read_text()
    for folder in (tmp_path / "run" / "folds").iterdir():
        assert list(manifest(folder / "adapter")["step_counts"].values()) == [{"0": 12}]
    whowhen("run", *command).refused("nothing is overwritten")
    whowhen("train", *command, key).refused("for `run` only")


def test_the_teachers_analysis_and_fix_are_asked_for_masked_and_stored(tmp_path):
    key = "sk-" + "a1B2c3D4" * 6
    steps = [{"name": "Coder", "content": f"Using {key}."}, {"name": "Coder", "content": "Done."}]
    logs = write_rows(tmp_path / "runs.jsonl", [{"id": "a", "question": "Log in.", "history": steps}])
    out, requests = tmp_path / "labels.jsonl", tmp_path / "requests.json"
    whowhen("label", logs, *TEACHER, "--out", out, "--batch", requests).ok()
    (request,) = read_rows(requests)
    schema = request["body"]["response_format"]["json_schema"]["schema"]
    assert schema["required"] == ["analysis", "failed", "candidates", "fault", "reason", "fix"]
    assert "Rest it on the log alone" in prompt_of(request["body"])
    said = {"analysis": f"It used {key}.", "candidates": [0], "fault": "other", "fix": f"Hide {key}."}
    body = {"choices": [{"message": {"content": json.dumps(said)}}]}
    replies = write_rows(requests, [{"custom_id": request["custom_id"], "response": {"body": body}}])
    whowhen("label", logs, *TEACHER, "--out", out, "--replies", replies).ok()
    (log,) = api.read_logs(logs)
    assert (log.label.analysis, log.label.fix) == ("It used [SECRET_1].", "Hide [SECRET_1].")
    out.unlink()  # a label marks its run as failed, which changes the prompt
    flags = ("--judge", "openai:big", "--model", "evidence", "--replies", replies, "--json")
    assert whowhen("attribute", logs, *flags).rows()[0]["fix"] == "Hide [SECRET_1]."
