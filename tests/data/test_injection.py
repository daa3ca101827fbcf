from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import steps, whowhen, write_rows

import whowhen as api
from whowhen import InputError, Step, Trajectory
from whowhen.data.folds import assign_folds
from whowhen.data.mistakes import MISTAKES
from whowhen.data.sample.build import sample_cases


def order(number):
    call = {"name": "refund", "arguments": f'{{"order": "ORD-{7100 + number}", "amount": {250 + number}}}'}
    look = {"name": "find_order", "arguments": f'{{"order": "ORD-{7100 + number}"}}'}
    return {
        "id": f"order-{number}",
        "success": True,
        "messages": [
            {"role": "system", "content": "You are the desk. Refunds take 5 days."},
            {"role": "user", "content": f"Please refund order ORD-{7100 + number}."},
            {"role": "assistant", "tool_calls": [{"id": "a", "type": "function", "function": look}]},
            {"role": "tool", "tool_call_id": "a", "content": f"paid {250 + number}"},
            {"role": "assistant", "content": f"The order is paid in full. You will get {250 + number} back."},
            {"role": "assistant", "tool_calls": [{"id": "b", "type": "function", "function": call}]},
            {"role": "tool", "tool_call_id": "b", "content": "done"},
            {"role": "assistant", "content": f"I refunded {250 + number}."},
        ],
    }


@pytest.fixture
def runs(tmp_path):
    return write_rows(tmp_path / "runs.jsonl", map(order, range(14)))


def test_the_command_makes_faults_that_reach_the_refund(runs, tmp_path):
    result = whowhen("inject", runs, "--out", tmp_path / "new" / "made.jsonl").ok()
    assert "28 synthetic" in result.err and "unverified" in result.err
    clean, made = {log.id: log for log in api.read_logs(runs)}, api.read_logs(tmp_path / "new")
    assert made == api.inject(reversed(clean.values())) != api.inject(clean.values(), seed=1)
    assert {log.injection.kind for log in made} == {"wrong_number", "wrong_identifier", "omission"}
    assert {log.label.step for log in made} == {2, 4, 5}
    assert len({(log.injection.origin, log.label.step) for log in made}) == 28
    for log in made:
        origin, step = clean[log.injection.origin], log.label.step
        assert (log.synthetic, log.succeeded, log.injection.verified) == (True, False, False)
        assert log.task_id == origin.task_id and log.label.agent == "assistant"
        assert log.steps[:step] == origin.steps[:step] and log.steps[step] != origin.steps[step]
        assert origin.steps[5] not in log.steps and log.steps[step + 1 :] != origin.steps[step + 1 :]


def test_a_replay_tries_every_kind_of_mistake_but_none_of_the_customers(runs):
    def replay(log, first):
        return replace(log, steps=first, succeeded=first == log.steps[: len(first)])

    talked = [
        replace(log, steps=(*log.steps, Step("customer", "Is it all 250?"))) for log in api.read_logs(runs)
    ]
    made = api.inject(talked, replay=replay)
    assert {log.injection.kind for log in made} == set(MISTAKES)
    assert {log.label.step for log in made} == {2, 4, 5, 7}


def spoiled(*turns):
    """Every failure that some seeds make of one run, as its steps' texts, by the labelled step."""
    clean = Trajectory(
        id="a", task_id="a", task="Sum", steps=tuple(Step(*own) for own in turns), succeeded=True
    )
    made = (log for seed in range(9) for log in api.inject([clean], per_run=9, seed=seed))
    return {log.label.step: [step.content for step in log.steps] for log in made}


def test_later_steps_build_on_a_wrong_number():
    said = spoiled(("A", "Total 480."), ("B", "So 480, not 1480 or 480.5."), ("C", "Answer: 480"))[0]
    wrong = said[0][6:9]
    assert wrong != "480" and said[1:] == [f"So {wrong}, not 1480 or 480.5.", f"Answer: {wrong}"]


@pytest.mark.parametrize("speaker", ["customer", "tool"])
def test_a_value_that_is_put_right_or_leads_nowhere_is_not_spoiled(speaker):
    turns = [("A", "It is 480."), ("A", "I looked on 33 shelves."), (speaker, "480"), ("A", "Answer: 480")]
    assert spoiled(*turns).keys() == {3}


@pytest.mark.parametrize("name", ["tau-airline", "tau-retail"])
@pytest.mark.slow
def test_real_runs_are_spoiled_only_in_an_agents_step_that_changes_later_ones(real_data, monkeypatch, name):
    monkeypatch.setenv("WHOWHEN_DATA", str(real_data))
    clean = {log.id: log for log in api.read_logs(name) if log.succeeded}
    made = api.inject(clean.values())
    assert len(made) > 30
    for log in made:
        origin, after = clean[log.injection.origin], log.label.step + 1
        assert log.steps[log.label.step].kind == "agent" and log.steps[after:] != origin.steps[after:]
        users = [[step for step in own.steps if step.kind == "user"] for own in (log, origin)]
        assert users[0] == users[1]


