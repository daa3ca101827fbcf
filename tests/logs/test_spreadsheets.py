import csv
import json
import random
from pathlib import Path

import pandas
import pytest
from made_logs import ANSWERED, ASKED, CHAT
from random_runs import random_run, reading
from support import whowhen

from whowhen import InputError, Label, read_logs

MESSAGES = Path(__file__).parent / "inputs" / "formats" / "messages.csv"


def save(path, rows, encoding="utf-8", **dialect):
    with path.open("w", newline="", encoding=encoding) as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


def test_a_message_in_each_row():
    (log,) = read_logs(MESSAGES)
    assert reading(log) == [
        ("user", "user", None, False, "How many tins of paint cover the 30 m2 wall?"),
        ("agent", "agent", None, False, "Looking up matt paint"),
        ("agent", "tool", "coverage", False, "One tin covers 5 m2."),
        ("agent", "agent", None, False, "Buy 5 tins.\nThat is all."),
    ]
    assert (log.id, log.task, log.succeeded) == ("messages", log.steps[0].content, None)
    assert log.started == "2030-01-01T00:00:00+00:00"
    assert whowhen("show", MESSAGES).ok().err == ""


def test_a_title_and_spaces_after_separators_change_nothing(tmp_path):
    (path := tmp_path / "messages.csv").write_text(
        "Night runs; all\n\n" + MESSAGES.read_text().replace(",", ", ")
    )
    assert read_logs(path) == read_logs(MESSAGES)
    assert "line 1: above" in whowhen("show", path).ok().err


@pytest.mark.parametrize(("seed", "delimiter"), list(enumerate(",;\t" * 2)))
def test_random_runs_as_a_spreadsheet_saves_them(tmp_path, seed, delimiter):
    runs = [random_run(seed), random_run(seed + 100)._replace(answer="long, " * 30_000 + "end")]
    rows = [
        [],
        [""] * 9,
        ["", " Run ID", "ROLE ", "Content", "Tool Name", "Arguments", "Failed", "Success", ""],
    ]
    for number, run in enumerate(runs):
        rows.append(["", f"{number}.0", "user", run.task, "", "", "", "TRUE" if number else "FALSE"])
        for use in run.uses:
            rows.append(["", "", "assistant", "", use.tool, json.dumps(use.arguments, ensure_ascii=False)])
            rows += [["", number, "tool", use.result, use.tool, "", str(use.failed).upper()], [""] * 9]
        rows.append(["", number, "assistant", run.answer])
    rows = [[str(cell).replace("\n", "\r\n") for cell in row] for row in rows]
    logs = read_logs(save(tmp_path / "runs.CSV", rows, "utf-8-sig", delimiter=delimiter))
    assert [(log.id, log.succeeded) for log in logs] == [("0", False), ("1", True)]
    assert [reading(log) for log in logs] == [run.steps() for run in runs]


def test_a_run_in_each_row_as_json_or_as_pandas_prints_it(tmp_path):
    runs = [
        {"id": "a", "question": "[1] Count.", "messages": CHAT, "mistake_step": 3, "release": "v2"},
        {"id": "b", "messages": [ASKED, ANSWERED], "success": True},
    ]
    pandas.DataFrame(runs).to_csv(tmp_path / "printed.csv")
    dumped = [run | {"messages": json.dumps(run["messages"])} for run in runs]
    pandas.DataFrame(dumped).to_csv(tmp_path / "json.tsv.gz", sep="\t", index=False)
    logs = read_logs(tmp_path / "printed.csv")
    assert logs == read_logs(tmp_path / "json.tsv.gz") == read_logs(runs)
    assert (logs[0].label, logs[0].meta) == (Label("assistant", 3), {"release": "v2"})


def test_a_table_of_chat_messages_keeps_their_calls(tmp_path):
    pandas.DataFrame(CHAT).to_csv(tmp_path / "run.csv")
    assert reading(*read_logs(tmp_path / "run.csv")) == reading(*read_logs(CHAT))


def test_runs_part_where_step_starts_again_and_unread_columns_are_named(tmp_path):
    rows = [["sep=;"], ["step", "speaker", "text", "mood"], *([n % 2, "A", f"said {n}", n] for n in range(4))]
    result = whowhen("show", save(tmp_path / "a.csv", rows, delimiter=";"), "--json")
    assert [len(row["steps"]) for row in result.rows()] == [2, 2] and "mood" in result.err


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("agent,content", ["without messages"]),
        ("price,count\n1,2", ["count, price", "`agent`"]),
        ('agent,content\nA,one\nB,"two\n', ["line 3", "broken CSV"]),
        ("agent,content\nA,one, two", ["line 2", "cell 3"]),
        ("agent,content\nA,one\n,two", ["line 3", "no speaker"]),
        ("agent,content,Content\nA,b,c", ["two columns"]),
        ("agent,content\nA,caf\xe9", ["UTF-8"]),
    ],
)
def test_a_bad_table_is_refused(tmp_path, text, parts):
    (tmp_path / "a.csv").write_bytes(text.encode("latin-1"))
    whowhen("show", tmp_path / "a.csv").refused("a.csv", *parts)
    whowhen("show", tmp_path).refused("a.csv", *parts)


def test_damage_gives_a_message(tmp_path):
    rng, text = random.Random(0), MESSAGES.read_text()
    for _ in range(100):
        start = rng.randrange(len(text))
        junk = rng.choice(["", '"', ",", "\n", "\0", ",[{", ";"])
        (tmp_path / "a.csv").write_text(text[:start] + junk + text[start + rng.randrange(40) :])
        try:
            assert all(log.steps for log in read_logs(tmp_path / "a.csv"))
        except InputError as error:
            assert "a.csv" in str(error) and "\n" not in str(error)
