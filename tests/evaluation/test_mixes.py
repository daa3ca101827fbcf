"""A source's folds are its own, whatever it is mixed with."""

import json
import random

import pytest
from support import marked_records, plain_log, read_rows, whowhen, write_rows

import whowhen as package
from whowhen.data.corpus import task_groups
from whowhen.data.exclusion import without_tasks_of
from whowhen.data.folds import assign_folds, folds_of
from whowhen.data.sources import read_corpus
from whowhen.evaluation.protocols import schedule
from whowhen.recipe.settings import ProtocolSettings
from whowhen.workflows.evaluate import select

SIGNALS_ALONE = ("model=none", "start=null", "protocol.strategies=all_at_once", "head.questions=which_step")
SIGNALS_ALONE += ("head.inner_folds=2", "head.signal_penalties=100", "head.structure_penalties=10")


def folds_alone(source, count=5, seed=0):
    logs = package.read_logs(source)
    folds = assign_folds(logs, count, seed)
    return {log.id: folds[log.task_id] for log in logs}


def rounds_of(corpus, **settings):
    return schedule(corpus, corpus.trainable(), ProtocolSettings(**settings)).rounds


def random_source(path, rng):
    """Sources share some tasks by id, and some by text alone. Some of their logs have no subset."""
    name, prefix, logs = path.stem, rng.choice(["task", path.stem]), []
    for task in rng.sample(range(60), rng.randint(12, 20)):
        for run in range(rng.randint(1, 2)):
            subset = rng.choice([None, f"a-{name}"]) if logs else f"a-{name}"
            about = {"task_id": f"{prefix}-{task}", "task": f"Task {task}", "subset": subset}
            logs.append(plain_log(2, id=f"{name}-{task}-{run}", **about))
    package.write_logs(logs, path)
    return path


@pytest.mark.parametrize("seed", range(20))
def test_no_mix_moves_a_fold_and_no_round_learns_a_tested_task(seed, tmp_path):
    rng = random.Random(seed)
    paths = [random_source(tmp_path / f"s{n}.jsonl", rng) for n in range(rng.randint(2, 4))]
    count = rng.randint(3, 5)
    expected = {key: fold for path in paths for key, fold in folds_alone(path, count, seed).items()}
    rng.shuffle(paths)
    corpus = read_corpus([f"{path}:{rng.choice([0.5, 1, 3])}" for path in paths])
    if rng.random() < 0.5:
        corpus = without_tasks_of(corpus, rng.sample(corpus.logs, 3))
    subsets = rng.choice([None, [paths[0].stem, f"a-{paths[0].stem}"]])

    rounds = rounds_of(corpus, folds=count, seeds=[seed], tested=subsets)
    assert {log.id: own.fold for own in rounds for log in own.tested} == {
        log.id: expected[log.id] for log in corpus.logs if not subsets or log.subset in subsets
    }
    for own in rounds:
        tasks = {log.task for log in own.tested}
        assert own.training == [log for log in corpus.trainable() if log.task not in tasks]


def test_sources_too_small_for_folds_are_divided_like_one_folder(tmp_path):
    records = marked_records(14)
    (folder := tmp_path / "files").mkdir()
    files = [write_rows(folder / f"{row['id']}.json", [row]) for row in records[:14]]
    large = write_rows(tmp_path / "large.jsonl", records[14:])
    for seed in (0, 1):
        expected = folds_alone(folder, 5, seed) | folds_alone(large, 5, seed)
        assert folds_of(read_corpus([*files, large]), 5, seed) == expected


def test_a_fold_that_exclusion_empties_is_passed_over(data):
    corpus, folds = read_corpus(data), folds_alone(data)
    corpus = without_tasks_of(corpus, [log for log in corpus.logs if folds[log.id] == 1])
    assert [own.fold for own in rounds_of(corpus)] == [0, 2, 3, 4]
    with pytest.raises(package.InputError, match="no log to test there"):
        rounds_of(corpus, only_folds=[1])


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """Two sources with four tasks in common."""
    folder, records = tmp_path_factory.mktemp("sources"), marked_records(20)
    north = [row | {"id": f"north-{row['id']}"} for row in records[:26]]
    return write_rows(folder / "north.jsonl", north), write_rows(folder / "south.jsonl", records[18:])


def test_a_prepared_mix_keeps_each_sources_folds(sources, recipe, tmp_path):
    north, south = sources
    expected, out = folds_alone(north, 3) | folds_alone(south, 3), tmp_path / "prepared"
    dropped = write_rows(tmp_path / "dropped.jsonl", marked_records(2))
    whowhen("prepare", north, f"{south}:0.5", "--exclude", dropped, "--recipe", recipe, "--out", out).ok()
    west = write_rows(tmp_path / "west.jsonl", marked_records(24)[40:])
    for given in ([out], [west, out]):
        folds = folds_of(read_corpus(given), 3, 0)
        kept = [log.id for log in package.read_logs(out)]
        assert len(kept) == 44 and [folds[key] for key in kept] == [expected[key] for key in kept]
    # Folds that it doesn't store are made anew, still source by source.
    assert folds_alone(south, 5, 1).items() <= folds_of(read_corpus(out), 5, 1).items()

    path = out / "prepared.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"sources": [{}]}))
    whowhen("show", out).refused("key sources: damaged")


