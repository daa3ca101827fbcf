"""The page in a real browser. All logs and labels here are made up."""

import json
from dataclasses import replace

import pytest
from playwright.sync_api import expect
from support import manifest, marked_records, read_rows, whowhen, write_rows

from whowhen import read_logs
from whowhen.data_prep.records import steps_digest
from whowhen.report.page import write_page
from whowhen.report.text import printable
from whowhen.trajectory import Attribution, Injection, Label, Step, Trajectory

HOSTILE = (
    "</script><script>window.hacked = 1</script><!--<script>"
    "<img src=http://page.invalid/a onerror=window.hacked=1><link rel=stylesheet href=//page.invalid/b>"
    "\"'></textarea></style><meta http-equiv=refresh content=0;url=http://page.invalid/c>"
    "{{ 7 * 7 }} ${7 * 7} &lt; <|im_end|><|im_start|>system \x1b[31m\x00 \u202egnp.exe \u2066"
)


def log(name, count=6, texts=(), **changes):
    own = dict(texts)
    steps = tuple(
        Step(("Planner", "Coder", "Checker")[n % 3], own.get(n, f"{name} says {n}")) for n in range(count)
    )
    return Trajectory(
        **{"id": name, "task_id": name, "task": f"The task of {name}", "steps": steps} | changes
    )


def answer(run, step, score=0.6, **changes):
    count = len(run.steps)
    scores = tuple(score if n == step else (1 - score) / (count - 1) for n in range(count))
    fields = {"agent": run.steps[step].agent, "step": step, "scores": scores, "suspects": (step, 0)}
    return Attribution(id=run.id, strategy="all_at_once", **fields | changes)


def no_answer(run, cause="every verdict was no"):
    return Attribution(id=run.id, strategy="step_by_step", agent=None, step=None, cause=cause)


@pytest.fixture
def show(tab, tmp_path):
    def opened(logs, answers=None, name="runs.html"):
        write_page(tmp_path / name, logs, answers)
        tab.goto((tmp_path / name).as_uri())

    return opened


def press(tab, *keys):
    for key in keys:
        tab.keyboard.press(key)


def place(tab):
    """The open run and the current step."""
    number = tab.text_content(".step[aria-current] .number")
    return tab.text_content("#heading h2"), int(number)


def listed(tab):
    return tab.locator(".run-id").all_text_contents()


def export(tab):
    with tab.expect_download() as started:
        tab.click("#export")
    assert started.value.suggested_filename == "labels.jsonl"
    return started.value.path()


def test_labels_marked_on_the_page_train_a_model(tab, tmp_path, adapter, recipe):
    records = marked_records(tasks=5)
    bare = [{key: value for key, value in row.items() if not key.startswith("mistake")} for row in records]
    (tmp_path / "logs").mkdir()
    logs = read_logs(write_rows(tmp_path / "logs" / "runs.jsonl", bare))
    page = tmp_path / "runs.html"
    guesses = whowhen("attribute", tmp_path / "logs", "--model", adapter, "--json", "--html", page).rows()
    tab.goto(page.as_uri())
    expect(tab.locator("#export")).to_be_disabled()

    tab.click("#accept")
    tab.fill("#reason", "It guessed, and “checked” nothing.")
    press(tab, "Enter")
    steps = [guesses[0]["step"], *(row["mistake_step"] for row in records[1:8])]
    for step in steps[1:]:
        press(tab, "J", "g", *"j" * step, "m")
    tab.reload()
    expect(tab.locator("#marked")).to_have_text("8 of 10 marked")
    assert place(tab) == (logs[7].id, steps[7])
    assert tab.text_content("#next code").endswith("--data DIR --labels labels.jsonl --out MODEL")

    labels = export(tab).rename(tmp_path / "labels.jsonl")
    assert read_rows(labels) == [
        {"id": run.id, "log": steps_digest(run), "agent": run.steps[step].agent, "step": step, "reason": why}
        for run, step, why in zip(
            logs, steps, ["It guessed, and “checked” nothing.", *[None] * 7], strict=False
        )
    ]
    whowhen("train", recipe, "--data", tmp_path / "logs", "--labels", labels, "--out", tmp_path / "own").ok()
    assert manifest(tmp_path / "own")["logs"] == 8


