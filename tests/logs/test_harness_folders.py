"""The folders of Harbor, SWE-agent, mini-swe-agent and tau2-bench."""

import json
import random
import shutil
from pathlib import Path

import pytest
from coding_logs import saved, shown
from support import whowhen

from whowhen import read_logs

HERE = Path(__file__).parent
FORMATS = HERE / "inputs/formats"
CTRF = {"results": {"tool": {"name": "pytest"}, "tests": [{"name": "test_tins", "message": "It failed."}]}}
TIMEOUT = {"exception_type": "AgentTimeoutError", "exception_message": "900 s", "exception_traceback": "..."}


def example(name):
    return json.loads((FORMATS / name).read_text())


def trial(folder, files):
    for name, value in ({"agent/trajectory.json": example("atif.json")} | files).items():
        saved(folder, [value], name)
    return folder


def result(rewards, **more):
    return {"result.json": {"trial_name": "t", "verifier_result": rewards and {"rewards": rewards}} | more}


def rows(*arguments):
    printed = whowhen("show", *arguments, "--json")
    assert printed.err == ""
    return printed.rows()


def test_a_harbor_job_gives_one_run_a_trial(tmp_path):
    for name in ("result.json", "config.json", "lock.json", "job.log"):
        saved(tmp_path, [{"n_total_trials": 2}], name)
    beside = {"verifier/ctrf.json": CTRF, "artifacts/out.json": [1], "config.json": {}, "trial.log": ""}
    trial(tmp_path / "a", beside | result({"reward": 1.0}, task_name="paint"))
    trial(tmp_path / "b", beside | {"verifier/reward.txt": 0, "agent/episode-0/debug.json": {"x": 1}})
    shutil.copytree(HERE / "produced/claude-code", tmp_path / "a/agent/sessions/projects/-app")
    first, second = rows(tmp_path)
    assert (first["id"], first["succeeded"], first["meta"]["task_name"]) == (
        "a/agent/trajectory",
        True,
        "paint",
    )
    assert (second["id"], second["succeeded"]) == ("b/agent/trajectory", False)
    for part in ("b", "b/agent", "b/agent/trajectory.json"):
        assert [row["succeeded"] for row in rows(tmp_path / part)] == [False]


@pytest.mark.parametrize(
    ("files", "succeeded", "error"),
    [
        ({"verifier/reward.txt": 1.0}, True, None),
        ({"verifier/reward.txt": 0.5}, None, None),
        ({"verifier/reward.txt": 1, "verifier/reward.json": {"accuracy": 0}}, False, None),
        ({"verifier/reward.json": {"reward": 1, "crashes": 0}}, True, None),
        ({"verifier/reward.json": {"accuracy": 1, "crashes": 0}}, None, None),
        (result(None, exception_info=TIMEOUT), False, "AgentTimeoutError: 900 s"),
        (result({"reward": 1}, exception_info=TIMEOUT), True, "AgentTimeoutError: 900 s"),
    ],
)
def test_a_trials_outcome(tmp_path, files, succeeded, error):
    (row,) = rows(trial(tmp_path, files))
    assert (row["succeeded"], row["error"]) == (succeeded, error)


def test_outcome_names_one_of_several_rewards(tmp_path):
    trial(tmp_path, {"verifier/reward.json": {"accuracy": 1, "crashes": 0}})
    assert rows(tmp_path, "--outcome", "accuracy")[0]["succeeded"] is True


def test_each_step_of_a_trial_has_its_own_outcome(tmp_path):
    steps = [{"step_name": "two", "exception_info": TIMEOUT}]
    saved(tmp_path, result({"reward": 0.5}, step_results=steps).values(), "result.json")
    trial(tmp_path / "steps/one", {"verifier/reward.txt": 1})
    trial(tmp_path / "steps/two", {})
    assert [row["succeeded"] for row in rows(tmp_path)] == [True, False]


def test_a_trial_without_atif_or_any_log_or_a_sound_reward(tmp_path, caplog):
    shutil.copytree(HERE / "produced/codex", tmp_path / "a/agent/sessions")
    saved(tmp_path / "a", [1], "verifier/reward.txt")
    (tmp_path / "b/agent").mkdir(parents=True)
    saved(tmp_path / "b", result(None, exception_info=TIMEOUT).values(), "result.json")
    (trial(tmp_path / "c", {"verifier/reward.txt": 0}) / "verifier/reward.txt").write_text("")
    assert [log.succeeded for log in read_logs(tmp_path)] == [True, None]
    assert "b/result.json: holds no run" in caplog.text and "c/verifier/reward.txt" in caplog.text


def test_folders_that_only_have_harbors_names_are_read_whole(tmp_path):
    trial(tmp_path, {"verifier/run.json": example("atif.json"), "agent/other.json": example("atif.json")})
    assert len(rows(tmp_path)) == 3


def test_reports_and_patches_are_no_runs(tmp_path, caplog):
    saved(tmp_path, [example("mini-swe-agent.traj.json")], "a/a.traj.json")
    patch = {"model_name_or_path": "m", "instance_id": "a", "model_patch": "+5"}
    for name, value in {"preds.json": {"a": patch}, "all_preds.jsonl": patch, "tests.json": CTRF}.items():
        saved(tmp_path, [value], name)
    assert len(read_logs(tmp_path)) == 1
    assert caplog.text.count("holds no run") == 3
    whowhen("show", tmp_path / "tests.json").refused("a report of tests")


