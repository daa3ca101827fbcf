"""The Trainer's and TRL's own options."""

from dataclasses import fields

import pytest
from support import manifest, marked_records, python, weights, whowhen, write_rows
from transformers import Trainer, TrainingArguments
from trl import GRPOConfig, SFTConfig

from whowhen.errors import InputError
from whowhen.recipe import hardware
from whowhen.recipe.yaml_files import load_recipe
from whowhen.training import rewards
from whowhen.training.job import Training
from whowhen.training.trainers import trainer_arguments


@pytest.fixture
def train(generator_recipe, tmp_path):
    data = write_rows(tmp_path / "few.jsonl", marked_records(2))
    short = ["training.num_train_epochs=0.2", "grpo.max_steps=2", "grpo.max_completion_length=4"]
    return lambda *own: whowhen(
        "train", generator_recipe, "--data", data, "--out", tmp_path / "out", *short, *own
    )


def test_options_reach_their_trainers_in_a_process_that_sees_two_gpus(
    train, generator, tmp_path, monkeypatch
):
    trainers, run, check = [], Trainer.train, TrainingArguments.__post_init__
    monkeypatch.setattr(Trainer, "train", lambda self, *given: trainers.append(self) or run(self, *given))
    monkeypatch.setattr(
        TrainingArguments, "__post_init__", lambda self: check(self) or setattr(self, "_n_gpu", 2)
    )
    monkeypatch.setitem(rewards.REWARDS, "format", lambda reply, _: len(set(reply)))
    options = ["training.adam_beta2=0.9", "sft.optim=sgd", "grpo.beta=1e-1", "grpo.loss_type=DR_GRPO"]
    train(*options, "grpo.learning_rate=0.01").ok()
    sft, grpo = trainers
    assert (sft.args.adam_beta2, sft.args.optim, grpo.args.adam_beta2) == (0.9, "sgd", 0.9)
    assert (grpo.beta, grpo.loss_type, grpo.args.optim != "sgd") == (0.1, "dr_grpo", True)
    first, second = (entry["kl"] for entry in grpo.state.log_history if "kl" in entry)
    assert first == pytest.approx(0, abs=1e-7) and second > 1e-6
    out = tmp_path / "out"
    assert weights(out).keys() == weights(generator).keys() and not (out / "ref").exists()
    assert manifest(out)["recipe"]["grpo"]["beta"] == 0.1
    # Neither a recipe without such options nor a stored one with them imports a trainer.
    code = (
        "import sys, pathlib; from whowhen.recipe.yaml_files import *; load_recipe('grpo-qwen3-8b')\n"
        "from whowhen.models.manifest import *; out = pathlib.Path(sys.argv[1])\n"
        "stored = stored_recipe(out, read_manifest(out))\n"
        "print(stored.grpo.beta, {'trl', 'torch'} & set(sys.modules))"
    )
    assert python("-c", code, out).ok().out == "0.1 set()\n"


@pytest.mark.parametrize(
    ("option", "part"),
    [
        ("grpo.betta=1", "Did you mean 'beta'"),
        ("training.beta=1", "unknown key 'beta'"),
        ("grpo.beta=much", "beta should be a valid number"),
        ("grpo.beta=true", "true or false"),
        ("grpo.beta=.nan", "finite"),
        ("grpo.top_k=7.5", "integer"),
        ("grpo.loss_type=ppo2", "dr_grpo"),
        ("training.optim=adam9", "adamw_torch"),
        ("grpo.reward_weights=[1]", "one number for each"),
        ("sft.max_length=9", "Leave it out"),
        ("sft.loss_type=dft", "Leave it out"),
        ("training.push_to_hub=true", "whowhen publish"),
        ("grpo.trust_remote_code=true", "Leave it out"),
        ("grpo.log_completions_hub_repo=me/samples", "whowhen publish"),
    ],
)
def test_a_bad_option_is_refused(recipe, option, part):
    with pytest.raises(InputError, match=f"key {option.partition('.')[0]}: .*{part}"):
        load_recipe(str(recipe), [option])


def test_what_cannot_run_is_refused_before_the_supervised_stage(train, monkeypatch):
    monkeypatch.setattr(Trainer, "train", lambda *_: pytest.fail("it trained"))
    monkeypatch.setattr(hardware, "find_spec", lambda _: None)
    train("grpo.use_vllm=true").refused("grpo.use_vllm", "needs vllm")
    clash = ["grpo.vllm_importance_sampling_clip_min=2", "grpo.vllm_importance_sampling_clip_max=1"]
    train(*clash).refused("must be less than")


@pytest.mark.parametrize(("section", "config"), [("sft", SFTConfig), ("grpo", GRPOConfig)])
def test_each_option_takes_its_own_default_unless_whowhen_decides_it(recipe, tmp_path, section, config):
    loaded = load_recipe(str(recipe))
    decided = (
        trainer_arguments(Training(loaded, 0, tmp_path), True).keys() - loaded.training.model_dump().keys()
    )
    own, taken = getattr(loaded, section).model_dump(), set()
    for field in fields(config):
        if field.init and field.name not in own:
            try:
                load_recipe(str(recipe), {f"{section}.{field.name}": field.default})
                taken.add(field.name)
            except InputError as error:
                assert "Leave it out" in str(error)
    assert "optim" in taken and not taken & decided and not [name for name in taken if "hub" in name]
