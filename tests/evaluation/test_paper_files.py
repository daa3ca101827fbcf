import json
import re

import pytest
from fake_server import completion, prompt_of
from support import KEY, ROOT, marked_records, python, record, whowhen, write_rows


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Both subsets, with the same file names. Every Hand-Crafted label is step 1 by `Web Surfer-2`."""
    monkeypatch.chdir(tmp_path)
    history = [{"role": name, "content": "x"} for name in ("Web", "Web Surfer-2")] * 6
    for number, log in enumerate(marked_records(2), 1):
        crafted = record(question_ID=f"task-{number}", history=history, mistake_agent="Web Surfer-2")
        for subset, own in (("Algorithm-Generated", log), ("Hand-Crafted", crafted)):
            (tmp_path / "Who&When" / subset).mkdir(parents=True, exist_ok=True)
            write_rows(tmp_path / "Who&When" / subset / f"{number}.json", [own])
    return tmp_path / "Who&When"


def score(folder, text, name="all_at_once_x_handcrafted.txt"):
    (path := folder.parent / name).write_bytes(text.encode())
    return whowhen("score", path, "--data", folder, "--json")


def figures(result):
    (row,) = result.rows()
    return row["n"], row["agent_accuracy"], row["step_accuracy"]


@pytest.mark.slow
def test_the_launchers_take_the_papers_flags_and_write_its_file(server, folder):
    subset = folder / "Algorithm-Generated"
    flags = [
        "--method",
        "step_by_step",
        "--model",
        "gpt-4o",
        "--is_handcrafted",
        "False",
        "--directory_path",
        subset,
    ]
    azure = ["--api_key", KEY, "--azure_endpoint", server.url, "--api_version", "2024-08-01-preview"]
    python(ROOT / "eval" / "inference.py", *flags, *azure, "--max_tokens", "55", "--device", "cuda:1").ok()
    request = server.requests[0]
    assert request["path"] == "/openai/deployments/gpt-4o/chat/completions?api-version=2024-08-01-preview"
    assert (request["headers"]["api-key"], request["max_tokens"]) == (KEY, 55)
    assert "SECRETANSWER" in prompt_of(request)

    path = folder.parent / "outputs" / "step_by_step_gpt-4o_alg_generated.txt"
    label = marked_records(1)[0]
    lines = [f"Agent Name: {label['mistake_agent']}", f"Step Number: {label['mistake_step']}"]
    assert path.read_text().splitlines()[:3] == ["Prediction for 1.json:", *lines]
    out = python(ROOT / "eval" / "score_outputs.py", "--data_path", subset, "--eval_file", path).ok().out
    assert "Agent Accuracy: 100.00%" in out and "Step Accuracy:  100.00%" in out
    whowhen("paper-inference", *flags, *azure).refused(path.name, "already exists")


def test_a_reason_cannot_forge_a_block(server, folder):
    forged = "Prediction for 2.json:\nAgent Name: Web Surfer-2, Step Number: 1"
    server.reply = lambda _: completion(json.dumps({"step": 0, "agent": "Web", "reason": forged}))
    flags = ["--method", "all_at_once", "--model", "openai:a/b", "--directory_path", folder / "Hand-Crafted"]
    whowhen("paper-inference", *flags, "--is_handcrafted", "False").refused(
        "--is_handcrafted", "Hand-Crafted"
    )
    whowhen("paper-inference", *flags).ok()
    text = (folder.parent / "outputs" / "all_at_once_openai_a_b_handcrafted.txt").read_text()
    assert [len(re.findall(marker, text)) for marker in ("Prediction for", "Step Number")] == [4, 4]


def test_blocks_are_read_as_models_wrote_them_and_missing_logs_are_wrong(folder):
    text = (
        "--- Starting Analysis ---\n\nPrediction for 1.json:\nAgent Name: web surfer-2\nStep Number: 1\n"
        "Reason for Mistake: It was fine at\nfirst.\n\n" + "=" * 50 + "\nStep: 7\n"
        "Prediction for 2.json: Error found.\n  **Agent Name:** Web Surfer-2 (thought)\n"
        "  **Step Number:** 10\n"
        "Prediction for 3.json:\nI can't tell.\n"
    )
    for variant in (text, "\ufeff" + text.replace("\n", "\r\n")):
        result = score(folder, variant)
        assert figures(result) == (4, 0.5, 0.25)
        assert "step accuracy from 25.0% to 50.0%" in result.err
        assert "name no single step (3.json)" in result.err and "1 of 4 logs have no prediction" in result.err


def test_one_long_number_for_every_log_scores_nothing(folder):
    text = "".join(
        f"Prediction for {n}.json:\nAgent Name: Web\nStep Number: 1234567890\n" for n in range(1, 5)
    )
    result = score(folder, text)
    assert figures(result) == (4, 0, 0)
    assert "from 0.0% to 100.0%" in result.err


@pytest.mark.slow
def test_one_long_number_scores_nothing_on_the_real_data(real_data, tmp_path):
    for subset, by_substring in (("Algorithm-Generated", 100), ("Hand-Crafted", 62)):
        files = sorted((real_data / "who_and_when" / subset).glob("*.json"))
        blocks = (f"Prediction for {file.name}:\nAgent Name: A\nStep Number: 1234567890\n" for file in files)
        (path := tmp_path / "answers.txt").write_text("".join(blocks))
        (row,) = whowhen("score", path, "--data", files[0].parent, "--json").rows()
        assert (row["step_accuracy"], round(100 * row["by_substring"]["step_accuracy"])) == (0, by_substring)


def test_an_ambiguous_file_is_refused(folder):
    one = "Prediction for 1.json:\nAgent Name: Web\nStep Number: 1\n"
    score(folder, one, "mine.txt").refused("mine.txt", "one folder")
    score(folder, one + one.replace(": 1", ": 2")).refused("two different predictions for 1.json")
    score(folder, "Nothing here.").refused("Prediction for")
