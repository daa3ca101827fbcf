"""Read a recipe that an adapter or a result folder stored. Today's defaults play no part in it."""

from pathlib import Path
from typing import Any

from whowhen.errors import InputError
from whowhen.recipe.settings import Recipe, check_recipe
from whowhen.runtime.files import check_format

FORMAT_VERSION = 3  # of adapters and result folders

# What a setting means when a stored recipe lacks it. Never change a value here.
# A stored recipe never names its data, labels or start, which are paths on one machine.
# Enter a new setting with the value that gives the behaviour from before it existed.
RECIPE_DEFAULTS: dict[str, Any] = {
    "kind": "classifier",
    "revision": None,
    "input": {
        "task_tokens": 96,
        "step_tokens": 192,
        "full_steps": 10,
        "min_step_tokens": 32,
        "window_tokens": 1024,
        "most_steps": 130,
        "likeliest_steps": None,
        "prompt_tokens": 8000,
        "show_answer": False,
        "show_instructions": False,
        "ask_reason": True,
        "analysis_tokens": 0,
        "fix_tokens": 0,
        "reason_tokens": 64,
        "thinking_tokens": 0,
        "raw_template": True,
        "template": None,
    },
    "head": {
        "layers": [10, 15, 20],
        "text_penalties": [100.0, 300.0, 1000.0, 3000.0, 10000.0, 100000.0],
        "structure_penalties": [0.3, 1.0, 3.0, 10.0, 30.0],
        "surroundings_penalties": [1.0, 3.0, 10.0, 30.0],
        "questions": ["which_step", "is_error", "which_half"],
        "inner_folds": 4,
        "signals": False,
        "signal_penalties": [30.0, 100.0, 300.0],
        "learning_rate": 0.0,
    },
    "lora": {
        "last_layers": 4,
        "r": 8,
        "lora_alpha": 16,
        "lora_dropout": 0.0,
        "target_modules": ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"],
    },
    "training": {
        "batch_tokens": 0,
        "validation_share": 0.0,
        "keep_best": False,
        "num_train_epochs": 1.0,
        "learning_rate": 5e-4,
        "gradient_accumulation_steps": 4,
        "warmup_steps": 0,
        "weight_decay": 0.0,
        "max_grad_norm": 1.0,
        "lr_scheduler_type": "linear",
    },
    "sft": {
        "questions": ["which_step", "is_error", "which_half"],
        "halves_per_log": 1,
        "search_share": 1.0,
        "plain_share": 0.0,
    },
    "grpo": {
        "rewards": ["format", "agent", "step"],
        "logs_per_step": 1,
        "logs_at_once": 0,
        "max_steps": 0,
        "num_generations": 4,
        "max_completion_length": 96,
        "learning_rate": 2e-5,
        "temperature": 1.0,
    },
    "protocol": {
        "split": "task",
        "labels": None,
        "draws": 20,
        "folds": 5,
        "only_folds": None,
        "seeds": [0],
        "strategies": ["all_at_once", "step_by_step", "binary_search", "hybrid"],
        "tested": None,
        "never_trained": None,
        "shuffle_text": False,
        "estimate": False,
    },
    "hardware": {
        "device": "auto",
        "dtype": "auto",
        "quantization": "none",
        "deepspeed": None,
        "activation_checkpointing": None,
    },
    "monitor": {"save_steps": 10, "eval_steps": 10, "report_to": None},
}
# Settings that versions 1 and 2 had, by section.
_RETIRED = {"head": ("word_overlap", "context_size"), "protocol": ("successes",)}


def _filled(stored: Any, defaults: Any) -> Any:
    """Add the defaults. Whatever is damaged stays as it is, for the recipe's checks to name."""
    if not isinstance(defaults, dict) or not isinstance(stored, dict | None):
        return stored
    return defaults | {key: _filled(value, defaults.get(key)) for key, value in (stored or {}).items()}


def upgraded_recipe(record: Any, format_version: Any, source: Path) -> Any:
    """Return the stored settings under today's keys."""
    check_format(source, {"format_version": format_version}, FORMAT_VERSION)
    if format_version < 1:
        raise InputError(
            f"{source}: no whowhen wrote format version {format_version}. Make the folder again."
        )
    settings = _filled(record, RECIPE_DEFAULTS)
    for section, retired in _RETIRED.items():
        if isinstance(settings, dict) and isinstance(settings[section], dict):
            settings[section] = {key: own for key, own in settings[section].items() if key not in retired}
    return settings


def restore_recipe(record: Any, format_version: Any, source: Path) -> Recipe:
    """Return the recipe that `record` meant when it was written to `source`."""
    return check_recipe(upgraded_recipe(record, format_version, source), str(source), stored=True)
