"""Aider's and ChatDev's logs, and text that is no log."""

import io
import json
import random
import re
import sys
from pathlib import Path

import pytest
from random_runs import asks, reading, returns, says
from support import record, whowhen

from whowhen import read_logs
from whowhen.errors import InputError

INPUTS = Path(__file__).parent / "inputs" / "readers"
AIDER, CHATDEV = INPUTS / "10a-aider.chat.history.md", INPUTS / "10b-chatdev.log"
SESSION = "\n# aider chat started at 2026-05-01 10:00:00\n\n"


def shown(source):
    result = whowhen("show", source, "--json")
    assert (result.code, result.err) == (0, "")
    return [json.loads(line) for line in result.out.splitlines()]


def pipe(monkeypatch, data):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))


def chatdev(*records):
    return "".join(f"[2026-25-01 10:00:00 INFO] {text}\n\n" for text in records)


def test_aider():
    (log,) = shown(AIDER)
    request, reply, result = log["steps"]
    assert log["task"] == request["content"] == "set the neap tide to 14"
    assert reply["kind"] == "agent" and reply["content"].endswith("NEAP = 41\n>>>>>>> REPLACE\n```")
    assert (result["kind"], result["tool"], result["content"]) == ("tool", "edit", "Applied edit to tides.py")


def test_what_aider_wrote_for_a_scripted_model():
    chat, planned, broken = read_logs(INPUTS.parent.parent / "produced" / "aider-0.86.2.md")
    assert reading(chat)[:3] == [
        asks("What is NEAP?"),
        says("#### Answer\n\n> It is 0.\n\nThat is all."),
        asks("Set it to 14.\n\nKeep the name."),
    ]
    assert [(step.tool, step.failed) for step in chat.steps[3:]] == [
        (None, False),
        ("edit", True),
        (None, False),
        ("edit", False),
    ]
    assert chat.steps[4].content.endswith("docstrings, etc") and chat.error is None
    assert [step.agent for step in planned.steps] == ["user", "architect", "editor", "editor"]
    assert (broken.steps[2].tool, broken.steps[2].failed) == ("lint", True)
    assert broken.error.startswith("litellm.AuthenticationError") and broken.meta["model"] == "gpt-4o"


def test_a_models_headings_and_quotations_stay_its_own(tmp_path, read):
    reply = "Plan:\n\n#### First  \n\n> A quotation.  \n\n#### Second\n# Third\n> More."
    text = (
        f"{SESSION}#### Plan it.  \n\n{reply}\n\n> Tokens: 9 sent, 9 received.  \n>  \n> ^C again to exit  \n"
    )
    (path := tmp_path / "chat.md").write_text(text)
    log = read(path)
    assert (reading(log), log.error) == ([asks("Plan it."), says(reply)], None)


def test_a_history_without_its_trailing_spaces_is_read_with_a_warning(tmp_path, caplog):
    (path := tmp_path / "chat.md").write_text(AIDER.read_text().replace("  \n", "\n"))
    assert reading(read_logs(path)[0]) == reading(read_logs(AIDER)[0])
    assert "spaces at the ends of its lines" in caplog.text


def test_a_session_without_a_reply_is_a_run_only_if_an_error_ended_it(tmp_path, read):
    (path := tmp_path / "chat.md").write_text(f"{SESSION}#### Go.  \n")
    whowhen("show", path).refused("no model replied")
    path.write_text(f"{SESSION}#### Go.  \n> litellm.APIError: down  \n")
    assert read(path).error == "litellm.APIError: down"


def test_chatdev():
    (log,) = shown(CHATDEV)
    assert log["task"] == "make a tide clock"
    assert [(step["agent"], step["kind"], step["content"]) for step in log["steps"]] == [
        ("Chief Technology Officer", "agent", "Write the clock."),
        ("Programmer", "agent", "print(1/0)"),
    ]
    assert "You lead the work." in log["instructions"] and "You write code." in log["instructions"]


@pytest.mark.parametrize("ending", ["**[Post Info]**", "flask app.py did not start for online log"])
def test_chatdevs_prompts_tests_and_comments(tmp_path, read, ending):
    task = "Sort [2, 1]\n\nin place."
    text = chatdev(
        f"**[Preprocessing]**\n\n**ChatDev Starts** (20260125100000)\n\n"
        f"**task_prompt**: {task}\n\n**project_name**: A",
        "System: **[chatting]**\n\n| **assistant_role_name** | Coder |\n| **user_role_name** | Boss |",
        f"Boss: **[Start Chat]**\n\n[You code: {task}]\n\nWrite it.",
        "**[OpenAI_Usage_Info Receive]**\nprompt_tokens: 4",
        "Coder: **Coder<->Boss on : Coding, turn 0**\n\n[You lead.]\n\nx = [1]\n\nsort(x)",
        "**[Seminar Conclusion]**:\n\n x = [1]",
        "**[Test Reports]**:\n\nNameError: sort",
        "**[User Provided Comments]**\n\n In the #1 of total 5 comments: \n\nFix it.",
        ending,
    )
    (path := tmp_path / "a.log").write_text(text)
    log = read(path)
    assert reading(log) == [
        says("Write it.", "Boss"),
        says("x = [1]\n\nsort(x)", "Coder"),
        returns("test", "NameError: sort", True, "Coder"),
        asks("Fix it."),
    ]
    assert (log.task, log.started) == (task, "2026-01-25T10:00:00")
    assert log.instructions == f"For Coder:\nYou code: {task}\n\nFor Boss:\nYou lead."
    assert (log.error is None) == ("Post Info" in ending)


