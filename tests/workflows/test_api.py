"""The workflows from Python, and the programs that show how to use them."""

import json
import runpy
import sys
from dataclasses import replace

import pytest
from fake_server import completion
from support import ROOT, manifest, read_rows, whowhen, write_rows

import whowhen as package

QUICK = {
    "training.num_train_epochs": 0,
    "protocol.strategies": ("binary_search", "all_at_once"),
}


def test_training_on_logs_in_memory_gives_the_commands_adapter(recipe, data, adapter, tmp_path, capsys):
    trained = package.train(recipe, data=package.read_logs(data), out=tmp_path / "out")
    assert (trained.folder, trained.logs, trained.estimate) == (tmp_path / "out", 24, None)
    assert manifest(trained.folder) == manifest(adapter) and capsys.readouterr().out == ""
    assert package.evaluate(trained, data, limit=2, strategies="hybrid").strategy == "hybrid"


def test_run_and_score_return_the_figures_that_were_stored(recipe, data, tmp_path):
    result = package.run(recipe, data=data, out=tmp_path / "out", settings=QUICK)
    stored = json.loads((result.folder / "metrics.json").read_text())["rows"]
    assert [row.record() for row in result.rows] == stored and str(result) == (
        result.folder / "table.md"
    ).read_text()
    assert (result.n, result.strategy, result.step_accuracy) == (
        24,
        "all_at_once",
        stored[-1]["step_accuracy"],
    )
    assert result.rows[-1].step_gain_over["commonest_step"].p < 0.05
    assert (
        package.score(result.folder, data)
        == package.score(result, data)
        == result
        == package.run(recipe, data, out=result.folder, settings=QUICK)
    )
    listed = package.score(result.predictions, package.read_logs(data))
    assert (listed.agent_accuracy, listed.step_interval) == (result.agent_accuracy, result.step_interval)
    assert package.score(listed, data) == listed


def test_bad_arguments_name_their_cause(recipe, data, tmp_path):
    log = package.read_logs(data)[0]
    for logs, cause in (
        ([], "empty"),
        ([log, log], "2 logs have the id"),
        ([replace(log, steps=())], "no steps"),
    ):
        with pytest.raises(package.InputError, match=cause):
            package.score([{"id": log.id, "step": 0}], logs)
    with pytest.raises(package.InputError, match="Did you mean 'folds'"):
        package.run(recipe, data, out=tmp_path, settings={"protocol.fold": 2})
    with pytest.raises(TypeError, match="list of Trajectory"):
        package.score([], [log, data])


def test_a_limit_takes_the_same_logs_each_time_and_the_table_says_so(server, data, tmp_path):
    def ids(limit):
        options = ("--strategy", "all_at_once", "--limit", limit, "--out", tmp_path / str(limit))
        table = whowhen("eval", "--model", "openai:judge", "--data", data, *options).ok().out
        assert f"Only {limit} of 24 logs" in table
        return {row["id"] for row in read_rows(tmp_path / str(limit) / "predictions.jsonl")}

    assert ids(2) < ids(5) and len(server.requests) == 5
    command = ("eval", "--model", "openai:judge", "--data", data, "--strategy", "all_at_once")
    whowhen(*command, "--limit", 3, "--out", tmp_path / "2").refused("key limit")


def test_prompt_and_reply_tokens_are_counted_apart(server, generator, data):
    log = package.read_logs(data)[0]
    status, body = completion("Answer: No")
    server.reply = lambda _: (status, body | {"usage": {"prompt_tokens": 70, "total_tokens": 73}})
    walked, steps = package.attribute(log, "openai:judge", "step_by_step"), len(log.steps)
    assert (walked.prompt_tokens, walked.reply_tokens, walked.tokens) == (70 * steps, 3 * steps, 73 * steps)
    server.reply = lambda _: (status, body | {"usage": {"total_tokens": 73}})
    unsplit = package.attribute(log, "openai:judge")
    assert (unsplit.prompt_tokens, unsplit.reply_tokens, unsplit.tokens) == (None, None, 73)

    from whowhen.models.chat.prompts import prompt_for
    from whowhen.models.chat.questions import Question

    model = package.load_model(generator)
    cutter = model.judge().cutter
    prompt = prompt_for(Question.of("which_step", package.Excerpt.of(log), cutter.settings), cutter)
    local = model.attribute(log)
    assert local.prompt_tokens == len(prompt.ids) and 0 < local.reply_tokens == local.tokens - len(prompt.ids)


def test_who_and_when_is_read_from_the_folder_that_the_environment_names(real_data, monkeypatch):
    monkeypatch.setenv("WHOWHEN_DATA", str(real_data))
    assert package.read_logs("who-and-when") == package.read_logs(real_data / "who_and_when")


def program(path, *arguments, monkeypatch):
    monkeypatch.setattr(sys, "argv", [path, *map(str, arguments)])
    runpy.run_path(str(ROOT / path), run_name="__main__")


def test_the_program_that_adds_a_data_source(tmp_path, monkeypatch):
    import sqlite3

    with sqlite3.connect(tmp_path / "runs.db") as database:
        database.executescript(
            """CREATE TABLE runs (id, task, decisive_turn); CREATE TABLE turns (run, number, agent, text);
            INSERT INTO runs VALUES ('a', 'Add 2 and 2.', 1), ('b', 'Add 1 and 2.', NULL);
            INSERT INTO turns VALUES ('a', 2, 'Checker', 'Yes.'), ('a', 1, 'Solver', '5'),
                ('b', 1, 'Solver', '3');"""
        )
    program("data_prep/own_source.py", tmp_path / "runs.db", tmp_path / "logs.jsonl", monkeypatch=monkeypatch)
    first, second = package.read_logs(tmp_path / "logs.jsonl")
    assert (first.label, second.label) == (package.Label("Solver", 0), None)
    assert [step.content for step in first.steps] == ["5", "Yes."]


def test_the_program_that_trains_with_its_own_reward(
    generator_recipe, generator, data, tmp_path, monkeypatch
):
    program(
        "train/own_reward.py", generator_recipe, generator, data, tmp_path / "out", 1, monkeypatch=monkeypatch
    )
    assert "py:__main__:not_too_late" in manifest(tmp_path / "out")["rewards"][0]
    reward = runpy.run_path(str(ROOT / "train" / "own_reward.py"))["not_too_late"]
    label = package.Label("A", 4)
    assert [reward(text, label, 8) for text in ("Step: 4", "Step: 2\nAgent: A", "Step: 5", "No")] == [
        1,
        0.75,
        0,
        0,
    ]


def test_the_program_that_evaluates_its_own_method(tmp_path, monkeypatch, capsys):
    def run(n):
        steps = [
            {"name": "A", "content": text} for text in ["Go."] * (n + 1) + ["Traceback: it broke", "Sorry."]
        ]
        return {"id": str(n), "question": f"Task {n}", "history": steps, "mistake_step": n}

    data = write_rows(tmp_path / "logs.jsonl", map(run, range(5)))
    program("eval/own_method.py", data, tmp_path / "out", monkeypatch=monkeypatch)
    assert "structure ranker" in capsys.readouterr().out
    assert package.score(tmp_path / "out", data).step_accuracy == 1
