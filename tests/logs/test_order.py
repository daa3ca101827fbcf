from pathlib import Path

import pandas
import pytest
from support import whowhen, write_rows

from whowhen import read_logs


def said(logs):
    return ["".join(step.content for step in log.steps) for log in logs]


def test_a_newest_first_table_is_read_in_time_order():
    (row,) = whowhen("show", Path(__file__).parent / "inputs/defaults/desc_ts.csv", "--json").rows()
    assert [step["agent"] for step in row["steps"]] == ["user", "Planner", "Coder", "Checker"]
    assert row["task"].startswith("How many") and row["started"] == "2026-03-02T09:30:00+00:00"


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".jsonl", ".json"])
@pytest.mark.parametrize(
    ("key", "values"),
    [
        ("created_at", [1772443803000, 1772443802000, 1772443801000]),
        ("Timestamp", ["2026-03-02T09:00:00Z", "2026-03-02T10:30:00+02:00", "2026-03-02 08:00"]),
        ("time", ["01.03.2026 00:01", "28.02.2026 23:59", "28.02.2026 9:58"]),
        ("time", ["1/2/2026 12:01 AM", "1/1/2026 11:59 PM", "1/1/2026 9:58 AM"]),
        ("time", ["10:00:01", "9:59:59", "9:59:59"]),
        ("time", ["10:00:01", None, "9:59:59"]),
        ("date", [46083.3972, 46083.3965, 46083.3958]),
        ("step", [10, 9, 8]),
    ],
)
def test_every_kind_of_file_and_of_time(tmp_path, suffix, key, values):
    rows = [{"agent": "A", "content": text, key: value} for text, value in zip("cba", values, strict=True)]
    path = tmp_path / f"a{suffix}"
    if suffix == ".csv":
        pandas.DataFrame(rows).to_csv(path)
    elif suffix == ".parquet":
        pandas.DataFrame(rows).to_parquet(path)
    else:
        write_rows(path, rows if suffix == ".jsonl" else [{"messages": rows}])
    assert said(read_logs(path)) == ["abc"]


@pytest.mark.parametrize(
    ("columns", "rows", "expected"),
    [
        ("step", "d,1 c,0 b,1 a,0", ["cd", "ab"]),
        ("task_id,step", "a,x,0 b,x,1 c,y,0 d,y,1 e,x,0 f,x,1", ["ab", "cd", "ef"]),
        ("run_id,time", "d,y,9:04 b,x,9:03 c,y,9:02 a,x,9:01", ["cd", "ab"]),
        ("time", "a,9:01 c,9:03 b,9:02 d,9:04", ["abcd"]),
        ("time,id", "b,9:02,2 c,9:02,3 a,9:01,1", ["abc"]),
        ("time", "a,23:59 b,00:01", ["ab"]),
        ("step,time", "a,0,9:02 b,1,9:01", ["ab"]),
        ("time", "a,3.5 b,0.2", ["ab"]),
    ],
)
def test_rows_are_ordered_within_each_run(tmp_path, columns, rows, expected):
    (tmp_path / "a.csv").write_text("\nA,".join([f"agent,content,{columns}", *rows.split()]))
    assert said(read_logs(tmp_path / "a.csv")) == expected


def test_one_wrong_clock_does_not_reorder_a_list():
    times = zip("abcd", ["9:01", "9:03", "9:02", "9:04"], strict=True)
    assert said(read_logs([{"agent": "A", "content": text, "time": time} for text, time in times])) == [
        "abcd"
    ]
