"""Continue a generator with GRPO, on each log's diagnosis."""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from copy import copy
from typing import Any, cast
from unittest.mock import patch

from datasets import Dataset
from torch import Tensor
from trl.trainer.grpo_config import GRPOConfig
from trl.trainer.grpo_trainer import GRPOTrainer

from whowhen.errors import InputError
from whowhen.models.backbone.packing import fast_cpu_attention, fast_cpu_sampling
from whowhen.models.budget import Cutter
from whowhen.models.chat.prompts import prompt_ids
from whowhen.models.chat.questions import AGENT, ANALYSIS, FAULT, FIX, STEP
from whowhen.models.chat.replies import read_step, read_text
from whowhen.models.chat.templates import chat_template, markup
from whowhen.models.generator import Generator
from whowhen.recipe.settings import Recipe
from whowhen.runtime import ranks
from whowhen.training.checkpoints import Checkpointing
from whowhen.training.examples import ChatExample
from whowhen.training.job import Training
from whowhen.training.rewards import AGENT_REWARDS, Expected, reward_named
from whowhen.training.sampling import Sampling
from whowhen.training.trainers import History, configured, curve, run_trainer, trainer_arguments

logger = logging.getLogger(__name__)

_REFERENCE = "ref"  # TRL's frozen copy of the adapter, under grpo.beta


class RewardTrainer(Checkpointing, GRPOTrainer):  # type: ignore[misc,unused-ignore]
    """TRL's trainer, without work that changes no result."""

    def _generate_single_turn(self, *arguments: Any, **options: Any) -> Any:
        with fast_cpu_sampling(self.model):
            return super()._generate_single_turn(*arguments, **options)  # type: ignore[no-untyped-call,unused-ignore]

    def _get_per_token_logps_and_entropies(  # type: ignore[override,unused-ignore]
        self, model: Any, input_ids: Tensor, attention_mask: Tensor, logits_to_keep: int, **options: Any
    ) -> Any:
        base = cast(Any, self.model).get_base_model()
        scored = slice(-logits_to_keep - 1, None)

        def only_scored(_: Any, __: Any, output: Any) -> None:
            output.last_hidden_state = output.last_hidden_state[:, scored]

        def one_sample(**inputs: Any) -> Any:
            # It is padded to the longest prompt that was sampled with it, and padding needs a square mask.
            start = int(inputs["attention_mask"].argmax())
            inputs = {key: own[:, start:] if isinstance(own, Tensor) else own for key, own in inputs.items()}
            with ExitStack() as stack:
                if input_ids.is_cpu:  # where TRL would project the whole prompt onto the vocabulary
                    stack.enter_context(base.base_model.register_forward_hook(only_scored))
                    inputs["labels"] = inputs["labels"][:, scored]
                if not self.args.activation_checkpointing:  # whose second pass would get the usual kernels
                    stack.enter_context(fast_cpu_attention(base))
                return model(**inputs)

        return super()._get_per_token_logps_and_entropies(
            one_sample, input_ids, attention_mask, logits_to_keep, **options
        )


def sampled_examples(examples: Sequence[ChatExample], recipe: Recipe) -> list[ChatExample]:
    """Return each log's first example, which is its diagnosis, if its label can be rewarded."""
    first: dict[str, ChatExample] = {}
    for example in examples:
        if example.log.label or AGENT_REWARDS & set(recipe.grpo.rewards):
            first.setdefault(example.log.id, example)
    return list(first.values())


def require_enough(log_count: int, recipe: Recipe) -> None:
    if not log_count:
        raise InputError("GRPO: no log has a which_step example that it can reward. Pass labels with steps.")
    if log_count < Sampling.of(recipe, ranks.count(), log_count).logs:
        raise InputError(
            f"grpo.num_generations: its samples of {log_count} logs can't be shared evenly by "
            f"{ranks.count()} ranks. Set it to a multiple of {ranks.count()}."
        )


def expected_of(example: ChatExample, cutter: Cutter) -> Expected:
    log, answer = example.log, example.completion.rpartition(markup(cutter).closing)[2]
    step = read_step(answer)
    if step is None and not log.label:
        return Expected(log.blamed or "", None, log.steps, [AGENT], cutter.name(log.blamed or ""))
    if step is None or step >= len(log.steps):
        raise InputError(f"{log.id}: its which_step example names no step of the log. Write `Step: N`.")
    # An edited example may name another step than its log's label.
    agent = log.label.agent if log.label and step == log.label.step else log.steps[step].agent
    others = [key for key in (ANALYSIS, FAULT, FIX) if read_text(answer, key.lower())]
    return Expected(agent, step, log.steps, [STEP, AGENT, *others], cutter.name(agent))


