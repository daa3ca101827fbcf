"""Patterns from reasons, and guesses where there are none. All runs and reasons here are made up."""

import json
import random

import pytest
from fake_server import completion, failure, prompt_of, ranking
from planted_runs import shop_run
from support import whowhen, write_rows

from whowhen import find_patterns, load_model
from whowhen.reports.patterns import reasons

TOKEN = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"
PROBLEMS = {
    "cabin": [
        "It refuses a cabin upgrade that basic economy allows. The trip was QX{}.",
        "The agent refused the cabin upgrade for QX{}, although basic economy allows it.",
        "It says that basic economy allows no upgrade of the cabin, and refuses QX{}.",
    ],
    "bags": [
        "It charges for a bag that gold members get free. The fee was ${}.",
        "A gold member was charged ${} for a free bag.",
    ],
}


def explained(number, problem, **fields):
    wordings = PROBLEMS[problem]
    label = {
        "step": 1,
        "reason": wordings[number % len(wordings)].format(number),
        "fix": f"Explain {problem}.",
    }
    return shop_run(number, "refund", label=label, **fields)


@pytest.fixture
def patterns(tmp_path):
    def command(runs, *flags):
        return whowhen("patterns", write_rows(tmp_path / "runs.jsonl", runs), "--model", "evidence", *flags)

    return command


@pytest.fixture
def runs():
    return [explained(n, "cabin" if n < 6 else "bags", release=n % 2) for n in range(10)]


def test_runs_with_one_tool_are_grouped_and_titled_by_their_reasons(patterns, runs):
    cabin, bags = patterns(runs, "--json").rows()
    assert (cabin["runs"], bags["runs"]) == (
        [f"run-{n}" for n in range(6)],
        [f"run-{n}" for n in range(6, 10)],
    )
    assert cabin["description"] == "It refuses a cabin upgrade that basic economy allows."
    assert (cabin["fix"], bags["fix"], cabin["guess"]) == ("Explain cabin.", "Explain bags.", False)
    out = patterns(runs).ok().out
    assert "1. It refuses a cabin upgrade that basic economy allows.\n  Fix: Explain cabin." in out
    assert "guess" not in out.lower()


def test_neither_the_order_of_runs_nor_their_release_moves_a_run(patterns, runs):
    def groups(given, *flags):
        return [(row["runs"], row["description"]) for row in patterns(given, "--json", *flags).rows()]

    swapped = [run | {"release": int(place > 2)} for place, run in enumerate(runs[::-1])]
    assert groups(runs) == groups(runs, "--by", "release") == groups(swapped, "--by", "release")


@pytest.mark.parametrize("seed", range(3))
def test_planted_problems_are_found_whole_over_several_batches_in_any_order(seed, monkeypatch):
    monkeypatch.setattr(reasons, "_BATCH", 30)
    monkeypatch.setattr(reasons, "_LARGEST", 20)
    rng = random.Random(seed)
    words = ["".join(rng.choices("bcfhklmnprtv", k=4)) for _ in range(3000)]
    problems = [rng.sample(words, 9) for _ in range(4)]
    texts = [" ".join(rng.sample(problems[n % 4], 8) + rng.sample(words, 3)) for n in range(100)]
    noise = [" ".join(rng.sample(words, 10)) for _ in range(60)] + ["", "42"]
    given = rng.sample(texts + noise, 162)
    groups = [{given[place] for place in group} for group in reasons.alike(given)]
    assert sum(map(len, groups)) == 162
    assert all(set(texts[problem::4]) in groups for problem in range(4))
    again = [{sorted(given)[place] for place in group} for group in reasons.alike(sorted(given))]
    assert again == groups


def test_reasons_without_spaces_are_grouped_too():
    texts = ["拒绝了经济舱允许的升舱。", "向金卡会员收取了免费行李的费用。", "错误地拒绝了允许的升舱请求。"]
    assert sorted(map(sorted, reasons.alike(texts))) == [[0, 2], [1]]


