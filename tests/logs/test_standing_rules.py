"""The system prompts and rules that coding agents and frameworks record outside their steps."""

import json
import shutil
from pathlib import Path

import pytest
from coding_logs import saved
from support import read_rows, whowhen

from whowhen import read_logs
from whowhen.logs.formats.frameworks.inspect_archive import eval_documents
from whowhen.records import BUILT_IN_HEADING

PRODUCED = Path(__file__).parent / "produced"
FORMATS = Path(__file__).parent / "inputs/formats"
RULE = "Never buy gloss."
CONTEXT = f"--- Context from: GEMINI.md ---\n{RULE}\n--- End of Context from: GEMINI.md ---"
SNAPSHOT = '{"type": "prompt_snapshot"}'
CLAUDE_MD = {"type": "instructions", "files": [{"path": "CLAUDE.md", "content": RULE}]}
NESTED = {"type": "nested_memory", "content": {"content": RULE}}


def quoted(text):
    return json.dumps(text)[1:-1]


def key(name, value):
    return f'"{name}": {json.dumps(value)}'


# The programs' prompts were cut from their output, so each case puts one back: a log, and an edit of it.
EDITS = {
    "CLAUDE.md": ("claude-code", '{"type": "date"}', json.dumps(CLAUDE_MD)),
    "a folder's CLAUDE.md": ("claude-code", '{"type": "date"}', json.dumps(NESTED)),
    "Codex's developer": ("codex", "<skills_instructions>(cut)</skills_instructions>", RULE),
    "AGENTS.md": (
        "codex",
        "<environment_context>",
        quoted(
            f"# AGENTS.md instructions for /a\n\n<INSTRUCTIONS>\n{RULE}\n</INSTRUCTIONS><environment_context>"
        ),
    ),
    "GEMINI.md": ("gemini-cli", "<session_context>(cut)", quoted(f"<session_context>\n{CONTEXT}")),
    "OpenHands": (
        "openhands-sdk",
        '"system_prompt": {',
        key("dynamic_context", {"text": RULE}) + ', "system_prompt": {',
    ),
    "ADK": (
        "adk.evalset_result.json",
        '"app_details":null',
        key("app_details", {"agent_details": {"clerk": {"instructions": RULE}}}),
    ),
    "smolagents": (
        "smolagents-result.json",
        '"step_number"',
        key("model_input_messages", [{"role": "system", "content": [{"type": "text", "text": RULE}]}])
        + ', "step_number"',
    ),
    "LangGraph": ("langgraph-history.json", '"parents"', key("system_prompt", RULE) + ', "parents"'),
}


def edited(folder, name, old, new):
    (shutil.copytree if (PRODUCED / name).is_dir() else shutil.copy)(PRODUCED / name, folder / name)
    for path in folder.rglob("*.json*"):
        path.write_text(path.read_text().replace(old, new))
    return folder / name


@pytest.mark.parametrize("case", EDITS)
def test_rules_are_kept_once_and_move_no_step(case, tmp_path, caplog):
    logs = read_logs(edited(tmp_path, *EDITS[case]))
    assert [log.steps for log in logs] == [log.steps for log in read_logs(PRODUCED / EDITS[case][0])]
    assert logs[0].instructions.partition(BUILT_IN_HEADING)[0].count(RULE) == 1
    assert not caplog.records


def test_each_agent_has_its_own(tmp_path, read):
    assert read(PRODUCED / "crewai-output.json").instructions == (
        "For Clerk:\nYou are Clerk\n. None\n\nFor Writer:\nYou are Writer\n. Non"
    )
    assert read(PRODUCED / "codex").instructions.startswith("For assistant, Wegener:\n(cut)\n\n")
    folder = edited(
        tmp_path, "claude-code", SNAPSHOT, '{"type": "prompt_snapshot", "systemPrompt": ["Lead."]}'
    )
    (sub,) = folder.rglob("agent-*.jsonl")
    sub.write_text(sub.read_text().replace("Lead.", "Help."))
    assert read(folder).instructions == "For assistant:\nLead.\n\nFor general-purpose:\nHelp."


