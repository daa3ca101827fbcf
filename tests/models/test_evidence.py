import json
import random
from dataclasses import replace

import numpy as np
import pytest
from support import python, whowhen, write_rows

import whowhen as api
from whowhen import Excerpt, Step, Trajectory
from whowhen.models.signals.table import NAMES, Signals, plain_scores
from whowhen.models.step_model import StepJudge
from whowhen.training.systems import learn_systems

TASK = "What is the yearly interest on 1,500 dollars?"


def run(*steps, task=TASK, **more):
    return Trajectory(
        **{"id": "run", "task_id": "t", "task": task, "steps": (Step("user", task), *steps)} | more
    )


def clerk(text):
    return Step("Clerk", text)


def result(text, tool="rate"):
    return Step("Clerk", text, f"tool {tool}")


ASKS, FINE = clerk('rate({"bank": "North"})'), result("The rate is 3.1% a year.")
INVENTS = run(ASKS, FINE, clerk("The rate is 4.2%."), Step("Writer", "The answer is 4.2% of the sum."))
ERROR = run(ASKS, result("[error] no such bank"), clerk("The look-up completed, and the rate stands."))
WRITES = run(
    clerk("Which of your accounts should earn it?"),
    Step("user", "The savings account."),
    clerk('updateAccount({"id": "A"})'),
    result("ok", "updateAccount"),
    clerk("Sorry, that was the wrong one."),
)
TEAM = run(
    Step("Lead", "Please look up the rate that North Bank pays today."),
    Step("Scout", "I assume that shares probably return roughly seven percent."),
    Step("Lead", "That did not give the bank's rate, so try again."),
    Step("Scout", "I assume that shares probably return roughly seven percent."),
    Step("Lead", "I am unable to finish, after an invalid reply."),
)
CODE = run(
    clerk("```python\nprint(rates())\n```"),
    Step("terminal", "Output: []"),
    clerk("Final answer: none at all"),
)
MARKED = {
    "agent_turn": (INVENTS, [1, 3, 4]),
    "user_turn": (WRITES, [2]),
    "early": (INVENTS, [1, 3, 4]),
    "long_turn": (INVENTS, [1, 3, 4]),
    "own_work": (INVENTS, [3, 4]),
    "new_content": (TEAM, [1, 2, 3, 5]),
    "unsupported_value": (INVENTS, [3]),
    "value_reaches_answer": (INVENTS, [3]),
    "first_to_name_answer": (INVENTS, [3]),
    "value_spreads": (INVENTS, [3]),
    "assumption": (TEAM, [2]),
    "hedge": (TEAM, [2, 4]),
    "gives_up": (TEAM, [5]),
    "own_error": (TEAM, [5]),
    "conclusion": (CODE, [3]),
    "final_answer": (ERROR, [3]),
    "action": (INVENTS, [1]),
    "code": (CODE, [1]),
    "write": (WRITES, [3]),
    "edits_file": (run(clerk('Edit({"file_path": "rates.py"})'), result("ok", "Edit")), [1]),
    "leads_to_write": (WRITES, [2]),
    "failed_call": (ERROR, [1]),
    "empty_result": (CODE, [1]),
    "ignored_error": (ERROR, [3]),
    "claims_success": (ERROR, [3]),
    "reads_result": (INVENTS, [3]),
    "contradicts_result": (INVENTS, [3]),
    "regretted": (WRITES, [3]),
    "trouble_begins": (TEAM, [2]),
    "repeated_later": (TEAM, [2]),
    "carries_out": (INVENTS, [4]),
    "first_handover": (TEAM, [2, 3, 4, 5]),
    "ignores_instruction": (TEAM, [2]),
    "drops_constraint": (ERROR, [1, 3]),
    "first_commitment": (INVENTS, [3, 4]),
    "first_mishap": (TEAM, [2, 5]),
    "first_write": (WRITES, [3]),
    "first_failed_call": (ERROR, [1]),
    "departs_in_calls": (INVENTS, []),
    "nothing_before": (WRITES, [1, 2, 3, 5]),
}


def marked(log, name, usual_calls=()):
    return np.flatnonzero(
        Signals.of(Excerpt.of(log), frozenset(usual_calls)).values[:, NAMES.index(name)]
    ).tolist()


@pytest.fixture(scope="module")
def model():
    return api.load_model("evidence")


