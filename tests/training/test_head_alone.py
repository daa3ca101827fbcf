"""`model=none`, and what an expert learns from a step's surroundings."""

import json
import random

import pytest
from made_logs import calls, says
from support import ROOT, manifest, plain_log, python, whowhen, write_rows

import whowhen as api
from whowhen.models.manifest import read_manifest
from whowhen.models.signals.facts import Facts
from whowhen.models.surroundings import _named, surroundings
from whowhen.records import Excerpt


def used(tool, result="done", **arguments):
    return [calls(tool, arguments=json.dumps(arguments)), says("tool", result, tool_call_id="c1")]


def shop_run(number):
    """Each proposal reads the same. The decisive one is that which leads to a cancellation."""
    rng = random.Random(number)
    tools = ["cancel_order", *rng.choices(["update_address", "add_item"], k=rng.randint(2, 4))]
    rng.shuffle(tools)
    messages = [says("user", f"Help me with basket {number}.")]
    for tool in tools:
        messages += [says("assistant", "Shall I go ahead?"), says("user", "Yes."), *used(tool)]
    return {"id": f"run-{number}", "messages": messages, "mistake_step": 1 + 4 * tools.index("cancel_order")}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    write_rows(folder / "seen.jsonl", map(shop_run, range(30)))
    write_rows(folder / "new.jsonl", map(shop_run, range(30, 50)))
    return folder


@pytest.fixture(scope="module")
def trained(shop):
    """What a new process prints when it trains a specialist and then uses it."""
    code = """
import sys, whowhen
model = whowhen.train("specialist", "seen.jsonl", out="model", settings={"model": "none"})
print(model.advice)
print(whowhen.evaluate(model, "new.jsonl", strategies=["all_at_once"]).step_accuracy)
print(sorted({"torch", "transformers"} & set(sys.modules)))
"""
    return python("-c", code, cwd=shop).ok().out.splitlines()


def test_it_trains_and_answers_without_torch(trained):
    assert trained[-1] == "[]"


def test_it_learns_to_blame_the_proposal_before_the_call(trained, shop):
    assert float(trained[-2]) == 1
    assert api.evaluate("evidence", shop / "new.jsonl", strategies=["all_at_once"]).step_accuracy < 0.4


def test_the_estimate_ends_with_advice(trained):
    assert trained[0].startswith("Use this model: on new tasks it finds the labelled step in")
    assert "`evidence`" in trained[0]


def test_it_stores_no_name_of_a_tool(trained, shop):
    assert manifest(shop / "model")["heads"]["model"]["terms"][-1]["surroundings"]
    assert "cancel_order" not in (shop / "model" / "whowhen.json").read_text()


@pytest.mark.parametrize("strategy", ["step_by_step", "binary_search"])
def test_it_answers_under_the_other_strategies(trained, shop, strategy):
    learnt = api.evaluate(shop / "model", shop / "new.jsonl", strategies=[strategy])
    assert all(prediction.step is not None for prediction in learnt.predictions)


def opening_view(head, log, step):
    opening = Excerpt.of(log).segment(0, step)
    return head.view("is_error", opening, head.systems_of_opening(opening))


def test_a_walk_gets_the_expert_from_its_first_steps(trained, shop):
    """A few steps have few of a system's traits. Missing the expert there would end most walks early."""
    head = read_manifest(shop / "model").heads["model"]
    for log in api.read_logs(shop / "new.jsonl"):
        for step in range(len(log.steps)):
            assert head.has_expert(opening_view(head, log, step))
    assert not head.has_expert(opening_view(head, plain_log(8), 0))


@pytest.mark.slow
def test_labels_at_random_are_not_said_to_help(tmp_path):
    rng = random.Random(0)
    logs = [plain_log(12, rng.randrange(12), id=f"{n}", task_id=f"{n}", task=f"Job {n}") for n in range(40)]
    model = api.train("specialist", logs, out=tmp_path / "model", settings={"model": "none"})
    assert model.advice.startswith("This model has not been shown to help")


def test_commands_that_count_tokens_refuse_it(shop, tmp_path):
    data, recipe = shop / "seen.jsonl", tmp_path / "alone.yaml"
    recipe.write_text("model: none")
    whowhen("train", recipe, "--data", data, "--dry-run").refused("model=none has none")
    whowhen("prepare", data, "--recipe", recipe, "--out", tmp_path / "out").refused("model=none has none")


@pytest.mark.slow
def test_the_benchmark_gives_a_curve(shop):
    script, data = ROOT / "scripts" / "benchmark_specialist.py", str(shop / "seen.jsonl")
    printed = python(script, "general", "--data", data, "--labels", 0, "--draws", 1).ok().out
    curve = json.loads(printed)[data]["step_agreement"]
    assert list(curve) == ["0", "all"] and curve["all"]["classifier"][0] > curve["0"]["classifier"][0] + 50


@pytest.mark.slow
def test_the_labelling_benchmark_compares_choosers_and_limits(shop):
    script, data = ROOT / "scripts" / "benchmark_labelling.py", str(shop / "seen.jsonl")
    printed = python(script, ROOT / "checkpoints" / "general", "--data", data, "--labels", 15, "--draws", 1)
    figures = json.loads(printed.ok().out)[data]
    assert figures["choosing"]["15"]["one run a task"]["gain"] == 0  # every run has its own task
    never = figures["asking"]["ask_below"]["0.0"]
    assert never["tokens_sent"] == 0 and never["agreement_at_most"] == never["agreement_of_kept_runs"] > 50
    assert figures["asking"]["prompt_tokens_a_run"] > 500


def facts_of(tmp_path, messages):
    [log] = api.read_logs(write_rows(tmp_path / "run.jsonl", [{"messages": messages}]))
    return Facts(Excerpt.of(log))


def test_an_edit_is_followed_into_the_final_patch(tmp_path):
    kept, dropped = "return total / max(count, 1)", "assert mean([]) is None"
    messages = [
        says("user", "Fix the mean of an empty list."),
        *used("edit_file", path="stats/mean.py", new=kept),
        *used("edit_file", path="tests/test_mean.py", new=dropped),
        *used("submit", f"--- a/stats/mean.py\n+++ b/stats/mean.py\n+    {kept}\n"),
    ]
    rows = [{name.partition(": ")[2] for name in row} for row in _named(facts_of(tmp_path, messages), 0)]
    assert {"its text is in the patch True", "edits a test False"} <= rows[1]
    assert {"its file is in the patch False", "edits a test True"} <= rows[3]


@pytest.mark.parametrize("seed", range(5))
def test_the_last_steps_have_the_same_surroundings_when_asked_for_alone(tmp_path, seed):
    facts = facts_of(tmp_path, shop_run(seed)["messages"])
    for first in range(len(facts.turns)):
        assert surroundings(facts, first) == surroundings(facts)[first:]


@pytest.mark.slow
def test_the_growth_benchmark_compares_a_tenth_with_the_whole(shop):
    printed = python(ROOT / "scripts" / "benchmark_growth.py", "--data", shop / "seen.jsonl").ok().out
    assert [part["ratios"]["logs"] for part in json.loads(printed).values()] == [10, 10]
