"""A generator's diagnosis: what a label teaches of it, and how it is written and read back."""

import json
import shutil
from dataclasses import replace

import pytest
import torch
from chat_examples import answer_examples, which_step
from datasets import load_from_disk
from fake_server import completion, prompt_of
from support import manifest, marked_records, plain_log, read_rows, whowhen, write_rows

from whowhen import Label, attribute, read_logs
from whowhen.models.budget import Cutter
from whowhen.models.chat.judge import ChatJudge
from whowhen.models.chat.local import LocalResponder
from whowhen.recipe.settings import QUESTIONS, Recipe
from whowhen.records import FAULTS, Excerpt
from whowhen.strategies import search
from whowhen.training.chat_rows import chat_rows, label_counts

ANALYSIS, FIX = "Step 3 gave a price, but step 11 adds another.", "Check the sum."
LABEL = Label("agent 2", 11, "A slip.", fault="bad_reasoning", analysis=ANALYSIS, fix=FIX)
LOG = plain_log(13, label=LABEL)
LINES = f"Analysis: {ANALYSIS}\nStep: 11\nAgent: agent 2\nFault: bad_reasoning\nFix: {FIX}"
FORMS = [{}, {"analysis_tokens": 0}, {"thinking_tokens": 60}, {"analysis_tokens": 0, "thinking_tokens": 60}]


def roomy(cutter, **settings):
    lengths = {"analysis_tokens": 60, "fix_tokens": 30, "reason_tokens": 30}
    return Cutter(cutter.tokenizer, cutter.settings.model_copy(update=lengths | settings))


def rows_of(log, cutter, **sft):
    return chat_rows(log, Recipe(kind="generator", model="unused", input=cutter.settings, sft=sft), cutter)


def said(row):
    return row["completion"][0]["content"]


def agent_only(record):
    return {key: value for key, value in record.items() if key not in ("mistake_step", "mistake_reason")}


@pytest.mark.parametrize("strategy", ["all_at_once", "ranked"])
@pytest.mark.parametrize("thinking_tokens", [0, 60])
def test_a_model_that_learnt_an_example_is_fed_its_very_tokens(cutter, strategy, thinking_tokens):
    cutter = roomy(cutter, thinking_tokens=thinking_tokens)
    example, fed = which_step(LOG, cutter), []
    trained = (*example.prompt, *example.answer)

    class ByHeart(LocalResponder):
        def next_logits(self, ids):
            fed.append(ids)
            logits = torch.zeros(len(cutter.tokenizer), dtype=torch.double)
            if ids == trained[: len(ids)]:
                logits[trained[len(ids)]] = 30
            return logits

    answer = search(LOG, ChatJudge(ByHeart(torch.nn.Linear(1, 1), cutter), cutter), strategy)
    assert fed[-1] == trained[:-1]
    assert (answer.step, answer.agent, answer.fault, answer.fix) == (11, "agent 2", "bad_reasoning", FIX)
    assert answer.reason == answer.analysis == ANALYSIS and answer.scores[11] > 0.99
    assert strategy != "ranked" or answer.candidates[0][0] == 11


def test_a_diagnosis_is_asked_for_with_the_lines_that_its_label_fills(cutter):
    def taught(**changes):
        row = rows_of(replace(LOG, label=replace(LABEL, **changes)), roomy(cutter))[0]
        keys = [line.partition(":")[0] for line in said(row).splitlines()]
        assert row["prompt"][0]["content"].endswith(f": {', '.join(keys)}.")
        return said(row)

    assert taught() == LINES
    assert taught(analysis=None) == LINES.replace(ANALYSIS, "A slip.")
    assert taught(fix=None, fault="my own kind") == LINES.partition("\nFault")[0]
    assert taught(analysis=None, reason=None) == "Step: 11\nAgent: agent 2\nFault: bad_reasoning"
    assert said(rows_of(LOG, roomy(cutter), plain_share=1)[1]) == "Step: 11\nAgent: agent 2"


