import json
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pytest
from fake_server import prompt_of
from support import FAULT, STRATEGIES, manifest, read_rows, whowhen

import whowhen as package

MINE = f"""
from pathlib import Path

Path("imported").touch()


def last_step(excerpt):
    return excerpt.end


def marked(excerpt):
    found = [excerpt.start + n for n, step in enumerate(excerpt.steps) if {FAULT!r} in step.content]
    return found[0] if found else None


def from_the_end(excerpt, judge):
    for step in range(excerpt.end, -1, -1):
        if judge.is_error(excerpt.segment(0, step)).yes:
            return step


def second_half(excerpt, judge):
    return judge.which_step(excerpt.segment(2, excerpt.end)).step


def terse(log, question):
    return f"Be brief.\\n{{log}}\\n{{question}}"


def length(text, label, steps):
    assert 0 <= label.step < steps
    return len(text) / 100


def broken(excerpt):
    return 1 / 0


def leaves(excerpt):
    raise SystemExit(0)
"""


@pytest.fixture(autouse=True)
def mine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("mine.py").write_text(MINE)


def test_the_command_and_the_function_give_the_same_figures_beside_the_baselines(data):
    seen = []

    def last_step(excerpt):
        seen.append(excerpt)
        return len(excerpt.steps) - 1

    table = whowhen("eval", "--model", "py:mine:last_step", "--data", data, "--out", "out").ok().out
    result, logs = package.evaluate(last_step, data), package.read_logs(data)
    stored = json.loads(Path("out/metrics.json").read_text())
    assert {"random", "commonest_step", "structure_ranker"} < {row.system for row in result.rows}
    assert [row.record() | {"system": 0} for row in result.rows] == [
        row | {"system": 0} for row in stored["rows"]
    ]
    assert (result.n, result.folder) == (24, None)
    assert 0 < result.step_accuracy == sum(log.label.step == len(log.steps) - 1 for log in logs) / 24
    assert {type(excerpt) for excerpt in seen} == {package.Excerpt} and "SECRET" not in repr(seen)
    assert f"Plug-ins: py:mine:last_step (source {stored['plugins']['py:mine:last_step']})" in table


def test_a_finished_folder_is_never_taken_for_a_changed_methods_result(data):
    shift = 0
    method = lambda excerpt: shift  # noqa: E731
    first = package.evaluate(method, data, out="out", limit=4)
    assert package.evaluate(method, data, out="out", limit=4) == first
    shift = 1
    with pytest.raises(package.InputError, match="other answers"):
        package.evaluate(method, data, out="out", limit=4)


@pytest.mark.parametrize("strategy", [*STRATEGIES, "py:mine:from_the_end"])
def test_a_method_works_under_every_strategy(data, strategy):
    rows = whowhen("attribute", data, "--model", "py:mine:marked", "--strategy", strategy, "--json").rows()
    assert [(row["step"], row["strategy"]) for row in rows] == [
        (log.label.step, strategy) for log in package.read_logs(data)
    ]


def test_a_method_may_return_scores_or_nothing(data):
    import numpy as np

    log = package.read_logs(data)[0]
    scored = package.attribute(log, lambda excerpt: -np.abs(np.arange(len(excerpt.steps)) - 2.25))
    assert (scored.step, scored.agent, scored.suspects) == (2, log.steps[2].agent, (2, 3, 1))
    assert package.attribute(log, lambda _: np.int64(1)).step == 1
    assert [package.attribute(log, lambda _, step=step: step).step for step in (None, -1, 99)] == [None] * 3
    for value in ([1.0], "3", True, 2.0, [float("nan")] * len(log.steps)):
        with pytest.raises(package.InputError, match="Return"):
            package.attribute(log, lambda _, value=value: value)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("py:mine", "Write py:MODULE:FUNCTION"),
        ("py:nowhere:f", "No module named 'nowhere'"),
        ("py:mine:Last_step", "no function 'Last_step'"),
        ("PY:mine.py:broken", "ZeroDivisionError: division by zero"),
        ("py:mine:leaves", "raised SystemExit: 0"),
    ],
)
def test_a_faulty_plugin_is_one_message(data, name, cause):
    whowhen("eval", "--model", name, "--data", data).refused(cause)


@pytest.mark.parametrize("model", ["adapter", "generator", "openai:judge"])
def test_a_strategy_gets_the_logs_own_step_numbers_from_any_judge(request, server, data, model):
    log = next(log for log in package.read_logs(data) if log.label.step > 3)
    judge = model if ":" in model else request.getfixturevalue(model)
    options = ("--id", log.id, "--model", judge, "--strategy", "py:mine:second_half", "--json")
    (row,) = whowhen("attribute", data, *options).rows()
    assert row["tokens"] > 0 and row["step"] in range(2, len(log.steps))
    assert model == "generator" or row["step"] == log.label.step


