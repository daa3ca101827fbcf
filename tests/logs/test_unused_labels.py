"""A labels file that changes no log stops the commands that would train or score on other labels."""

import pytest
from support import marked_records, whowhen, write_rows

from whowhen import read_logs

ELSEWHERE = [{"id": "another-run", "step": 0}]
STALE = [{"id": "job-0-0", "log": "0" * 16, "step": 0}]


@pytest.fixture
def logs(tmp_path):
    """They have labels of their own."""
    (tmp_path / "logs").mkdir()
    return write_rows(tmp_path / "logs" / "monday.jsonl", marked_records(5))


@pytest.fixture
def answers(tmp_path):
    return write_rows(tmp_path / "answers.jsonl", [{"id": "job-0-0", "agent": "Coder", "step": 0}])


@pytest.mark.parametrize("given", [True, False], ids=["given", "found"])
@pytest.mark.parametrize(
    "command",
    [
        "train RECIPE --out OUT --data",
        "train RECIPE --dry-run --data",
        "run RECIPE --out OUT --data",
        "run RECIPE --dry-run --data",
        "prepare --recipe RECIPE --out OUT",
        "eval --model openai:none --out OUT --data",
        "eval --model openai:none --dry-run --data",
        "score ANSWERS --data",
        "report ANSWERS --out OUT --data",
    ],
)
def test_each_command_that_trains_or_scores_refuses_it(command, given, logs, answers, recipe, tmp_path):
    labels = write_rows((tmp_path if given else logs.parent) / "labels.jsonl", ELSEWHERE)
    values = {"RECIPE": recipe, "OUT": tmp_path / "out", "ANSWERS": answers}
    words = [values.get(word, word) for word in command.split()]
    whowhen(*words, logs.parent, *(["--labels", labels] if given else [])).refused(
        labels, "no log", "another-run"
    )
    assert not values["OUT"].exists()


@pytest.mark.parametrize("name", ["labels.jsonl", "monday.labels.jsonl"])
@pytest.mark.parametrize(
    ("rows", "causes"),
    [
        ([], ["no rows"]),
        (STALE, ["stale"]),
        (STALE + ELSEWHERE, ["stale", "another-run"]),
        ([{"id": "job-0-0", "stpe": 0}], ["no `step`"]),
    ],
)
def test_the_cause_is_named_however_the_logs_are(logs, answers, name, rows, causes):
    labels = write_rows(logs.parent / name, rows)
    for data in (logs, logs.parent, labels):
        whowhen("score", answers, "--data", data).refused(labels, *causes)


def test_a_file_that_is_used_does_not_excuse_another(logs, answers):
    write_rows(logs.parent / "labels.jsonl", [*ELSEWHERE, {"id": "job-0-0", "task": "Count."}])
    whowhen("score", answers, "--data", logs.parent).ok()
    second = write_rows(logs.parent / "labels (1).jsonl", ELSEWHERE)
    whowhen("score", answers, "--data", logs.parent).refused(second)


@pytest.mark.parametrize("other", ["tuesday.jsonl", "night/tuesday.jsonl"])
def test_a_folders_labels_may_all_be_for_logs_that_were_not_named(logs, answers, other):
    (logs.parent / "night").mkdir()
    (logs.parent / "broken.json").write_text("{")
    write_rows(logs.parent / other, marked_records(6)[-1:])
    labels = write_rows(logs.parent / "labels.jsonl", [{"id": "job-5-1", "step": 0}])
    assert "broken" not in whowhen("score", answers, "--data", logs).ok().err
    whowhen("score", answers, "--data", logs, "--labels", labels).refused(labels, "job-5-1")
    write_rows(labels, ELSEWHERE)
    assert "another-run" in whowhen("score", answers, "--data", logs).ok().err


def test_reading_and_attributing_only_warn(logs, adapter, caplog):
    write_rows(logs.parent / "labels.jsonl", ELSEWHERE)
    assert len(read_logs(logs)) == 10 and "name no log" in caplog.text
    for command in (["show"], ["attribute", "--model", adapter]):
        assert "name no log" in whowhen(*command, logs, "--id", "job-0-0").ok().err