@pytest.mark.parametrize("name", NAMES)
def test_each_signal_marks_its_steps_and_has_a_sentence(name):
    log, steps = MARKED[name]
    assert marked(log, name) == steps
    for step in steps:
        sentence = Signals.of(Excerpt.of(log)).sentence(name, step)
        assert sentence.startswith(f"Step {step} ") and sentence.endswith(".") and "{" not in sentence


@pytest.mark.parametrize(
    ("text", "name", "guessed"),
    [
        ("[error] no such bank", "failed_call", False),
        ("ValueError: no such bank", "first_failed_call", False),
        (" []\n", "empty_result", False),
        ("{}", "ignored_error", False),
        ('{"rate": null, "error": "no such bank"}', "failed_call", True),
        ("The margin of error is 0.1.", "first_failed_call", True),
        ("11 passed, 1 failed", "claims_success", True),
        ("No results for North.", "empty_result", True),
    ],
)
def test_evidence_says_when_only_a_results_words_make_it_bad(text, name, guessed):
    log = run(ASKS, result(text), clerk("The look-up completed, and the rate stands."))
    (step,) = marked(log, name)
    assert ("reads like" in Signals.of(Excerpt.of(log)).sentence(name, step)) is guessed


@pytest.mark.parametrize(
    ("text", "failed"),
    [
        ('{"rate": 3.1, "error": null}', False),
        ('{\r\n  "isError": false,\r\n  "errors": [],\r\n  "rate": 3.1\r\n}', False),
        ("{'error_message': '', 'failed': 0, 'rate': 3.1}", False),
        ("Reply(rate=3.1, error=None)", False),
        ("rate: 3.1\nError: None", False),
        ('{"error": null, "status": "denied"}', True),
        ('{"error": 0.5}', True),
        ("Error: none of the banks answered", True),
        ("KeyError: 0", True),
        ("ValueError: None", True),
    ],
)
def test_a_field_that_denies_an_error_is_no_failed_call(text, failed):
    log = run(ASKS, result(text))
    assert (marked(log, "failed_call"), marked(log, "empty_result")) == ([1] if failed else [], [])


def test_a_tool_writes_by_its_verb():
    tools = {
        "get_post": False,
        "blog.listPost": False,
        "post_list": True,
        "get_or_create": True,
        "search_replace": True,
    }
    for tool, writes in tools.items():
        assert marked(run(clerk(f'{tool}({{"id": 7}})'), result("ok", tool)), "write") == (
            [1] if writes else []
        )


def test_a_value_is_the_same_however_it_is_written():
    assert marked(run(clerk("So the sum is 1500.00 dollars.")), "unsupported_value") == []
    assert marked(run(clerk("So the sum is 150 dollars.")), "unsupported_value") == [1]


def test_an_error_that_a_long_prompt_only_repeats_is_not_a_new_one():
    preamble = "\n".join(f"Rule {chr(97 + n) * 70}" for n in range(25))
    first, second = f"{preamble}\nError: offline", f"{preamble}\nError: offline\nThe rate is 3.1%."
    assert marked(run(ASKS, result(first), ASKS, result(second)), "failed_call") == [1]


def test_successful_runs_show_where_a_run_departs():
    good = [run(ASKS, FINE, id=f"good-{n}", succeeded=True) for n in range(10)]
    bad = run(ASKS, FINE, clerk('guess({"rate": 4.2})'), result("ok", "guess"))
    (system,), _ = learn_systems({0: [bad]}, good)
    assert marked(bad, "departs_in_calls", system.usual_calls) == [3]
    (with_few,), _ = learn_systems({0: [bad]}, good[:3])
    assert marked(bad, "departs_in_calls", with_few.usual_calls) == []


def test_a_success_beside_a_run_does_not_change_its_answer(tmp_path):
    good = run(ASKS, FINE, clerk("The rate is 3.1%."), id="good", succeeded=True)
    api.write_logs([good, INVENTS], both := tmp_path / "both.jsonl")
    api.write_logs([INVENTS], alone := tmp_path / "alone.jsonl")
    rows = [whowhen("attribute", path, "--model", "evidence", "--json").rows() for path in (both, alone)]
    assert rows[0] == rows[1]


