"""A label stays on its run and its step, or it is not used."""

import json
import re
from pathlib import Path

import pytest
from support import ROOT, read_rows, whowhen, write_rows

from whowhen import Label, read_logs
from whowhen.data.second_labels import labels_in_files
from whowhen.data.sources import read_corpus
from whowhen.logs.read_options import ReadOptions
from whowhen.logs.run_fields import steps_digest, task_digest

INPUTS = Path(__file__).parent / "inputs" / "labels"
TRACES = [INPUTS / "trace_first.json", INPUTS / "trace_again.json"]
TRACE_ID = "ab" * 16


def labels(*arguments):
    rows = whowhen("show", *arguments, "--json").rows()
    return [row["label"] and (row["label"]["agent"], row["label"]["step"]) for row in rows]


def advised(*arguments):
    """The key that the warning says to add."""
    return json.loads("{" + re.search(r'`("log": "\w+")`', whowhen("show", *arguments).ok().err)[1] + "}")


@pytest.mark.parametrize(
    "said",
    [{"step": 1}, {"by": "model:m", "candidates": [{"step": 1, "probability": 1}]}, {"wrong_steps": [1]}],
)
def test_a_bare_step_on_a_trace_is_used_only_once_it_is_tied(tmp_path, said):
    file = write_rows(tmp_path / "mine.jsonl", [row := {"id": TRACE_ID, **said}])
    assert [labels(trace, "--labels", file) for trace in TRACES] == [[None], [None]]
    write_rows(file, [row | advised(TRACES[0], "--labels", file)])
    assert [labels(trace, "--labels", file) for trace in TRACES] == [[("Coder", 1)], [None]]


def test_an_agent_checks_a_step_on_a_trace(tmp_path):
    file = write_rows(tmp_path / "mine.jsonl", [{"id": TRACE_ID, "step": 1, "agent": "Coder"}])
    assert [labels(trace, "--labels", file) for trace in TRACES] == [[("Coder", 1)], [None]]


def test_second_labels_do_not_move_either():
    assert labels_in_files([INPUTS / "bare.jsonl"], read_corpus(TRACES[1]), ReadOptions()) == {}


def test_a_run_that_is_put_in_front_takes_no_label(tmp_path):
    assert labels(INPUTS / "pos1") == [None] * 2 and labels(INPUTS / "pos2") == [None] * 3
    (row,) = read_rows(INPUTS / "pos1" / "labels.jsonl")
    file = write_rows(tmp_path / "mine.jsonl", [row | advised(INPUTS / "pos1")])
    assert labels(INPUTS / "pos2", "--labels", file) == [None, ("Coder", 1), None]


def test_a_place_in_a_file_is_enough_if_the_row_fits_no_other_run(tmp_path):
    first, second = read_rows(INPUTS / "pos1" / "night.jsonl")
    second["history"][1]["name"] = "Analyst"
    file = ("--labels", INPUTS / "pos1" / "labels.jsonl")
    assert labels(write_rows(tmp_path / "night.jsonl", [first, second]), *file) == [("Coder", 1), None]
    assert labels(write_rows(tmp_path / "night.jsonl", [second, first]), *file) == [None, None]


def test_an_id_that_the_log_states_is_no_place(tmp_path):
    converted = whowhen("show", INPUTS / "pos1" / "night.jsonl", "--json").rows()
    file = write_rows(tmp_path / "night.jsonl", converted)
    assert labels(file, "--labels", INPUTS / "pos1" / "labels.jsonl") == [("Coder", 1), None]


def test_of_two_runs_with_the_same_steps_the_task_decides(tmp_path):
    first = read_rows(INPUTS / "pos1" / "night.jsonl")[0]
    (log,) = read_logs(runs := write_rows(tmp_path / "night.jsonl", [first]))
    row = {"id": log.id, "log": steps_digest(log), "task_digest": task_digest(log), "step": 1}
    write_rows(tmp_path / "labels.jsonl", [row])
    write_rows(runs, [first | {"question": "Another floor?"}, first])
    assert labels(tmp_path) == [None, ("Coder", 1)]


def test_a_label_whose_agent_contradicts_its_step_is_not_used(tmp_path):
    run = read_rows(INPUTS / "base.jsonl")[0]
    inside = write_rows(tmp_path / "a.jsonl", [run | {"mistake_step": 2, "mistake_agent": "Coder"}])
    row = {"id": "r0", "step": 2, "agent": "Coder"}
    tied = row | {"log": steps_digest(*read_logs(inside))}
    files = [write_rows(tmp_path / name, [own]) for name, own in (("bare", row), ("tied", tied))]
    for arguments in ([inside], *([INPUTS / "base.jsonl", "--labels", file] for file in files)):
        assert not any(labels(*arguments))
        assert "step 2 of 'r0' is by 'Checker', not 'Coder'" in whowhen("show", *arguments).err


def test_published_labels_stay_as_they_are_and_survive_an_export(real_data, monkeypatch, tmp_path):
    monkeypatch.setenv("WHOWHEN_DATA", str(real_data))
    for name, count in (("who-and-when", 6), ("tau-retail", 1)):
        corpus = read_corpus(name)
        odd = [log for log in corpus.logs if log.label and log.label.agent != log.steps[log.label.step].agent]
        assert len(odd) == count and [log.label for log in read_logs(odd)] == [log.label for log in odd]
        rows = [{"log": steps_digest(log), "step": log.label.step, "agent": log.label.agent} for log in odd]
        assert len(labels_in_files([write_rows(tmp_path / name, rows)], corpus, ReadOptions())) == count


@pytest.mark.parametrize("name", ["who-and-when", "tau-retail", "tau-airline"])
def test_the_shipped_labels_open_whole(real_data, monkeypatch, name):
    monkeypatch.setenv("WHOWHEN_DATA", str(real_data))
    file = ROOT / "eval" / "labels" / f"{name}.labels.jsonl"
    ranked = {row["id"] for row in read_rows(file) if row["candidates"]}
    assert labels_in_files([file], read_corpus(name), ReadOptions()).keys() == ranked


def test_a_models_label_does_not_fail_a_successful_run():
    result = whowhen("patterns", INPUTS / "taught", "--model", "evidence", "--outcome", "status=done").ok()
    assert "2 of 8" in result.out and "6 of this model's labels are on successful runs" in result.err
    run = read_rows(INPUTS / "base.jsonl")[0] | {"success": True}
    (taught,) = read_logs(run | {"label": {"step": 1, "by": "model:m"}})
    (marked,) = read_logs(run | {"label": {"step": 1}})
    assert (taught.label, taught.succeeded, marked.label.step, marked.succeeded) == (None, True, 1, False)


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text,
        lambda text: "\ufeffMy labels\r\n\r\n" + text.replace(",", ";").replace("\n", "\r\n"),
        lambda text: text.replace("id,step", "Run ID,Mistake step").replace(",1,", ",1.0,"),
    ],
    ids=["plain", "spreadsheet", "other names"],
)
def test_a_labels_csv_is_read(tmp_path, saved):
    (file := tmp_path / "lab.csv").write_text(saved((INPUTS / "lab.csv").read_text()))
    assert [log.label for log in read_logs(INPUTS / "base.jsonl", labels=file)] == [
        Label("Coder", 1, "It divided by three."),
        Label("Checker", 2, "It did not check."),
        None,
    ]
