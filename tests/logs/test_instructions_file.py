"""--instructions FILE."""

import json

import pytest
from fake_server import completion, prompt_of, ranking
from support import record, whowhen, write_rows

from whowhen import InputError, read_logs

POLICY = "Never refund a crate.\nAsk before you cancel."
TALK = [{"role": "user", "content": "Refund my crate."}, {"role": "assistant", "content": "Refunded."}]


@pytest.fixture
def policy(tmp_path):
    path = tmp_path / "policy.md"
    path.write_bytes(b"\xef\xbb\xbf" + f"{POLICY}\n".replace("\n", "\r\n").encode())  # as Notepad saves it
    return path


def test_only_runs_without_a_system_prompt_take_the_file(tmp_path, policy):
    runs = {
        "bare": {"messages": TALK},
        "notice": {"messages": [*TALK, {"role": "system", "content": "Time is up."}]},
        "own": {"messages": TALK, "instructions": "Be brief."},
        "step": {"messages": [{"role": "system", "content": "Be brief."}, *TALK]},
        "quoted": {"messages": [{"role": "user", "content": f"Rules: {' '.join(POLICY.split())}"}, *TALK]},
    }
    path = write_rows(tmp_path / "runs.jsonl", [{"id": name} | run for name, run in runs.items()])
    result = whowhen("show", path, "--json", "--instructions", policy)
    assert [row["instructions"] for row in result.rows()] == [POLICY, POLICY, "Be brief.", None, None]
    assert "not used for 3 of 5 runs" in result.err
    assert [log.instructions for log in read_logs(path, instructions=policy)][:2] == [POLICY, POLICY]
    assert read_logs(path, instructions=policy) == read_logs(path)  # no step has moved


@pytest.mark.parametrize(
    "command", ["attribute", "patterns", "label", pytest.param("eval", marks=pytest.mark.slow)]
)
def test_a_judge_sees_them_once_and_masked(tmp_path, server, command):
    secret = "ghp_" + "a1B2c3D4e5F6" * 3
    (policy := tmp_path / "policy.txt").write_text(f"{POLICY} Log in with {secret}.")
    path = write_rows(tmp_path / "runs.jsonl", [record() if command == "eval" else {"messages": TALK}])
    arguments = {
        "label": [path, "--teacher", "openai:m", "--out", tmp_path / "out.jsonl"],
        "eval": ["--model", "openai:m", "--data", path, "--strategy", "all_at_once"],
    }.get(command, [path, "--model", "openai:m"])
    server.reply = lambda asked: (
        ranking((1, 0.9)) if "candidates" in prompt_of(asked) else completion("Step: 1")
    )
    whowhen(command, *arguments, "--instructions", policy).ok()
    sent = json.dumps(server.requests[0]["messages"])
    assert sent.count("Never refund a crate.") == 1
    assert secret not in sent
    assert "[SECRET_1]" in sent


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b" \n", "is empty"),
        *((POLICY.encode(own), "UTF-8") for own in ("utf-16", "utf-16-le")),
    ],
)
def test_a_bad_file_is_refused(tmp_path, content, cause):
    path = tmp_path / "policy.txt"
    if content:
        path.write_bytes(content)
    whowhen("show", "sample", "--instructions", path).refused(path, cause)
    with pytest.raises(InputError, match=cause):
        read_logs(TALK, instructions=path)


def test_show_prints_their_masked_start(tmp_path):
    token = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"
    (rules := tmp_path / "rules.md").write_text(f"Use {token}.\nNever guess.")
    out = whowhen("show", "sample", "--instructions", rules).ok().out
    assert "  Instructions: Use [SECRET_1]. Never guess.\n" in out and token not in out
