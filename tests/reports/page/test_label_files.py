"""Exporting labels, and going on from the file. All logs and labels here are made up."""

import json

import pytest
from fake_server import completion
from pages import TAUGHT, act, answer, export, exported, imported, log, own_mark, place, press, read_with
from playwright.sync_api import expect
from support import manifest, marked_records, read_rows, whowhen, write_rows

from whowhen import read_logs, write_logs
from whowhen.logs.run_fields import steps_digest
from whowhen.records import Label


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def undated(path):
    return [row | {"exported": None} for row in read_rows(path)]


@pytest.mark.slow
def test_labels_marked_on_the_page_train_a_model(tab, tmp_path, adapter, recipe):
    records = marked_records(tasks=5)
    bare = [{key: value for key, value in row.items() if not key.startswith("mistake")} for row in records]
    (tmp_path / "logs").mkdir()
    logs = read_logs(write_rows(tmp_path / "logs" / "runs.jsonl", bare))
    page = tmp_path / "runs.html"
    guesses = whowhen("attribute", tmp_path / "logs", "--model", adapter, "--json", "--html", page).rows()
    tab.goto(page.as_uri())
    expect(tab.locator("#export")).to_be_disabled()

    press(tab, "J")
    tab.click("#accept")
    tab.fill("#reason", "It guessed, and “checked” nothing.")
    press(tab, "Enter")
    steps = [guesses[0]["step"], *(row["mistake_step"] for row in records[1:8])]
    for step in steps[1:]:
        act(tab, "J", "g", *"j" * step, "m")
    tab.reload()
    expect(tab.locator("#marked")).to_have_text("8 of 10 marked")
    assert place(tab) == (logs[7].id, steps[7])
    assert tab.text_content("#next code").endswith("--data DIR --out MODEL")

    with tab.expect_download() as started:
        tab.click("#export")
    started.value.save_as(labels := tmp_path / "labels.jsonl")
    assert [[row[key] for key in ("id", "log", "agent", "step", "reason")] for row in read_rows(labels)] == [
        [run.id, steps_digest(run), run.steps[step].agent, step, why]
        for run, step, why in zip(
            logs, steps, ["It guessed, and “checked” nothing.", *[None] * 7], strict=False
        )
    ]
    whowhen("train", recipe, "--data", tmp_path / "logs", "--labels", labels, "--out", tmp_path / "own").ok()
    assert manifest(tmp_path / "own")["logs"] == 8


def test_an_explainers_reason_is_shown_and_can_be_accepted(tab, tmp_path, server):
    server.reply = lambda _: completion("It counted the wrong aisle.")
    write_logs([log("a")], runs := tmp_path / "runs.jsonl")
    options = ("--model", "evidence", "--explain", "openai:m", "--json", "--html", tmp_path / "p.html")
    (row,) = whowhen("attribute", runs, *options).rows()
    tab.goto((tmp_path / "p.html").as_uri())
    expect(tab.locator("#answer")).to_contain_text("Reason, written by a modelIt counted the wrong aisle.")
    act(tab, "a")
    assert exported(tab, "step", "reason") == [(row["step"], "It counted the wrong aisle.")]


def test_one_export_holds_the_whole_state_and_reads_back_in(tab, tmp_path):
    logs = [log("inside", label=Label("Checker", 1, "Another agent's.")), log("taught", label=TAUGHT)]
    logs += [log("gone", label=Label("Coder", 4)), *map(log, ("earlier", "facts", "new"))]
    write_logs(logs, runs := tmp_path / "runs.jsonl")
    facts = {"id": "facts", "task": "A better task", "weight": 2, "agent": "Coder"}
    earlier = write_rows(tmp_path / "e.jsonl", [{"id": "earlier", "step": 2, "fault": "My own kind"}, facts])
    whowhen("show", runs, "--labels", earlier, "--html", tmp_path / "p.html").ok()
    tab.goto(f"{(tmp_path / 'p.html').as_uri()}#run=gone")
    act(tab, "u", "J", "J", "J", "j", "m")
    whole = export(tab, tmp_path / "whole.jsonl")

    before, after = (whowhen("show", runs, "--labels", own, "--json").rows() for own in (earlier, whole))
    for key in ("label", "task", "weight", "blamed"):
        assert [after[n][key] for n in (0, 1, 3, 4)] == [before[n][key] for n in (0, 1, 3, 4)]
    assert (after[4]["task"], after[4]["blamed"]) == ("A better task", "Coder")
    assert (after[2]["label"], after[5]["label"]["step"]) == (None, 1)

    tab.evaluate("localStorage.clear()")
    whowhen("show", runs, "--labels", whole, "--html", tmp_path / "again.html").ok()
    tab.goto((tmp_path / "again.html").as_uri())
    again = export(tab, tmp_path / "again.jsonl")
    assert undated(again) == undated(whole)

    tab.evaluate("localStorage.clear()")
    whowhen("show", runs, "--html", tmp_path / "bare.html").ok()
    tab.goto((tmp_path / "bare.html").as_uri())
    assert imported(tab, whole.read_bytes()) == "Imported 5 labels. That changed 1 of the page's labels."
    tab.reload()
    assert whowhen("show", runs, "--labels", export(tab), "--json").rows() == after


