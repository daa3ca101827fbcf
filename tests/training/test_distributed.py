import re
import signal
from functools import partial

import pytest
import torch
from killing import die_before
from launching import forked_ranks, launch
from spy import note_examples
from support import manifest, marked_records, read_rows, weights, whowhen, write_rows

# In fp32, ranks differ from one process only in the order of their sums.
TOLERANCE = 1e-3
# Three passes a step leave one rank a spare place, and packing gives the ranks unequal numbers of examples.
SETTINGS = (
    "protocol.only_folds=0",
    "protocol.strategies=[all_at_once,step_by_step]",
    "input.ask_reason=false",
    "training.gradient_accumulation_steps=3",
    "training.batch_tokens=600",
    "training.validation_share=0.25",
    "training.learning_rate=0.003",
    "training.num_train_epochs=2",
    "monitor.save_steps=1",
    "head.learning_rate=0.003",
    "head.text_penalties=1000",  # or the head leaves LoRA nothing to gain, and keep_best drops it
    "training.keep_best=true",
    "monitor.eval_steps=2",
)
ADAPTER = "folds/seed-0-fold-0/adapter"


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    return write_rows(tmp_path_factory.mktemp("data") / "few.jsonl", marked_records(7)[:-1])


@pytest.fixture
def alone(request, few):
    """A command, and its folder from one process. A second test finds that folder finished."""
    command = ("run", request.getfixturevalue(request.param), "--data", few, *SETTINGS)
    out = few.with_name(request.param)
    whowhen(*command, "--out", out).ok()
    return command, out


def two_ranks(launcher, *command):
    return launch(launcher, *command) if launcher else forked_ranks(*command)


def assert_close_runs(ours, theirs):
    for key in ("losses", "validation_losses"):
        expected = manifest(theirs / ADAPTER)[key]
        assert len(expected) > 1 and manifest(ours / ADAPTER)[key] == pytest.approx(expected, abs=TOLERANCE)
    got, expected = weights(ours / ADAPTER), weights(theirs / ADAPTER)
    assert got.keys() == expected.keys()
    for name, weight in expected.items():
        assert (got[name] - weight).norm() < TOLERANCE * weight.norm(), name
    assert read_rows(ours / "predictions.jsonl") == [
        row | {"scores": pytest.approx(row["scores"], abs=TOLERANCE)}
        for row in read_rows(theirs / "predictions.jsonl")
    ]


@pytest.mark.parametrize(
    ("alone", "hardware"),
    [
        pytest.param("recipe", "zero2", marks=pytest.mark.slow),
        ("recipe", "zero3"),
        pytest.param("generator_recipe", "zero2", marks=pytest.mark.slow),
        pytest.param("generator_recipe", "zero3", marks=pytest.mark.slow),
    ],
    indirect=["alone"],
)
def test_two_ranks_see_different_examples_and_match_one_process(alone, tmp_path, hardware):
    (command, expected), out = alone, tmp_path / "out"
    spy = partial(note_examples, tmp_path)
    result = forked_ranks(*command, "--hardware", hardware, "--out", out, before=spy).ok()
    assert_close_runs(out, expected)
    assert result.out == (out / "table.md").read_text() + "\n"
    first, second = ((tmp_path / f"seen-{rank}").read_text().splitlines() for rank in range(2))
    trained = manifest(out / ADAPTER)
    examples = sum(trained["examples"].values()) or trained["logs"] - trained["validation_logs"]
    assert len(first) + len(second) == 2 * examples  # each once an epoch
    assert first and second and not set(first) & set(second)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("alone", "launcher", "settings"),
    [
        (
            "generator_recipe",
            "torchrun",
            ["--hardware", "zero3-offload", "hardware.activation_checkpointing=true"],
        ),
        ("recipe", "accelerate", []),
        ("recipe", None, []),
    ],
    indirect=["alone"],
)
def test_killed_ranks_resume(alone, tmp_path, launcher, settings):
    (command, expected), out = alone, tmp_path / "out"
    command = (*command, *settings, "--out", out)
    first = forked_ranks(*command, before=partial(die_before, r"open.*(checkpoint-2/\.whole|saving/)"))
    assert first.code == -signal.SIGKILL, first.err
    single = whowhen(*alone[0], "--out", out)
    assert single.code == 2 and "was saved by 2 cpu ranks" in single.err.splitlines()[-1]
    result = two_ranks(launcher, *command).ok()
    assert re.search("Resuming from .*checkpoint-1", result.err)
    assert result.out == (out / "table.md").read_text() + "\n"
    assert_close_runs(out, expected)


@pytest.mark.slow
@pytest.mark.parametrize("launcher", [None, "deepspeed"])
def test_ranks_share_an_evaluation_and_give_the_same_predictions(adapter, few, tmp_path, launcher):
    command = ("eval", "--model", adapter, "--data", few, "--out")
    whowhen(*command, tmp_path / "one").ok()
    two_ranks(launcher, *command, tmp_path / "two").ok()
    for name in ("predictions.jsonl", "frozen_backbone.jsonl", "metrics.json"):
        assert (tmp_path / "two" / name).read_text() == (tmp_path / "one" / name).read_text()


@pytest.mark.slow
def test_grpo_follows_sft_under_zero3_in_bf16(generator_recipe, few, tmp_path):
    out, grpo = (
        tmp_path / "out",
        ("grpo.max_steps=2", "grpo.max_completion_length=4", "grpo.num_generations=2"),
    )
    settings = ("--hardware", "zero3", "hardware.dtype=bfloat16", "training.num_train_epochs=0.2", *grpo)
    settings += ("grpo.logs_per_step=4", "grpo.logs_at_once=2")  # so each rank has prompts of two lengths
    forked_ranks("train", generator_recipe, "--data", few, "--out", out, *settings).ok()
    assert len(manifest(out)["rewards"]) == 2
    assert all(weight.dtype == torch.float32 and weight.any() for weight in weights(out).values())
