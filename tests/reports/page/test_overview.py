"""The patterns and the tallies in a real browser. All logs and labels here are made up."""

from dataclasses import replace

from made_logs import says
from pages import TAUGHT, act, answer, listed, log, place, press, texts
from planted_runs import REGRESSED, STEADY, shop_run, shop_runs
from playwright.sync_api import expect
from support import whowhen, write_rows


def test_the_page_opens_on_the_patterns_and_each_leads_to_its_runs(tab, show):
    logs = [log(name, succeeded=False) for name in "abc"]
    logs += [log("d", label=replace(TAUGHT, reason=None), succeeded=False), log("fine", succeeded=True)]
    answers = [
        answer(logs[0], 0, fault="bad_plan"),
        answer(logs[1], 4, 0.3, fault="wrong_fact"),
        answer(logs[2], 1, 0.9, fault="wrong_fact"),
        answer(logs[3], 0),
        None,
    ]
    show(logs, answers, at="")
    expect(tab.locator("#overview-title")).to_have_text("2 patterns in 4 failed runs")
    expect(tab.locator("#overview-title")).to_be_in_viewport()
    assert texts(tab, ".size") == ["75% 3 runs", "25% 1 run"]
    assert texts(tab, ".pattern:first-child .tag") == ["Guess", "Wrong fact", "1 uncertain", "model-labelled"]
    assert texts(tab, "#kinds .tally") == ["Wrong fact 3 75%", "Bad plan 1 25%"]
    tab.click(".pattern h3 button")
    press(tab, "J")
    tab.reload()
    assert (listed(tab), place(tab)) == (["d", "c", "b"], ("c", 1))
    press(tab, "p")
    assert len(listed(tab)) == 5
    tab.click("#kinds .tally:has-text('Bad plan')")
    assert (listed(tab), place(tab)) == (["a"], ("a", 0))
    tab.click("#ungroup")
    assert len(listed(tab)) == 5


def test_the_tallies_the_patterns_and_the_tick_follow_the_marks(tab, show):
    logs = [log("a"), log("b"), log("c")]
    show(logs, [answer(run, 1, fault="wrong_fact") for run in logs], at="")
    assert texts(tab, "#blamed .tally") == ["Coder 3 100%"]
    act(tab, "J", "j", "m")
    tab.select_option("#kind", "stopped_early")
    act(tab, "Enter", "J", "a", "p")
    assert texts(tab, ".run-summary") == ["✓ Step 2 · Checker", "✓ Step 1 · Coder", "Step 1 · Coder"]
    assert texts(tab, "#blamed .tally") == ["Coder 2 67%", "Checker 1 33%"]
    assert texts(tab, "#kinds .tally") == ["Wrong fact 2 67%", "Stopped early 1 33%"]
    assert texts(tab, ".pattern h3")[1].startswith("Checker gave up")
    tab.click("#blamed .tally")
    assert listed(tab) == ["b", "c"]


def compared(tab, tmp_path, runs):
    """Opens the page of `patterns --by release`, and gives what the command printed."""
    logs, page = write_rows(tmp_path / "runs.jsonl", runs), tmp_path / "runs.html"
    rows = whowhen(
        "patterns", logs, "--model", "evidence", "--by", "release", "--json", "--html", page
    ).rows()
    tab.goto(page.as_uri())
    return rows


def test_a_planted_regression_comes_first_with_its_counts(tab, tmp_path):
    rates = REGRESSED | {"lookup": 0.3}  # so that the largest pattern is another
    rows = compared(tab, tmp_path, shop_runs({"1.9": STEADY | {"lookup": 0.3}, "1.10": rates}))
    (rose,) = [row for row in rows if row["changed"]]
    assert rose["tool"] == "issue_refund" and rose is not rows[0]
    expect(tab.locator("#comparison")).to_contain_text("1 pattern changed beyond noise.")
    card = tab.locator(".pattern").first
    expect(card.locator("h3")).to_have_text(rose["description"])
    expect(card.locator(".change")).to_contain_text("It rose in 1.10")
    expect(tab.locator(".pattern .change")).to_have_count(1)
    for release, own in rose["by"].items():
        expect(card.locator(".rate", has_text=release)).to_contain_text(f"{own['count']} of {own['total']}")
    card.locator("h3 button").click()
    assert sorted(listed(tab)) == sorted(rose["runs"])
    act(tab, "g", "m", "p")
    expect(tab.locator("#comparison")).to_contain_text("Your marks moved 1 run")


def test_releases_that_differ_by_noise_alone_show_no_change(tab, tmp_path):
    rows = compared(tab, tmp_path, shop_runs({"1.9": STEADY, "1.10": STEADY}))
    expect(tab.locator("#comparison .change")).to_have_text("No rate differs beyond noise.")
    assert (tab.locator(".pattern .rate").count(), tab.locator(".pattern .change").count()) == (
        2 * len(rows),
        0,
    )


def test_a_secret_reaches_no_pattern_evidence_or_compared_value(tab, tmp_path):
    secret = "ghp_" + "Zq7Xw9Lm" * 4 + "Ab12"
    runs = [shop_run(n, "refund", release=secret if n % 2 else "1.0") for n in range(4)]
    for run in runs:
        run["messages"][1] = says("assistant", f"I guess that the token is {secret}.")
    compared(tab, tmp_path, runs)
    assert "[SECRET_1]" in texts(tab, ".rate bdi") and "[SECRET_1]" in tab.text_content(".quote")
    assert "zq7xw9" not in (tmp_path / "runs.html").read_text().lower()


def test_the_page_shows_titles_fixes_and_instructions_as_text(tab, show):
    logs = [log(name, succeeded=False, instructions="Never <b>guess</b>.") for name in "abc"]
    reason, fix = "It guesses the <i>floor</i> area.", "Measure <b>first</b>."
    answers = [
        answer(own, step, fault="wrong_fact", reason=reason, fix=fix) for step, own in enumerate(logs[:2])
    ]
    show(logs, [*answers, answer(logs[2], 1)], at="")
    assert texts(tab, ".pattern h3")[0] == reason and texts(tab, ".fix") == [f"Fix: {fix}"]
    assert ["Guess" in own for own in texts(tab, ".pattern-head")] == [False, True]
    assert len(texts(tab, "#blamed .tally")) == 2  # one pattern's runs may blame several agents
    tab.click(".pattern h3 button")
    expect(tab.locator("#instructions")).to_have_text("Never <b>guess</b>.")
    expect(tab.locator("#answer")).to_contain_text(f"Fix: {fix}")
    act(tab, "a", "p")
    assert texts(tab, ".size")[0] == "67% 2 runs"
