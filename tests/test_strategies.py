import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import STRATEGIES, plain_log

from whowhen import InputError
from whowhen.strategies import Choice, Verdict, search


class Perfect:
    def __init__(self, decisive):
        self.decisive = decisive
        self.shown = []

    def which_step(self, excerpt):
        self.shown.append(excerpt)
        return Choice(self.decisive, tokens=7, reason="because")

    def is_error(self, excerpt):
        self.shown.append(excerpt)
        return Verdict(excerpt.end == self.decisive, tokens=7, reason="because")

    def which_half(self, excerpt, mid):
        self.shown.append(excerpt)
        assert mid == excerpt.start + (excerpt.end - excerpt.start) // 2
        return Verdict(self.decisive <= mid, tokens=7, reason="because")


class Mute(Perfect):
    def which_step(self, excerpt):
        return Choice(None)

    def is_error(self, excerpt):
        return Verdict(None)

    def which_half(self, excerpt, mid):
        return Verdict(None)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_perfect_judge_leads_to_every_step_of_every_short_log(strategy):
    for length in range(1, 35):
        for decisive in range(length):
            log, judge = plain_log(length), Perfect(decisive)
            answer = search(log, judge, strategy)
            assert (answer.step, answer.agent) == (decisive, log.steps[decisive].agent)
            assert answer.tokens == 7 * len(judge.shown)


@given(st.integers(35, 2000), st.floats(0, 1), st.sampled_from(STRATEGIES))
def test_a_perfect_judge_leads_to_the_step_of_a_long_log(length, place, strategy):
    decisive = round(place * (length - 1))
    assert search(plain_log(length), Perfect(decisive), strategy).step == decisive


def test_a_walk_shows_each_prefix_and_stops_at_the_first_yes():
    log, judge = plain_log(9), Perfect(3)
    search(log, judge, "step_by_step")
    assert [excerpt.steps for excerpt in judge.shown] == [log.steps[:count] for count in (1, 2, 3, 4)]


def test_a_binary_search_shows_only_the_segment():
    log, judge = plain_log(10), Perfect(6)
    search(log, judge, "binary_search")
    assert [(excerpt.start, excerpt.end) for excerpt in judge.shown] == [(0, 9), (5, 9), (5, 7), (5, 6)]
    assert all(excerpt.steps == log.steps[excerpt.start : excerpt.end + 1] for excerpt in judge.shown)


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("show_answer", [False, True])
def test_the_correct_answer_is_shown_only_when_asked_for(strategy, show_answer):
    judge = Perfect(2)
    search(plain_log(4, correct_answer="42"), judge, strategy, show_answer)
    assert {excerpt.correct_answer for excerpt in judge.shown} == {"42" if show_answer else None}


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_no_answer_is_never_turned_into_a_guess(strategy):
    answer = search(plain_log(5), Mute(0), strategy)
    assert (answer.step, answer.agent, answer.scores) == (None, None, None)


@pytest.mark.parametrize("strategy", ["all_at_once", "step_by_step"])
def test_a_step_outside_the_log_is_no_answer(strategy):
    assert search(plain_log(5), Perfect(5), strategy).step is None


def test_a_binary_search_shares_its_probabilities_out_among_the_steps():
    class Leaning(Perfect):
        def which_half(self, excerpt, mid):
            return Verdict(True, 0.75)

    answer = search(plain_log(4), Leaning(0), "binary_search")
    assert answer.scores == pytest.approx([0.5625, 0.1875, 0.125, 0.125])
    assert math.isclose(sum(answer.scores), 1)
    assert answer.suspects == (0, 1, 2)


def test_strategy_names_are_read_as_typed():
    assert search(plain_log(3), Perfect(1), " Binary-Search").strategy == "binary_search"
    with pytest.raises(InputError, match="Use one of all_at_once"):
        search(plain_log(3), Perfect(1), "guess")


@pytest.mark.parametrize(
    ("named", "walked"), [("AGENT 0", [0, 3, 6, 9]), ("Ghost", [1, 4, 7]), (None, [1, 4, 7])]
)
def test_hybrid_walks_only_the_chosen_agents_steps(named, walked):
    class Naming(Perfect):
        def which_step(self, excerpt):
            return Choice(1, named)

    judge = Naming(7)
    answer = search(plain_log(10), judge, "hybrid")
    assert [(excerpt.start, excerpt.end) for excerpt in judge.shown] == [(0, step) for step in walked]
    assert (answer.step, answer.cause) == ((7, None) if 7 in walked else (None, "every verdict was no"))
