"""Reading runs in a real browser. All logs and labels here are made up."""

import re
from dataclasses import replace
from itertools import combinations

import pytest
from pages import HOSTILE, act, answer, export, imported, listed, log, no_answer, place, press, texts
from playwright.sync_api import expect
from support import read_rows, whowhen

from whowhen import load_model, read_logs, write_logs
from whowhen.records import Evidence, Injection, Label, Step
from whowhen.reports.markup import printable


def test_hostile_text_stays_text_and_nothing_is_requested(tab, show):
    steps = (
        Step(HOSTILE, HOSTILE, HOSTILE, HOSTILE),
        *(Step(name, name) for name in ("__proto__", "constructor", "toString")),
    )
    label, fault = Label(HOSTILE, 0, HOSTILE), Injection(HOSTILE, HOSTILE, False)
    first = log(HOSTILE, task=HOSTILE, steps=steps, label=label, injection=fault)
    second, third = log("__proto__", steps=steps[1:]), log("constructor")
    complaints, evidence = [], (Evidence(0, "action", f"Step 0 calls {HOSTILE}.", 1),)
    tab.on("console", lambda message: complaints.append(message.text))
    show(
        [first, second, third],
        [answer(first, 0, reason=HOSTILE, evidence=evidence), answer(second, 0), no_answer(third, HOSTILE)],
        at="",
    )
    shown = printable(HOSTILE)
    assert r"\u202e" in shown
    assert texts(tab, "#blamed bdi") == [shown, "__proto__"]
    assert tab.text_content(".pattern h3").startswith(shown[:200])  # a title from a reason is cut
    press(tab, "J")
    assert shown in tab.text_content(".evidence")
    for part in (
        *("#heading h2", "#task", "#answer .prose", "#label .prose", ".run-id"),
        *(".lane-name", ".step .agent", ".step .note", ".step .text"),
    ):
        assert tab.text_content(part) == shown, part
    assert tab.text_content(".source") == f"source {shown}"
    assert tab.locator(".lane-name").all_text_contents()[1:] == ["__proto__", "constructor", "toString"]
    assert not set(tab.text_content("#columns")) & set("\x1b\x00\u202e\u2066")

    act(tab, "a")
    tab.fill("#reason", typed := HOSTILE.replace("\x00", ""))
    act(tab, "Enter", "J", "a", "J")
    expect(tab.locator("#answer")).to_contain_text(shown)
    tab.reload()
    tab.fill("#search", "<img src")
    expect(tab.locator("#task mark.match")).to_have_text("<img src")
    press(tab, "Enter")
    assert "is not valid JSON: </script>" in imported(tab, HOSTILE.encode())
    assert [(row["id"], row["agent"], row["reason"]) for row in read_rows(export(tab))] == [
        (HOSTILE, HOSTILE, typed),
        ("__proto__", "__proto__", None),
    ]
    assert tab.locator("img, link, meta[http-equiv=refresh]").count() == 0
    assert (tab.locator("script").count(), tab.evaluate("window.hacked"), complaints) == (2, None, [])


def test_the_policy_would_stop_a_request(tab, show):
    show([log("a")])
    directive = tab.evaluate(
        """() => new Promise((resolve) => {
            addEventListener("securitypolicyviolation", (event) => resolve(event.effectiveDirective));
            fetch("http://page.invalid/").catch(() => setTimeout(resolve, 2000));
        })"""
    )
    assert directive == "connect-src"


