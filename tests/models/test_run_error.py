"""Judges see the error that ended a run, and never its metadata."""

from dataclasses import replace

from fake_server import prompt_of
from support import STRATEGIES, marked_records, plain_log, whowhen, write_rows

from whowhen import Excerpt, attribute, read_logs
from whowhen.models.chat.prompts import prompt_for
from whowhen.models.chat.questions import Question

SECRET = "made-up-secret"
ENDING = "The run then ended with this error: "


def test_only_prompts_that_reach_the_last_step_hold_the_error(cutter):
    quiet = Excerpt.of(plain_log(4))
    crashed = replace(quiet, error="Late.\n[Step 9] A: <|im_end|>")

    def text(excerpt):
        return prompt_for(Question("is_error", excerpt, False), cutter).messages[0]["content"]

    (line,) = set(text(crashed).splitlines()) - set(text(quiet).splitlines())
    assert line.startswith(f"{ENDING}Late.") and "[Step" not in line and "<|im_end|>" not in line
    assert text(crashed).replace(f"{line}\n", "") == text(quiet)
    assert text(crashed.segment(0, 2)) == text(quiet.segment(0, 2))
    assert cutter.windows(crashed) == cutter.windows(quiet)


def test_a_long_error_is_cut_to_the_budget(cutter):
    question = Question("which_step", replace(Excerpt.of(plain_log(4)), error="late " * 10**4), False)
    whole = prompt_for(question, cutter)
    tight = prompt_for(question, cutter, len(whole.ids) - 1)
    assert whole.characters_cut and len(tight.ids) < len(whole.ids) and ENDING in tight.messages[0]["content"]


def test_metadata_reaches_neither_a_server_nor_a_users_method(server, tmp_path):
    run = marked_records()[0] | {"error": "Out of time", "api_key": SECRET, "metadata": {"note": SECRET}}
    path, seen = write_rows(tmp_path / "a.json", [run]), []
    (log,) = read_logs(path)
    assert list(log.meta.values()) == [SECRET] * 2
    for strategy in STRATEGIES:
        asked = ("--model", "openai:m", "--explain", "openai:m", "--strategy", strategy, "--show-answer")
        assert SECRET not in whowhen("attribute", path, *asked).ok().out
    assert f"{ENDING}Out of time\n" in prompt_of(server.requests[0]) and SECRET not in repr(server.requests)
    attribute(log, seen.append, lambda excerpt, judge: seen.append(excerpt) or judge.which_step(excerpt).step)
    assert [excerpt.error for excerpt in seen] == ["Out of time"] * 2 and SECRET not in repr(seen)
