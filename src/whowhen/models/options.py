"""How a model is to be used. The commands' flags and the API's keywords both end here."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypedDict, Unpack

from whowhen import plugins
from whowhen.errors import InputError
from whowhen.masking.runs import Masking, Wanted
from whowhen.models.chat.completions import Sampling
from whowhen.models.chat.dry_run import Preview
from whowhen.models.chat.ledger import Ledger
from whowhen.recipe.settings import Hardware, InputSettings
from whowhen.recipe.yaml_files import load_hardware

Folder = str | os.PathLike[str]
Plugin = str | plugins.Function
ModelName = Folder | plugins.Function | None


def default_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "whowhen"


def as_path(folder: Folder | None) -> Path | None:
    return None if folder is None else Path(folder).expanduser()


class Keywords(TypedDict, total=False):
    """The options as the API takes them. Each means what the flag of the same name does."""

    show_answer: bool | None
    reasons: bool | None
    prompt_tokens: int | None
    template: Plugin | None
    max_tokens: int
    concurrency: int
    timeout: float
    temperature: float | None
    reasoning_effort: str | None
    samples: int
    batch_tokens: int | None
    replies: Folder | Iterable[Folder]
    mask: Wanted
    judge: ModelName
    ask_below: float | None
    hardware: str | None
    cache: Folder | None


@dataclass(frozen=True)
class Options:
    """None leaves a setting as the adapter has it, or at its default."""

    show_answer: bool | None = None
    reasons: bool | None = None
    prompt_tokens: int | None = None
    template: Plugin | None = None
    max_tokens: int = 4096
    concurrency: int = 4
    timeout: float = 300
    judge: ModelName = None  # a model whose ranking is fused with this one's scores
    ask_below: float | None = None
    explain: ModelName = None  # a model that says why this one's step is wrong
    unaided: bool = False  # nothing that was learnt from labels may shape a chat model's prompts
    cache: Path | None = None
    hardware: Mapping[str, Any] = field(default_factory=dict)  # only the settings that were given
    recipe_input: InputSettings | None = None  # lets a prompted model see what a trained one saw
    sampling: Sampling = field(default_factory=Sampling)
    ledger: Ledger = field(default_factory=Ledger, compare=False)
    masking: Masking = field(default_factory=Masking)
    preview: Preview | None = None  # gets a remote model's prompts, which are then not sent

    @classmethod
    def of(cls, batch: Folder | None = None, /, **keywords: Unpack[Keywords]) -> "Options":
        """Make options from the API's keywords. With `batch`, requests go to that file and are not sent."""
        if unknown := sorted(keywords.keys() - Keywords.__annotations__.keys()):
            raise TypeError(f"got an unexpected keyword argument {unknown[0]!r}")
        rest: dict[str, Any] = dict(keywords)
        for name in ("prompt_tokens", "max_tokens", "concurrency", "timeout"):
            if rest.get(name) is not None and rest[name] <= 0:
                raise InputError(f"{name} is {rest[name]}. Pass a number above 0.")
        sampling = {
            key: rest.pop(key) for key in ("temperature", "reasoning_effort", "samples") if key in rest
        }
        replies, hardware = rest.pop("replies", ()), rest.pop("hardware", None)
        if isinstance(replies, str | os.PathLike):
            replies = [replies]
        return cls(
            sampling=Sampling(**sampling),
            ledger=Ledger(
                as_path(batch), [Path(file).expanduser() for file in replies], rest.pop("batch_tokens", None)
            ),
            masking=Masking.of(rest.pop("mask", True)),
            hardware=load_hardware(hardware).model_dump(exclude_unset=True) if hardware else {},
            cache=as_path(rest.pop("cache", None)),
            **rest,
        )

    @property
    def machine(self) -> Hardware:
        return Hardware(**self.hardware)

    def input_changes(self) -> dict[str, Any]:
        """Return the `input` settings that these options override."""
        named = {
            "show_answer": self.show_answer,
            "ask_reason": self.reasons,
            "prompt_tokens": self.prompt_tokens,
            "template": self.template,
        }
        of_recipe = self.recipe_input.model_dump() if self.recipe_input else {}
        return of_recipe | {key: value for key, value in named.items() if value is not None}
