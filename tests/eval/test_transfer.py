import json

from support import ROOT, marked_records, python, write_rows

from whowhen import read_logs

SCRIPT = ROOT / "scripts" / "transfer.py"


def test_a_fault_that_only_the_text_shows_transfers_and_position_does_not(recipe, tmp_path):
    records = marked_records(16)
    both = [record | {"subset": "AB"[number % 2]} for number, record in enumerate(records[:24])]
    data, other = (
        write_rows(tmp_path / "data.jsonl", both),
        write_rows(tmp_path / "other.jsonl", records[24:]),
    )
    options = ("--data", data, "--recipe", recipe, "--seeds", 0, "--out", tmp_path / "steps.json")
    assert "shares tasks" in python(SCRIPT, *options, "--other", data).err
    python(SCRIPT, *options, "--other", other).ok()

    labels = {log.id: log.label.step for path in (data, other) for log in read_logs(path)}
    columns = json.loads((tmp_path / "steps.json").read_text())["steps"]
    assert {name: len(own["full head"]) for name, own in columns.items()} == {
        "To A": 12,
        "To B": 12,
        "To other": 8,
    }
    for column in columns.values():
        position, full = (
            sum(steps == [labels[log]] for log, steps in column[system].items())
            for system in ("position only", "full head")
        )
        assert position < len(column["full head"]) / 2 < full
