import os
from pathlib import Path

import pytest
from killing import killed
from support import marked_records, whowhen, write_rows

from whowhen.models import chat_models, step_model
from whowhen.strategies import search


@pytest.fixture
def searched(monkeypatch, tmp_path):
    """The ids of the logs that a model really reads."""
    ids = []
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    for module in (chat_models, step_model):
        monkeypatch.setattr(module, "search", lambda log, *rest: ids.append(log.id) or search(log, *rest))
    return ids


@pytest.mark.parametrize("model", ["adapter", "generator"])
def test_a_killed_attribute_goes_on_and_then_leaves_nothing(request, model, searched, tmp_path):
    data = write_rows(tmp_path / "logs.jsonl", marked_records(2))
    command = ("attribute", data, "--model", request.getfixturevalue(model), "--json")
    whole = whowhen(*command).rows()
    searched.clear()
    assert killed(command, r"os.rename .*unfinished", skip=3)
    assert whowhen(*command).rows() == whole and searched == ["job-1-1"]
    assert not [path for path in Path(os.environ["XDG_CACHE_HOME"], "whowhen").rglob("*") if path.is_file()]


def test_a_judge_does_not_cost_a_killed_attribute_its_answers(adapter, server, searched, tmp_path):
    data = write_rows(tmp_path / "logs.jsonl", marked_records(2))
    command = ("attribute", data, "--model", adapter, "--json")
    assert killed((*command, "--strategy", "ranked"), r"os.rename .*unfinished", skip=3)
    assert len(whowhen(*command, "--judge", "openai:big").rows()) == 4
    assert searched.count("job-0-0") == 1  # by the judge alone
    assert searched.count("job-1-1") == 2


def test_the_cache_spares_a_log_until_it_or_the_question_changes(adapter, searched, tmp_path):
    records = marked_records(1)
    data = write_rows(tmp_path / "logs.jsonl", records)
    command = ("attribute", data, "--model", adapter, "--json", "--cache", tmp_path / "cache")
    first = whowhen(*command).rows()
    assert list((tmp_path / "cache").glob("*.safetensors"))
    assert whowhen(*command).rows() == first and len(searched) == 2
    records[1]["history"][0]["content"] = "Another text."
    write_rows(data, [records[0] | {"id": "renamed"}, records[1]])
    assert whowhen(*command).rows()[0] == first[0] | {"id": "renamed"} and searched[2:] == ["job-0-1"]
    for change in (("--strategy", "hybrid"), ("--show-answer",)):
        searched.clear()
        whowhen(*command, *change, "--id", "renamed")
        assert searched == ["renamed"]


def test_the_cache_holds_no_secret_that_an_answer_quotes(tmp_path):
    turns = [
        ("Planner", "Log in."),
        ("Coder", "I assume that the password is 83749261."),
        ("Checker", "The answer is 83749261."),
    ]
    run = {"task": "Log in.", "history": [{"name": name, "content": text} for name, text in turns]}
    cache = tmp_path / "cache"
    command = ("attribute", write_rows(tmp_path / "run.jsonl", [run]), "--json", "--cache", cache)
    masked = whowhen(*command).rows()
    assert "[SECRET_1]" in str(masked[0]["evidence"])
    assert not [path for path in cache.rglob("*.json") if "83749261" in path.read_text()]
    assert "83749261" in str(whowhen(*command, "--no-mask").rows()[0]["evidence"])
    assert whowhen(*command).rows() == masked