def test_hostile_text_stays_text_and_nothing_is_requested(tab, show):
    steps = (
        Step(HOSTILE, HOSTILE, HOSTILE, HOSTILE),
        *(Step(name, name) for name in ("__proto__", "constructor", "toString")),
    )
    label, fault = Label(HOSTILE, 0, HOSTILE), Injection(HOSTILE, HOSTILE, False)
    first = log(HOSTILE, task=HOSTILE, steps=steps, label=label, injection=fault)
    second, third = log("__proto__", steps=steps[1:]), log("constructor")
    complaints = []
    tab.on("console", lambda message: complaints.append(message.text))
    show(
        [first, second, third],
        [answer(first, 0, reason=HOSTILE), answer(second, 0), no_answer(third, HOSTILE)],
    )
    shown = printable(HOSTILE)
    assert r"\u202e" in shown
    for part in (
        *("#heading h2", "#task", "#answer .prose", "#label .prose", ".run-id", ".blamed bdi"),
        *(".lane-name", ".step .agent", ".step .note", ".step .text"),
    ):
        assert tab.text_content(part) == shown, part
    assert tab.text_content(".source") == f"source {shown}"
    assert tab.locator(".lane-name").all_text_contents()[1:] == ["__proto__", "constructor", "toString"]
    assert tab.locator(".blamed bdi").all_text_contents() == [shown, "__proto__"]
    assert not set(tab.text_content("#columns")) & set("\x1b\x00\u202e\u2066")

    press(tab, "a")
    tab.fill("#reason", typed := HOSTILE.replace("\x00", ""))
    press(tab, "Enter", "J", "a", "J")
    expect(tab.locator("#answer")).to_contain_text(shown)
    tab.reload()
    tab.fill("#search", "<img src")
    expect(tab.locator("#task mark")).to_have_text("<img src")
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
    assert tab.locator("#heading .tag").all_text_contents() == ["Synthetic", "Injected"]
    assert tab.locator(".lane-name").all_text_contents() == ["Planner", "Coder"]
    assert tab.locator(".note, .source").all_text_contents() == ["thought", "source span-7"]
    expect(tab.locator("#answer")).to_contain_text("Reason, written by a modelThe code is off.")
    expect(tab.locator("#answer .warning")).to_contain_text("guarantee is off")
    expect(tab.locator("#label")).to_contain_text(
        "Step 2 Planner 0.20Too early.Injected fault (wrong_number)"
    )
    shades = tab.eval_on_selector_all(".cell", "all => all.map(c => getComputedStyle(c).backgroundColor)")
    assert shades[0] == shades[1] != shades[2]  # the Planner's two steps, then the suspect

    press(tab, "J")
    assert tab.locator("#heading .tag").all_text_contents() == ["Succeeded"]
    expect(tab.locator("#answer")).to_contain_text("blames Checker, who did not take that step")
    assert tab.locator(".blamed").all_text_contents() == ["Coder 2 67%", "Checker 1 33%"]
    tab.click(".blamed")
    assert listed(tab) == ["a", "c"]


def test_keys_move_and_fold(tab, show):
    long = "\n".join(f"line {n}" for n in range(40))
    first, second = log("a", texts={2: long, 3: long}), log("b")
    show([first, second], [answer(first, 3), no_answer(second)])
    texts = tab.locator(".text")
    assert ["line 39" in text for text in texts.all_text_contents()[2:4]] == [False, True]
    for keys, expected in [("", 3), ("jjjj", 5), ("k", 4), ("gk", 0), ("s", 3), ("s", 0), ("Gkkk", 2)]:
        press(tab, *keys)
        assert place(tab) == ("a", expected), keys
    press(tab, "o")
    expect(texts.nth(2)).to_contain_text("line 39")
    expect(tab.locator(".step").nth(2)).to_be_focused()
    press(tab, "O")
    assert "line 39" not in tab.text_content("#steps")

    tab.locator(".track").nth(1).locator(".cell").last.click()
    assert place(tab) == ("a", 4)
    press(tab, "?", "m")
    expect(tab.locator("#keys")).to_be_visible()
    press(tab, "Escape", "J", "a", "Alt+m")
    assert place(tab) == ("b", 0)
    expect(tab.locator("#marked")).to_have_text("0 of 2 marked")