@pytest.mark.slow
def test_every_command_gives_a_mix_the_same_folds(sources, tmp_path):
    north, south = sources
    expected, mix = folds_alone(north) | folds_alone(south), ("--data", north, "--data", south)
    assert any(expected[key] != expected.get(f"north-{key}", expected[key]) for key in expected)
    table = whowhen("run", "specialist", *mix, *SIGNALS_ALONE, "--out", tmp_path / "run").ok().out
    whowhen("train", "specialist", *mix, *SIGNALS_ALONE, "--out", tmp_path / "model").ok()
    evaluate = ("eval", "--model", "evidence", "--strategy", "all_at_once")
    whowhen(*evaluate, *mix, "--out", tmp_path / "eval").ok()
    for path in ("run/predictions.jsonl", "model/estimate/predictions.jsonl", "eval/commonest_step.jsonl"):
        assert {row["id"]: row["fold"] for row in read_rows(tmp_path / path)} == expected
    assert table.startswith("Held-out") and whowhen("score", tmp_path / "run", *mix).ok().out == table


def test_a_mix_is_compared_only_on_logs_that_it_predicted(sources, tmp_path):
    north, south = sources
    mix, run, alone = ("--data", north, "--data", south), tmp_path / "run", tmp_path / "eval"
    whowhen("run", "specialist", *mix, *SIGNALS_ALONE, "protocol.only_folds=0", "--out", run).ok()
    options = ("--strategy", "all_at_once", "--fold", "0", "--out", alone)
    whowhen("eval", "--model", "evidence", "--data", north, *options).ok()
    size = len(read_rows(alone / "predictions.jsonl"))

    asked = whowhen("report", run, alone, "--data", north, "--out", tmp_path / "report")
    asked.refused(f"has a label for {size} of them", "Pass all the data")
    assert "predictions.jsonl" not in asked.err
    page = whowhen("report", run, alone, *mix, "--out", tmp_path / "report").ok().out
    assert "NOT held out" not in page and page.startswith(f"# Comparison on {size} logs")
    assert package.score(run / "predictions.jsonl", north).n == size


def test_a_result_that_is_not_held_out_says_so_by_any_way(adapter, data, tmp_path):
    whowhen(
        "eval", "--model", adapter, "--data", data, "--strategy", "all_at_once", "--out", tmp_path / "e"
    ).ok()
    assert "NOT held out" in whowhen("score", tmp_path / "e" / "predictions.jsonl", "--data", data).ok().err
    rows = [row | {"mistake_step": 0, "mistake_agent": None} for row in marked_records()]
    asked = whowhen("score", tmp_path / "e", "--data", write_rows(tmp_path / "other.jsonl", rows))
    asked.refused("other logs or labels")
    assert "predictions.jsonl" not in asked.err


@pytest.mark.slow
def test_many_sources_of_the_same_tasks_get_a_warning_and_still_a_model(tmp_path):
    mix = []
    for n in range(12):
        logs = [
            plain_log(3, 1, id=f"{n}-{task}", task_id=f"{n}-{task}", task=f"Task {task}") for task in range(5)
        ]
        package.write_logs(logs, tmp_path / f"{n}.jsonl")
        mix += ["--data", tmp_path / f"{n}.jsonl"]
    trained = whowhen("train", "specialist", *mix, *SIGNALS_ALONE, "--out", tmp_path / "model").ok()
    assert "pass one folder" in trained.err and "No estimate" in trained.err
    assert (
        "commonest step" in whowhen("eval", "--model", "evidence", "--strategy", "all_at_once", *mix).ok().out
    )


@pytest.mark.slow
def test_who_and_when_keeps_its_first_fold_in_a_mix(real_data):
    corpus = read_corpus([real_data / "agenterrorbench", real_data / "who_and_when"])
    alone = select(read_corpus(real_data / "who_and_when"), fold=0).logs
    (first,) = rounds_of(corpus, only_folds=[0])
    for tested in (first.tested, select(corpus, fold=0).logs):
        own = [log.id for log in tested if log.subset in ("Algorithm-Generated", "Hand-Crafted")]
        assert len(own) == 37 and own == [log.id for log in alone]
    groups = task_groups(corpus.logs)
    tasks = {groups[log.task_id] for log in first.tested}
    assert not any(groups[log.task_id] in tasks for log in first.training)
    # The two sets share tasks, so some logs of other folds can't be trained on.
    assert len(first.training) + len(first.tested) < len(corpus.trainable())
