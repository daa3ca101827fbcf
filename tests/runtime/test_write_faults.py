"""A full disk or a read-only folder gives one message, and loses nothing."""

import os
import subprocess
import sys

import pytest
from disks import on_full_disk, read_only, unprivileged, with_room
from support import Result, marked_records, snapshot, whowhen, write_rows

from whowhen import InputError, read_logs, write_logs
from whowhen.runtime.files import new_folder

FULL, DENIED = "Free some space", "permissions"
SETTINGS = ("monitor.save_steps=2", "training.gradient_accumulation_steps=1")


def stopped(result, *parts):
    """Exit status 2, and the last thing said is the only error."""
    *progress, message = result.err.splitlines()
    assert not [line for line in progress if "error" in line.lower()]
    Result(result.code, "", message).refused(*parts)
    assert ".partial" not in message


def contents(folder):
    return {path.relative_to(folder): data for path, (data, _) in snapshot(folder).items()}


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    return write_rows(tmp_path_factory.mktemp("data") / "few.jsonl", marked_records(4))


@pytest.fixture(scope="module")
def unbroken(recipe, few, tmp_path_factory):
    """A command that lacks only its folder, and the folder that it makes."""
    command, out = ("train", recipe, "--data", few, *SETTINGS, "--out"), tmp_path_factory.mktemp("whole")
    whowhen(*command, out).ok()
    return command, out


@pytest.mark.parametrize(
    ("moment", "room", "place", "kept"),
    [
        (r"open.*states/", 0, "states", []),
        pytest.param(r"mkdir.*checkpoint-6", 0, "checkpoint-6", [2, 4], marks=pytest.mark.slow),
        (r"open.*checkpoint-6/\.whole", 0, "checkpoint-6", [2, 4]),
        pytest.param(r"open.*saving/README", 0, "saving", [4, 6], marks=pytest.mark.slow),
        pytest.param(r"open.*saving/curves", 0, "saving", [4, 6], marks=pytest.mark.slow),
    ],
    ids=["states", "safetensors", "seal", "peft", "matplotlib"],
)
def test_a_training_that_fills_the_disk_resumes_to_the_same_bytes(
    unbroken, tmp_path, moment, room, place, kept
):
    (command, whole), out = unbroken, tmp_path / "out"
    stopped(on_full_disk((*command, out), moment, room), out, place, FULL)
    assert sorted(path.name for path in out.glob("unfinished/*/checkpoint-*")) == [
        f"checkpoint-{step}" for step in kept
    ]
    assert not [*out.rglob("*.partial"), *out.glob("unfinished/saving")]
    assert ("Resuming from" in whowhen(*command, out).ok().err) == bool(kept)
    assert contents(out) == contents(whole)


@pytest.mark.slow
def test_a_run_that_fills_the_disk_keeps_its_finished_fold(recipe, few, tmp_path):
    settings = ("protocol.folds=2", "protocol.strategies=all_at_once", "training.num_train_epochs=0")
    command = ("run", recipe, "--data", few, *settings, "--out", tmp_path)
    stopped(on_full_disk(command, r"open.*fold-1/\.predictions"), "fold-1/predictions.jsonl", FULL)
    first = snapshot(tmp_path / "folds" / "seed-0-fold-0")
    stopped(on_full_disk(command, r"open.*\.table\.md"), tmp_path / "table.md", FULL)
    assert not list(tmp_path.rglob("*.partial"))
    assert whowhen(*command).ok().err.count("already done") == 2
    assert first and snapshot(tmp_path / "folds" / "seed-0-fold-0") == first


@pytest.fixture
def commands(recipe, few, adapter, generator, tmp_path_factory):
    """Each lacks only the place that it writes to."""
    answers = [{"id": log.id, "step": 0, "agent": "Coder"} for log in read_logs(few)]
    path = write_rows(tmp_path_factory.mktemp("answers") / "answers.jsonl", answers)
    return {
        "train": ("train", recipe, "--data", few, "--out"),
        "eval": ("eval", "--model", adapter, "--data", few, "--out"),
        "prepare": ("prepare", few, "--recipe", recipe, "--out"),
        "report": ("report", path, "--data", few, "--out"),
        "export": ("export", generator, "--out"),
        "publish": ("publish", adapter, "--repo", "a/b", "--base-model", "a/base", "--dry-run", "--out"),
        "show": ("show", few, "--html"),
    }


