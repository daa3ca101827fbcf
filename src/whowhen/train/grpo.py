"""Continue a generator with GRPO, on the question of which step."""

import math
from collections.abc import Sequence
from typing import Any, cast

from datasets import Dataset
from trl.trainer.grpo_config import GRPOConfig
from trl.trainer.grpo_trainer import GRPOTrainer

from whowhen import ranks
from whowhen.data_prep.chat import chat_examples
from whowhen.data_prep.fitting import Fitter
from whowhen.errors import InputError
from whowhen.models.generator import Generator
from whowhen.train.checkpoints import Checkpointing
from whowhen.train.rewards import REWARDS
from whowhen.train.trainers import History, Training, curve, run_trainer, trainer_arguments
from whowhen.trajectory import Trajectory, label_of


class RewardTrainer(Checkpointing, GRPOTrainer):  # type: ignore[misc,unused-ignore]
    pass


def _rows(logs: Sequence[Trajectory], fitter: Fitter) -> Dataset:
    return Dataset.from_list(
        [
            {
                "prompt": next(chat_examples(log, fitter.settings)).prompt(fitter).messages,
                "agent": label_of(log).agent,
                "step": label_of(log).step,
                "length": len(log.steps),
            }
            for log in logs
        ]
    )


def reinforce(
    generator: Generator, logs: Sequence[Trajectory], aside: Sequence[Trajectory], training: Training
) -> tuple[History, dict[int, float]]:
    """Train the LoRA weights in place. Returns each step's rewards, and the curve of validation rewards."""
    settings, fitter = training.recipe.grpo, generator.fitter
    # A step takes the fewest logs whose samples the ranks can share evenly.
    samples = math.lcm(settings.num_generations, ranks.count())
    if len(logs) < samples // settings.num_generations:
        raise InputError(
            f"grpo.num_generations: its samples of {len(logs)} logs can't be shared evenly by "
            f"{ranks.count()} ranks. Set it to a multiple of {ranks.count()}."
        )
    arguments = trainer_arguments(training, bool(aside)) | settings.model_dump()
    arguments["gradient_accumulation_steps"] = samples // ranks.count()
    config = GRPOConfig(
        **arguments,
        num_generations_eval=1,
        ds3_gather_for_generation=False,  # a model is sharded because it doesn't fit on one device
        chat_template_kwargs={"enable_thinking": False},
    )
    trainer = RewardTrainer(
        generator.model,
        cast(Any, list(REWARDS.values())),
        config,
        train_dataset=_rows(logs, fitter),
        eval_dataset=_rows(aside, fitter) if aside else None,
        processing_class=fitter.tokenizer,
    )
    history = run_trainer(trainer, training, "GRPO")
    keys = {name: f"rewards/{reward.__name__}/mean" for name, reward in REWARDS.items()}
    keys |= {"total": "reward", "spread": "reward_std", "gradient_norm": "grad_norm"}
    steps = [
        {name: round(entry[key], 4) for name, key in keys.items()} for entry in history if "loss" in entry
    ]
    return steps, curve(history, "eval_reward")
