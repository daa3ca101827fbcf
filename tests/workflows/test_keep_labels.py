"""`label --keep-labels`, against a teacher that always finds the marked step."""

import json
import random
import re
import runpy
from dataclasses import replace

import pytest
from fake_server import completion, prompt_of
from support import FAULT, ROOT, WORDS, marked_records, plain_log, read_rows, whowhen, write_rows

import whowhen as api
from whowhen.models import chat_models
from whowhen.recipe.yaml_files import load_recipe
from whowhen.training.chat_rows import analysis_of
from whowhen.training.record import manifest_for

KEEP = ("--teacher", "openai:big", "--keep-labels")
SAID = {"analysis": "It never looked.", "fault": "wrong_fact", "fix": "Make it look."}


def diagnosis(prompt):
    step = int(re.search(rf"^\[Step (\d+)\] \w+: {FAULT}", prompt, re.MULTILINE)[1])
    return SAID | {"candidates": [{"step": step, "probability": 0.8}], "reason": "It guessed."}


@pytest.fixture
def teacher(server):
    server.reply = lambda request: completion(json.dumps(diagnosis(prompt_of(request))))
    return server


def runs(folder, tasks=2):
    """People's labels, of which the first is not on the marked step."""
    rows = marked_records(tasks)
    rows[0] |= {"mistake_step": 0 if rows[0]["mistake_step"] else 1, "mistake_agent": None}
    folder.mkdir()
    write_rows(folder / "runs.jsonl", rows)
    return folder


def labels(*arguments):
    return [row["label"] for row in whowhen("show", *arguments, "--json").ok().rows()]


def test_a_label_gains_the_diagnosis_that_finds_its_step_and_nothing_is_asked_twice(teacher, tmp_path):
    logs, out = runs(tmp_path / "logs"), tmp_path / "diagnoses.jsonl"
    before = labels(logs)
    assert "3 of 4 diagnoses survive" in whowhen("label", logs, *KEEP, "--out", out).ok().out
    gained = [label | SAID | {"diagnosed_by": "model:big"} for label in before[1:]]
    assert labels(logs, "--labels", out) == [before[0], *gained]
    assert read_rows(out)[0]["diagnosis"] == {"step": marked_records(1)[0]["mistake_step"]}
    assert "(written by a model, big): It never looked." in whowhen("show", logs, "--labels", out).out
    written = out.read_bytes()
    again = api.label(logs, "openai:big", out=out, keep_labels=True, cache=tmp_path / "empty")
    assert (again.labels, again.dropped, again.missing, again.review) == (3, ("job-0-0",), (), ())
    assert len(teacher.requests) == 4 and out.read_bytes() == written
    api.write_logs(api.read_logs(logs, labels=out), tmp_path / "copy.jsonl")
    assert labels(tmp_path / "copy.jsonl") == [before[0], *gained]


def test_the_prompts_do_not_depend_on_the_labels_or_on_evidence(server, tmp_path, monkeypatch):
    monkeypatch.setattr(chat_models, "evidence_scores", lambda _: pytest.fail("It learnt from labels."))
    rng, rows = random.Random(0), marked_records(2)
    for row in rows:
        row["history"] = [own | {"content": " ".join(rng.choices(WORDS, k=400))} for own in row["history"]]

    def prompts(seed):
        rng = random.Random(seed)
        own = [
            row | {"mistake_step": rng.randrange(4), "mistake_agent": None, "mistake_reason": f"SECRET{seed}"}
            for row in rows
        ]
        flags = ("--out", tmp_path / "out.jsonl", "--prompt-tokens", 2500, "--budget", 3, "--print-prompts")
        return whowhen("label", write_rows(tmp_path / f"{seed}.jsonl", own), *KEEP, *flags).ok().out

    first = prompts(1)
    assert first == prompts(2) == prompts(3) and "SECRET" not in first
    assert first.count("=== To big") == first.count("Rest it on the log alone") == 3
    assert first.count(" ... ") > 6  # each prompt's brief has one


def test_a_diagnosis_follows_the_label_that_a_run_has_now(teacher, tmp_path):
    logs, truth = runs(tmp_path / "logs", 1), [row["mistake_step"] for row in marked_records(1)]
    command = ("label", logs, *KEEP, "--out", logs / "diagnoses.labels.jsonl")
    for _ in range(2):
        assert "1 of 2 diagnoses survive" in whowhen(*command).ok().out
    moved = [{"id": "job-0-0", "step": truth[0]}, {"id": "job-0-1", "step": 0 if truth[1] else 1}]
    write_rows(logs / "labels.jsonl", moved)
    assert [label["analysis"] for label in labels(logs)] == [None, None]
    assert "this diagnosis was not used" in whowhen("show", logs).err
    for _ in range(2):
        assert "1 of 2 diagnoses survive" in whowhen(*command).ok().out
    assert [label["analysis"] for label in labels(logs)] == [SAID["analysis"], None]
    assert len(read_rows(command[-1])) == 3 and len(teacher.requests) == 2