@pytest.mark.parametrize(
    ("name", "prompts"),
    [
        ("logs.json", [{"sessionId": "s", "messageId": 0, "type": "user", "message": "Paint."}]),
        ("history.jsonl", {"display": "Paint.", "pastedContents": {}, "project": "/a"}),
        ("history.jsonl", {"session_id": "s", "ts": 1, "text": "Paint."}),
    ],
)
def test_a_list_of_typed_prompts_costs_a_folder_nothing(tmp_path, name, prompts):
    shutil.copytree(HERE / "produced/gemini-cli/chats", tmp_path / "chats")
    whowhen("show", saved(tmp_path, [prompts], name)).refused("only the prompts")
    assert len(read_logs(tmp_path)) == 1


@pytest.mark.parametrize("finished", [True, False])
def test_each_of_swe_agents_attempts_is_read_once(tmp_path, finished):
    first = example("swe-agent.traj")
    attempts = [first, first, json.loads(json.dumps(first).replace("Buy 5", "Buy 6"))]
    for number, attempt in enumerate(attempts):
        saved(tmp_path, [attempt], f"a/attempt_{number}/a.traj")
    saved(tmp_path, [{"attempts": attempts} | (first if finished else {})], "a/a.traj")
    assert sorted("Buy 6" in str(row["steps"]) for row in rows(tmp_path)) == [False, False, True]


def test_tau2s_folder_reads_as_its_results_file(tmp_path):
    results = example("tau2.json")
    results["info"]["environment_info"] = {"domain_name": "paint", "policy": "Never guess."}
    whole = rows(saved(tmp_path, [results], "whole.json"))
    for simulation in results.pop("simulations"):
        saved(tmp_path, [simulation], f"night/simulations/{simulation['id']}.json")
    header = saved(tmp_path, [results | {"simulation_index": []}], "night/results.json")
    assert rows(tmp_path / "night") == rows(tmp_path / "night/simulations") == whole
    assert [json.dumps(row).count("Never guess.") for row in whole] == [1, 1]
    requests = tmp_path / "requests.jsonl"
    whowhen("attribute", tmp_path / "night", "--model", "openai:big", "--batch", requests)
    assert requests.read_text().count("Never guess.") == 1  # the other run succeeded
    whowhen("show", header).refused("Pass the folder")


def atif(folder, steps, name="run.json"):
    steps = [{"source": "user", "message": "Paint."}, *({"source": "agent"} | step for step in steps)]
    (log,) = read_logs(saved(folder, [{"schema_version": "ATIF-v1.2", "steps": steps}], name))
    return log


def use(number, text="Done."):
    return {
        "tool_calls": [{"tool_call_id": f"c_{number}", "function_name": "look", "arguments": {"n": number}}],
        "observation": {"results": [{"source_call_id": f"c_{number}", "content": text}]},
    }


@pytest.mark.parametrize("seed", range(5))
def test_a_reply_that_harbor_split_reads_as_a_whole_one(tmp_path, seed):
    dice, split, whole = random.Random(seed), [], []
    for turn in range(6):
        thought, text = {"reasoning_content": f"Think {turn}."}, dice.choice(["", "Looking."])
        uses = {number: use(number) for number in range(9 * turn, 9 * turn + dice.randint(1, 3))}
        split += [thought | {"message": ""}] * dice.randint(0, 1) + [thought | {"message": text}]
        split += [thought | own | {"message": f"Executed look c_{n}"} for n, own in uses.items()]
        calls = [own["tool_calls"][0] for own in uses.values()]
        results = [own["observation"]["results"][0] for own in uses.values()]
        whole.append(thought | {"message": text, "tool_calls": calls, "observation": {"results": results}})
    assert shown(atif(tmp_path, split)) == shown(atif(tmp_path, whole))
    assert sum(step.kind == "agent" for step in atif(tmp_path, split).steps) == 6


def test_a_loop_in_atif_is_not_one_reply(tmp_path):
    again = {"reasoning_content": "Try again.", "message": "", "metrics": {"prompt_tokens": 9}}
    assert len(atif(tmp_path, [again | use(1), again | use(2)]).steps) == 5


def test_the_failures_that_harbor_records_are_flagged(tmp_path):
    raw = {"tool_result_metadata": {"raw_tool_result": {"content": "No."}}, "tool_result_is_error": True}
    steps = [
        use(1, "No.\n\n[stdout]\nNo.") | {"extra": raw},
        use(2) | {"extra": {"tool_metadata": {"exit_code": 1}}},
        use(3) | {"extra": {"tool_call_details": {"c_3": {"metadata": {"exit_code": 2}}}}},
        use(4, "Chunk ID: 1\nProcess exited with code 1\nOutput:\nNo."),
        use(6, "<returncode>1</returncode>"),
        use(5, "Chunk ID: 1\nProcess exited with code 0\nOutput:\nProcess exited with code 1"),
    ]
    results = atif(tmp_path, steps).steps[2::2]
    assert ([step.failed for step in results], results[0].content) == ([True] * 5 + [False], "[error] No.")
