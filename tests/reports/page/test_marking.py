"""Marking runs in a real browser. All logs and labels here are made up."""

import json
from dataclasses import replace

import pytest
from pages import TAUGHT, act, answer, export, exported, imported, log, own_mark, place, press, read_with
from playwright.sync_api import expect
from support import ROOT, read_rows, whowhen

from whowhen import read_logs, write_logs
from whowhen.logs.run_fields import steps_digest
from whowhen.records import Label

RELEASED = ROOT / "tests" / "stored" / "v1" / "page"


@pytest.fixture(
    params=[pytest.param(0, marks=pytest.mark.slow), 300, pytest.param(5000, marks=pytest.mark.slow)],
    ids="{} ms a key".format,
)
def typed(request, tab):
    """Types on whatever has the focus, while the browser's clock moves on by this much for each key."""
    tab.clock.install()

    def type_text(text):
        for letter in text:
            tab.keyboard.type(letter)
            tab.clock.run_for(request.param)

    return type_text


def test_typing_at_any_speed_follows_a_mark_into_its_reason_or_is_shown_and_undone(
    tab, typed, show, last_use
):
    logs = [log("a"), log("b", label=Label("Coder", 1, "Earlier."))]
    show(logs, [answer(run, 4) for run in logs])
    tab.click("#accept")
    typed("assumed data")
    assert own_mark(tab) == (4, "assumed data")
    press(tab, "Enter", "J")
    typed("ar")
    assert own_mark(tab) == (4, "r")
    press(tab, "Control+z", "Control+z")
    for stray, said in [
        ("assumed", "Moved the mark from step 1 to 4. "),
        ("misread", "Moved the mark from step 1 to 2. "),
        ("used a", "Cleared the mark on step 1. Marked step 4. "),
        ("up", "b: Cleared the mark on step 1. "),
        ("uses Kk m", "b: Cleared the mark on step 1. Moved the mark from step 4 to 3. "),
    ]:
        tab.click(".step:nth-child(3) .text")
        typed(stray)
        assert tab.text_content("#change").startswith(said)
        tab.click("#undo-change")
        assert own_mark(tab) == (1, "Earlier.")
    tab.select_option("#kind", "bad_plan")
    typed("a sum")
    assert exported(tab, "step", "reason", "fault") == [
        (4, "assumed data", None),
        (1, "Earlier.a sum", "bad_plan"),
    ]


def test_a_kind_or_a_reason_without_a_mark_is_kept_with_the_step_on_show(tab, show):
    logs = [log("a"), log("b")]
    show(logs, [answer(run, 4) for run in logs])
    tab.select_option("#kind", "bad_plan")
    press(tab, "Enter", "J", "k", "r", *"why")
    tab.reload()
    assert exported(tab, "step", "reason", "fault") == [(4, None, "bad_plan"), (3, "why", None)]


def test_clear_stays_under_the_pointer_in_a_narrow_window(tab, show):
    tab.set_viewport_size({"width": 900, "height": 700})
    show([log("a")])
    press(tab, "m", *"why")
    tab.click("#unmark", delay=50)
    assert own_mark(tab) == (None, "")


def test_every_change_can_be_undone_and_redone(tab, show):
    show([log("a"), log("b")])
    expect(tab.locator("#undo")).to_be_disabled()
    act(tab, "m", "r", *"why", "Enter", "j", "m", "u", "J", "m")
    tab.click("#undo")
    assert (place(tab)[0], own_mark(tab)) == ("b", (None, ""))
    for expected in [(1, ""), (0, "why"), (0, "")]:
        press(tab, "Control+z")
        assert (place(tab)[0], own_mark(tab)) == ("a", expected)
    press(tab, "Control+z", "Control+Shift+Z", "Control+y")
    tab.reload()
    assert exported(tab, "id", "step", "reason") == [("a", 0, "why")]


def test_a_reason_stays_with_the_step_that_it_is_about(tab, show):
    logs = [log("label", label=Label("Coder", 1, "Earlier.")), log("typed"), log("judged")]
    judged = {"judge_step": 2}
    said = {"reason": "The model's.", "fault": "bad_plan"}
    extra = {"typed": said, "judged": said | judged}
    show(logs, [answer(run, 4, **extra.get(run.id, {})) for run in logs])
    act(tab, "a", "J", "g", "m", "r", *"Mine.", "Enter", "a", "J", "a")
    assert exported(tab, "step", "reason") == [(4, None), (4, "The model's."), (4, None)]
    act(tab, "K", "g", "m", "K", "g", "j", "m")
    assert exported(tab, "step", "reason")[:2] == [(1, "Earlier."), (0, "Mine.")]
    act(tab, "j", "m")
    tab.click("#reuse")
    assert own_mark(tab) == (2, "Earlier.")


