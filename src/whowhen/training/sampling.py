"""What one rank samples at once in GRPO, for the trainer and for the estimate of its memory."""

import math
from dataclasses import dataclass
from typing import Self

from whowhen.models.chat.prompts import answer_tokens
from whowhen.recipe.hardware import shards_weights
from whowhen.recipe.settings import Recipe

CHUNK_TOKENS = 1024
_HELD_TOKENS = 2**17  # by default, of all a rank's samples: 19 GB of keys and values for Qwen3-8B


def _completion_tokens(recipe: Recipe) -> int:
    given = recipe.grpo.max_completion_length
    return given + recipe.input.thinking_tokens if given else answer_tokens(recipe.input)


def _logs_at_once(recipe: Recipe) -> int:
    if recipe.grpo.logs_at_once is not None:
        return recipe.grpo.logs_at_once
    if shards_weights(recipe.hardware):  # which is chosen when memory is short
        return 0
    tokens = recipe.grpo.num_generations * (recipe.input.prompt_tokens + _completion_tokens(recipe))
    return max(1, _HELD_TOKENS // tokens)


@dataclass(frozen=True)
class Sampling:
    logs: int  # sampled at once by all ranks together
    samples: int  # of those, on each rank
    rounds: int  # of sampling in each optimiser step
    completion_tokens: int
    chunk_tokens: int | None  # of each prompt in one pass, or all of it
    by_vllm: bool

    @classmethod
    def of(cls, recipe: Recipe, rank_count: int, log_count: int | None = None) -> Self:
        """Split a step's logs into the fewest equal rounds. No round has more than `log_count` logs."""
        settings, each = recipe.grpo, recipe.grpo.num_generations
        unit = math.lcm(each, rank_count) // each  # the fewest logs whose samples the ranks can share evenly
        step = unit * math.ceil(settings.logs_per_step / unit)
        most = min(step, _logs_at_once(recipe) * rank_count, log_count or step)
        logs = max((count for count in range(unit, most + 1, unit) if step % count == 0), default=unit)
        by_vllm = bool(getattr(settings, "use_vllm", False))
        return cls(
            logs,
            logs * each // rank_count,
            step // logs,
            _completion_tokens(recipe),
            # Ranks that share the weights must all make as many passes.
            None if by_vllm or shards_weights(recipe.hardware) else CHUNK_TOKENS,
            by_vllm,
        )
