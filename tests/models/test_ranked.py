import json
import math
import re

import pytest
from fake_server import completion, failure, perfect, prompt_of, ranking
from hypothesis import given
from hypothesis import strategies as st
from support import marked_records, plain_log, read_rows, record, whowhen, write_rows

from whowhen import attribute, load_model, read_logs
from whowhen.evaluation.predictions import read_predictions
from whowhen.models.chat.ranking import read_ranking
from whowhen.records import FAULTS
from whowhen.strategies import spread


@pytest.fixture
def one(tmp_path):
    history = [{"name": f"agent {number}", "content": "Done."} for number in range(6)]
    return write_rows(tmp_path / "one.jsonl", [record(history=history, mistake_agent="agent 1")])


def ask(path, *options, model="openai:judge", strategy="ranked"):
    return whowhen("attribute", path, "--model", model, "--strategy", strategy, "--json", *options)


def pairs(row):
    return [(own["step"], own["probability"]) for own in row["candidates"]]


def in_turn(*replies):
    queue = list(replies)
    return lambda _: queue.pop(0)


def test_a_ranking_fills_the_answer_and_spreads_what_it_leaves(server, one):
    server.reply = lambda _: ranking((1, 0.2), (4, 0.6), fault="Bad code")
    (row,) = ask(one).rows()
    assert (row["step"], row["agent"], row["suspects"]) == (4, "agent 4", [4, 1])
    assert row["scores"] == [0.05, 0.2, 0.05, 0.05, 0.6, 0.05]
    assert (pairs(row), row["fault"], row["reason"]) == ([(4, 0.6), (1, 0.2)], "bad_code", "It guessed.")
    (request,) = server.requests
    schema = request["response_format"]["json_schema"]["schema"]
    assert schema["properties"]["fault"]["enum"] == list(FAULTS)
    assert all(kind in prompt_of(request) for kind in FAULTS)
    assert (
        "Fault: bad_code" in whowhen("attribute", one, "--model", "openai:judge", "--strategy", "ranked").out
    )


def test_the_judge_may_find_that_nothing_went_wrong(server, one):
    server.reply = lambda _: ranking(reason="The sum is right.")
    answer = attribute(read_logs(one)[0], "openai:judge", "ranked")
    assert (answer.step, answer.candidates, answer.fault) == (None, (), None)
    assert "nothing went wrong" in answer.cause and answer.reason == "The sum is right."


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (ranking((6, 0.9)), "named a step outside the log"),
        (completion("Step: 6"), "named a step outside the log"),
        (
            completion('{"candidates": [{"step": 1, "probability": 0.5}, {"st', "length"),
            "cut off at --max-tokens",
        ),
        (completion('{"candidates": [{"step": 1, "probability": 0.5} {"step": 2}]}'), "unclear reply"),
        (completion('{"candidates": null}'), "unclear reply"),
    ],
)
def test_a_ranking_that_cannot_be_used_is_no_answer(server, one, reply, cause):
    server.reply = lambda _: reply
    (row,) = ask(one).rows()
    assert (row["step"], row["candidates"], row["cause"]) == (None, None, cause)


@pytest.mark.parametrize(
    "listed",
    [
        '[{"step": 4, "probability": 0.5}, {"step": 1, "probability": 0.25}]',
        '[{"Step": "1", "Probability": "0.25"}, {"Step": "Step 4", "Probability": "50%"},]',
        '[{"step": 4.0, "confidence": 50}, {"step": 1, "confidence": 25}]',
        '[{"step": 9, "probability": 0.1}, [4, 0.5], [1, 0.25], [4, 0.1], [2, 0], [-1, 0.1]]',
        "[4, 1]",
    ],
)
@pytest.mark.parametrize("frame", ["%s", "So:\n```json\n%s\n```", '<think>{"candidates": []}</think>%s'])
def test_a_ranking_is_read_as_models_write_it(listed, frame):
    found = read_ranking(frame % f'{{"candidates": {listed}, "fault": "bad luck"}}', range(6))
    assert (found.candidates, found.fault, found.reason) == (((4, 0.5), (1, 0.25)), "other", None)


values = st.none() | st.booleans() | st.integers(-2, 120) | st.floats() | st.text(max_size=3)


@given(
    st.lists(st.fixed_dictionaries({"step": st.integers(-1, 8) | values, "probability": values})),
    st.integers(1, 8),
)
def test_any_ranking_gives_scores_that_sum_to_one(listed, steps):
    found = read_ranking(json.dumps({"candidates": listed}), range(steps))
    if found and found.candidates:
        scores = spread(found.candidates, steps)
        assert len(found.candidates) <= 5 and min(scores) >= 0 and math.isclose(sum(scores), 1)


@pytest.mark.parametrize("words", ["response_format json_schema is not supported", "Invalid request."])
def test_a_server_that_refuses_structured_output_is_asked_without_it(server, data, words):
    server.reply = lambda request: failure(400, words) if "response_format" in request else perfect(request)
    steps = [row["step"] for row in ask(data, "--concurrency", "1").rows()]
    assert steps == [log.label.step for log in read_logs(data)] and len(server.requests) == 25