def test_a_teachers_label_is_accepted_corrected_removed_or_left_as_the_models(tab, tmp_path):
    names = ("accepted", "corrected", "removed", "left")
    write_logs(map(log, names), runs := tmp_path / "runs.jsonl")
    ranking = [{"step": step, "probability": share} for step, share in TAUGHT.candidates]
    row = {"by": TAUGHT.by, "fault": TAUGHT.fault, "reason": TAUGHT.reason, "candidates": ranking}
    row["fix"] = "Check the sum."
    (teacher := tmp_path / "t.jsonl").write_text("\n".join(json.dumps({"id": own, **row}) for own in names))
    whowhen("attribute", runs, "--model", "evidence", "--labels", teacher, "--html", tmp_path / "p.html").ok()
    tab.goto((tmp_path / "p.html").as_uri())
    press(tab, "J")
    expect(tab.locator("#marked")).to_have_text("0 of 4 marked, 4 model-labelled")
    expect(tab.locator("#label")).to_contain_text("Model-labelled teacherStep 1 Coder 0.70")
    act(tab, "a", "J", "j", "m")
    tab.select_option("#kind", "bad_code")
    expect(tab.locator("#label")).to_contain_text("Corrected")
    act(tab, "Enter", "J", "m", "u")
    tab.click("#remove-label")
    expect(tab.locator("#restore")).to_be_visible()
    expect(tab.locator("#marked")).to_have_text("2 of 4 marked, 1 model-labelled")
    mine = export(tab, tmp_path / "mine.jsonl")
    for files in ([mine], [teacher, mine], [mine, teacher]):
        labels = [label and vars(label) for label in read_with(runs, *files)]
        assert labels == [
            vars(replace(TAUGHT, by=None, candidates=(), fix=row["fix"])),
            vars(Label("Checker", 2, fault="bad_code")),
            None,
            vars(replace(TAUGHT, fix=row["fix"])),
        ]


def test_runs_with_the_same_steps_and_other_tasks_have_their_own_marks(tab, show, tmp_path):
    first = log("a")
    twin = replace(first, id="b", task_id="b", task="Another task")
    show([first, twin])
    act(tab, "j", "m")
    assert exported(tab, "id", "step") == [("a", 1)]
    renamed = [replace(run, id=f"new/{run.id}") for run in (first, twin)]
    labels = export(tab)
    assert [run.label and run.label.step for run in read_logs(renamed, labels=labels)] == [1, None]
    assert read_logs([twin], labels=labels)[0].label is None


def test_the_first_releases_marks_and_exports_are_found(tab, tmp_path):
    tab.goto((RELEASED / "runs.html").as_uri())
    press(tab, "j", "m", "J", "j", "j", "m", "r", *"old", "Enter")
    old = export(tab).read_bytes()
    whowhen("show", RELEASED / "runs.jsonl", "--html", tmp_path / "new.html").ok()
    tab.goto((tmp_path / "new.html").as_uri())
    marks = [("job-0-0", 1, None), ("job-1-0", 2, "old"), ("twin", 1, None)]
    assert exported(tab, "id", "step", "reason") == marks

    expect(tab.locator("#shared")).to_be_visible()
    tab.click("#keep")
    expect(tab.locator("#shared")).to_be_hidden()
    press(tab, "J", "J", "J", "u")
    tab.reload()
    assert exported(tab, "step", "removed") == [(1, None), (2, None), (None, True)]

    tab.evaluate("localStorage.clear()")
    tab.reload()
    assert imported(tab, old) == "Imported 3 labels."
    assert exported(tab, "id", "step", "reason") == marks