@pytest.mark.parametrize("form", FORMS)
def test_a_reason_that_the_log_does_not_show_is_in_no_example(cutter, form):
    cutter = roomy(cutter, **form)

    def examples(**changes):
        label = replace(LABEL, reason="HIDDEN", **changes)
        return json.dumps(rows_of(replace(LOG, label=label), cutter, plain_share=1, halves_per_log=9))

    assert "HIDDEN" in examples(visible=True) and "HIDDEN" in examples(visible=None)
    assert "HIDDEN" not in examples(visible=False) + examples(visible=False, analysis=None)


@pytest.mark.parametrize("form", FORMS)
def test_a_label_that_names_only_an_agent_teaches_that_line_alone(cutter, form):
    log = replace(LOG, label=None, blamed="agent 1")
    (example,) = answer_examples(log, roomy(cutter, **form), *QUESTIONS)
    assert cutter.tokenizer.decode(list(example.answer)) == "Agent: agent 1<|im_end|>"


def test_each_label_that_teaches_less_is_counted(cutter):
    changes = [{}, {"fix": None}, {"fault": None}, {"analysis": None, "visible": False}]
    changes.append({"analysis": None, "reason": " "})
    logs = [replace(LOG, label=replace(LABEL, **own)) for own in changes]
    logs.append(replace(LOG, label=None, blamed="agent 1"))
    counts = {"only_an_agent": 1, "reason_not_visible": 1, "no_reason": 1, "no_fault": 1, "no_fix": 3}
    assert label_counts(logs, cutter.settings) == counts
    assert label_counts(logs, roomy(cutter, ask_reason=False).settings) == {"only_an_agent": 1}


def test_training_counts_what_it_left_out_from_logs_and_from_a_prepared_folder(generator_recipe, tmp_path):
    """Seven steps of each log are shown, so some labelled logs give no example. Nobody removed those."""
    records = marked_records(4)
    data = write_rows(tmp_path / "logs.jsonl", [*map(agent_only, records[:2]), *records[2:]])
    settings, prepared = ("input.likeliest_steps=7", "sft.search_share=0"), tmp_path / "prepared"
    whowhen("prepare", data, *settings, "--recipe", generator_recipe, "--out", prepared).ok()
    chat = load_from_disk(prepared / "chat", keep_in_memory=True)
    left_out = 8 - len(chat["which_step"])
    assert 0 < left_out < 6
    assert json.loads((prepared / "summary.json").read_text())["labels_step_not_shown"] == left_out

    def train(source, name):
        asked = whowhen("train", generator_recipe, "--data", source, "--out", tmp_path / name, *settings)
        return asked.ok().err, manifest(tmp_path / name)

    warnings, trained = train(data, "direct")
    assert "2 of 8 labels name only an agent" in warnings and trained["untaught"] == ["fault", "fix"]
    counts = {"only_an_agent": 2, "step_not_shown": left_out, "no_example": left_out}
    assert trained["label_counts"] == counts | {"no_fault": 6, "no_fix": 6}
    assert trained["examples"] == {"which_step": 8 - left_out}
    chat.filter(lambda row: row["id"] != "job-0-0").save_to_disk(prepared / "chat")
    _, edited = train(prepared, "edited")
    assert edited["logs"] == 7 and edited["label_counts"] == trained["label_counts"] | {"only_an_agent": 1}


@pytest.fixture
def taught(generator, tmp_path):
    """The generator, as if its labels had had kinds of fault and fixes."""
    folder = shutil.copytree(generator, tmp_path / "taught")
    (folder / "whowhen.json").write_text(json.dumps(manifest(folder) | {"untaught": []}))
    return folder


def test_a_line_that_no_label_taught_is_not_given(generator):
    answer = attribute(LOG, generator)
    assert answer.analysis and (answer.fault, answer.fix) == (None, None)