def test_a_later_export_replaces_an_earlier_one_beside_it(tab, show, tmp_path):
    (folder := tmp_path / "logs").mkdir()
    write_logs(logs := [log("moved"), log("cleared"), log("reworded")], folder / "runs.jsonl")
    show(logs)
    act(tab, "m", "J", "m", "J", "m", "r", *"first", "Enter")
    first = export(tab, folder / "labels.jsonl")
    tab.fill("#reason", "second")
    act(tab, "Enter", "K", "u", "K", "j", "m")
    second = export(tab, folder / "labels (1).jsonl")
    for files in ([], [first, second], [second, first]):
        assert read_with(folder, *files) == [Label("Coder", 1), None, Label("Planner", 0, "second")]
    assert whowhen("show", folder).ok().err.count("replaced by a later export") == 2
    imported(tab, second.read_bytes() + first.read_bytes())
    assert undated(export(tab)) == undated(second)


def test_a_file_is_imported_as_people_save_it(tab, show):
    show([log("a"), log("7")])
    rows = [{"id": "a", "step": 2, "reason": "Café"}, {"id": "7", "step": 1, "fault": "bad_code"}]
    typed = '{" ID": "a", "Mistake_Step": " 2 ", "reason": "Café"}\n\n  \n'
    typed += '{"id": 7, "step": "1.0", "FAULT": "bad_code"}'
    for content in (
        lines(*rows).encode(),
        typed.replace("\n", "\r\n").encode("utf-8-sig"),
        typed.encode("utf-16"),
        b"".join(lines(row).encode("utf-8-sig") for row in rows),
        json.dumps(rows, indent=2).encode(),
    ):
        assert imported(tab, content) == "Imported 2 labels."
        assert exported(tab, "step", "reason", "fault") == [(2, "Café", None), (1, None, "bad_code")]
        press(tab, "Control+z")
        expect(tab.locator("#marked")).to_have_text("0 of 2 marked")


def test_a_file_that_cannot_be_imported_changes_nothing_and_the_cause_is_named(tab, show):
    show([log("a"), log("b")])
    act(tab, "m")
    good = lines({"id": "a", "step": 3})
    for text, cause in [
        ("\r\n", "it is empty"),
        (good + '{"id": "b", "st', "line 2 is not valid JSON"),
        (good + "3", "line 2 is not an object"),
        (good + '{"step": 1}', "line 2 has no id"),
        (good + '{"id": "b", "step": "two"}', 'line 2 has "two" as its step'),
        (good + '{"id": "b", "step": 6}', "b has steps 0 to 5"),
        (good + '{"id": "b", "step": 1, "agent": "Planner"}', "step 1 is by Coder"),
        (good + '{"id": "b", "candidates": [{"step": 1}]}', "without a probability"),
        (good + '{"id": "a", "step": 4}', "line 2 disagrees with line 1"),
        ('{"id": "a", "step": 3, "strategy": "hybrid"}', "predictions"),
        ('{"id": "c", "step": 3}', "no row names a run on this page"),
        ('{"id": "a", "log": "0000", "step": 3}', "stale"),
        ('{"id": "a", "history": []}', "no row gives a step"),
        ('{"id": "a", "step": 3, "reason": "Café"}', "not UTF-8"),
    ]:
        said = imported(tab, text.encode("cp1252"))
        assert said.startswith("Nothing was imported from mine.jsonl: ") and cause in said
    assert exported(tab, "id", "step") == [("a", 0)]


def test_an_import_loses_nothing_and_can_be_undone(tab, show):
    show([log("a"), log("b"), log("c")])
    press(tab, "m", *"mine", "Enter")
    act(tab, "J", "m", "J", "m")
    others = [{"id": "elsewhere", "step": 9}, {"id": "c", "log": "0000", "step": 2}]
    content = lines(
        {"id": "a", "step": 3, "exported": "2999-01-01"}, {"id": "b", "step": 2, "by": "model:m"}, *others
    ).encode()
    with tab.expect_file_chooser() as chooser:
        tab.click("#import")
    chooser.value.set_files({"name": "mine.jsonl", "mimeType": "text/plain", "buffer": content})
    for part in ("Imported 1 label", "changed 1", "1 model label", "changed: 1 row", "this page: 1 row"):
        expect(tab.locator("#notice")).to_contain_text(part)
    rows = read_rows(export(tab))
    assert ([row["step"] for row in rows[:3]], rows[3:]) == ([3, 0, 0], others)
    tab.click("#undo")
    assert exported(tab, "id", "step", "reason") == [("a", 0, "mine"), ("b", 0, None), ("c", 0, None)]