def test_what_is_known_about_a_run_is_shown(tab, show):
    steps = (Step("Planner", "Plan.", "thought", "span-7"), Step("Coder", "Code."), Step("Planner", "Done."))
    first = log("a", steps=steps, label=Label("Planner", 2, "Too early."), synthetic=True)
    first = replace(first, injection=Injection("good-run", "wrong_number", True))
    second, third = log("b", succeeded=True), log("c")
    answers = [
        answer(first, 1, reason="The code is off.", unfamiliar=True),
        answer(second, 1, agent="Checker", scores=None, suspects=None),
        answer(third, 1, scores=(float("nan"),) * 6),
    ]
    show([first, second, third], answers)
    assert tab.locator("#heading .tag").all_text_contents() == ["Outcome unknown", "Synthetic", "Injected"]
    assert tab.locator(".lane-name").all_text_contents() == ["Planner", "Coder"]
    assert tab.locator(".note, .source").all_text_contents() == ["thought", "source span-7"]
    expect(tab.locator("#answer")).to_contain_text("Reason, written by a modelThe code is off.")
    expect(tab.locator("#unfamiliar")).to_be_visible()
    expect(tab.locator("#meaning")).to_contain_text("only rank the steps")
    expect(tab.locator("#label")).to_have_text("Existing labelStep 2 PlannerToo early.")
    expect(tab.locator("#origin")).to_contain_text("Injected fault (wrong_number)")
    shades = tab.eval_on_selector_all(".cell", "all => all.map(c => getComputedStyle(c).backgroundColor)")
    assert shades[0] == shades[1] != shades[2]  # the Planner's two steps, then the suspect

    press(tab, "J")
    assert tab.locator("#heading .tag").all_text_contents() == ["Succeeded"]
    expect(tab.locator("#answer")).to_contain_text("blames Checker, who did not take that step")
    expect(tab.locator("#meaning")).to_have_text("This model gives no scores.")


def test_the_evidence_is_shown_and_its_values_are_highlighted_in_the_steps(tab, tmp_path):
    said = [
        "Divide the floor.",
        "2400 / 2 = $1,250",
        "Not 11250 or 1250.5.",
        f"{'Well. ' * 200}1250",
    ]
    run = log("a", 5, enumerate([*said, "The answer is 1250."]), succeeded=False, error="Max turns exceeded")
    write_logs([run], path := tmp_path / "a.jsonl")
    (row,) = whowhen("attribute", path, "--model", "evidence", "--json", "--html", tmp_path / "a.html").rows()
    tab.goto((tmp_path / "a.html").as_uri())
    assert place(tab) == ("a", row["step"]) == ("a", 1)
    assert texts(tab, ".suspect .evidence bdi") == [own["text"] for own in row["evidence"]]
    expect(tab.locator(".suspect .evidence mark", has_text="$1,250").first).to_be_visible()
    found = [texts(tab, f".step:nth-child({n}) :is(.text, .folding) mark.value") for n in range(2, 6)]
    assert "$1,250" in found[0] and found[1:] == [[], ["1250"], ["1250"]]
    assert (texts(tab, "#heading .tag"), tab.text_content("#error")) == (["Failed"], "Max turns exceeded")


def test_each_suspect_that_is_opened_shows_its_evidence_on_a_small_screen(tab, tmp_path):
    sample = read_logs("sample")[0]
    steps = tuple(replace(step, content=step.content + "\nAnd so on." * 60) for step in sample.steps)
    write_logs([replace(sample, task=sample.task * 9, steps=steps, label=None)], path := tmp_path / "a.jsonl")
    (row,) = whowhen("attribute", path, "--model", "evidence", "--json", "--html", tmp_path / "a.html").rows()
    tab.set_viewport_size({"width": 1366, "height": 650})
    tab.goto((tmp_path / "a.html").as_uri())
    model, (run,) = load_model("evidence"), read_logs(path)
    expected = [[own.text for own in model.evidence(run, step)] for step in row["suspects"]]
    assert any(expected[1:])
    for lines in expected:
        assert texts(tab, ".step[aria-current] .evidence bdi") == lines
        expect(tab.locator(".step[aria-current] .evidence")).to_be_in_viewport(ratio=0.99)
        assert not re.search(r"\+\d\.\d\d|all_at_once", tab.inner_text("#run"))
        press(tab, "s")