def test_a_template_words_a_remote_prompt(server, data):
    options = ("--template", "py:mine:terse", "--strategy", "all_at_once", "--limit", 3, "--out", "out")
    assert "py:mine:terse" in whowhen("eval", "--model", "openai:judge", "--data", data, *options).ok().out
    assert [prompt_of(request)[:15] for request in server.requests] == ["Be brief.\nTask:"] * 3


def test_stored_names_import_nothing(generator_recipe, data):
    named = (
        "input.template=py:mine:terse",
        "grpo.rewards=[step, py:mine:length]",
        "protocol.strategies=py:mine:second_half",
    )
    short = (
        "training.num_train_epochs=0",
        "grpo.max_steps=1",
        "grpo.max_completion_length=4",
        "protocol.only_folds=0",
    )
    table = whowhen("run", generator_recipe, "--data", data, "--out", "out", *named, *short).ok().out
    adapter = Path("out/folds/seed-0-fold-0/adapter")
    (step,) = manifest(adapter)["rewards"]
    assert step["py:mine:length"] > 0 and "format" not in step
    assert all(f"py:mine:{name} (source" in table for name in ("terse", "length", "second_half"))

    Path("imported").unlink()
    whowhen("attribute", data, "--model", adapter).refused("--template py:mine:terse")
    whowhen("train", generator_recipe, "--data", data, "--from", adapter, "--dry-run", *short).refused(
        "input.template"
    )
    whowhen("report", "out", "--data", data, "--out", "report").ok()
    whowhen("publish", adapter, "--repo", "a/b", "--base-model", "a/c", "--dry-run", "--out", "staged").ok()
    assert "own prompt template" in Path("staged/README.md").read_text()
    assert not Path("imported").exists()

    first = read_rows(Path("out/predictions.jsonl"))[0]
    options = ("--template", "py:mine:terse", "--strategy", first["strategy"], "--id", first["id"], "--json")
    Path("exact.yaml").write_text("dtype: float32")  # as in the run, or rounding may change a line's length
    (again,) = whowhen("attribute", data, "--model", adapter, "--hardware", "exact.yaml", *options).rows()
    assert (again["step"], again["tokens"]) == (first["step"], first["tokens"])


def fixed(step):
    return lambda *_: step


def nth(*_, step):
    return step


@dataclass
class Nth:
    step: int

    def __call__(self, *_):
        return self.step


MAKERS = [fixed, lambda step: partial(nth, step=step), lambda step: lambda *_, own=step: own, Nth]


@pytest.mark.parametrize("make", MAKERS)
def test_functions_that_share_a_name_are_never_taken_for_each_other(data, recipe, make):
    log, both = package.read_logs(data)[0], [make(1), make(2)]
    models = [package.load_model(method) for method in both]
    assert [model.attribute(log).step for model in models] == [1, 2]
    for call in (
        lambda: package.evaluate("py:mine:last_step", data, strategies=both),
        lambda: package.evaluate(both[0], data, strategies=both[1]),
        lambda: models[0].attribute(log, both[1]),
        lambda: package.run(recipe, data, settings={"protocol.strategies": both}),
        lambda: package.train(recipe, data, out="out", settings={"grpo": {"rewards": both}}),
    ):
        with pytest.raises(package.InputError, match="names two functions"):
            call()
    for step, own in enumerate(both):
        own.__qualname__ = f"step_{step}"
    result = package.evaluate("py:mine:last_step", data, strategies=both, limit=1)
    assert [answer.step for answer in result.predictions] == [1, 2]


@pytest.mark.parametrize("make", MAKERS)
def test_a_folder_is_not_taken_for_a_strategy_with_another_parameter(adapter, data, make):
    evaluate = partial(package.evaluate, adapter, data, out="out", limit=1)
    assert evaluate(strategies=make(1)) == evaluate(strategies=make(1))
    with pytest.raises(package.InputError, match="out"):
        evaluate(strategies=make(2))


def test_an_error_inside_a_library_is_placed_in_the_users_file(data):
    Path("parser.py").write_text("import json\n\ndef parse(excerpt):\n    return json.loads('x')\n")
    whowhen("eval", "--model", "py:parser:parse", "--data", data).refused("parser.py, line 4")


def test_score_takes_numpys_numbers(data):
    import numpy as np

    rows = [
        {"id": log.id, "step": np.int64(log.label.step), "scores": np.ones(len(log.steps))}
        for log in package.read_logs(data)
    ]
    assert package.score(rows, data).step_accuracy == 1


def test_a_report_announces_no_table_that_it_lacks(data):
    package.evaluate(lambda excerpt: [1] * len(excerpt.steps), data, out="out", limit=4)
    page = whowhen("report", "out", "--data", data, "--out", "report").ok().out
    assert "Coverage is" in page and "Score of" not in page and "Where scores" not in page
