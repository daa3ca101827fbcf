"""An answer depends only on the log, the model and the options, and on no step that its question hides."""

import io
import shutil
import sys
from dataclasses import replace
from unittest.mock import patch

import pytest
from safetensors.numpy import load_file, save_file
from support import STRATEGIES, read_rows, whowhen

import whowhen as api
from whowhen import Label, Step, Trajectory
from whowhen.evaluation.predictions import attribution_record
from whowhen.reports.patterns import group_failures


def run(number, tools, succeeded):
    steps = [Step("user", f"Please see to order {number}.")]
    for tool in tools:
        steps += [Step("Clerk", f"{tool}(order={number + 100})"), Step("Clerk", "done", f"tool {tool}")]
    steps.append(Step("Clerk", f"That makes {number * 7 + 20} in all."))
    return Trajectory(
        id=f"{'good' if succeeded else 'bad'}-{number}",
        task_id=f"order-{number}",
        task=f"Order {number}",
        steps=tuple(steps),
        succeeded=succeeded,
    )


GOOD = [run(number, ["find", "check", "price"], True) for number in range(12)]
BAD = [run(number, ["find", "price", "check", "sort"][: 2 + number % 3], False) for number in range(6)]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """The failures lie among enough successes of their tasks to tell how they differ."""
    folder = tmp_path_factory.mktemp("batch")
    api.write_logs([*GOOD, *BAD], folder / "runs.jsonl")
    api.write_logs([*GOOD, *(replace(log, label=Label("Clerk", 1)) for log in BAD)], folder / "marked.jsonl")
    return folder


@pytest.mark.parametrize("name", ["evidence", "adapter"])
def test_a_file_a_pipe_an_id_patterns_eval_and_the_api_agree(name, files, request, tmp_path):
    model = name if name == "evidence" else request.getfixturevalue(name)
    loaded, path = api.load_model(model), files / "runs.jsonl"
    whowhen("eval", "--model", model, "--data", files / "marked.jsonl", "--out", tmp_path).ok()
    evaluated = read_rows(tmp_path / "predictions.jsonl")
    for strategy in STRATEGIES[:3]:
        options = ("--model", model, "--strategy", strategy, "--json")
        rows = whowhen("attribute", path, *options).rows()
        with patch.object(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(path.read_bytes())))):
            assert whowhen("attribute", "-", *options).rows() == rows
        assert [whowhen("attribute", path, "--id", log.id, *options).rows()[0] for log in BAD] == rows

        answers = [(row["step"], row["scores"], row["tokens"]) for row in rows]
        alone = [
            attribution_record(loaded.attribute(log, strategy)) for log in api.read_logs(path)[len(GOOD) :]
        ]
        in_eval = [row for row in evaluated if row["strategy"] == strategy]
        for others in (alone, in_eval):
            assert [(row["step"], row["scores"], row["tokens"]) for row in others] == answers

        with patch("whowhen.workflows.patterns.group_failures", wraps=group_failures) as grouping:
            whowhen("patterns", path, *options).ok()
        grouped = [attribution_record(grouping.call_args.args[1][log.id]) for log in BAD]
        assert [(row["step"], row["scores"], row["tokens"]) for row in grouped] == answers


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.slow
def test_each_strategys_scores_change_with_the_text_weights(adapter, data, strategy, tmp_path):
    deaf = shutil.copytree(adapter, tmp_path / "deaf")
    tensors = load_file(deaf / "heads.safetensors")
    save_file(
        {key: 0 * own if key.endswith("text") else own for key, own in tensors.items()},
        deaf / "heads.safetensors",
    )
    logs, hearing, without = api.read_logs(data), api.load_model(adapter), api.load_model(deaf)
    answers = [hearing.attribute(log, strategy) for log in logs]
    assert all(answer.tokens for answer in answers)
    for log, answer in zip(logs, answers, strict=True):
        # A walk's first step has no earlier step to be set against.
        assert answer.scores != without.attribute(log, strategy).scores or answer.step == 0
    # Only the text gives these logs' decisive steps away.
    assert sum(answer.step == log.label.step for log, answer in zip(logs, answers, strict=True)) >= 18


@pytest.mark.parametrize("name", ["evidence", "adapter"])
def test_a_walks_verdicts_do_not_change_with_later_steps(name, data, request):
    model = api.load_model(name if name == "evidence" else request.getfixturevalue(name))

    def every_verdict(excerpt, judge):
        return [judge.is_error(excerpt.segment(0, step)).probability for step in range(len(excerpt.steps))]

    other = (Step("Checker", "Error: sorry, that was wrong. The answer is 4711."), Step("user", "No."))
    for log in api.read_logs(data)[:8]:
        whole = model.attribute(log, every_verdict).scores
        for seen in range(1, len(log.steps), 2):
            changed = replace(log, steps=log.steps[:seen] + other, error="crashed")
            assert model.attribute(changed, every_verdict).scores[:seen] == whole[:seen]