def test_an_answer_claims_no_more_than_is_known(tab, show):
    unsure, sure = log("unsure"), log("sure", succeeded=False)
    known = {"uncertain": False, "failed": True, "coverage": 0.8}
    show([unsure, sure], [answer(unsure, 1, 0.2, uncertain=True, unfamiliar=True), answer(sure, 1, **known)])
    assert re.fullmatch("Uncertain: .* holds only if it did.", tab.text_content("#doubts"))
    assert tab.text_content("#answer h3") == "Best guess" and "80%" not in tab.text_content("#run")
    press(tab, "J")
    assert (texts(tab, "#doubts"), tab.text_content("#answer h3")) == ([], "Suspect")
    assert "80% of runs" in tab.text_content("#meaning")


def test_search_takes_any_apostrophe_and_mixed_terms_and_looks_beyond_the_open_pattern(tab, show):
    logs = [log("a"), log("b", task="I\u2019m late for the cafe\u0301", texts={2: 'a refund of {"id":"7"}'})]
    show(logs, [answer(logs[0], 0), answer(logs[1], 1)], at="")
    tab.click("#blamed .tally:has-text('Planner')")
    for query in ("refund", "I'm", "café", '"late for" refund', "refund “i'm late”", '"id":"7"'):
        tab.fill("#search", query)
        press(tab, "Enter")
        assert listed(tab) == ["b"], query
    tab.fill("#search", '"for late" refund')
    expect(tab.locator("#found")).to_have_text("No match")


def test_keys_move_and_fold(tab, show):
    long = "\n".join(f"line {n}" for n in range(40))
    first, second = log("a", texts={2: long, 3: long}), log("b")
    show([first, second], [answer(first, 3), no_answer(second)])
    bodies = tab.locator(".text")
    assert ["line 39" in text for text in bodies.all_text_contents()[2:4]] == [False, True]
    for keys, expected in [("", 3), ("jjjj", 5), ("k", 4), ("gk", 0), ("s", 3), ("s", 0), ("Gkkk", 2)]:
        press(tab, *keys)
        assert place(tab) == ("a", expected), keys
    press(tab, "o")
    expect(bodies.nth(2)).to_contain_text("line 39")
    expect(tab.locator(".step").nth(2)).to_be_focused()
    press(tab, "O")
    assert "line 39" not in tab.text_content("#steps")

    tab.locator(".track").nth(1).locator(".cell").last.click()
    assert place(tab) == ("a", 4)
    press(tab, "?", "m")
    expect(tab.locator("#keys")).to_be_visible()
    act(tab, "Escape", "J", "a", "Alt+m")
    assert place(tab) == ("b", 0)
    expect(tab.locator("#marked")).to_have_text("0 of 2 marked")


def test_every_suspect_is_listed_and_s_keeps_its_place_among_them(tab, show):
    run, suspects = log("a", 40), tuple(range(30, 5, -1))
    show([run], [answer(run, 30, suspects=suspects)])
    assert texts(tab, "#suspects b") == [f"Step {step}" for step in suspects]
    for keys, expected in [("ss", 28), ("jjs", 27), ("gs", 26), ("GS", 27), ("SSSS", 6)]:
        press(tab, *keys)
        assert place(tab) == ("a", expected), keys
    expect(tab.locator("#suspects [aria-current]")).to_contain_text("Step 6")
    expect(tab.locator("#suspects [aria-current]")).to_be_in_viewport()
    tab.click("#suspects button:has-text('Step 9')")
    press(tab, "j", "s")
    assert place(tab) == ("a", 8)


