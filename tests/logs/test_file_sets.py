import gzip
import json
import random
from pathlib import Path

import pytest
from made_logs import ANSWERED, ASKED, CHAT
from support import read_rows, whowhen, write_rows

from whowhen import InputError, read_logs
from whowhen.data.sources import read_corpus
from whowhen.logs.formats import runs
from whowhen.logs.formats.message_formats import Message
from whowhen.logs.formats.producer import Events, run_of

INPUTS = Path(__file__).parent / "inputs"
SPLIT = INPUTS / "faults" / "split-trace"


def spans(trace="t1"):
    return [row | {"trace_id": trace} for path in sorted(SPLIT.iterdir()) for row in read_rows(path)]


def shown(*sources):
    result = whowhen("show", *sources, "--json")
    assert result.err == ""
    return {row["id"]: [step["agent"] for step in row["steps"]] for row in result.rows()}


def test_a_split_trace_is_one_run_however_it_is_named():
    files = sorted(SPLIT.iterdir())
    assert (
        shown(SPLIT)
        == shown(*files)
        == shown(*files[::-1])
        == {"t1": ["user", "Planner", "Coder", "Checker"]}
    )
    assert [log.steps for log in read_corpus(files).logs] == [read_logs(SPLIT)[0].steps]
    (log,) = read_logs(INPUTS / "frameworks" / "split_trace")
    assert [(step.agent, step.content) for step in log.steps] == [
        ("user", "Is aisle 4 stocked?"),
        ("clerk", "Let me count."),
        ("clerk", "It has 99 boxes."),
    ]


@pytest.mark.parametrize("seed", range(5))
def test_traces_read_the_same_wherever_rotation_cut_them(tmp_path, seed):
    rows = [row for trace in "abc" for row in spans(trace)]
    whole = {log.id: log for log in read_logs(write_rows(tmp_path / "whole.jsonl", rows))}
    random.Random(seed).shuffle(rows)
    (folder := tmp_path / "rotated").mkdir()
    names = ["s.jsonl", "s.jsonl.1", "s.jsonl.2030-01-01", "s-2030-01-02T00-00-00.000.jsonl"]
    for name, part in zip(names, (rows[:1], rows[1:8], rows[8:9], rows[9:14]), strict=True):
        write_rows(folder / name, part)
    (folder / "s.jsonl.2.gz").write_bytes(gzip.compress("\n".join(map(json.dumps, rows[14:])).encode()))
    assert {log.id: log for log in read_logs(folder)} == whole
    assert shown(folder) == shown(*folder.iterdir())


def test_two_copies_of_a_trace_are_not_joined(tmp_path):
    paths = [write_rows(tmp_path / name, spans()) for name in ("a.jsonl", "b.jsonl")]
    assert list(shown(*paths)) == [f"t1@{path}" for path in paths]
    with pytest.raises(InputError, match="also at"):
        read_logs(tmp_path)


def test_files_with_one_home_are_one_list_in_natural_order(tmp_path, monkeypatch):
    def read(entries, place, _):
        return [run_of([Message("clerk", texts=[value["turn"]]) for value, _ in entries], place)]

    parts = Events(lambda fields: "turn" in fields, read, lambda path: path.parent)
    monkeypatch.setitem(runs.PRODUCERS, "turns", [parts])
    (folder := tmp_path / "night").mkdir()
    paths = [write_rows(folder / f"{number}.json", [{"turn": str(number)}]) for number in (10, 2, 1)]
    write_rows(folder / "3.json", [CHAT])
    joined, other = read_logs(tmp_path)
    assert (joined.id, [step.content for step in joined.steps]) == ("night", ["1", "2", "10"])
    assert other.id == "night/3"
    assert shown(*paths) == {"night": ["clerk"] * 3}


def test_a_backup_or_a_stray_table_costs_a_folder_nothing(tmp_path):
    for name in ("a.json", "a.json.1"):
        write_rows(tmp_path / name, [{"id": "run", "messages": CHAT}])
    write_rows(tmp_path / "b.traj", [[ASKED, ANSWERED]])
    (tmp_path / "a.csv").write_text("price,count\n1,2\n")
    (tmp_path / "c.tsv").write_bytes(b"\xff\xfe")
    write_rows(tmp_path / "a.labels.jsonl", [{"id": "run", "step": 1}])
    assert [(log.id, bool(log.label)) for log in read_logs(tmp_path)] == [("run", True), ("b", False)]
    said = whowhen("show", tmp_path).ok().err.splitlines()
    assert len(said) == 3 and all(line.endswith("passed over.") for line in said)
    whowhen("show", tmp_path / "a.csv").refused("a.csv")


def test_a_cut_last_line_costs_only_itself():
    result = whowhen("show", INPUTS / "faults" / "cut-last-line.jsonl", "--json")
    assert [row["id"] for row in result.rows()] == ["a", "b"]
    assert "line 3: the last line is cut short" in result.err


@pytest.mark.parametrize("ascii_only", [True, False])
def test_the_cut_may_fall_anywhere(tmp_path, ascii_only):
    last = json.dumps({"a": [True, None, -1.5e-30], "b": 'é"🙂\n'}, ensure_ascii=ascii_only).encode()
    for length in range(1, len(last)):
        for end in (b"", b"\r\n") if ascii_only else (b"",):
            (tmp_path / "a.jsonl").write_bytes(json.dumps(CHAT).encode() + b"\n" + last[:length] + end)
            assert len(read_logs(tmp_path / "a.jsonl")) == 1