def as_written(ids: Sequence[int], cutter: Cutter) -> str:
    """Return a sample's text, with any thought in a `<think>` block, whatever the model's own markup is."""
    tokenizer, marks = cutter.tokenizer, markup(cutter)
    if not cutter.settings.thinking_tokens:
        return str(tokenizer.decode(list(ids), skip_special_tokens=True)).strip()
    # The block's start is in the prompt, and its marks may be special tokens.
    thought, ended, answer = str(tokenizer.decode(list(ids))).partition(marks.end)
    answer = answer.partition(marks.answer)[2] if marks.answer else answer
    answer = str(tokenizer.decode(list(cutter.encode(answer)), skip_special_tokens=True)).rstrip()
    return f"<think>{thought}</think>{answer}" if ended else f"<think>{thought}{answer}"


def _for_trl(name: str, expected: dict[str, Expected], cutter: Cutter) -> Callable[..., list[float | None]]:
    reward = reward_named(name)

    def of_batch(completion_ids: Sequence[Sequence[int]], log: Sequence[str], **_: Any) -> list[float | None]:
        samples = zip(completion_ids, log, strict=True)
        return [reward(as_written(ids, cutter), expected[log_id]) for ids, log_id in samples]

    of_batch.__name__ = name  # under which TRL logs it
    return of_batch


def _rows(examples: Sequence[ChatExample]) -> Dataset:
    return Dataset.from_list([{"prompt": example.prompt, "log": example.log.id} for example in examples])


def grpo_config(
    training: Training, validated: bool, log_count: int | None = None, longest_prompt: int = 0
) -> GRPOConfig:
    settings, sampling = training.recipe.grpo, Sampling.of(training.recipe, ranks.count(), log_count)
    arguments = {
        **trainer_arguments(training, validated),
        "pad_to_multiple_of": None,  # TRL would pad for cuDNN's sake, and padding needs a square mask
        # Otherwise vLLM sets memory aside for the model's whole context, which may not fit.
        "vllm_max_model_length": longest_prompt + sampling.completion_tokens,
        **settings.model_dump(exclude={"rewards", "logs_per_step", "logs_at_once"}),
        "max_completion_length": sampling.completion_tokens,
        "steps_per_generation": sampling.samples,
        "gradient_accumulation_steps": sampling.samples * sampling.rounds,
        "num_generations_eval": 1,
        # A model is sharded because it doesn't fit on one device. vLLM needs it gathered all the same.
        "ds3_gather_for_generation": sampling.by_vllm,
    }
    if sampling.chunk_tokens and isinstance(given := arguments.get("generation_kwargs") or {}, dict):
        arguments["generation_kwargs"] = {"prefill_chunk_size": sampling.chunk_tokens, **given}
    return configured(GRPOConfig, arguments)


def _step_record(entry: dict[str, Any], rewards: Sequence[str]) -> dict[str, float]:
    values = {name: entry[f"rewards/{name}/mean"] for name in rewards}
    # TRL's spread is over all the logs that were sampled at once, but only that within a log teaches.
    spread = entry["reward_std"] if entry["frac_reward_zero_std"] < 1 else 0.0
    values |= {"total": entry["reward"], "spread": spread, "gradient_norm": entry["grad_norm"]}
    return {name: round(value, 4) for name, value in values.items() if value is not None}


def reinforce(
    generator: Generator, examples: Sequence[ChatExample], aside: Sequence[ChatExample], training: Training
) -> tuple[History, dict[int, float]]:
    """Train the LoRA weights in place. Returns each step's rewards, and the curve of validation rewards."""
    recipe, cutter, model = training.recipe, generator.cutter, generator.model
    log_count = len({example.log.id for example in examples})
    examples, aside = sampled_examples(examples, recipe), sampled_examples(aside, recipe)
    if unused := log_count - len(examples):
        logger.warning("GRPO leaves out %d labels that name only an agent: no reward is for agents.", unused)
    require_enough(len(examples), recipe)
    expected = {example.log.id: expected_of(example, cutter) for example in (*examples, *aside)}
    longest = max(len(prompt_ids(example.prompt, cutter)) for example in (*examples, *aside))
    tokenizer = copy(cutter.tokenizer)
    tokenizer.chat_template = chat_template(cutter.tokenizer, cutter.settings)
    trainer = RewardTrainer(
        model,
        cast(Any, [_for_trl(name, expected, cutter) for name in recipe.grpo.rewards]),
        grpo_config(training, bool(aside), len(examples), longest),
        train_dataset=_rows(examples),
        eval_dataset=_rows(aside) if aside else None,
        processing_class=tokenizer,
    )
    # TRL turns checkpointing on again after it samples. Each time, that would add a hook that asks for the
    # embeddings' gradients, and so drags the backward pass under LoRA's layers.
    with patch.object(model.get_base_model(), "enable_input_require_grads", lambda: None):
        history = run_trainer(trainer, training, "GRPO")
    if _REFERENCE in model.peft_config:
        model.delete_adapter(_REFERENCE)
    steps = [_step_record(entry, recipe.grpo.rewards) for entry in history if "loss" in entry]
    return steps, curve(history, "eval_reward")
