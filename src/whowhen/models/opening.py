"""Open whatever a MODEL argument names as a judge. Each kind imports only the libraries that it needs."""

import os
from collections import abc
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from whowhen.data_prep.fitting import Fitter
from whowhen.data_prep.rough_tokens import RoughTokenizer
from whowhen.errors import InputError
from whowhen.models.chat_judge import ChatJudge, Responder
from whowhen.models.locate import Location
from whowhen.models.served import served_fitter
from whowhen.recipe import InputSettings, Recipe, check_recipe
from whowhen.strategies import Judge, search
from whowhen.trajectory import Attribution, Trajectory

if TYPE_CHECKING:
    from torch import nn
    from transformers import PreTrainedTokenizerBase

    from whowhen.models.adapter import Adapter
    from whowhen.models.generator import Generator
    from whowhen.models.state_cache import StateCache

REMOTE_PROMPT_TOKENS = 100_000
LOCAL_PROMPT_TOKENS = 32_000


@dataclass(frozen=True)
class Options:
    """How to use a model. None leaves a setting as the adapter has it, or at its default."""

    show_answer: bool | None = None
    ask_reason: bool | None = None
    prompt_tokens: int | None = None
    max_tokens: int = 4096
    concurrency: int = 4
    timeout: float = 300
    cache: Path | None = None
    hardware: Mapping[str, Any] = field(default_factory=dict)
    fitting: InputSettings | None = None  # a recipe's, for a prompted judge to see what a trained one saw

    def input_changes(self) -> dict[str, Any]:
        names = ("show_answer", "ask_reason", "prompt_tokens")
        return {name: value for name in names if (value := getattr(self, name)) is not None}


@dataclass
class Opened:
    name: str  # of its rows in a table
    new_judge: Callable[[], Judge]
    settings: InputSettings
    adapter: "Adapter | Generator | None" = None
    weights: "nn.Module | None" = None  # of a local model
    concurrency: int = 1
    stop: Callable[[], None] = lambda: None

    @cached_property
    def judge(self) -> Judge:
        return self.new_judge()

    def attribute(self, log: Trajectory, strategy: str) -> Attribution:
        return search(log, self.judge, strategy, self.settings.show_answer)

    def attribute_all(
        self, logs: Sequence[Trajectory], strategies: Sequence[str]
    ) -> abc.Generator[Attribution, None, None]:
        """In order, and log by log, so that each strategy reuses what the one before it read."""

        def of_log(log: Trajectory) -> list[Attribution]:
            # Its own judge, so that not even its rounding depends on which logs came before.
            judge = self.new_judge()
            return [search(log, judge, strategy, self.settings.show_answer) for strategy in strategies]

        with ThreadPoolExecutor(self.concurrency) as pool:
            try:
                for answers in (pool.map if self.concurrency > 1 else map)(of_log, logs):
                    yield from answers
            except BaseException:
                self.stop()  # or leaving the pool would wait for every walk in flight
                raise


def _prompted_recipe(location: Location, options: Options) -> Recipe:
    """A prompted judge gets each step whole while the prompt has room."""
    budget = options.prompt_tokens or (REMOTE_PROMPT_TOKENS if location.remote else LOCAL_PROMPT_TOKENS)
    settings = {
        "task_tokens": max(8, min(budget // 8, 1024)),
        **dict.fromkeys(("step_tokens", "min_step_tokens", "prompt_tokens"), max(8, budget)),
    }
    settings |= (options.fitting.model_dump() if options.fitting else {}) | options.input_changes()
    recipe = {"kind": "generator", "model": location.name, "input": settings, "hardware": options.hardware}
    return check_recipe({**recipe, "revision": location.revision}, location.name)


def open_remote(location: Location, options: Options, responder: Responder) -> Opened:
    changes = (options.fitting.model_dump() if options.fitting else {}) | options.input_changes()
    fitter = served_fitter(location.name, changes) or Fitter(
        cast("PreTrainedTokenizerBase", RoughTokenizer()), _prompted_recipe(location, options).input
    )
    return Opened(f"{location.kind}:{location.name}", lambda: ChatJudge(responder, fitter), fitter.settings)


def open_adapter(folder: Path, options: Options, states: "StateCache | None") -> Opened:
    from whowhen.models.adapter import load_adapter
    from whowhen.models.generator import load_generator
    from whowhen.models.manifest import read_manifest

    adapter: Adapter | Generator
    if read_manifest(folder).recipe.get("kind") == "generator":
        adapter = load_generator(folder, options.hardware, options.input_changes())
    else:
        adapter = load_adapter(folder, states, options.hardware, options.input_changes())
    return Opened(adapter.recipe.kind, adapter.judge, adapter.fitter.settings, adapter, adapter.model)


def _open_merged(folder: Path, options: Options) -> Opened:
    if options.fitting:
        raise InputError(f"{folder}: a merged export keeps the recipe that trained it. Leave out --recipe.")
    from whowhen.models.merged import load_merged

    merged = load_merged(folder, options.hardware, options.input_changes())
    return Opened(merged.recipe.kind, merged.judge, merged.fitter.settings, merged, merged.model)


def open_model(location: Location, options: Options, states: "StateCache | None" = None) -> Opened:
    if location.kind == "adapter":
        return open_adapter(Path(location.name), options, states)
    if location.kind == "merged":
        return _open_merged(Path(location.name), options)
    if location.kind == "chat":
        from whowhen.models.generator import load_chat
        from whowhen.models.local import LocalResponder

        model, fitter = load_chat(_prompted_recipe(location, options))
        return Opened(
            Path(location.name).name,
            lambda: ChatJudge(LocalResponder(model, fitter), fitter),
            fitter.settings,
            weights=model,
        )
    from whowhen.models.endpoint import Endpoint
    from whowhen.models.remote import RemoteResponder

    endpoint = Endpoint(location.kind, location.name, options.max_tokens, options.timeout)
    cache = options.cache or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "whowhen"
    opened = open_remote(location, options, RemoteResponder(endpoint, cache / "replies"))
    opened.concurrency, opened.stop = options.concurrency, endpoint.stop
    return opened