@pytest.mark.parametrize("strategy", ["all_at_once", "ranked"])
def test_attribute_gives_each_line_of_a_diagnosis_once(taught, data, strategy):
    command = ("attribute", data, "--id", "job-0-0", "--model", taught, "--strategy", strategy)
    (row,), text = whowhen(*command, "--json").rows(), whowhen(*command).ok().out
    assert row["reason"] == row["analysis"] and row["fix"] and row["fault"] in FAULTS
    for start in ("Reason (written by a model): ", f"Fault: {row['fault']}", "Fix (written by a model): "):
        assert text.count(f"\n  {start}") == 1
    assert "Analysis" not in text
    (bare,) = whowhen(*command, "--json", "--no-reasons").rows()
    assert bare["step"] is not None and not any(map(bare.get, ("reason", "analysis", "fault", "fix")))


def test_an_explanation_stays_with_its_step_under_a_users_strategy(generator, data):
    def another_step(excerpt, judge):
        return (judge.which_step(excerpt).step + 1) % len(excerpt.steps)

    answer = attribute(read_logs(data)[0], generator, another_step)
    assert answer.step is not None and (answer.reason, answer.analysis, answer.fix) == (None, None, None)


def test_a_generator_whose_searches_give_no_reason_still_explains_a_step(cutter):
    cutter = roomy(cutter, reason_tokens=0, analysis_tokens=3)

    class Stuck(LocalResponder):
        def next_logits(self, ids):
            return torch.eye(len(cutter.tokenizer))[cutter.encode("x")[0]]

    assert ChatJudge(Stuck(torch.nn.Linear(1, 1), cutter), cutter).why(Excerpt.of(LOG), 2).reason == "xxx"


@pytest.mark.parametrize("reply", [LINES, LINES.replace("Analysis: ", "").replace("\n", "\n</think>\n\n", 1)])
def test_a_served_export_gives_its_diagnosis_and_claims_no_certainty(
    taught, base_model, server, tmp_path, reply
):
    shutil.copytree(taught, shutil.copytree(base_model, tmp_path / "merged") / "whowhen")
    server.reply = lambda _: completion(reply)
    answer = attribute(LOG, f"openai:{tmp_path / 'merged'}", "ranked")
    assert prompt_of(server.requests[0]).endswith("Analysis, Step, Agent, Fault, Fix.")
    assert (answer.step, answer.reason, answer.fault, answer.fix) == (11, ANALYSIS, "bad_reasoning", FIX)
    assert answer.candidates == ((11, 0.5),)


def test_run_tests_each_stage_and_keeps_its_adapter(generator_recipe, tmp_path):
    data, out = write_rows(tmp_path / "few.jsonl", marked_records(3)), tmp_path / "out"
    settings = ["protocol.only_folds=1", "protocol.strategies=all_at_once", "sft.search_share=0"]
    settings += ["grpo.max_steps=1", "grpo.max_completion_length=2", "grpo.num_generations=2"]
    table = whowhen("run", generator_recipe, "--data", data, "--out", out, *settings).ok().out
    for gain in ("SFT alone over prompted base", "generator over prompted base", "generator over SFT alone"):
        assert f"| {gain} " in table
    fold = out / "folds" / "seed-0-fold-1"
    final, sft = manifest(fold / "adapter"), manifest(fold / "adapter" / "sft")
    assert (sft["rewards"], len(final["rewards"])) == ([], 1) and sft["losses"] == final["losses"]
    assert [own["recipe"]["grpo"]["max_steps"] for own in (sft, final)] == [0, 1]
    assert not list(out.rglob("unfinished"))
    base, tested = (read_rows(fold / f"{name}.jsonl")[0] for name in ("prompted_base", "sft"))
    command = ("attribute", data, "--id", tested["id"], "--model", fold / "adapter" / "sft", "--json")
    (exact := tmp_path / "exact.yaml").write_text("dtype: float32")
    (again,) = whowhen(*command, "--hardware", exact).rows()
    assert again["scores"] == pytest.approx(tested["scores"], abs=1e-5)
    assert base["scores"] != tested["scores"] and base["prompt_tokens"] == tested["prompt_tokens"]
    for path in out.glob("*.jsonl"):
        assert not any(row.keys() & {"reason", "analysis", "fix"} for row in read_rows(path))
