import fcntl
import random
import re

import pytest
from killing import killed
from support import make_model, marked_records, snapshot, whowhen, write_rows

from whowhen.training.supervised import PassTrainer

# Dropout and sampling make the result depend on the random state being restored.
SETTINGS = ("monitor.save_steps=2", "lora.lora_dropout=0.1", "training.gradient_accumulation_steps=1")
GRPO = ("training.num_train_epochs=0.2", "grpo.max_steps=5", "grpo.max_completion_length=4")


def contents(folder):
    """All but the timings."""
    files = {str(path.relative_to(folder)): data for path, (data, _) in snapshot(folder).items()}
    timed = ("cost.json", "metrics.json") if "folds" in {path.name for path in folder.iterdir()} else ()
    return {name: None if timed and name.endswith(timed) else data for name, data in files.items()}


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    return write_rows(tmp_path_factory.mktemp("data") / "few.jsonl", marked_records(4))


@pytest.fixture(
    scope="module",
    params=[
        pytest.param("recipe", id="classifier"),
        pytest.param("generator_recipe", id="generator", marks=pytest.mark.slow),
    ],
)
def unbroken(request, few, tmp_path_factory):
    """A command that lacks only its folder, and the files that it makes."""
    epochs = f"training.num_train_epochs={1 if request.param == 'recipe' else 0.25}"
    command = ("train", request.getfixturevalue(request.param), "--data", few, *SETTINGS, epochs, "--out")
    out = tmp_path_factory.mktemp("unbroken") / "out"
    whowhen(*command, out).ok()
    return command, contents(out)


@pytest.mark.parametrize(
    ("moment", "resumed"),
    [
        (r"mkdir.*checkpoint-6", "checkpoint-4"),
        (r"open.*checkpoint-4/trainer_state", "checkpoint-2"),
        (r"open.*saving/adapter_config", "checkpoint-6"),
        (r"rename.*saving/heads", "checkpoint-6"),
    ],
    ids=["training", "writing a checkpoint", "writing the adapter", "moving the adapter"],
)
def test_a_killed_training_resumes_to_the_same_bytes(unbroken, tmp_path, moment, resumed):
    (command, expected), out = unbroken, tmp_path / "out"
    assert killed((*command, out), moment)
    whowhen("attribute", "sample", "--model", out).refused(out, "not an adapter")
    assert re.search(f"Resuming from .*{resumed}", whowhen(*command, out).ok().err)
    assert contents(out) == expected


def test_a_checkpoint_that_lost_data_is_passed_over(unbroken, tmp_path):
    (command, expected), out = unbroken, tmp_path / "out"
    assert killed((*command, out), r"mkdir.*checkpoint-6")
    (path,) = out.glob("**/checkpoint-4/optimizer.pt")
    path.write_bytes(path.read_bytes()[:100])
    assert re.search(
        "checkpoint-4: not whole.*Resuming from .*checkpoint-2", whowhen(*command, out).ok().err, re.S
    )
    assert contents(out) == expected


@pytest.mark.slow
def test_grpo_resumes_without_repeating_the_supervised_stage(generator_recipe, few, tmp_path, monkeypatch):
    command = ("train", generator_recipe, "--data", few, *SETTINGS, *GRPO, "--out")
    whowhen(*command, tmp_path / "whole").ok()
    assert killed((*command, tmp_path / "out"), r"mkdir.*grpo/checkpoint-4")
    monkeypatch.setattr(PassTrainer, "training_step", lambda *_: pytest.fail("it trained SFT again"))
    assert re.search("Resuming from .*grpo/checkpoint-2", whowhen(*command, tmp_path / "out").ok().err)
    assert contents(tmp_path / "out") == contents(tmp_path / "whole")


@pytest.mark.slow
@pytest.mark.parametrize(("name", "stride"), [("run", 40), ("eval", 16)])
def test_a_command_that_is_killed_again_and_again_ends_as_an_unbroken_one(
    name, stride, recipe, adapter, few, tmp_path
):
    command = {
        "run": ("run", recipe, *SETTINGS, "protocol.folds=2", "protocol.strategies=all_at_once"),
        "eval": ("eval", "--model", adapter),
    }[name] + ("--data", few, "--cache", tmp_path / "cache", "--out")
    whowhen(*command, tmp_path / "whole").ok()
    out, rng, kills = tmp_path / "out", random.Random(0), 0
    while killed((*command, out), re.escape(str(out)), rng.randrange(stride) + 2 * kills):
        kills += 1
    assert kills >= 4
    assert contents(out) == contents(tmp_path / "whole")


def test_an_unfinished_folder_refuses_any_other_job(recipe, few, data, adapter, tmp_path):
    base, out = make_model(tmp_path / "base"), tmp_path / "out"
    command = ("train", recipe, *SETTINGS, f"model={base}", "--out", out, "--data")
    assert killed((*command, few), r"mkdir.*checkpoint-4")
    before = snapshot(out)
    whowhen(*command, few, "training.learning_rate=1").refused(out, "key recipe.training.learning_rate")
    whowhen(*command, few, "--hardware", "qlora").refused(out, "key recipe.hardware.quantization")
    whowhen(*command, data).refused(out, "key data")
    whowhen("eval", "--model", adapter, "--data", few, "--out", out).refused(out, "key model")
    with (out / "run.json").open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        whowhen(*command, few).refused(out, "another process")
    make_model(base, seed=1)
    whowhen(*command, few).refused(out, "key base_model")
    assert snapshot(out) == before
    make_model(base)
    assert "Resuming" in whowhen(*command, few, "monitor.save_steps=5").ok().err
