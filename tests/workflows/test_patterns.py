import json
import re

import pytest
from fake_server import failure, prompt_of, ranking
from planted_runs import REGRESSED, STEADY, shop_run, shop_runs
from support import python, whowhen, write_rows

import whowhen as package

TOKEN = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"


@pytest.fixture
def patterns(tmp_path):
    def command(runs, *flags, model="evidence"):
        return whowhen("patterns", write_rows(tmp_path / "runs.jsonl", runs), "--model", model, *flags)

    return command


@pytest.fixture(scope="module")
def regression():
    return shop_runs({"1.9": STEADY, "1.10": REGRESSED})


def test_a_planted_regression_is_found_as_json(patterns, regression):
    rows = patterns(regression, "--by", "release", "--json").rows()
    refunds = [run for run in regression if "issue_refund" in json.dumps(run)]
    assert [(row["agent"], row["tool"], row["fault"], row["changed"]) for row in rows] == [
        ("assistant", "issue_refund", "bad_tool_call", True),
        ("assistant", "find_order", "bad_tool_call", False),
        ("assistant", "quote_shipping", "tool_failure", False),
    ]
    assert rows[0]["runs"] == [run["id"] for run in refunds]
    assert list(rows[0]["by"].items()) == [
        (release, {"count": sum(run["release"] == release for run in refunds), "total": 150})
        for release in ("1.9", "1.10")
    ]
    assert "first_failed_call" in [own["signal"] for own in rows[0]["examples"][0]["evidence"]]
    failed = [run["id"] for run in regression if not run["success"]]
    assert sorted(run for row in rows for run in row["runs"]) == sorted(failed)
    assert sum(row["share"] for row in rows) == pytest.approx(1)


def test_a_planted_regression_is_named_in_the_terminal_and_fails_the_job(patterns, regression):
    done = patterns(regression, "--by", "release", "--fail-on-rise")
    assert done.code == 3
    assert "Rose in the newest release: assistant called issue_refund wrongly" in done.err
    for part in ("1 pattern changed", "It rose in 1.10", "It got back: Error: amount", "whose call fails"):
        assert part in done.out


def test_a_planted_regression_reaches_the_page_even_as_the_job_fails(patterns, regression, tmp_path):
    first = next(run for run in regression if not run["success"])
    runs = [run | {"mistake_step": 1} if run is first else run for run in regression]
    assert patterns(runs, "--by", "release", "--fail-on-rise", "--html", tmp_path / "page.html").code == 3
    page = json.loads(
        re.search(r'"application/json">(.*?)</script>', (tmp_path / "page.html").read_text())[1]
    )
    risen, *steady = page["patterns"]
    assert (risen["change"]["direction"], risen["change"]["values"]) == ("rise", ["1.10"])
    assert [own["value"] for own in risen["by"]] == ["1.9", "1.10"]
    assert [own["change"] for own in steady] == [None, None]
    refunds = [run["id"] for run in runs if "issue_refund" in json.dumps(run)]
    assert [page["runs"][place]["id"] for place in risen["runs"]] == refunds
    assert [run["id"] for run in page["runs"] if not run["answer"]] == [first["id"]]


def test_no_change_and_a_fall_pass_the_job(patterns, regression):
    flags = ("--by", "release", "--fail-on-rise")
    steady = patterns(shop_runs({"1.9": STEADY, "1.10": STEADY}), *flags).ok()
    assert "No rate differs beyond noise." in steady.out
    assert "rose" not in steady.out
    assert "It fell in 1.9" in patterns(regression, *flags, "--newest", "1.9").ok().out


def test_a_rise_over_the_last_days_of_a_month_is_found(patterns):
    runs = shop_runs({day: STEADY | {"refund": 0.6 if day > 27 else 0.04} for day in range(1, 31)}, each=8)
    runs = [run | {"started": f"2027-03-{run['release']:02}T12:00:00Z"} for run in runs]
    done = patterns(runs, "--by", "day", "--fail-on-rise")
    assert done.code == 3
    assert "It rose from 2027-03-28 on" in done.out
    assert "22 earlier, 2027-03-23" in done.out


def test_a_small_pattern_is_left_out_unless_it_changed(patterns):
    runs = shop_runs(
        {1: {"lookup": 0.6, "outage": 0.1}, 2: {"lookup": 0.6, "outage": 0.1, "refund": 0.3}}, 50
    )
    out = patterns(runs, "--by", "release", "--top", 1).ok().out
    assert "Not shown: 1 other pattern" in out
    assert "issue_refund" in out
    assert "quote_shipping" not in out


def test_without_a_key_no_field_compares_and_without_a_failure_nothing_is_listed(patterns):
    (row,) = patterns([shop_run(0, "refund")], "--json").rows()
    assert not row.keys() & {"by", "changed"}
    assert patterns([shop_run(0)], "--json").rows() == []
    assert patterns([shop_run(0)]).ok().out == "No run failed, of 1.\n"


def test_only_failed_runs_are_sent_to_a_judge(patterns, server, tmp_path):
    server.reply = lambda _: ranking((1, 0.4), (3, 0.3), fault="bad_plan", reason=None)
    labels = [
        {"id": "run-0", "step": 1, "fault": "bad_plan", "by": "model:m"},
        {"id": "run-1", "step": 3, "by": "model:m"},
        {"id": "run-1", "step": 1, "fault": "bad_plan"},
    ]
    write_rows(tmp_path / "marks.jsonl", labels)
    runs = [*(shop_run(number, "refund") for number in range(3)), shop_run(3)]
    flags = ("--labels", tmp_path / "marks.jsonl", "--strategy", "ranked")
    out = patterns(runs, *flags, model="openai:m").ok().out
    assert len(server.requests) == 3  # these labels have no reasons
    assert "order 1003" not in json.dumps(server.requests, default=str)
    assert "3 of 4 runs failed, in 1 pattern." in out
    assert [line.strip() for line in out.splitlines() if "run-" in line] == [
        "Example: run-1, step 1 (a person's label)",
        "Also: run-0, step 1 (model-labelled)",
        "Also: run-2, step 1 (the model's answer, score 0.40, uncertain)",
    ]