def test_the_second_releases_marks_and_exports_are_found(tab, tmp_path):
    released = ROOT / "tests" / "stored" / "v2" / "page"
    tab.goto(f"{(released / 'runs.html').as_uri()}#run=n-job-12-0")
    press(tab, "g", "j", "m", "r", *"old", "Enter")
    tab.select_option("#kind", "bad_plan")
    tab.click(".step:nth-child(1) .text")
    act(tab, "J", "g", "j", "j", "m")
    old = export(tab, tmp_path / "old.jsonl")
    keys = ("id", "log", "task_digest", "agent", "step", "reason", "fault")
    rows = [tuple(map(row.get, keys)) for row in read_rows(old)]
    labels = [Label("nChecker", 1, "old", fault="bad_plan"), Label("wChecker", 2), None]
    assert [label and vars(label) for label in read_with(released / "runs.jsonl", old)] == [
        label and vars(label) for label in labels
    ]

    whowhen("show", released / "runs.jsonl", "--html", tmp_path / "new.html").ok()
    tab.goto((tmp_path / "new.html").as_uri())
    assert exported(tab, *keys) == rows

    tab.evaluate("localStorage.clear()")
    tab.reload()
    assert imported(tab, old.read_bytes()) == "Imported 2 labels."
    assert exported(tab, *keys) == rows


def test_marks_follow_the_steps_into_a_new_page(tab, show):
    first, second, third = log("a"), log("b"), log("c")
    show([first, second, third])
    act(tab, "m", "r")
    tab.keyboard.type("a jam ")  # in the box, keys are only letters
    act(tab, "Escape", "u", "m", "J", "m", "u", "J", "m")
    logs = [second, replace(first, id="renamed"), log("c", texts={5: "edited"})]
    show(logs, [answer(run, 4) for run in logs], name="again.html")
    assert exported(tab, "id", "log", "agent", "step", "reason") == [
        ("renamed", steps_digest(first), "Planner", 0, "a jam")
    ]


def test_tabs_share_marks_and_damaged_ones_are_ignored(tab, show):
    logs = [log("a"), log("b"), log("c")]
    show(logs)
    for run, stored in [(logs[1], "{broken"), (logs[2], json.dumps({"step": 99, "reason": ""}))]:
        tab.evaluate("([k, v]) => localStorage.setItem(k, v)", [f"whowhen.mark.{steps_digest(run)}", stored])
    other = tab.context.new_page()
    other.goto(tab.url)
    act(other, "m")
    for each in (other, tab):
        expect(each.locator("#marked")).to_have_text("1 of 3 marked")
        expect(each.locator("#no-storage")).to_be_hidden()
    other.close()


def test_storage_is_opened_only_after_waiting_for_the_browser(tab, show, last_use):
    """Losing the race is too rare to test, so this holds the order that avoids it."""
    tab.add_init_script("""
        window.reads = [];
        for (const [owner, name] of [[Document.prototype, "cookie"], [window, "localStorage"]]) {
          const { get } = Object.getOwnPropertyDescriptor(owner, name);
          Object.defineProperty(owner, name, { get() { reads.push(name); return get.call(this); } });
        }
    """)
    show([log("a")])
    assert tab.evaluate("reads")[:2] == ["cookie", "localStorage"]


def test_without_storage_the_page_says_so_and_still_exports(tab, show, last_use):
    tab.add_init_script("Object.defineProperty(window, 'localStorage', { get() { throw new Error('no'); } })")
    show([log("a")])
    expect(tab.locator("#no-storage")).to_be_visible()
    act(tab, "j", "m")
    assert [row["step"] for row in read_rows(export(tab))] == [1]


def test_a_mark_on_steps_that_have_moved_is_stale(tab, show):
    show([log("a")])
    act(tab, "j", "m")
    expect(tab.locator("#stale")).to_be_hidden()
    show([log("a", 7)], name="again.html")
    expect(tab.locator("#stale")).to_be_visible()
    expect(tab.locator(".is-marked")).to_have_count(0)
    act(tab, "m")
    expect(tab.locator("#stale")).to_be_hidden()


def test_a_mark_on_one_trace_moves_to_its_conversation_unless_another_disagrees(tab, show):
    (whole,) = read_logs(ROOT / "tests" / "logs" / "inputs" / "labels" / "turns" / "turns.jsonl")
    whole = replace(whole, label=None, given={})
    # As bcc68f4 stored marks on the second and the third trace.
    keep = "([key, step]) => localStorage.setItem(key, JSON.stringify({step, reason: 'Too many.'}))"
    show([whole])
    tab.evaluate(keep, ["whowhen.label.962d54bd6fe3b6b6.9b906ac74f30b9ec", 3])
    tab.reload()
    assert exported(tab, "id", "step", "reason") == [(whole.id, 5, "Too many.")]
    tab.evaluate(keep, ["whowhen.label.a6209b68c8f148e2.fdcf94d15bf02bf7", 5])
    tab.reload()
    expect(tab.locator("#stale")).to_be_visible()
    expect(tab.locator(".is-marked")).to_have_count(0)
