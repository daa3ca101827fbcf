import pytest
from support import marked_records, plain_log, read_rows, whowhen, write_rows

import whowhen as api
from whowhen.data.corpus import of_marked_tasks, task_count, task_marks
from whowhen.data.exclusion import without_tasks_of
from whowhen.data.sources import read_corpus

LONG = "Count the kites over the bay. " * 7


def logs(*tasks, side="ours"):
    return [plain_log(2, id=f"{side}-{n}", task_id=name, task=text) for n, (name, text) in enumerate(tasks)]


def marks(own):
    return {mark for log in own for mark in task_marks(log)}


def test_a_task_is_excluded_by_its_text_or_a_telling_id():
    ours = logs(
        *(("1", "Same short id."), ("2", "Fly  a KITE."), ("2", "Another run of that task.")),
        *(("a-long-task-id", "Reworded."), ("4", f"{LONG}Then stop.")),
    )
    theirs = logs(
        ("1", "Unrelated."), ("7", "fly a kite."), ("a-long-task-id", "Worded."), ("8", LONG), side="b"
    )
    assert without_tasks_of(read_corpus(ours), theirs).logs == ours[:1]
    assert of_marked_tasks(ours, marks(theirs)) == ours[1:]


def test_a_shared_preamble_or_a_short_opening_joins_no_tasks():
    own = logs(
        ("1", LONG), ("2", f"{LONG}Red."), ("3", f"{LONG}Blue."), ("4", "Hello."), ("5", "Hello. Help.")
    )
    assert task_count(own) == 5
    assert of_marked_tasks(own, marks([own[0], own[3]])) == [own[0], own[3]]


def test_the_commands_exclude_and_count(tmp_path, recipe, data):
    first, second = (write_rows(tmp_path / f"{n}.jsonl", marked_records()[:n]) for n in (1, 3))
    result = whowhen(
        "prepare",
        data,
        "--recipe",
        recipe,
        "--out",
        tmp_path / "out",
        "--exclude",
        first,
        "--exclude",
        second,
    )
    assert "Excluded 4 of 24 logs" in result.ok().err
    assert {row["task_id"] for row in read_rows(tmp_path / "out/logs.jsonl")} == {
        f"job-{n}" for n in range(2, 12)
    }
    for command in ("run", "train"):
        whowhen(command, recipe, "--data", data, "--exclude", data, "--dry-run").refused("nothing is left")
        with pytest.raises(api.InputError, match="nothing is left"):
            getattr(api, command)(recipe, data, out=tmp_path / "unused", exclude=api.read_logs(data))


@pytest.mark.slow
def test_the_tasks_that_two_real_sets_share_are_found(real_data):
    if not (real_data / "agenterrorbench").is_dir():
        pytest.skip("WHOWHEN_DATA has no agenterrorbench/")
    errors, benchmark = read_corpus(real_data / "agenterrorbench"), read_corpus(real_data / "who_and_when")
    assert (task_count(benchmark.logs), task_count(benchmark.logs + errors.logs)) == (139, 139 + 19 - 16)
    assert task_count(without_tasks_of(errors, benchmark.logs).logs) == 3
    assert task_count(of_marked_tasks(errors.logs, marks(benchmark.logs))) == 16
    assert task_count(of_marked_tasks(benchmark.logs, marks(errors.logs))) == 16
    # One of these six has its task cut short.
    crafted = read_corpus([log for log in benchmark.logs if log.subset == "Hand-Crafted"])
    assert len(without_tasks_of(crafted, errors.logs).logs) == 58 - 6
    assert task_count(of_marked_tasks(errors.logs, marks(crafted.logs))) == 6
