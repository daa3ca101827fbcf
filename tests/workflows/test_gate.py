"""`patterns --fail-on-rise` passes no regression, and claims none that is not shown. Runs are made up."""

import gzip
import json

import pytest
from planted_runs import shop_run
from support import ROOT, whowhen, write_rows

import whowhen as package

INPUTS = ROOT / "tests" / "reports" / "inputs"


def compare(path, *flags, by="release"):
    return whowhen("patterns", path, "--model", "evidence", "--by", by, *flags)


def gate(path, *flags, by="release"):
    return compare(path, "--fail-on-rise", *flags, by=by)


def runs_file(tmp_path, releases):
    """`releases` maps each to its counts of failures, of successes (None) and of runs that are "unknown"."""
    runs = []
    for release, counts in releases.items():
        for failure, count in counts.items():
            for _ in range(count):
                runs.append(shop_run(len(runs), failure, release=release))
                if failure == "unknown":
                    del runs[-1]["success"]
    return write_rows(tmp_path / "runs.jsonl", runs)


def test_a_rise_that_is_spread_over_the_patterns_fails_the_job(tmp_path):
    old = {"refund": 19, "lookup": 19, "outage": 19, None: 43}
    path = runs_file(tmp_path, {"1.9": old, "1.10": {"refund": 27, "lookup": 26, "outage": 26, None: 21}})
    done = gate(path)
    assert done.code == 3 and "the total failure rate" in done.err
    _, totals, verdict, *_ = done.out.splitlines()
    assert totals.endswith("1.9: 57 of 100 (57.0%), 1.10: 79 of 100 (79.0%).")
    assert verdict.startswith("The total failure rate rose in 1.10")
    for row in compare(path, "--json").rows():
        assert (row["changed"], row["summary"]["rising"], row["summary"]["verdict"]) == (False, True, verdict)
        assert {example["value"] for example in row["examples"]} == {"1.10"}
    summary = package.find_patterns(path, "evidence", by="release")[0].summary
    assert (summary.rising, summary.verdict) == (True, verdict)


@pytest.mark.parametrize(
    ("name", "key", "newest"),
    [
        ("commit", "commit", "b07de41"),
        ("branch", "branch", "feature-x"),
        ("ba", "variant", "after"),
        ("date", "date", "02/03/2026"),
    ],
)
def test_values_without_a_certain_order_need_the_newest_to_be_named(name, key, newest):
    path = INPUTS / f"rise_{name}.jsonl.gz"
    gate(path, by=key).refused("Pass --newest")
    assert gate(path, "--newest", newest, by=key).code == 3
    out = compare(path, by=key).ok().out
    assert f"It is higher in {newest}" in out and "fell" not in out


@pytest.mark.parametrize("name", ["num", "ctl"])
def test_the_release_1_10_comes_after_1_9_as_a_number_too(name, tmp_path):
    path = INPUTS / f"rise_{name}.jsonl.gz"
    saved = write_rows(tmp_path / "saved.jsonl", whowhen("show", path, "--json").rows())
    for done in (gate(path), gate(saved)):
        assert done.code == 3 and "It rose in 1.10" in done.out


def test_a_number_keeps_its_text_in_metadata_that_is_stored_as_a_string(tmp_path):
    lines = gzip.decompress((INPUTS / "rise_ctl.jsonl.gz").read_bytes()).splitlines()
    runs = [json.loads(line) for line in lines]
    for run in runs:
        run["metadata"] = f'{{"release": {run.pop("release")}}}'
    rows = [
        f"{run['id']}\t{run['succeeded']}\t{json.dumps(run['messages'])}\t{run['metadata']}" for run in runs
    ]
    (tmp_path / "runs.tsv").write_text("\n".join(["id\tsucceeded\tmessages\tmetadata", *rows]))
    assert "It rose in 1.10" in gate(tmp_path / "runs.tsv").out


@pytest.mark.parametrize("good", ["a1", "z1"])
@pytest.mark.slow
def test_the_newest_commit_is_set_against_each_other_one_whatever_their_names(tmp_path, good):
    bad, middling = {"refund": 80, None: 20}, {"refund": 40, None: 60}
    path = runs_file(tmp_path, {"m2": bad, good: {"refund": 5, None: 95}, "c3": middling})
    assert gate(path, "--newest", "c3").code == 3
    assert gate(path, "--newest", good).code == 0


def test_six_clean_runs_do_not_end_a_regression():
    done = gate(INPUTS / "still.jsonl.gz")
    assert done.code == 3 and "too few to tell" in done.out


def test_failed_runs_alone_give_counts_and_no_rates():
    path = INPUTS / "failedonly.jsonl.gz"
    gate(path).refused("No run with a release succeeded")
    out = compare(path).ok().out
    assert "Its runs: 1.9: 20 runs, 1.10: 20 runs" in out and "rose" not in out


def test_runs_without_an_outcome_are_no_failures_and_dilute_no_rate(tmp_path):
    path = runs_file(tmp_path, {"1": {"refund": 2, None: 38}, "2": {"refund": 12, None: 8, "unknown": 200}})
    done = gate(path)
    assert done.code == 3 and done.out.startswith("14 of 260 runs failed")
    assert "200 of 260 runs don't say whether they succeeded" in done.out


def test_where_only_failures_are_recorded_they_are_a_share_of_all_runs(tmp_path):
    done = gate(runs_file(tmp_path, {"1": {"refund": 1, "unknown": 19}, "2": {"refund": 16, "unknown": 4}}))
    assert done.code == 3 and "2: 16 of 20" in done.out


def test_the_job_does_not_pass_on_a_newest_release_without_outcomes(tmp_path):
    steady = {"refund": 2, None: 8}
    gate(runs_file(tmp_path, {"1": steady, "2": steady, "3": {"unknown": 5}})).refused("newest release")


def test_without_any_outcome_the_patterns_are_conditional_even_beside_a_label(tmp_path):
    path = runs_file(tmp_path, {"1": {"unknown": 3}, "2": {"unknown": 3}})
    labels = write_rows(tmp_path / "marks.jsonl", [{"id": "run-0", "step": 1, "agent": "assistant"}])
    gate(path).refused("See --outcome")
    rows = compare(path, "--json", "--labels", labels).rows()
    summary = rows[0]["summary"]
    assert (sum(len(row["runs"]) for row in rows), summary["failed"], summary["rated"]) == (6, None, False)
    assert "hold only if they failed" in summary["caveats"][0]


def test_an_earlier_page_does_not_outlast_a_command_in_which_no_run_failed(tmp_path):
    page = tmp_path / "runs.html"
    gate(runs_file(tmp_path, {"1": {"refund": 1, None: 3}, "2": {None: 3}}), "--html", page).ok()
    assert page.exists()
    clean = runs_file(tmp_path, {"2": {None: 3}, "3": {None: 3}})
    assert "no page" in gate(clean, "--html", page).ok().err and not page.exists()
    page.write_text("My notes")
    assert gate(clean, "--html", page).code == 2 and page.read_text() == "My notes"