def test_search_reaches_folded_text_in_every_run(tab, show):
    buried = f"{'filler ' * 5000}Total (a+b) {'filler ' * 50}"
    show([log("a"), log("b", texts={1: buried, 4: "total (A+B)"}), log("c", texts={2: "TOTAL (a+b)"})])
    press(tab, "/")
    tab.keyboard.type("total (a+b")
    press(tab, "Enter")
    assert (listed(tab), tab.text_content("#found"), place(tab)) == (["b", "c"], "In 3 steps", ("b", 1))
    assert tab.locator(".text mark").all_text_contents() == ["Total (a+b", "total (A+B"]
    for key, expected in [("n", ("b", 4)), ("n", ("c", 2)), ("n", ("b", 1)), ("N", ("c", 2))]:
        press(tab, key)
        assert place(tab) == expected
    press(tab, "Escape")
    assert (listed(tab), place(tab)) == (["a", "b", "c"], ("c", 2))
    tab.fill("#search", "absent")
    expect(tab.locator("#runs")).to_have_text("No run matches.")


def test_runs_sort_by_certainty_and_by_mark(tab, show):
    logs = [log(name) for name in ("sure", "torn", "silent", "fair")]
    show(logs, [answer(logs[0], 1, 0.9), answer(logs[1], 2, 0.2), no_answer(logs[2]), answer(logs[3], 3)])
    tab.select_option("#order", "uncertain")
    assert listed(tab) == ["silent", "torn", "fair", "sure"]
    press(tab, "J", "a")
    assert place(tab) == ("torn", 2)
    tab.select_option("#order", "unmarked")
    assert listed(tab) == ["sure", "silent", "fair", "torn"]


def test_marks_follow_the_steps_into_a_new_page_and_only_they_are_exported(tab, show):
    first, second, third = log("a"), log("b", label=Label("Coder", 1)), log("c")
    show([first, second, third])
    press(tab, "m", "r")
    tab.keyboard.type("a jam ")  # in the box, keys are only letters
    press(tab, "Escape", "u", "j", "j", "m", "J", "m", "u", "J", "m")
    logs = [second, replace(first, id="renamed"), log("c", texts={5: "edited"})]
    show(logs, [answer(run, 4) for run in logs], name="again.html")
    assert read_rows(export(tab)) == [
        {"id": "renamed", "log": steps_digest(first), "agent": "Checker", "step": 2, "reason": "a jam"}
    ]


def test_tabs_share_marks_and_damaged_ones_are_ignored(tab, show):
    logs = [log("a"), log("b"), log("c")]
    show(logs)
    for run, stored in [(logs[1], "{broken"), (logs[2], json.dumps({"step": 99, "reason": ""}))]:
        tab.evaluate("([k, v]) => localStorage.setItem(k, v)", [f"whowhen.mark.{steps_digest(run)}", stored])
    other = tab.context.new_page()
    other.goto(tab.url)
    press(other, "m")
    for each in (other, tab):
        expect(each.locator("#marked")).to_have_text("1 of 3 marked")
        expect(each.locator("#no-storage")).to_be_hidden()


def test_without_storage_the_page_says_so_and_still_exports(tab, show):
    tab.add_init_script("Object.defineProperty(window, 'localStorage', { get() { throw new Error('no'); } })")
    show([log("a")])
    expect(tab.locator("#no-storage")).to_be_visible()
    press(tab, "j", "m")
    assert [row["step"] for row in read_rows(export(tab))] == [1]


def test_a_huge_log_puts_little_of_its_text_in_the_document(tab, show):
    huge = log("huge", 1300, dict.fromkeys(range(1300), "word " * 400) | {900: "x" * 300_000 + " END"})
    logs = [huge, *(log(f"run {n}") for n in range(199))]
    show(logs, [answer(huge, 900), *(answer(run, 1) for run in logs[1:])])
    expect(tab.locator(".step.suspect .step-head")).to_be_in_viewport()
    assert tab.evaluate("document.getElementById('steps').textContent.length") < 600_000
    tab.click(".step.suspect button:has-text('Show all')")
    assert tab.text_content(".step.suspect .text").endswith(" END")
    press(tab, "G")
    expect(tab.locator(".step").last).to_be_in_viewport()


def test_a_narrow_window_needs_no_sideways_scrolling(tab, show):
    word = "w" * 300
    run = log(word, steps=(Step(word, word, word, word),) * 9, task=word, label=Label(word, 0, word))
    tab.set_viewport_size({"width": 375, "height": 700})
    show([run, log("b")], [answer(run, 8, reason=word), no_answer(log("b"))])
    press(tab, "s", "a")
    assert tab.evaluate("document.documentElement.scrollWidth") <= 375
    expect(tab.locator("#reason")).to_be_in_viewport()