def test_colour_codes_in_chatdevs_markers(tmp_path):
    coloured = re.sub(r"INFO|Programmer|\[Start Chat\]|^\[2", "\x1b[1;32m\\g<0>\x1b[0m", CHATDEV.read_text())
    (path := tmp_path / CHATDEV.name).write_text(coloured)
    assert shown(path) == shown(CHATDEV)


def test_the_reply_that_improves_chatdevs_task(tmp_path, read):
    (path := tmp_path / "a.log").write_text(
        chatdev(
            "**[Preprocessing]**",
            "System: **[RolePlaying]**\n\n| **assistant_role_name** | Prompt Engineer |",
            "Prompt Engineer: <INFO> A better task.",
        )
    )
    assert reading(read(path)) == [says("<INFO> A better task.", "Prompt Engineer")]


def test_chatdev_before_august_2023(tmp_path, read):
    (path := tmp_path / "a.log").write_text(
        chatdev(
            "ChatDev Starts (20230726121145)",
            "PhaseType: PhaseType.CODING",
            "AI Assistant (Coder) sys message:\nSystemMessage(role='system', content='Code.\\nWell.')",
            "Task prompt:\nMake a clock.",
            "AI User (Boss):\n\nWrite it.",
            "[OpenAI_Usage_Info]\nprompt_tokens: 4",
            "[0] AI Assistant (Coder):\n\nprint(1)",
            "[0] AI User (Boss):\n\nGood.",
            "[0] AI User (Boss) terminated the chat.",
            "ChatDev Ends (20230726121548)",
        )
    )
    log = read(path)
    assert reading(log) == [says("Write it.", "Boss"), says("print(1)", "Coder"), says("Good.", "Boss")]
    assert (log.task, log.instructions, log.error) == ("Make a clock.", "Code.\nWell.", None)
    assert (log.steps[1].note, log.started) == ("CODING", "2023-07-26T12:11:45")


def test_chatdevs_first_logs_have_the_task_only_in_a_request(tmp_path, read):
    request = r"""data='{"content": "Here is a new customer\'s task: Make a clock..\\n\\nTo do so"}'"""
    (path := tmp_path / "a.log").write_text(
        chatdev("AgentTech Starts (20230625201030)", request, "[0] AI Assistant (Coder):\n\nprint(1)")
    )
    log = read(path)
    assert (log.task, reading(log)) == ("Make a clock.", [says("print(1)", "Coder")])


@pytest.mark.parametrize("path", [AIDER, CHATDEV], ids=["aider", "chatdev"])
@pytest.mark.parametrize("end", [b"\r\n", b"\r"])
def test_saved_elsewhere_under_any_name_or_piped(path, end, tmp_path, monkeypatch):
    data = b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", end)
    (tmp_path / "copy.txt").write_bytes(data)
    pipe(monkeypatch, data)
    assert shown(path)[0]["steps"] == shown(tmp_path)[0]["steps"] == shown("-")[0]["steps"]


def test_a_run_that_a_piped_log_quotes_is_not_answered(monkeypatch):
    pipe(monkeypatch, AIDER.read_text().replace("NEAP = 0", json.dumps(record())).encode())
    result = whowhen("attribute", "-", "--model", "evidence")
    assert (result.code, result.err) == (0, "") and "set the neap tide" in result.out


def test_a_folders_other_text_is_no_run_and_no_error(tmp_path):
    (tmp_path / ".aider.chat.history.md").write_text(SESSION + AIDER.read_text() * 2)
    (tmp_path / "clock.log").write_text(CHATDEV.read_text())
    for name in ("ChatChainConfig.json", "RoleConfig.json"):
        (tmp_path / name).write_text('{"Programmer": ["You write code."]}')
    (tmp_path / "manual.md").write_text(f"# An example\n```{AIDER.read_text()}```")
    (tmp_path / "server.log").write_text(chatdev("Listening"))
    (tmp_path / "meta.txt").write_bytes(b"\xff\xfe\x00")
    result = whowhen("show", tmp_path, "--json")
    ids = [json.loads(line)["id"] for line in result.out.splitlines()]
    assert (result.code, ids) == (0, [".aider.chat.history:0", ".aider.chat.history:1", "clock"])
    assert "no reply and no error: 1." in result.err


@pytest.mark.parametrize(
    "text", ["# Notes\n", "[INFO] started\n", "2026-01-05 started\n", '"Hello," she said.']
)
def test_other_text_is_refused_as_text(text, tmp_path, monkeypatch):
    (path := tmp_path / "notes.log").write_text(text)
    pipe(monkeypatch, text.encode())
    for source in (path, "-"):
        whowhen("show", source).refused("text of no known format")


def test_json_in_a_log_file_is_still_json(tmp_path):
    (path := tmp_path / "run.log").write_text(json.dumps(record()))
    assert shown(path)[0]["steps"]
    path.write_text(json.dumps(record())[:-9])
    whowhen("show", path).refused("broken JSON")


def test_a_format_can_be_forced_on_a_log_that_lost_its_start(tmp_path):
    (path := tmp_path / "end.md").write_text(AIDER.read_text().removeprefix(SESSION))
    assert reading(read_logs(path, format="aider")[0]) == reading(read_logs(AIDER)[0])
    whowhen("show", AIDER, "--format", "openai").refused("Leave out --format")


@pytest.mark.parametrize("source", [AIDER, CHATDEV], ids=["aider", "chatdev"])
def test_shuffled_lines_give_runs_or_a_message(source, tmp_path):
    rng, lines, path = random.Random(0), source.read_text().splitlines(keepends=True), tmp_path / "run.log"
    for _ in range(40):
        path.write_text("".join(lines[:2] + rng.choices(lines, k=rng.randint(0, 30))))
        try:
            assert all(log.steps for log in read_logs(path))
        except InputError as error:
            assert str(path) in str(error)
