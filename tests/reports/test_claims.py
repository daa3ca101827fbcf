"""An answer claims no more than is known."""

from dataclasses import replace

import pytest
from support import ROOT, whowhen

import whowhen as api
from whowhen.reports.text import attribution_text

INPUTS = ROOT / "tests" / "models" / "inputs"


@pytest.mark.parametrize("name", ["ok_unknown.json", "ok_chat.json"])
def test_a_run_of_unknown_outcome_is_not_called_failed(name):
    command = ("attribute", INPUTS / name, "--model", "evidence")
    (row,), out = whowhen(*command, "--json").rows(), whowhen(*command).ok().out
    assert (row["failed"], row["coverage"]) == (None, None)
    assert "80%" not in out and out.index("holds only if it did") < out.index("step 1")


def test_coverage_is_promised_only_for_a_whole_failed_run_of_a_system_that_it_was_calibrated_on(
    adapter, data
):
    model, log = api.load_model(adapter), api.read_logs(data)[0]
    answer = model.attribute(log)
    assert (answer.failed, answer.coverage) == (True, 0.8) and "In 80% of runs" in attribution_text(
        log, answer
    )
    stranger = replace(api.read_logs(INPUTS / "think.json")[0], succeeded=False)
    for own, strategy in [
        (stranger, "all_at_once"),
        (log, "binary_search"),
        (replace(log, label=None, succeeded=None), "all_at_once"),
        (replace(log, label=None, succeeded=True), "all_at_once"),
    ]:
        answer = model.attribute(own, strategy)
        assert answer.coverage is None and "80%" not in attribution_text(own, answer)


def test_a_low_score_is_called_uncertain_before_its_step_is_named():
    model, sample = api.load_model("evidence"), api.read_logs("sample")
    answers = [(log, model.attribute(log)) for log in [*sample, *api.read_logs(INPUTS / "coding.jsonl")]]
    assert {answer.uncertain for _, answer in answers} == {True, False}
    for log, answer in answers:
        text = attribution_text(log, answer)
        assert answer.uncertain == (answer.scores[answer.step] < 0.5)
        assert text.splitlines()[2].startswith("  Uncertain" if answer.uncertain else "  Suspect")
        assert ("Suspect" in text) != answer.uncertain


def test_evidence_is_at_most_three_different_facts():
    model = api.load_model("evidence")
    shown = [[own.signal for own in model.attribute(log).evidence] for log in api.read_logs("sample")]
    assert max(map(len, shown)) == 3
    for signals in shown:
        assert len({"carries_out", "first_handover"} & set(signals)) < 2
        assert len({"unsupported_value", "value_reaches_answer", "first_to_name_answer"} & set(signals)) < 2
        assert not {"agent_turn", "nothing_before", "own_work"} & set(signals)


def test_scores_that_are_no_probabilities_show_no_certainty():
    (log,) = api.read_logs(INPUTS / "ok_unknown.json")
    assert api.attribute(log, lambda excerpt: [len(step.content) for step in excerpt.steps]).uncertain
