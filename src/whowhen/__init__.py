"""Find which agent failed a multi-agent run, and at which step.

The names here are the whole public API. The modules beneath may change.
"""

from typing import TYPE_CHECKING, Any

from whowhen.errors import InputError
from whowhen.records import Attribution, Evidence, Excerpt, Injection, Label, Step, Trajectory

if TYPE_CHECKING:
    from whowhen.api import (
        Gain,
        Labelled,
        Model,
        Pattern,
        Result,
        Row,
        Trained,
        attribute,
        build_prompt,
        confirm,
        evaluate,
        find_patterns,
        inject,
        label,
        load_model,
        read_logs,
        run,
        score,
        train,
        write_batch,
        write_logs,
    )

__all__ = [
    "Attribution",
    "Evidence",
    "Excerpt",
    "Gain",
    "Injection",
    "InputError",
    "Label",
    "Labelled",
    "Model",
    "Pattern",
    "Result",
    "Row",
    "Step",
    "Trained",
    "Trajectory",
    "attribute",
    "build_prompt",
    "confirm",
    "evaluate",
    "find_patterns",
    "inject",
    "label",
    "load_model",
    "read_logs",
    "run",
    "score",
    "train",
    "write_batch",
    "write_logs",
]


def __getattr__(name: str) -> Any:
    # Lazy, so that the model and loss code can be imported with only torch, transformers and peft.
    if name not in __all__:
        raise AttributeError(f"module 'whowhen' has no attribute {name!r}")
    from whowhen import api

    return getattr(api, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