def test_the_address_and_the_back_button_follow_the_run_and_step(tab, show):
    logs = [log("a"), log("b & c/#1")]
    show(logs, [answer(run, 2) for run in logs], at="")
    press(tab, "J", "j", "J", "j", "j", "s")
    tab.reload()
    assert place(tab) == (logs[1].id, 0)
    for expected in [(logs[1].id, 4), ("a", 3)]:
        tab.go_back()
        assert place(tab) == expected
    assert tab.url.endswith("#run=a&step=3")
    tab.go_back()
    expect(tab.locator("#overview")).to_be_visible()
    # As a person may write it, or mistype it.
    for address, expected in [("run=b%20%26%20c%2F%231", (logs[1].id, 2)), ("run=a&step=99", ("a", 5))]:
        tab.goto(f"{tab.url.partition('#')[0]}#{address}")
        assert place(tab) == expected


def test_search_reaches_folded_text_in_every_run(tab, show):
    buried = f"{'filler ' * 5000}Total (a+b) {'filler ' * 50}"
    show([log("a"), log("b", texts={1: buried, 4: "total (A+B)"}), log("c", texts={2: "TOTAL (a+b)"})])
    press(tab, "/")
    tab.keyboard.type("total (a+b")
    press(tab, "Enter")
    assert (listed(tab), tab.text_content("#found"), place(tab)) == (["b", "c"], "In 2 runs", ("b", 1))
    assert tab.locator(".text mark").all_text_contents() == ["Total (a+b", "total (A+B"]
    for key, expected in [("n", ("b", 4)), ("n", ("c", 2)), ("n", ("b", 1)), ("N", ("c", 2))]:
        press(tab, key)
        assert place(tab) == expected
    press(tab, "Escape")
    assert (listed(tab), place(tab)) == (["a", "b", "c"], ("c", 2))
    tab.fill("#search", "absent")
    expect(tab.locator("#runs")).to_have_text("No run matches.")


def test_search_finds_phrases_words_and_reasons_and_ranks_the_task_first(tab, show):
    logs = [
        log("words", texts={1: "The total is fine.", 4: "Total: wrong"}),
        log("wrapped", texts={2: "a wrong\n  total"}),
        log("label", label=Label("Coder", 1, "A wrong total.")),
        log("explained"),
        log("typed"),
        log("one word", texts={2: "wrong"}),
        log("task", task=f"{'A long task. ' * 150}Find the wrong total."),
    ]
    reasons = {"explained": "It took the wrong total."}
    show(logs, [answer(run, 0, reason=reasons.get(run.id)) for run in logs], at="run=typed")
    act(tab, "m")
    tab.fill("#reason", "Wrong total again")
    tab.fill("#search", "wrong total")
    press(tab, "Enter")
    assert listed(tab) == ["task", "label", "explained", "typed", "wrapped", "words"]
    assert texts(tab, ".run-task b")[::4] == ["In the task: ", "Step 2: "]
    for part in ("#task", "#label", "#answer", "#mark", "#steps", ".step[aria-current]"):
        expect(tab.locator(f"{part} mark.match").first).to_be_in_viewport()
        press(tab, "J")
    assert place(tab) == ("words", 4)
    tab.fill("#search", '"wrong total"')
    expect(tab.locator("#found")).to_have_text("In 5 runs")


@pytest.mark.parametrize("width", [1366, 900])
def test_a_run_that_is_opened_from_a_search_shows_its_match(tab, show, width):
    logs = [log(name, 80, {70: "line\n" * 300 + "a needle"}) for name in "ab"]
    tab.set_viewport_size({"width": width, "height": 700})
    show(logs, [answer(run, 1) for run in logs])
    tab.fill("#search", "needle")
    press(tab, "Enter")
    tab.locator(".run").last.click()
    for keys in ("", "o"):
        press(tab, *keys)
        assert place(tab) == ("b", 70)
        expect(tab.locator(".text mark")).to_be_in_viewport()


def test_runs_sort_by_certainty_and_by_mark(tab, show):
    logs = [log(name) for name in ("sure", "torn", "silent", "fair")]
    show(logs, [answer(logs[0], 1, 0.9), answer(logs[1], 2, 0.2), no_answer(logs[2]), answer(logs[3], 3)])
    tab.select_option("#order", "uncertain")
    assert listed(tab) == ["silent", "torn", "fair", "sure"]
    act(tab, "J", "a")
    assert place(tab) == ("torn", 2)
    tab.select_option("#order", "unmarked")
    assert listed(tab) == ["sure", "silent", "fair", "torn"]


