"""What a verdict may depend on, through a trained adapter."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import FAULT, STRATEGIES, marked_records, plain_log, steps, whowhen, write_rows

from whowhen import Label, load_model, read_logs
from whowhen.models.load import load
from whowhen.models.options import Options
from whowhen.records import Excerpt
from whowhen.strategies import search

some_steps = st.lists(steps, min_size=1, max_size=12).map(tuple)


@pytest.fixture(scope="module")
def loaded(adapter):
    model = load(adapter, Options(hardware={"dtype": "float32"}))
    model.open()
    return model


class Steered:
    """Records the real judge's probabilities, while it leads the search to `target`."""

    def __init__(self, judge, target):
        self.judge, self.target, self.seen = judge, target, {}

    def _record(self, excerpt, verdict, yes):
        self.seen[excerpt.start, excerpt.end] = verdict.probability
        return replace(verdict, yes=yes)

    def is_error(self, excerpt):
        return self._record(excerpt, self.judge.is_error(excerpt), excerpt.end == self.target)

    def which_half(self, excerpt, mid):
        return self._record(excerpt, self.judge.which_half(excerpt, mid), self.target <= mid)


def probabilities(loaded, own_steps, strategy, target):
    judge = Steered(loaded.judge(), target)
    search(plain_log(1, steps=own_steps), judge, strategy)
    return judge.seen


@settings(max_examples=15)
@given(some_steps, some_steps)
def test_a_verdict_on_a_step_ignores_later_steps_and_the_length(loaded, start, rest):
    alone = probabilities(loaded, start, "step_by_step", len(start) - 1)
    assert probabilities(loaded, start + rest * 9, "step_by_step", len(start) - 1) == alone


@settings(max_examples=15)
@given(st.lists(steps, min_size=12, max_size=12).map(tuple))
def test_the_choice_of_a_half_ignores_text_outside_the_segment(loaded, monkeypatch, others):
    # The search's first question shows the whole log, and the system that it recognises there still counts.
    monkeypatch.setattr(loaded.head.systems[0].profile, "limit", 0)
    own = plain_log(16).steps
    before = probabilities(loaded, own, "binary_search", 9)
    after = probabilities(loaded, others[:8] + own[8:12] + others[8:], "binary_search", 9)
    for segment in ((8, 11), (8, 9)):
        assert after[segment] == pytest.approx(before[segment], rel=1e-3)


def test_text_that_a_strategy_may_see_does_change_its_verdict(loaded):
    own = plain_log(4).steps
    changed = (*own[:3], replace(own[3], content=f"{FAULT} {FAULT}"))
    for strategy in ("step_by_step", "binary_search"):
        before, after = (probabilities(loaded, case, strategy, 3)[0, 3] for case in (own, changed))
        assert after != pytest.approx(before, rel=0.01)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_only_the_task_and_the_steps_reach_the_model(adapter, data, strategy):
    log = read_logs(data)[0]
    disguised = replace(
        log, label=Label("Nobody", 2, "other"), task_id="x", subset="Hand-Crafted", correct_answer="other"
    )
    assert load_model(adapter).attribute(disguised, strategy) == load_model(adapter).attribute(log, strategy)


def test_a_cached_walk_agrees_with_reading_each_prefix_afresh(loaded):
    log = plain_log(25)
    walked = probabilities(loaded, log.steps, "step_by_step", 24)
    for step in range(25):
        fresh = loaded.judge().is_error(Excerpt.of(log).segment(0, step))
        assert walked[0, step] == pytest.approx(fresh.probability, rel=1e-3)


def test_a_reused_prefix_counts_once(loaded):
    log = plain_log(25)
    windows = loaded.reader().cutter.windows(Excerpt.of(log))
    assert len(windows) > 1
    total = sum(len(window.ids) for window in windows)
    assert search(log, Steered(loaded.judge(), 24), "step_by_step").tokens == total
    assert loaded.attribute(log).tokens == total


@pytest.mark.parametrize("length", [1, 2, 150])
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_every_step_gets_a_score_at_any_length(loaded, length, strategy):
    answer = search(plain_log(length), loaded.judge(), strategy)
    assert len(answer.scores) == length and all(0 <= score <= 1 for score in answer.scores)
    if answer.step is None:  # only a walk can end without one
        assert strategy in ("step_by_step", "hybrid") and answer.cause == "every verdict was no"
    else:
        assert answer.suspects[0] == answer.step


def test_a_log_unlike_the_training_logs_is_flagged_and_told_the_cure(adapter, tmp_path):
    strange = {"id": "strange", "history": [{"name": "机器人", "content": "ЖЖЖ ЩЩЩ ЮЮЮ"}] * 5}
    path = write_rows(tmp_path / "logs.jsonl", [*marked_records(20)[24:], strange])
    *flags, last = (
        row["unfamiliar"] for row in whowhen("attribute", path, "--model", adapter, "--json").rows()
    )
    assert sum(flags) < len(flags) / 4 and last is True
    text = whowhen("attribute", path, "--model", adapter).ok().out
    assert (
        text.count("has not seen this agent system")
        == text.count("whowhen train specialist")
        == sum(flags) + 1
    )
    assert text.count("In 80% of runs like this one") == len(flags) - sum(flags)


def test_the_flag_follows_a_logs_content_and_not_its_format(adapter, data, tmp_path):
    log = read_logs(data)[0]
    messages = [{"role": "assistant", "name": step.agent, "content": step.content} for step in log.steps]
    path = write_rows(tmp_path / "openai.jsonl", [{"task": log.task, "messages": messages}])
    ours, theirs = (load_model(adapter).attribute(own) for own in (log, *read_logs(path)))
    assert (ours.unfamiliar, ours.scores) == (theirs.unfamiliar, theirs.scores)


def test_the_suspects_are_the_answer_and_the_steps_above_the_floor(adapter):
    own, log = load_model(adapter), plain_log(12)
    excerpt = Excerpt.of(log)
    calibration = own.head.calibration(own.head.view("which_step", excerpt, own.head.systems_of(excerpt)))
    plain = search(log, own.judge(), "all_at_once")
    order = sorted(range(12), key=lambda step: -plain.scores[step])
    for floor, count in [(0, 12), (plain.scores[order[3]] * 12 * 0.9999, 4), (13, 1)]:
        calibration.suspect_floor = floor
        assert list(search(log, own.judge(), "all_at_once").suspects) == order[:count]
    calibration.temperature *= 2
    flatter = search(log, own.judge(), "all_at_once")
    assert flatter.step == plain.step and max(flatter.scores) < max(plain.scores)
