"""Continue a generator with GRPO, on the question of which step."""

import math
from collections.abc import Callable, Sequence
from copy import copy
from functools import wraps
from typing import Any, cast

from datasets import Dataset
from trl.trainer.grpo_config import GRPOConfig
from trl.trainer.grpo_trainer import GRPOTrainer

from whowhen.errors import InputError
from whowhen.models.budget import Cutter
from whowhen.models.chat.replies import read_step
from whowhen.models.chat.templates import chat_template, markup
from whowhen.models.generator import Generator
from whowhen.records import label_of
from whowhen.runtime import ranks
from whowhen.training.checkpoints import Checkpointing
from whowhen.training.examples import ChatExample
from whowhen.training.job import Training
from whowhen.training.rewards import reward_named
from whowhen.training.sampling import Sampling
from whowhen.training.trainers import History, configured, curve, run_trainer, trainer_arguments

_REFERENCE = "ref"  # TRL's frozen copy of the adapter, under grpo.beta


class RewardTrainer(Checkpointing, GRPOTrainer):  # type: ignore[misc,unused-ignore]
    pass


def _rows(examples: Sequence[ChatExample]) -> Dataset:
    rows = []
    for example in examples:
        if not example.log.label:
            continue
        log, label = example.log, label_of(example.log)
        step = read_step(example.completion.rpartition("</think>")[2].partition("\nReason:")[0])
        if step is None or step not in range(len(log.steps)):
            raise InputError(f"{log.id}: its which_step example names no step of the log. Write `Step: N`.")
        # An edited example may name another step than its log's label.
        agent = label.agent if step == label.step else log.steps[step].agent
        rows.append({"prompt": example.prompt, "agent": agent, "step": step, "length": len(log.steps)})
    return Dataset.from_list(rows)


def as_written(ids: Sequence[int], cutter: Cutter) -> str:
    """Return a sample with its thought in a `<think>` block, whatever the model's own markup is."""
    tokenizer, marks = cutter.tokenizer, markup(cutter)
    thought, ended, answer = str(tokenizer.decode(list(ids))).partition(marks.end)
    answer = answer.partition(marks.answer)[2] if marks.answer else answer
    answer = str(tokenizer.decode(list(cutter.encode(answer)), skip_special_tokens=True))
    return f"<think>{thought}</think>{answer}" if ended else f"<think>{thought}{answer}"


def _of_thinker(reward: Callable[..., list[float]], cutter: Cutter) -> Callable[..., list[float]]:
    """TRL's texts lack the block's start, which is in the prompt, and any marks that are special tokens."""

    @wraps(reward)
    def of_ids(completion_ids: Sequence[Sequence[int]], **columns: Any) -> list[float]:
        completions = [[{"role": "assistant", "content": as_written(ids, cutter)}] for ids in completion_ids]
        return reward(**columns | {"completions": completions})

    return of_ids


def grpo_config(training: Training, validated: bool) -> GRPOConfig:
    settings, sampling = training.recipe.grpo, Sampling.of(training.recipe, ranks.count())
    arguments = {
        **trainer_arguments(training, validated),
        "pad_to_multiple_of": None,  # TRL would pad for cuDNN's sake, and padding needs a square mask
        **settings.model_dump(exclude={"rewards", "logs_per_step"}),
        "max_completion_length": sampling.completion_tokens,
        "steps_per_generation": sampling.samples,
        "gradient_accumulation_steps": sampling.samples * math.ceil(settings.logs_per_step / sampling.logs),
        "num_generations_eval": 1,
        "ds3_gather_for_generation": False,  # a model is sharded because it doesn't fit on one device
    }
    if sampling.chunk_tokens and isinstance(given := arguments.get("generation_kwargs") or {}, dict):
        arguments["generation_kwargs"] = {"prefill_chunk_size": sampling.chunk_tokens, **given}
    return configured(GRPOConfig, arguments)


def reinforce(
    generator: Generator, examples: Sequence[ChatExample], aside: Sequence[ChatExample], training: Training
) -> tuple[History, dict[int, float]]:
    """Train the LoRA weights in place. Returns each step's rewards, and the curve of validation rewards."""
    settings, cutter = training.recipe.grpo, generator.cutter
    if len(examples) < Sampling.of(training.recipe, ranks.count()).logs:
        raise InputError(
            f"grpo.num_generations: its samples of {len(examples)} logs can't be shared evenly by "
            f"{ranks.count()} ranks. Set it to a multiple of {ranks.count()}."
        )
    rewards = {name: reward_named(name) for name in settings.rewards}
    if cutter.settings.thinking_tokens:
        rewards = {name: _of_thinker(reward, cutter) for name, reward in rewards.items()}
    tokenizer = copy(cutter.tokenizer)
    tokenizer.chat_template = chat_template(cutter.tokenizer, cutter.settings)
    trainer = RewardTrainer(
        generator.model,
        cast(Any, list(rewards.values())),
        grpo_config(training, bool(aside)),
        train_dataset=_rows(examples),
        eval_dataset=_rows(aside) if aside else None,
        processing_class=tokenizer,
    )
    history = run_trainer(trainer, training, "GRPO")
    if _REFERENCE in generator.model.peft_config:
        generator.model.delete_adapter(_REFERENCE)
    keys = {name: f"rewards/{reward.__name__}/mean" for name, reward in rewards.items()}
    keys |= {"total": "reward", "spread": "reward_std", "gradient_norm": "grad_norm"}
    steps = [
        {name: round(entry[key], 4) for name, key in keys.items()} for entry in history if "loss" in entry
    ]
    return steps, curve(history, "eval_reward")