def test_bad_input_is_refused_and_nothing_is_lost(runs, data, tmp_path):
    before = runs.read_bytes()
    whowhen("inject", runs, "--out", runs).refused(runs, "already exists")
    assert runs.read_bytes() == before
    whowhen("inject", runs, "--out", tmp_path / "made.txt").refused(".jsonl")
    whowhen("inject", runs, "--out", tmp_path / "labels.jsonl").refused("labels file")
    whowhen("inject", runs, "--out", runs / "made.jsonl").refused(runs)
    whowhen("inject", data, "--out", tmp_path / "made.jsonl").refused(data, "no successful run")
    assert list(tmp_path.iterdir()) == [runs]


def test_faults_are_not_made_twice_in_one_folder(runs, tmp_path):
    whowhen("inject", tmp_path, "--out", tmp_path / "a.jsonl").ok()
    whowhen("inject", tmp_path, "--out", tmp_path / "b.jsonl").refused("another --seed")
    whowhen("inject", tmp_path, "--out", tmp_path / "b.jsonl", "--seed", 1).ok()
    assert len(api.read_logs(tmp_path)) == 14 + 2 * 28


def test_logs_that_would_not_read_back_are_not_written(runs, tmp_path):
    log, path = api.read_logs(runs)[0], tmp_path / "out.jsonl"
    for logs in ([log, log], [replace(log, label=api.Label("user", 8))], [replace(log, steps=())]):
        with pytest.raises(InputError, match="order-0"):
            api.write_logs(logs, path)
    for slip in (log, "logs"):
        with pytest.raises(TypeError, match="list of Trajectory"):
            api.write_logs(slip, path)
    assert not path.exists()


def test_only_faults_that_a_replay_shows_to_matter_are_kept(runs):
    def replay(log, first):
        """Only the refund itself matters."""
        new = (*first, *log.steps[len(first) :], Step("desk", "replayed"))
        return replace(log, steps=new, succeeded=new[5] == log.steps[5])

    made = api.inject(api.read_logs(runs), replay=replay)
    assert len(made) == 14
    assert {(log.label.step, log.injection.verified, log.steps[-1].content) for log in made} == {
        (5, True, "replayed")
    }


@pytest.mark.parametrize("outcome", [True, False])
def test_a_replay_that_ignores_its_steps_verifies_nothing(runs, outcome):
    def replay(log, first):
        return replace(log, steps=first, succeeded=outcome)

    logs = api.read_logs(runs)
    assert api.inject(logs, replay=replay) == []
    assert not api.confirm(logs[0], 2, "other", replay)


def test_a_replay_that_breaks_its_contract_is_named(runs):
    logs = api.read_logs(runs)
    with pytest.raises(TypeError, match="succeeded"):
        api.inject(logs, replay=lambda log, first: True)
    with pytest.raises(ValueError, match="steps it was given"):
        api.inject(logs, replay=lambda log, first: log)


def test_correcting_a_step_confirms_only_the_decisive_one():
    case = next(case for case in sample_cases() if case.log.label.step > 1)
    log, right = case.log, case.replay(case.log, ()).steps
    confirmed = [
        step for step in range(log.label.step + 1) if api.confirm(log, step, right[step].content, case.replay)
    ]
    assert confirmed == [log.label.step]
    with pytest.raises(InputError, match="no step -1"):
        api.confirm(log, -1, "", case.replay)


@given(st.lists(st.lists(steps, min_size=1, max_size=8), min_size=1, max_size=4), st.integers(0, 99))
def test_any_run_changes_first_at_its_label_and_keeps_its_fold(runs, seed):
    clean = [
        Trajectory(id=str(n), task_id=str(n), task="A task", steps=tuple(own)) for n, own in enumerate(runs)
    ]
    made = api.inject(clean, seed=seed)
    folds = assign_folds(clean + made, 3, seed)
    for log in made:
        origin = clean[int(log.injection.origin)]
        changed = [a != b for a, b in zip(log.steps, origin.steps, strict=True)]
        assert changed.index(True) == log.label.step and folds[log.task_id] == folds[origin.task_id]


def test_a_fault_keeps_none_of_its_origins_ratings(runs):
    rated = [replace(log, blamed="assistant", wrong_steps=(2,)) for log in api.read_logs(runs)]
    assert {(log.blamed, log.wrong_steps) for log in api.inject(rated)} == {(None, ())}


def test_a_run_that_blames_an_agent_has_failed_already(runs, caplog):
    first, *others = api.read_logs(runs)
    made = api.inject([replace(first, blamed="assistant", succeeded=None), *others])
    assert {log.injection.origin for log in made} == {log.id for log in others}
    assert f"failed already: {first.id}." in caplog.text


def test_a_run_whose_status_says_that_it_failed_gets_no_fault(tmp_path):
    statuses = [{"status": "done"}, {"status": 0}, {"status": "FAILED"}, {"runStatus": "error"}]
    rows = [order(number) | status for number, status in enumerate(statuses)]
    for row in rows:
        del row["success"]
    whowhen("inject", write_rows(tmp_path / "runs.jsonl", rows), "--out", tmp_path / "made.jsonl").ok()
    assert {log.injection.origin for log in api.read_logs(tmp_path / "made.jsonl")} == {"order-0", "order-1"}