def test_a_judge_names_the_groups_once_from_masked_reasons_and_moves_no_run(patterns, runs, server):
    runs[0]["label"]["reason"] += f" It used {TOKEN}."
    server.reply = lambda request: completion(
        "**Title:** Refuses upgrades\nFix: Allow them." if "cabin" in prompt_of(request) else "No idea."
    )
    flags = ("--judge", "openai:m", "--json")
    cabin, bags = patterns(runs, *flags).rows()
    assert (cabin["description"], cabin["fix"]) == ("Refuses upgrades", "Allow them.")
    offline = patterns(runs, "--json").rows()
    assert (cabin["runs"], bags) == (offline[0]["runs"], offline[1])
    assert len(server.requests) == 2 and TOKEN not in json.dumps(server.requests, default=str)
    assert patterns(runs, *flags).rows()[0] == cabin
    assert len(server.requests) == 3  # only the unclear reply is asked for again


def test_titles_are_counted_and_batched_only_once_every_run_has_its_reason(patterns, runs, server, tmp_path):
    def batched(given, name):
        patterns(given, "--judge", "openai:m", "--batch", tmp_path / name).ok()
        return ["Title:" in line for line in (tmp_path / name).read_text().splitlines()]

    assert batched(runs, "titles.jsonl") == [True, True]
    assert batched([*runs, shop_run(10, "refund")], "runs first.jsonl") == [False]
    assert "| titles   |        5 |" in patterns(runs, "--judge", "openai:m", "--dry-run").ok().out
    assert not server.requests


def test_a_judge_says_which_runs_without_an_outcome_failed(patterns, server):
    def reply(request):
        failed = "1000" in prompt_of(request)
        candidates = [{"step": 1, "probability": 0.9}] if failed else []
        answer = {"failed": failed, "candidates": candidates, "reason": "Refunds too much.", "fix": "Cap it."}
        return completion(json.dumps(answer))

    server.reply = reply
    runs = [shop_run(n, "refund") | {"success": None} for n in range(3)]
    done = patterns(runs, "--judge", "openai:m").ok()
    assert "1 of 3 runs failed, in 1 pattern.\nFor 3 runs without an outcome, a judge decided it." in done.out
    assert "1. Refunds too much.\n  Fix: Cap it." in done.out and "named no step" not in done.err


def test_reasons_on_one_release_alone_invent_no_rise(patterns):
    runs = [explained(n, "cabin", release=1) for n in range(15)]
    runs += [shop_run(n, "refund", release=2) for n in range(15, 30)]
    runs += [shop_run(n, release=1 + n % 2) for n in range(30, 50)]
    out = patterns(runs, "--by", "release", "--fail-on-rise").ok().out
    assert "The total failure rate does not differ beyond noise.\n" in out
    assert "only the total is compared" in out


def test_a_guess_that_is_as_common_in_successes_is_not_first(patterns):
    runs = [shop_run(n, "lookup") | {"success": n >= 6} for n in range(16)]
    runs += [shop_run(n, "refund") for n in range(16, 19)]
    refunds, lookups = patterns(runs, "--json").rows()
    assert (refunds["tool"], refunds["in_successes"], refunds["excess"]) == (
        "issue_refund",
        {"count": 0, "total": 10},
        3,
    )
    assert (len(lookups["runs"]), lookups["in_successes"], lookups["guess"]) == (
        6,
        {"count": 10, "total": 10},
        True,
    )
    out = patterns(runs).ok().out
    assert "10 of 10 (100.0%) successful runs, so it is no commoner in failures." in out
    assert "| Guess: assistant called issue_refund" in out and "A guess is a group" in out


def judging(request):
    """Finds the refunds to have failed, and the other runs to have succeeded."""
    if "`Title:`" in prompt_of(request):
        return completion("Title: Refunds too much\nFix: Cap it.\n\nI hope that this helps!")
    if "issue_refund" in prompt_of(request):
        return ranking((1, 0.9), failed=True, reason="Refunds more than was paid.", fix="Check the payment.")
    return ranking(failed=False, reason="All is well.")