@pytest.mark.parametrize("name", ["diagnoses.jsonl", "logs/labels.jsonl"])
def test_labels_beside_the_logs_keep_their_maker_ranking_and_a_persons_words(teacher, tmp_path, name):
    (logs := tmp_path / "logs").mkdir()
    rows = marked_records(3)
    write_rows(logs / "runs.jsonl", [{k: v for k, v in row.items() if "mistake" not in k} for row in rows])
    ranked = [{"step": rows[0]["mistake_step"], "probability": 0.6}]
    hidden = {"reason": "The reference says so.", "visible": False, "fault": "other"}
    own = [
        hidden | {"by": "model:big", "candidates": ranked},
        {"fault": "bad_code", "fix": "Mine."},
        {"analysis": "My own."},
    ]
    given = [
        {"id": row["id"], "step": row["mistake_step"]} | said for row, said in zip(rows, own, strict=False)
    ]
    write_rows(logs / "labels.jsonl", [*given, {"id": rows[3]["id"], "blamed": rows[3]["mistake_agent"]}])
    before, out = labels(logs), tmp_path / name
    done = whowhen("label", logs, *KEEP, "--out", out).ok()
    assert "2 of 2 diagnoses survive" in done.out and len(teacher.requests) == 2
    assert "Skipped 4 of 6 runs: 2 have no label; 1 name only an agent" in done.err
    mark = {"analysis": SAID["analysis"], "diagnosed_by": "model:big"}
    assert labels(logs, "--labels", out) == [before[0] | SAID | mark, before[1] | mark, *before[2:]]
    assert analysis_of(api.read_logs(logs, labels=out)[0]) == SAID["analysis"]


def test_a_budget_and_a_dry_run_go_with_batches_that_are_answered_as_text(tmp_path):
    script = runpy.run_path(str(ROOT / "scripts" / "batch_as_text.py"))
    logs, out, requests = runs(tmp_path / "logs", 3), tmp_path / "out.jsonl", tmp_path / "requests.jsonl"
    command = ("label", logs, *KEEP, "--out", out, "--cache", tmp_path / "cache", "--budget")
    assert re.search(r"ranked +\| +4 \|", whowhen(*command, 4, "--dry-run").ok().out)
    whowhen(*command, 6, "--batch", requests).ok()
    script["split"](requests, tmp_path / "texts")
    prompts = re.split(r"===== REQUEST \d =====", (tmp_path / "texts" / "01.txt").read_text())[1:]
    answers = [diagnosis(prompt) | {"request": number} for number, prompt in enumerate(prompts, 1)]
    write_rows(tmp_path / "texts" / "01.answers.jsonl", answers[:-1])
    script["join"](requests, tmp_path / "texts", tmp_path / "replies.jsonl")
    printed = whowhen(*command, 6, "--replies", tmp_path / "replies.jsonl").ok().out
    assert "4 of 5 diagnoses survive" in printed and "1 have no answer yet" in printed
    assert re.search(r"ranked +\| +0 \|", whowhen(*command, 5, "--dry-run").ok().out)
    assert re.search(r"ranked +\| +1 \|", whowhen(*command, 6, "--dry-run").ok().out)


def test_a_reply_without_reasoning_or_without_a_step_does_not_survive(server, tmp_path):
    logs = [plain_log(length, id=str(length)) for length in (2, 3)]
    bare, sound = {"candidates": [0]}, {"candidates": [], "analysis": "All is well."}
    server.reply = lambda asked: completion(json.dumps(sound if "[Step 2]" in prompt_of(asked) else bare))
    for cache in "ab":
        done = api.label(
            logs, "openai:big", out=tmp_path / "o.jsonl", keep_labels=True, cache=tmp_path / cache
        )
        assert (done.labels, done.dropped, len(server.requests)) == (0, ("2", "3"), 2)


def test_what_could_give_no_unaided_diagnosis_is_refused_before_any_request(server, tmp_path):
    logs, out = runs(tmp_path / "logs", 1), tmp_path / "out.jsonl"
    whowhen("label", logs, *KEEP, "--out", out, "--show-answer").refused("Leave out --show-answer")
    whowhen("label", logs, *KEEP, "--out", out, "--no-reasons").refused("Leave out --no-reasons")
    whowhen("label", logs, "--teacher", "evidence", "--keep-labels", "--out", out).refused("writes no text")
    with pytest.raises(api.InputError, match="1 have no label"):
        api.label([plain_log(2, label=None)], "openai:big", out=out, keep_labels=True)
    assert not server.requests and not out.exists()


def test_a_generator_that_learnt_the_labels_is_no_teacher_for_them(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT / "tests" / "stored" / "v1")
    flags = ("--teacher", "generator", "--keep-labels", "--out", tmp_path / "out.jsonl")
    whowhen("label", "logs", *flags).refused("was trained on the tasks")


def test_a_generators_manifest_counts_the_diagnoses_that_a_model_wrote(monkeypatch):
    monkeypatch.setattr("whowhen.training.record._base_revision", lambda _: None)
    log = plain_log(2)
    logs = [log, replace(log, id="b", label=replace(log.label, analysis="So.", diagnosed_by="model:big"))]
    manifest = manifest_for(load_recipe("generator-cpu"), logs, 0, "", {}, {})
    assert (manifest.model_diagnosed_logs, manifest.model_labelled_logs) == (1, 0)