def test_runs_that_get_no_reply_are_a_pattern_unless_none_gets_one(patterns, server):
    runs, flags = [shop_run(number, "refund") for number in range(3)], ("--strategy", "ranked", "--json")
    server.reply = lambda request: ranking((1, 0.9)) if "1000" in prompt_of(request) else failure(400)
    done = patterns(runs, *flags, model="openai:m")
    assert [(row["agent"], row["runs"]) for row in done.rows()] == [
        (None, ["run-1", "run-2"]),
        ("assistant", ["run-0"]),
    ]
    assert "named no step in 2 runs" in done.err
    done = patterns(runs[1:], *flags, model="openai:m")
    assert (done.code, done.out) == (2, "")


def test_a_dry_run_and_a_batch_hold_only_the_runs_to_ask_about(patterns, server, tmp_path):
    label = {"step": 1, "reason": "Too much."}
    runs = [shop_run(0, "refund"), shop_run(1, "refund", label=label), shop_run(2)]
    assert "| ranked   |        1 |" in patterns(runs, "--dry-run", model="openai:m").ok().out
    assert patterns(runs, "--batch", tmp_path / "batch.jsonl", model="openai:m").ok().out == ""
    assert len((tmp_path / "batch.jsonl").read_text().splitlines()) == 1
    assert not server.requests


def test_labelled_runs_open_no_model(tmp_path):
    path = write_rows(tmp_path / "runs.jsonl", [shop_run(0, "refund", mistake_step=1), shop_run(1)])
    code = "import sys, whowhen; print(whowhen.find_patterns(sys.argv[1])[0].tool, 'torch' in sys.modules)"
    assert python("-c", code, path).ok().out == "issue_refund False\n"


def test_runs_whose_outcome_is_under_an_unknown_key_are_not_called_failed_in_silence(patterns):
    runs = [shop_run(n, "refund", verdict=verdict) for n, verdict in enumerate(["good", "bad"])]
    for run in runs:
        del run["success"]
    assert "the patterns hold only if they failed. See --outcome" in patterns(runs).ok().out
    done = patterns(runs, "--outcome", "verdict=good").ok()
    assert "1 of 2 runs failed" in done.out and "only if" not in done.out


def test_the_api_takes_a_number_as_the_newest_value():
    logs = package.read_logs([shop_run(n, "refund", build=10 + n) for n in range(2)])
    assert list(package.find_patterns(logs, "evidence", by="build", newest=10)[0].by) == ["11", "10"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--by", "relase"], "no run has this key. Pass one of: region, release."),
        (["--by", "day"], "no run says when it started"),
        (["--fail-on-rise"], "Add --by"),
        (["--html", "."], "a folder"),
        (["--newest", "2"], "Add --by"),
        (["--by", "region", "--fail-on-rise"], "There is only one region"),
        (["--by", "release", "--fail-on-rise", "--dry-run"], "Leave out --fail-on-rise"),
    ],
)
def test_bad_flags_are_refused_before_a_model_is_asked(patterns, server, flags, message):
    runs = [shop_run(0, "refund", release=1, region="eu"), shop_run(1, release=2, region="eu")]
    patterns(runs, *flags, model="openai:m").refused(message)
    assert not server.requests


def test_log_text_stays_text_and_secrets_are_masked(patterns):
    runs = [
        shop_run(n, "refund", owner=f"{name}@example.com") for n, name in enumerate(["ann", "bob", "bob"])
    ]
    for run in runs:
        run["id"] += "\x1b[2J"
        run["messages"][1]["name"] = "[bold]x[/bold]\u202e"
        # Across the place at which an example is cut.
        run["messages"][2]["content"] = f"Error: \x1b]0;title\x07 {'no ' * 122}{TOKEN}"
    flags = ("--by", "owner", "--mask", "emails")
    out, (row,) = patterns(runs, *flags).ok().out, patterns(runs, *flags, "--json").rows()
    assert "1. [bold]x[/bold]\\u202e called" in out
    assert not set(out) & {"\x1b", "\x07", "\u202e"}
    assert {value: own["total"] for value, own in row["by"].items()} == {"[EMAIL_1]": 1, "[EMAIL_2]": 2}
    assert row["examples"][0]["error"].endswith("[SECRET_1]")
    assert TOKEN[:8] not in out + json.dumps(row)
    assert TOKEN[:8] in patterns(runs, "--no-mask").ok().out


def test_the_api_takes_a_path_or_runs_and_any_model(regression, tmp_path):
    runs = regression[100:200]
    logs = package.read_logs(runs)
    found = package.find_patterns(write_rows(tmp_path / "runs.jsonl", runs), "evidence", by="release")
    assert found[0].by["1.10"].total == 50
    assert package.find_patterns(logs, package.load_model("evidence"), by="release") == found
    (last,) = package.find_patterns(logs, lambda excerpt: excerpt.end)
    assert (last.tool, last.examples[0].step, last.uncertain) == (None, 3, last.runs)
