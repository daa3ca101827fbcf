"""What an adapter that `train --from` wrote says of its own training, and of those before it."""

import json

import pytest
import torch
from safetensors.torch import load_file
from support import manifest, marked_records, whowhen, write_rows

from whowhen import read_logs
from whowhen.data.corpus import data_hash
from whowhen.models.manifest import adapter_hash

GRPO = ("grpo.max_steps=1", "grpo.max_completion_length=2", "grpo.num_generations=2")
UNTRAINED = "training.num_train_epochs=0"
OWN = ("logs", "data_hash", "seed", "synthetic_logs", "unverified_logs", "validation_logs", "step_counts")


@pytest.fixture(scope="module")
def train(tmp_path_factory, generator_recipe):
    def run(rows, *options):
        folder = tmp_path_factory.mktemp("continued")
        data = write_rows(folder / "logs.jsonl", rows)
        whowhen("train", generator_recipe, "--data", data, "--out", folder / "out", *options).ok()
        return folder / "out"

    return run


@pytest.fixture(scope="module")
def first(train):
    rows = [row | {"subset": "Hand-Crafted", "synthetic": n < 2} for n, row in enumerate(marked_records(4))]
    folder = train(rows, "training.validation_share=0.25")
    (folder / "whowhen.json").write_text(json.dumps(manifest(folder) | {"versions": {"whowhen": "0.0.1"}}))
    return folder


@pytest.fixture(scope="module")
def second(train, first):
    return train(marked_records(7)[8:], "--from", first, *GRPO, "protocol.seeds=7")


def publish(adapter, out, *options):
    names = ("--repo", "me/finder", "--base-model", "maker/base")
    return whowhen("publish", adapter, *names, "--dry-run", "--out", out, *options)


def test_the_record_and_the_baselines_are_those_of_this_trainings_logs(train, first, second):
    ours, fresh = manifest(second), train(marked_records(7)[8:], UNTRAINED, "protocol.seeds=7")
    assert (ours["logs"], ours["seed"], ours["synthetic_logs"], ours["validation_logs"]) == (6, 7, 0, 0)
    assert ours["data_hash"] == data_hash(read_logs(second.parent / "logs.jsonl"))
    for key in (*OWN, "heads", "chosen", "versions"):
        assert ours[key] == manifest(fresh)[key]
    assert ours["recipe"] == manifest(fresh)["recipe"] | {"grpo": ours["recipe"]["grpo"]}
    assert ours["recipe"]["grpo"]["max_steps"] == 1
    torch.testing.assert_close(*(load_file(own / "heads.safetensors") for own in (second, fresh)))
    assert ours["task_marks"] == sorted(manifest(first)["task_marks"] + manifest(fresh)["task_marks"])


def test_earlier_trainings_are_listed_oldest_first(train, first, second):
    third = manifest(train(marked_records(2), "--from", second, *GRPO))
    for entry, folder in zip(third["earlier"], (first, second), strict=True):
        assert entry["adapter_hash"] == adapter_hash(folder)
        assert entry["recipe"]["training"] == manifest(folder)["recipe"]["training"]
        assert all(entry[key] == manifest(folder)[key] for key in (*OWN, "versions"))
    assert third["losses"] == manifest(first)["losses"] and len(third["rewards"]) == 2


def test_both_stages_of_one_command_are_one_training(train):
    ours = manifest(train(marked_records(2), *GRPO))
    assert ours["losses"] and ours["rewards"] and ours["earlier"] == []


def test_the_card_tells_of_every_training_and_of_no_local_path(first, second, base_model, tmp_path):
    publish(second, tmp_path / "staged").ok()
    card = (tmp_path / "staged" / "README.md").read_text()
    for own in map(manifest, (first, second)):
        assert f"{own['logs']} labelled logs, with the hash `{own['data_hash']}`" in card
    for part in (adapter_hash(first), "2 of them are synthetic", "synthetic-data", "annotators", "own logs"):
        assert part in card
    assert str(base_model) not in (tmp_path / "staged" / "whowhen.json").read_text()


def test_only_an_eval_measures_a_continued_adapter(generator_recipe, second, tmp_path):
    data, run, one = second.parent / "logs.jsonl", tmp_path / "run", "all_at_once"
    same = (UNTRAINED, *GRPO, "protocol.only_folds=0", f"protocol.strategies={one}")
    whowhen("run", generator_recipe, "--data", data, "--out", run, *same).ok()
    publish(second, tmp_path / "staged", "--results", run).refused(run, "--from", "whowhen eval")
    new, held_out = write_rows(tmp_path / "new.jsonl", marked_records(8)[-1:]), tmp_path / "eval"
    whowhen(
        "eval", "--model", second, "--data", new, "--strategy", one, "--no-reasons", "--out", held_out
    ).ok()
    publish(second, tmp_path / "staged", "--results", held_out).ok()
    assert "last training's logs alone" in (tmp_path / "staged" / "README.md").read_text()


def test_a_control_is_not_published_by_way_of_continuing_it(train, tmp_path):
    control = train(marked_records(2), UNTRAINED)
    record = manifest(control)
    record["recipe"]["protocol"]["shuffle_text"] = True
    (control / "whowhen.json").write_text(json.dumps(record))
    continued = train(marked_records(2), "--from", control, *GRPO)
    publish(continued, tmp_path / "staged").refused("shuffle_text", "a control")