@pytest.mark.parametrize(
    ("name", "moment", "room"),
    [
        ("train", r"open.*run\.json", 0),
        ("prepare", r"open.*\.arrow", 0),
        ("prepare", r"open.*summary", 0),
        ("report", r"open.*\.png", 0),
        ("export", r"open.*config\.json", 2000),  # the weights fail
        ("export", r"open.*tokenizer_config", 2000),  # tokenizer.json fails
        ("publish", r"open.*heads", 0),
        ("show", r"open.*\.out\.", 0),
    ],
)
def test_a_full_disk_leaves_nothing_half_made(commands, tmp_path, name, moment, room):
    stopped(on_full_disk((*commands[name], tmp_path / "out"), moment, room), tmp_path / "out", FULL)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("name", ["train", "eval", "prepare", "report", "export", "publish"])
def test_a_read_only_place_is_named(commands, tmp_path, name):
    (place := tmp_path / "place").mkdir()
    with read_only(place):
        for out in (place, place / "out"):
            stopped(unprivileged(whowhen, *commands[name], out), out, DENIED)
    assert list(tmp_path.rglob("*")) == [place]


def test_a_place_that_cannot_be_looked_into_is_named(commands, tmp_path):
    (place := tmp_path / "place").mkdir(0)
    for name in ("train", "prepare"):
        stopped(unprivileged(whowhen, *commands[name], place / "out"), place / "out", DENIED)
    with pytest.raises(InputError, match=f"logs.jsonl.*{DENIED}"):
        unprivileged(write_logs, read_logs("sample"), place / "logs.jsonl")
    place.chmod(0o700)


def test_an_empty_folder_is_filled_although_its_parent_is_read_only(commands, tmp_path):
    (out := tmp_path / "out").mkdir()
    with read_only(tmp_path):
        unprivileged(whowhen, *commands["prepare"], out).ok()
    assert len(read_logs(out)) == 8 and not list(out.glob(".*"))


@pytest.mark.slow
def test_a_job_that_turned_read_only_is_kept_and_a_finished_one_still_answers(unbroken, tmp_path):
    (command, whole), out = unbroken, tmp_path / "out"
    stopped(on_full_disk((*command, out), r"mkdir.*checkpoint-6"), FULL)
    before = snapshot(out)
    with read_only(out, *out.rglob("*")):
        stopped(unprivileged(whowhen, *command, out), out, DENIED)
    assert snapshot(out) == before
    with read_only(whole, *whole.rglob("*")):
        assert "already trained" in unprivileged(whowhen, *command, whole).ok().err


def test_replies_that_were_kept_before_the_disk_filled_are_not_paid_for_again(server, few, tmp_path):
    command = ("attribute", few, "--model", "openai:judge", "--concurrency", 1, "--cache", tmp_path)
    whowhen(*command, "--id", "job-0-0").ok()
    stopped(on_full_disk(command, r"open.*replies/"), tmp_path / "replies", FULL)
    assert len(server.requests) == 2 and len(list((tmp_path / "replies").iterdir())) == 1
    whowhen(*command).ok()
    assert len(server.requests) == 2 + 7


def test_python_callers_get_the_message_too(tmp_path):
    with pytest.raises(InputError, match=f"logs.jsonl: can't be written.*{FULL}"):
        with_room(100, write_logs, read_logs("sample"), tmp_path / "logs.jsonl")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("bug", [RuntimeError("a bug"), FileNotFoundError(2, "No such file", "absent")])
def test_another_error_is_not_taken_for_a_full_disk(tmp_path, bug):
    with pytest.raises(type(bug)), new_folder(tmp_path / "out"):
        raise bug
    assert list(tmp_path.iterdir()) == []


def printing_to(output, *arguments):
    command = [sys.executable, "-m", "whowhen", *map(str, arguments)]
    env = os.environ | {"PYTHONUNBUFFERED": ""}
    done = subprocess.run(command, stdout=output, stderr=subprocess.PIPE, text=True, env=env)
    return Result(done.returncode, "", done.stderr)


# The first fails only when the buffer is emptied at the end.
@pytest.mark.parametrize("arguments", [["--version"], ["--help"], ["show", "sample"]])
@pytest.mark.slow
def test_standard_output_on_a_full_disk_is_one_message(arguments):
    with open("/dev/full", "w") as full:  # noqa: PTH123
        printing_to(full, *arguments).refused("Standard output", "No space left", FULL)


@pytest.mark.parametrize("arguments", [["--version"], ["show", "sample"]])
def test_a_reader_that_hangs_up_gets_no_message(arguments):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as closed:
        assert printing_to(closed, *arguments) == Result(1, "", "")
