"""Continue a generator with GRPO, on the question of which step."""

from collections.abc import Sequence
from typing import Any, cast

from datasets import Dataset
from peft import PeftModel
from trl.trainer.grpo_config import GRPOConfig
from trl.trainer.grpo_trainer import GRPOTrainer

from whowhen.data_prep.chat import chat_examples
from whowhen.data_prep.fitting import Fitter
from whowhen.recipe import Recipe
from whowhen.train.rewards import REWARDS
from whowhen.train.trainers import run_trainer, trainer_arguments
from whowhen.trajectory import Trajectory, label_of


def reinforce(
    model: PeftModel, fitter: Fitter, logs: Sequence[Trajectory], recipe: Recipe, seed: int
) -> list[dict[str, float]]:
    """Train the LoRA weights in place, one log a step, and return each step's rewards."""
    rows = [
        {
            "prompt": next(chat_examples(log, fitter.settings)).prompt(fitter).messages,
            "agent": label_of(log).agent,
            "step": label_of(log).step,
            "length": len(log.steps),
        }
        for log in logs
    ]
    with trainer_arguments(recipe.training, next(model.parameters()).device, seed) as arguments:
        arguments |= recipe.grpo.model_dump() | {"gradient_accumulation_steps": recipe.grpo.num_generations}
        config = GRPOConfig(**arguments, chat_template_kwargs={"enable_thinking": False})
        trainer = GRPOTrainer(
            model,
            cast(Any, list(REWARDS.values())),
            config,
            train_dataset=Dataset.from_list(rows),
            processing_class=fitter.tokenizer,
        )
        history = run_trainer(trainer, "GRPO")
    keys = {name: f"rewards/{reward.__name__}/mean" for name, reward in REWARDS.items()}
    keys |= {"total": "reward", "spread": "reward_std", "gradient_norm": "grad_norm"}
    return [{name: round(entry[key], 4) for name, key in keys.items()} for entry in history]