@pytest.fixture
def undecided():
    """Refunds rise in the second release, and no run has an outcome."""
    failures = [None] * 12 + ["refund"] * 10 + [None] * 2
    return [shop_run(n, own, release=1 + n // 12) | {"success": None} for n, own in enumerate(failures)]


def test_a_rise_is_tested_on_the_outcomes_that_a_judge_finds(patterns, undecided, server):
    flags = ("--by", "release", "--fail-on-rise")
    patterns(undecided, *flags).refused("A rate needs runs that say whether they succeeded")
    flags += ("--judge", "openai:m")
    server.reply = lambda request: judging(request) if "order 100" in prompt_of(request) else failure(400)
    unjudged = patterns(undecided[8:14], *flags)
    assert unjudged.code == 2 and "No run of the newest release says whether" in unjudged.err
    server.reply = judging
    done = patterns(undecided, *flags)
    assert done.code == 3 and "1. Refunds too much\n  Fix: Cap it.\n" in done.out


def test_runs_that_a_teacher_found_sound_are_successes_and_not_paid_for_again(
    patterns, undecided, server, tmp_path
):
    server.reply, labels = judging, tmp_path / "teacher.jsonl"
    logs = write_rows(tmp_path / "runs.jsonl", undecided[10:14])
    whowhen("label", logs, "--teacher", "openai:m", "--out", labels, "--review", 0).ok()
    done = patterns(undecided[10:14], "--labels", labels).ok()
    assert done.out.startswith("2 of 4 runs failed, in 1 pattern.") and not done.err
    server.requests.clear()
    patterns(undecided[10:14], "--labels", labels, "--judge", "openai:other").ok()
    assert ["`Title:`" in prompt_of(request) for request in server.requests] == [True]


def test_a_mark_without_a_reason_stays_in_its_pattern_if_the_judge_finds_that_step(patterns, server):
    server.reply = judging
    runs = [shop_run(n, "refund", label={"step": step}) for n, step in enumerate([1, 3])]
    explained_runs, guess = patterns([*runs, shop_run(2, "refund")], "--judge", "openai:m", "--json").rows()
    assert (explained_runs["runs"], guess["runs"], guess["guess"]) == (["run-0", "run-2"], ["run-1"], True)
    first = explained_runs["examples"][0]
    assert (first["decided_by"], first["reason_by_model"]) == ("person", True)


def test_neither_praise_of_a_failed_run_nor_a_reason_without_words_is_a_problem(patterns, server):
    server.reply = lambda _: ranking(reason="All is well.")
    runs = [shop_run(n, "refund", label={"step": 1, "reason": own}) for n, own in enumerate(["404", " - "])]
    (pattern,) = patterns([*runs, shop_run(2, "refund")], "--judge", "openai:m", "--json").rows()
    assert (pattern["guess"], pattern["tool"], len(pattern["runs"])) == (True, "issue_refund", 3)


def test_a_huge_reason_gives_a_short_title(patterns):
    (pattern,) = patterns(
        [shop_run(0, "refund", label={"step": 1, "reason": "é" * 200_000})], "--json"
    ).rows()
    assert len(pattern["description"]) == 300


@pytest.mark.parametrize(
    "reply",
    [completion("Title: " + "On and on. " * 40), completion("Title: Refuses", "length"), failure(400)],
)
def test_a_title_that_rambles_is_cut_off_or_fails_leaves_the_offline_one(patterns, runs, server, reply):
    server.reply = lambda request: reply if "cabin" in prompt_of(request) else completion("Title: Charges")
    done = patterns(runs, "--judge", "openai:m", "--json")
    titles = [row["description"] for row in done.rows()]
    assert titles == ["It refuses a cabin upgrade that basic economy allows.", "Charges"]
    assert "1 of 2 requests have no usable reply" in done.err


@pytest.mark.parametrize(
    ("loaded", "asked"), [("emails", {}), ("emails", {"mask": False}), (True, {"mask": "emails"})]
)
def test_titles_hide_what_either_the_loaded_model_or_the_call_masks(
    runs, server, tmp_path, caplog, loaded, asked
):
    for run in runs:
        run["label"]["reason"] += " It wrote to ann@example.com."
    server.reply = lambda _: completion("No idea.")
    model = load_model("evidence", judge="openai:m", mask=loaded)
    found = find_patterns(write_rows(tmp_path / "runs.jsonl", runs), model, **asked)
    assert server.requests and "ann@" not in json.dumps(server.requests, default=str)
    assert ("ann@" in repr(found)) == (asked == {"mask": False})
    assert "requests have no usable reply" in caplog.text


@pytest.mark.slow
def test_a_local_chat_model_names_the_groups_and_moves_no_run(patterns, runs, base_model):
    named, offline = patterns(runs, "--json", "--judge", base_model).rows(), patterns(runs, "--json").rows()
    for own, other in zip(named, offline, strict=True):
        assert own["runs"] == other["runs"] and own["description"] != other["description"]
        assert own["description"] and own["fix"] and "\n" not in own["description"] + own["fix"]