def test_a_huge_log_puts_little_of_its_text_in_the_document(tab, show):
    huge = log("huge", 300, dict.fromkeys(range(300), "word " * 400) | {200: "x" * 300_000 + " END"})
    logs = [huge, *(log(f"run {n}") for n in range(199))]
    show(logs, [answer(huge, 200), *(answer(run, 1) for run in logs[1:])])
    expect(tab.locator(".step.suspect .step-head")).to_be_in_viewport()
    assert tab.evaluate("document.getElementById('steps').textContent.length") < 200_000
    tab.click(".step.suspect button:has-text('Show all')")
    assert tab.text_content(".step.suspect .text").endswith(" END")
    press(tab, "G")
    expect(tab.locator(".step").last).to_be_in_viewport()
    assert len(listed(tab)) < 200
    tab.locator("#runs").evaluate("list => list.scrollTop = list.scrollHeight")
    expect(tab.locator(".run")).to_have_count(200)


def overlap(a, b):
    sides = (("x", "width"), ("y", "height"))
    return all(min(a[at] + a[size], b[at] + b[size]) - max(a[at], b[at]) > 1 for at, size in sides)


@pytest.mark.parametrize("width", [1366, 900, 375])
def test_no_pane_lies_over_another_and_nothing_scrolls_sideways(tab, show, width):
    word = "w" * 300
    run = log(word, steps=(Step(word, word, word, word),) * 9, task=word, label=Label(word, 0, word))
    tab.set_viewport_size({"width": width, "height": 700})
    show([run, log("b")], [answer(run, 8, reason=word), no_answer(log("b"))], at="")
    for keys in ("", "JGm"):
        press(tab, *keys)
        too_large = tab.locator("html, body, #top, main, #reading, #details, #steps, #mark").evaluate_all(
            "all => all.filter(n => n.scrollWidth > n.clientWidth).map(n => n.id || n.tagName)"
        )
        assert (too_large, tab.evaluate("document.body.scrollHeight")) == ([], 700)
    panes = ["#top", "#side", "#mark", "#hints", *(["#details", "#steps"] if width > 1100 else ["#reading"])]
    boxes = filter(None, (tab.locator(pane).bounding_box() for pane in panes))
    assert not any(overlap(a, b) for a, b in combinations(boxes, 2))
    for part in ("#reason", ".step[aria-current] .number"):
        expect(tab.locator(part)).to_be_in_viewport(ratio=0.99)
    if width < 800:
        tab.click("#show-list")
    tab.locator(".run").last.click()
    expect(tab.locator("#task")).to_be_in_viewport()


def test_a_long_task_ends_in_an_ellipsis_until_it_is_opened(tab, show):
    show([log("a", task="A long task. " * 60), log("b")])
    task, is_cut = tab.locator("#task"), "node => node.scrollHeight > node.clientHeight"
    assert tab.text_content(".run-task").endswith("…") and task.evaluate(is_cut)
    expect(task).to_have_css("-webkit-line-clamp", "4")
    tab.click("#task-more")
    assert not task.evaluate(is_cut)
    press(tab, "J")
    expect(tab.locator("#task-more")).to_be_hidden()


def test_the_error_is_shown_as_text_and_metadata_is_left_out(tab, show, tmp_path):
    show([log("crashed", error=HOSTILE, meta={"key": "made-up-secret"}), log("quiet")])
    expect(tab.locator("#error")).to_have_text(printable(HOSTILE))
    press(tab, "J")
    expect(tab.locator("#error-section")).to_be_hidden()
    assert "made-up-secret" not in (tmp_path / "runs.html").read_text()