@pytest.mark.parametrize("name", ["openhands-sdk", "mini-swe-agent.traj.json", "strands", "ag2-events.json"])
def test_a_prompt_that_is_a_step_or_was_not_recorded_gives_none(name, read):
    assert read(PRODUCED / name).instructions is None


@pytest.mark.parametrize("count", [1, 30, 50, 70])
def test_the_users_rules_outlast_a_long_built_in_prompt(count, tmp_path):
    rules = " ".join(f"Never buy tin {number}." for number in range(count))
    lines = read_rows(FORMATS / "codex-rollout.jsonl")
    lines[0]["payload"] |= {"instructions": rules, "base_instructions": {"text": "Be a fine coder. " * 3000}}
    requests = tmp_path / "requests.jsonl"
    flags = ("--model", "openai:big", "--prompt-tokens", "2400", "--batch", requests)
    whowhen("attribute", saved(tmp_path, lines), *flags)
    prompt = requests.read_text()
    assert prompt.count(rules) == 1 and prompt.count("Be a fine coder.") < 300
    assert count > 1 or "Be a fine coder." in prompt


@pytest.mark.parametrize(
    "prompt",
    [
        f"Solve it.\n11. You solve it, not providing directions to solve it.\n{RULE}\n\nNow Begin!",
        f"Solve it.\nReturns an output of type: any\n{RULE}\n\nHere are the rules you should always follow",
    ],
)
def test_smolagents_own_instructions_come_first(prompt, read):
    steps = json.loads((FORMATS / "smolagents-steps.json").read_text())
    log = read({"system_prompt": prompt, "steps": steps})
    assert log.instructions.startswith(f"{RULE}{BUILT_IN_HEADING}Solve it.")
    assert log.instructions.count(RULE) == 1


def test_inspect_keeps_its_agents_prompts_and_not_its_graders(read):
    sample = eval_documents(PRODUCED / "inspect-agents.eval")[0][0]["samples"][0]
    plain, pool = read(sample), sample["events_data"]["messages"]
    calls = [event for event in sample["events"] if event["event"] == "model"]
    sample["attachments"]["a"] = RULE
    pool.append({"role": "system", "content": "attachment://a"})
    calls[1]["input_refs"].insert(0, [len(pool) - 1, len(pool)])
    calls[0]["input"] = [{"role": "system", "content": "Lead."}]
    sample["events"].append(calls[0] | {"role": "grader", "input": [{"role": "system", "content": "Is 40."}]})
    log = read(sample)
    assert (log.steps, log.instructions) == (plain.steps, f"For triage:\nLead.\n\nFor clerk:\n{RULE}")


def test_the_other_places_of_a_prompt(read):
    def example(name):
        return json.loads((FORMATS / name).read_text())

    atif, swe = example("atif.json"), example("swe-agent.traj")
    atif["agent"]["extra"] = {"instructions": RULE}
    swe["trajectory"][0]["query"] = [{"role": "system", "content": RULE}]
    recall = {
        "source": "environment",
        "observation": "recall",
        "content": "",
        "extras": {"repo_instructions": RULE},
    }
    talk = [
        {"role": "user", "content": [{"text": "Paint."}]},
        {"role": "assistant", "content": [{"text": "No."}]},
    ]
    data = {"messages": talk, "system_prompt": [{"text": RULE}]}
    snapshot = {"scope": "agent", "schema_version": "1.0", "app_data": {}, "data": data}
    state = json.loads((PRODUCED / "agents-sdk-state.json").read_text())
    state["model_responses"][0]["providerData"] = {"instructions": RULE}
    for value in (
        atif,
        swe | {"history": [], "task": "Paint."},
        [*example("openhands.json"), recall],
        snapshot,
        state,
    ):
        assert read(value).instructions == RULE