def test_an_older_import_leaves_later_work_alone(tab, show, tmp_path):
    write_logs(logs := [log(name) for name in "abcd"], runs := tmp_path / "runs.jsonl")
    show(logs)
    act(tab, "m", "J", "m", "J", "m", "J", "m")
    first = export(tab, tmp_path / "first.jsonl")
    press(tab, "K", "u", "K", "r", *"why", "Enter", "K", "j", "m", "Enter")
    tab.reload()
    later = [(1, None), (0, "why"), (None, None), (0, None)]
    kept = "Imported 1 label. Kept the page's later work on 3 runs."
    assert imported(tab, first.read_bytes()) == kept
    assert exported(tab, "step", "reason") == later
    second = export(tab, tmp_path / "second.jsonl")

    tab.evaluate("localStorage.clear()")
    tab.reload()
    imported(tab, first.read_bytes())
    assert imported(tab, second.read_bytes()) == "Imported 4 labels. That changed 3 of the page's labels."

    # The later work came with the page, and the browser holds the earlier.
    press(tab, "Control+z")
    whowhen("show", runs, "--labels", second, "--html", tmp_path / "p.html").ok()
    tab.goto((tmp_path / "p.html").as_uri())
    assert imported(tab, first.read_bytes()) == kept
    assert exported(tab, "step", "reason") == later


def test_exports_that_are_moved_beside_the_logs_add_up_and_the_later_work_wins(tab, tmp_path):
    (folder := tmp_path / "logs").mkdir()
    write_logs([log("a"), log("b")], folder / "runs.jsonl")

    def open_in_new_browser(name, *options):
        if tab.url.startswith("file:"):
            tab.evaluate("localStorage.clear()")
        whowhen("show", folder, *options, "--html", tmp_path / name).ok()
        tab.goto((tmp_path / name).as_uri())

    def steps():
        return [label and label.step for label in read_with(folder)]

    open_in_new_browser("a.html", "--id", "a")
    act(tab, "j", "m")
    export(tab, folder)
    whowhen("show", folder, "--html", tmp_path / "stale.html").ok()
    open_in_new_browser("b.html", "--id", "b")
    act(tab, "j", "j", "m")
    export(tab, folder)
    assert steps() == [1, 2]

    act(tab, "j", "m")
    export(tab, folder)
    press(tab, "Control+z")
    export(tab, folder)
    assert steps() == [1, 2]

    open_in_new_browser("a.html", "--id", "a")
    act(tab, "G", "m")
    export(tab, folder)
    tab.evaluate("localStorage.clear()")
    tab.goto((tmp_path / "stale.html").as_uri())
    export(tab, folder)  # the last export, of the first work
    assert steps() == [5, 2]


def test_clearing_a_mark_brings_back_an_imported_teachers_label(tab, show, tmp_path):
    (folder := tmp_path / "logs").mkdir()
    write_logs([run := log("a")], folder / "runs.jsonl")
    row = {"id": "a", "step": 1, "by": "model:teacher", "reason": "It guessed."}
    teacher = write_rows(folder / "teacher.labels.jsonl", [row])
    show([run], [answer(run, 4)])
    imported(tab, teacher.read_bytes())
    tab.click("#accept-label")
    accepted = export(tab, folder)
    tab.reload()
    assert own_mark(tab) == (1, "It guessed.")
    tab.click("#unmark")
    assert imported(tab, accepted.read_bytes()).endswith("later work on 1 run.")
    assert exported(tab, "step", "by", "removed") == [(1, "model:teacher", None)]
    export(tab, folder)
    assert [(label.step, label.by) for label in read_with(folder)] == [(1, "model:teacher")]


def test_a_teachers_diagnosis_survives_an_import_and_an_export(tab, show, tmp_path):
    said = {
        "analysis": "It never looked.",
        "fix": "Make it look.",
        "visible": False,
        "diagnosed_by": "model:b",
    }
    write_logs([log("a")], tmp_path / "runs.jsonl")
    teacher = write_rows(tmp_path / "labels.jsonl", [{"id": "a", "step": 1, "by": "model:teacher", **said}])
    show(read_logs(tmp_path / "runs.jsonl"))
    assert exported(tab, *said) == [tuple(said.values())]
    show([log("a")])
    imported(tab, teacher.read_bytes())
    assert exported(tab, *said) == [tuple(said.values())]


def test_an_older_import_leaves_later_rows_about_other_runs_alone(tab, show):
    show([log("a")])
    for step, day in [(2, "2025-02-02"), (1, "2025-01-01")]:
        imported(tab, lines({"id": "a", "step": 0}, {"id": "other", "step": step, "exported": day}).encode())
    assert exported(tab, "id", "step") == [("a", 0), ("other", 2)]
