from dataclasses import asdict

import pytest
from support import ROOT, STRATEGIES, python, record, whowhen, write_rows

import whowhen as package


@pytest.mark.parametrize("arguments", [["--help"], ["run", "--help"], ["show", "sample"]])
def test_light_commands_import_no_torch(arguments):
    result = python("-X", "importtime", "-m", "whowhen", *arguments).ok()
    imported = {line.rpartition("|")[2].strip() for line in result.err.splitlines()}
    assert result.out and "whowhen.cli.app" in imported
    assert not imported & {"torch", "transformers", "datasets"}


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_the_command_and_the_api_give_the_same_record(adapter, data, strategy):
    log = package.read_logs(data)[3]
    (row,) = whowhen(
        "attribute", data, "--id", log.id, "--model", adapter, "--strategy", strategy, "--json"
    ).rows()
    answer = package.attribute(log, adapter, strategy)
    assert row == {
        "id": log.id,
        "strategy": strategy,
        "agent": log.label.agent,
        "step": log.label.step,
        "reason": None,
        "tokens": answer.tokens,
        "scores": pytest.approx(answer.scores, rel=1e-5),
        "suspects": list(answer.suspects),
        "unfamiliar": answer.unfamiliar,
        "shortened": None,
        "cause": None,
        "prompt_tokens": answer.tokens,
        "reply_tokens": 0,
        "source": str(log.label.step),
        "evidence": None if answer.evidence is None else list(map(asdict, answer.evidence)),
        "fault": None,
        "fix": None,
        "uncertain": answer.uncertain,
        "failed": True,
        "coverage": answer.coverage,
        "candidates": None,
    }


def test_attribute_names_the_agent_the_step_and_its_text(adapter, data):
    log = package.read_logs(data)[3]
    out = whowhen("attribute", data, "--id", log.id, "--model", adapter).ok().out
    assert f"Suspect: step {log.label.step}, {log.label.agent}" in out
    assert log.steps[log.label.step].content in out


def test_log_text_cannot_steer_the_terminal(adapter, tmp_path):
    hostile = "\x1b[2J[bold]x[/bold]\u202e\ud83d"
    log = record(id=hostile, question=hostile, history=[{"name": hostile, "content": hostile}] * 2)
    path = write_rows(tmp_path / "log.json", [log])
    for arguments in (["show", path], ["attribute", path, "--model", adapter]):
        out = whowhen(*arguments).ok().out
        assert "\\x1b[2J[bold]x[/bold]" in out
        assert not set(out) & {"\x1b", "\u202e", "\ud83d"}


def test_text_that_the_terminal_cannot_show_is_escaped(tmp_path):
    path = write_rows(tmp_path / "log.json", [record(question="Café")])
    assert "Caf\\xe9" in python("-m", "whowhen", "show", path, PYTHONIOENCODING="ascii").ok().out


def test_the_public_names_stay():
    assert set(package.__all__) == {
        *("Attribution", "Injection", "InputError", "Label", "Model", "Step", "Trajectory"),
        *("attribute", "confirm", "inject", "load_model", "read_logs", "write_logs"),
        *("Evidence", "Excerpt", "Gain", "Result", "Row", "Trained", "evaluate", "run", "score", "train"),
        "write_batch",
        "build_prompt",
        "label",
        "Labelled",
        "find_patterns",
        "Pattern",
    }
    assert all(callable(getattr(package, name)) for name in package.__all__)


@pytest.mark.parametrize(
    ("launcher", "command"),
    [
        ("data_prep/prepare_data.py", "prepare"),
        ("train/train_adapter.py", "train"),
        ("eval/eval_adapter.py", "eval"),
    ],
)
def test_each_launcher_starts_its_command(launcher, command):
    assert f"whowhen {command} " in python(ROOT / launcher, "--help", NO_COLOR="1").ok().out


def test_a_repeated_option_drops_nothing(data, tmp_path):
    whowhen("train", "specialist", "--data", data, "--out", "a", "--out", "b").refused("--out", "2 times")
    logs = write_rows(tmp_path / "logs.jsonl", [record(id=name, mistake_step=None) for name in "ab"])
    first = write_rows(tmp_path / "one.jsonl", [{"id": "a", "step": 0}])
    second = write_rows(tmp_path / "two.jsonl", [{"id": "b", "step": 2}])
    command = ("show", logs, "--labels", first, "--labels", second)
    assert [row["label"]["step"] for row in whowhen(*command, "--json").rows()] == [0, 2]