def test_the_answer_names_the_invented_value(model, tmp_path):
    answer = model.attribute(INVENTS)
    sentence = "Step 3 states 4.2%, which the result before it does not hold."
    assert answer.step == 3 and sentence in [own.text for own in answer.evidence]
    api.write_logs([INVENTS], path := tmp_path / "run.jsonl")
    assert answer.evidence[0].text in whowhen("attribute", path, "--model", "Evidence").ok().out


def test_taking_a_signal_away_costs_the_step_its_stated_lead(model):
    def lead(without=None):
        head = model.head.model_copy(deep=True)
        head.terms[0].weights["which_step"].signals.pop(without, None)
        scores = np.log(StepJudge(head).which_step(Excerpt.of(INVENTS)).scores)
        return scores[3] - scores[[1, 4]].mean()

    evidence = model.attribute(INVENTS).evidence
    assert len(evidence) > 1
    for own in evidence:
        loss = lead() - lead(without=own.signal)
        assert loss == pytest.approx(own.weight, abs=1e-3) and loss > 0


def random_log(rng):
    pieces = [
        "4.2%",
        "1,000",
        "Error: x",
        "answer is 7",
        "```",
        "set(a=1)",
        "棚",
        "please",
        "\n",
        "",
        "\u2019",
        ".",
    ]
    speakers = [("user", ""), ("system", ""), ("A", ""), ("B", ""), ("A", "tool set"), ("B", "tool")]
    steps = [
        Step(agent, " ".join(rng.choices(pieces, k=rng.randint(0, 9))), note)
        for agent, note in rng.choices(speakers, k=rng.randint(1, 12))
    ]
    return Trajectory(id="x", task_id="x", task=rng.choice(["", TASK]), steps=tuple(steps))


@pytest.mark.parametrize("strategy", ["all_at_once", "step_by_step", "binary_search", "hybrid"])
def test_any_log_gets_a_sound_answer_that_no_agents_name_changes(model, strategy):
    rng = random.Random(0)
    for log in (random_log(rng) for _ in range(60)):
        answer = model.attribute(log, strategy)
        if not any(step.kind == "agent" for step in log.steps):
            assert (answer.step, answer.cause) == (None, "no agent took a turn")
            continue
        assert np.isfinite(answer.scores).all() and all(
            own.step == answer.step for own in answer.evidence or ()
        )
        names = {"A": "WebSurfer", "B": "Verification_Expert"}
        renamed = tuple(replace(step, agent=names.get(step.agent, step.agent)) for step in log.steps)
        assert model.attribute(replace(log, steps=renamed), strategy).scores == answer.scores


def test_it_needs_no_torch_and_no_network(tmp_path):
    path = write_rows(tmp_path / "run.jsonl", [{"task": "Add.", "history": [{"name": "A", "content": "41"}]}])
    code = (
        "import runpy, sys; sys.modules.update(dict.fromkeys(['torch', 'huggingface_hub', 'scipy']));"
        f"sys.argv = ['whowhen', 'attribute', {str(path)!r}, '--model', 'evidence', '--json'];"
        "runpy.run_module('whowhen', run_name='__main__')"
    )
    assert json.loads(python("-c", code).ok().out)["unfamiliar"] is True


@pytest.mark.slow
def test_it_warns_when_scored_on_its_training_logs(real_data, tmp_path):
    data = real_data / "tau_retail"
    scored = whowhen("eval", "--model", "evidence", "--data", data, "--strategy", "all_at_once").ok()
    assert "trained on the tasks of 28 of these 28" in scored.err and "NOT held out" in scored.out


def test_the_scores_that_cut_a_generators_prompts_never_drift():
    """Stored generators were trained on these cuts. Leave a new signal out of `plain_scores`."""
    log = run(
        Step("Planner", "Clerk, look up the rate and compute the interest."),
        Step("Clerk", "lookup(account=7)", kind="agent", tool="lookup"),
        Step("lookup", "Error: no such account", kind="tool", failed=True),
        clerk("I assume that the rate is 4.2%, so it is probably 63 dollars."),
        Step("Planner", "Sorry, that may be wrong. The final answer is 63."),
    )
    pinned = [0.0004, 0.0238, 0.314, 0.0004, 0.642, 0.0194]
    assert plain_scores(Excerpt.of(log)) == pytest.approx(pinned, abs=1e-4)
    assert len(NAMES) == 40  # a new one may not show in this log
