import shutil
from dataclasses import replace

import pytest
from datasets import load_from_disk
from fake_server import completion
from support import DIAGNOSED, marked_records, whowhen, write_rows

from whowhen import InputError, Label, Step, build_prompt, load_model, read_logs, write_logs
from whowhen.models.chat.local import LocalResponder


def test_it_is_the_prompt_of_training_and_needs_no_weights(generator, generator_recipe, base_model, tmp_path):
    full = {"analysis": "a", "fault": "other", "fix": "b"}
    logs = read_logs(write_rows(tmp_path / "marked.jsonl", marked_records(3)))
    logs = [replace(log, label=Label(log.label.agent, log.label.step, **full)) for log in logs]
    write_logs(logs, data := tmp_path / "logs.jsonl")
    whowhen("prepare", data, "--recipe", generator_recipe, "--out", tmp_path / "out").ok()
    taught = list(load_from_disk(tmp_path / "out" / "chat")["which_step"]["prompt"])
    base = shutil.copytree(base_model, tmp_path / "base", ignore=shutil.ignore_patterns("*.safetensors"))
    path = shutil.copytree(generator, tmp_path / "adapter") / "whowhen.json"
    path.write_text(path.read_text().replace(str(base_model), str(base)))
    for log in logs:
        assert build_prompt(log, path.parent) in taught


@pytest.mark.parametrize("name", ["generator", "base_model"])
def test_it_is_the_prompt_that_a_local_model_answers(request, name, monkeypatch):
    folder, asked, respond = request.getfixturevalue(name), [], LocalResponder.respond

    def watched(self, question, prompt):
        asked.append(prompt.messages)
        return respond(self, question, prompt)

    monkeypatch.setattr(LocalResponder, "respond", watched)
    log, options = replace(DIAGNOSED[1], correct_answer="Rome"), {"show_answer": True, "reasons": False}
    model = load_model(folder, **options)
    model.attribute(log)
    assert asked == [build_prompt(log, folder, **options)] == [build_prompt(log, model)]
    assert "Rome" in asked[0][0]["content"] and "Rome" not in build_prompt(log, folder)[0]["content"]


def test_it_is_the_masked_prompt_that_a_server_gets(server):
    log = replace(DIAGNOSED[0], steps=(Step("Solver", "password=hunter2hunter2"),))
    built = build_prompt(log, "openai:judge")
    assert server.requests == [] and "hunter2" not in built[0]["content"]
    server.reply = lambda request: completion("Step: 0")
    load_model("openai:judge").attribute(log, "all_at_once")
    assert [request["messages"] for request in server.requests] == [built]


def test_what_has_no_prompt_is_refused(adapter):
    with pytest.raises(InputError, match="classifier: reads no prompt"):
        build_prompt(DIAGNOSED[0], adapter)
    with pytest.raises(TypeError, match="one Trajectory"):
        build_prompt(DIAGNOSED, "openai:judge")
