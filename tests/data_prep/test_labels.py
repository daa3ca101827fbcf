import pytest
from made_logs import ANSWERED, ASKED, CHAT
from support import whowhen, write_rows

from whowhen import InputError, Label, read_logs
from whowhen.data_prep.records import steps_digest


@pytest.fixture
def folder(tmp_path):
    (night := tmp_path / "logs" / "night").mkdir(parents=True)
    write_rows(night / "a.json", [CHAT])
    write_rows(night / "b.json", [{"messages": [ASKED, ANSWERED], "success": True}])
    return night


def steps(source, **options):
    return [log.label and log.label.step for log in read_logs(source, **options)]


@pytest.mark.parametrize("name", ["labels.jsonl", "labels (1).jsonl", "Ann.Labels.JSONL", "b.labels.jsonl"])
def test_labels_are_found_by_name_however_the_path_is_given(folder, name):
    path = write_rows(folder / name, [{"id": "b", "step": "1", "reason": "Too soon."}])
    assert steps(folder) == steps(folder.parent) == [None, 1]
    (log,) = read_logs(folder / "b.json")
    assert (log.label, log.succeeded) == (Label("assistant", 1, "Too soon."), False)
    assert steps(path) == ([1] if name.startswith("b") else [None, 1])
    result = whowhen("show", *sorted(folder.iterdir()), "--json")
    assert (len(result.rows()), result.rows()[1]["label"]["step"], result.err) == (2, 1, "")


def test_ids_in_a_folders_labels_name_only_its_own_logs(folder):
    write_rows(folder.parent / "a.json", [[ASKED]])
    write_rows(folder / "labels.jsonl", [{"id": "a", "step": 3}])
    assert steps(folder.parent) == [None, 3, None]


def test_a_named_file_takes_the_place_of_those_beside_the_logs(folder):
    write_rows(folder / "labels.jsonl", [{"id": "a", "step": 0}])
    mine = write_rows(folder / "mine.jsonl", [{"ID": "a.json", "mistake_step": 2, "mistake_agent": "USER"}])
    assert read_logs(folder, labels=mine)[0].label == Label("user", 2)
    assert "passed over" in whowhen("show", folder, "--labels", mine).ok().err
    whowhen("show", folder, "--labels", folder / "absent").refused("absent", "no such file")
    whowhen("show", mine).refused(mine, "--labels")


def test_a_row_may_give_only_the_task(folder):
    write_rows(folder / "labels.jsonl", [{"id": "a", "question": "Count."}])
    a, b = read_logs(folder)
    assert (a.task, a.label) == ("Count.", None) and a.task_id != b.task_id


def test_a_digest_outlasts_the_id_and_shows_when_a_row_is_stale(folder):
    digest = steps_digest(read_logs(folder)[0])
    rows = [{"id": "old/name", "log": digest, "step": 1}, {"id": "b", "log": "0" * 16, "step": 1}]
    write_rows(folder / "labels.jsonl", [*rows, {"id": "c", "step": 0}, {"id": "a", "stpe": 0}])
    assert steps(folder) == [1, None]
    said = whowhen("show", folder).ok().err
    for part in ("line 2: stale", "1 of 4 rows name no log that was read (c)", "line 4: no `step`", "stpe"):
        assert part in said


def test_a_file_overrides_the_label_inside_and_says_so(folder):
    write_rows(folder / "a.json", [{"messages": CHAT, "mistake_step": 0}])
    write_rows(folder / "labels.jsonl", [{"id": "a", "step": 3}])
    assert steps(folder) == [3, None]
    assert "overrides the label inside" in whowhen("show", folder).ok().err


def test_two_files_may_agree_but_not_disagree(folder):
    first = write_rows(folder / "labels (1).jsonl", [{"id": "a", "step": 3}])
    second = write_rows(folder / "labels.jsonl", [{"id": "a", "step": 3, "reason": "Wrong."}])
    assert read_logs(folder)[0].label == Label("assistant", 3, "Wrong.")
    write_rows(second, [{"id": "a", "step": 1}])
    whowhen("score", "absent.jsonl", "--data", folder).refused(first, second, "disagrees")
    result = whowhen("show", folder)
    assert result.code == 2 and "Step 3" in result.out and "Label:" not in result.out
    assert steps(first) == [3, None]


@pytest.mark.parametrize(
    ("row", "part"),
    [
        ({"id": "a", "step": 4}, "0 to 3"),
        ({"id": "a", "step": "x"}, "whole number"),
        ({"step": 0}, "`id`"),
        (3, "object"),
    ],
)
def test_a_bad_row_is_refused(folder, row, part):
    write_rows(folder / "labels.jsonl", [row])
    with pytest.raises(InputError, match=rf"labels\.jsonl, line 1.*{part}"):
        read_logs(folder)


def test_predictions_and_pages_are_neither_labels_nor_logs(folder):
    rows = [{"id": "a", "strategy": "hybrid", "agent": "user", "step": 0}]
    saved = [write_rows(folder / name, rows) for name in ("answers.jsonl", "model.labels.jsonl")]
    whowhen("show", folder, "--html", folder / "page.html").ok()
    result = whowhen("show", folder, "--json")
    assert [row["label"] for row in result.rows()] == [None, None]
    assert all(name in result.err for name in ("answers.jsonl", "model.labels.jsonl", "page.html"))
    whowhen("show", saved[0]).refused("predictions")
    whowhen("show", folder / "page.html").refused("web page")
    with pytest.raises(InputError, match="predictions"):
        read_logs(folder, labels=saved[0])


@pytest.mark.parametrize("blamed", ["assistant", "Clerk"])
def test_renaming_reaches_steps_and_labels(folder, blamed):
    write_rows(folder / "labels.jsonl", [{"id": "a", "step": 1, "agent": blamed}])
    result = whowhen("show", folder, "--json", "--agent", "ASSISTANT=Clerk", "--agent", "nobody=X")
    row = result.rows()[0]
    assert [step["agent"] for step in row["steps"]] == ["user", "Clerk", "Clerk", "Clerk"]
    assert row["label"]["agent"] == read_logs(folder, agents={"Assistant": "Clerk"})[0].label.agent == "Clerk"
    assert "no agent is called nobody" in result.err
    whowhen("show", folder, "--agent", "Clerk").refused("OLD=NEW")