def test_eval_keeps_the_ranking(server, data, tmp_path):
    whowhen(
        "eval", "--model", "openai:judge", "--data", data, "--strategy", "ranked", "--out", tmp_path / "e"
    ).ok()
    answers = {own.answer.id: own.answer for own in read_predictions(tmp_path / "e" / "predictions.jsonl")}
    for log in read_logs(data):
        assert (answers[log.id].candidates[0], answers[log.id].fault) == ((log.label.step, 0.7), "wrong_fact")
    assert {row["strategy"] for row in read_rows(tmp_path / "e" / "structure_ranker.jsonl")} == {"ranked"}


@pytest.mark.parametrize(
    ("returned", "steps"),
    [(3, [3]), ([0, 1, 2, 3, 4, 5, 6], [6, 5, 4, 3, 2]), ([-9, 0, -1, -2, -3, -4, -5], [1, 2, 3, 4, 5])],
)
def test_a_function_gives_its_best_five(returned, steps):
    answer = attribute(plain_log(7), lambda _: returned, "ranked")
    assert [step for step, _ in answer.candidates] == steps and math.isclose(sum(answer.scores), 1)


@pytest.mark.parametrize("kind", ["adapter", "base_model"])
def test_a_local_model_gives_its_best_five(kind, request, one):
    model = request.getfixturevalue(kind)
    (row,) = ask(one, "--no-reasons", model=model).rows()
    (plain,) = whowhen("attribute", one, "--model", model, "--no-reasons", "--json").rows()
    assert row["step"] == plain["step"] == pairs(row)[0][0] and len(pairs(row)) == 5
    assert row["scores"] == pytest.approx(plain["scores"], rel=1e-4)


def kept_words(request):
    return [line.count("word") for line in re.findall(r"^\[Step .*", prompt_of(request), re.MULTILINE)]


@pytest.fixture
def long_log(tmp_path):
    history = [{"name": "A", "content": "word " * 600} for _ in range(12)]
    return read_logs(write_rows(tmp_path / "long.json", [record(history=history, mistake_agent="A")]))[0]


def test_only_ranked_shortens_where_there_is_least_to_suspect(server, long_log):
    server.reply = lambda _: completion("Step: 0")
    model = load_model("openai:judge", prompt_tokens=3000)
    assert model.rank(long_log, [float(step == 7) for step in range(12)]).shortened
    assert model.attribute(long_log, "all_at_once").shortened
    uneven, *_, even = map(kept_words, server.requests)
    assert uneven[7] == 600 > uneven[6] == uneven[8] > uneven[0] > 0
    assert len(uneven) == 12 and len(set(even)) == 1


def test_by_default_the_signals_say_where_to_shorten(server, long_log):
    server.reply = lambda _: completion("Step: 0")
    load_model("openai:judge", prompt_tokens=3000).attribute(long_log, "ranked")
    kept = kept_words(server.requests[0])
    assert kept[attribute(long_log, "evidence").step] == max(kept) > min(kept)


def test_samples_vote_and_each_is_cached(server, one):
    server.reply = in_turn(
        ranking((1, 0.5), (2, 0.4), reason="First."),
        ranking((2, 0.8), fault="bad_plan", reason="Second."),
        ranking(),
        *[completion("Hard to say.")] * 2,  # the second command asks for this sample again
    )
    for _ in range(2):
        (row,) = ask(one, "--samples", "4").rows()
        assert pairs(row) == [(2, 0.6), (1, 0.25)]
        assert (row["fault"], row["reason"], row["tokens"]) == ("bad_plan", "Second.", 400)
    assert [request["temperature"] for request in server.requests] == [1] * 5


def test_the_other_strategies_take_the_majority(server, one):
    server.reply = in_turn(*(completion(f"Step: {step}") for step in (3, 1, 99, 1, 1)))
    (row,) = ask(one, "--samples", "5", strategy="all_at_once").rows()
    assert (row["step"], row["scores"]) == (1, [0, 0.75, 0, 0.25, 0, 0])


def test_sampling_is_sent_and_keeps_replies_and_results_apart(server, tmp_path):
    path = write_rows(tmp_path / "a.jsonl", marked_records(1)[:1])
    options = ("eval", "--model", "openai:judge", "--data", path, "--strategy", "ranked")
    whowhen(*options, "--out", tmp_path / "e").ok()
    chosen = ("--temperature", "0.3", "--reasoning-effort", "High")
    whowhen(*options, *chosen, "--out", tmp_path / "e").refused("sampling")
    assert "temperature 0.3, reasoning effort high" in whowhen(*options, *chosen).ok().out
    sent = [(request["temperature"], request.get("reasoning_effort")) for request in server.requests]
    assert sent == [(0, None), (0.3, "high")]
    assert re.search(r"ranked +\| +3 \|", whowhen(*options, "--samples", "3", "--dry-run").ok().out)


def test_a_refused_choice_is_left_out_with_a_warning(server, one):
    refusal = failure(400, "Unrecognized request argument supplied: reasoning_effort")
    server.reply = lambda request: refusal if "reasoning_effort" in request else ranking((1, 1))
    result = ask(one, "--reasoning-effort", "low")
    assert result.rows()[0]["step"] == 1 and "refuses reasoning_effort" in result.err


@pytest.mark.parametrize(
    ("options", "part"),
    [
        (["--temperature", "nan"], "0 to 2"),
        (["--samples", "0"], "1 to 100"),
        (["--samples", "3", "--temperature", "0"], "all be the same"),
    ],
)
def test_sampling_that_makes_no_sense_is_refused(server, one, options, part):
    ask(one, *options).refused(part)
