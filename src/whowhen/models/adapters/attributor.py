"""Any MODEL, ready to attribute logs. Each kind imports only the libraries that it needs."""

import logging
import os
from collections import abc
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

from whowhen.errors import InputError
from whowhen.masking.runs import MaskedRun, Masking
from whowhen.models.adapters.manifest import Manifest, read_manifest
from whowhen.models.adapters.model_names import Location, locate
from whowhen.models.adapters.served import served_cutter
from whowhen.models.budget import Cutter
from whowhen.models.chat.completions import NO_REPLY, Sampling
from whowhen.models.chat.judge import ChatJudge, Responder
from whowhen.models.chat.ledger import Ledger
from whowhen.models.chat.preview import Preview, PreviewResponder
from whowhen.models.chat.prompts import Suspicion
from whowhen.models.chat.rough_tokens import RoughTokenizer
from whowhen.models.function import FunctionJudge
from whowhen.recipe.settings import InputSettings, Recipe, check_recipe
from whowhen.records import Attribution, Excerpt, Trajectory
from whowhen.strategies import Judge, search, with_tokens

if TYPE_CHECKING:
    from torch import nn
    from transformers import PreTrainedTokenizerBase

    from whowhen.models.adapters.classifier import Adapter
    from whowhen.models.adapters.generator import Generator
    from whowhen.models.backbone.state_cache import StateCache

A = TypeVar("A")
B = TypeVar("B")

REMOTE_PROMPT_TOKENS = 100_000
LOCAL_PROMPT_TOKENS = 32_000


def default_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "whowhen"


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
    template: str | None = None  # a plug-in that the user has named
    sampling: Sampling = field(default_factory=Sampling)
    ledger: Ledger = field(default_factory=Ledger, compare=False)
    suspicion: Suspicion | None = None  # where `ranked` shortens a log; by default, as `evidence` scores it
    masking: Masking = field(default_factory=Masking)
    preview: Preview | None = None  # gets a remote model's prompts, which are then not sent

    def input_changes(self) -> dict[str, Any]:
        names = ("show_answer", "ask_reason", "prompt_tokens", "template")
        return {name: value for name in names if (value := getattr(self, name)) is not None}

    def prompt_changes(self) -> dict[str, Any]:
        """For a prompted judge: the recipe's fitting, under what was asked for by name."""
        return (self.fitting.model_dump() if self.fitting else {}) | self.input_changes()


@dataclass
class Attributor:
    name: str  # of its rows in a table
    new_judge: Callable[[], Judge]
    settings: InputSettings
    adapter: "Adapter | Generator | None" = None
    weights: "nn.Module | None" = None  # of a local model
    concurrency: int = 1
    stop: Callable[[], None] = lambda: None
    manifest: Manifest | None = None  # of a model that we trained
    masking: Masking = field(default_factory=lambda: Masking(secrets=False))  # a remote model's

    @cached_property
    def judge(self) -> Judge:
        return self.new_judge()

    def shown(self, logs: Sequence[Trajectory]) -> list[MaskedRun]:
        """Every log passes here on its way to the judge, whole, so that no cut can halve a key."""
        return self.masking.apply(logs, "the prompts")

    def answer(self, run: MaskedRun, judge: Judge, strategy: str) -> Attribution:
        return run.restored(search(run.log, judge, strategy, self.settings.show_answer))

    def attribute(self, log: Trajectory, strategy: str) -> Attribution:
        return self.answer(self.shown([log])[0], self.judge, strategy)

    def attribute_all(
        self, logs: Sequence[Trajectory], strategies: Sequence[str]
    ) -> abc.Generator[Attribution, None, None]:
        """In order, and log by log, so that each strategy reuses what the one before it read."""

        def of_log(run: MaskedRun) -> list[Attribution]:
            # Its own judge, so that not even its rounding depends on which logs came before.
            judge = self.new_judge()
            return [self.answer(run, judge, strategy) for strategy in strategies]

        with closing(self.each(of_log, self.shown(logs))) as answered:
            for answers in answered:
                yield from answers

    def each(self, work: Callable[[A], B], items: Sequence[A]) -> abc.Generator[B, None, None]:
        """In order, and as many at a time as the model takes."""
        left = len(items)
        with ThreadPoolExecutor(self.concurrency) as pool:
            try:
                for done in (pool.map if self.concurrency > 1 else map)(work, items):
                    left -= 1
                    yield done
            except BaseException:
                if left:
                    self.stop()  # or leaving the pool would wait for every request in flight
                raise


def _prompted_recipe(location: Location, options: Options) -> Recipe:
    """A prompted judge gets each step whole while the prompt has room."""
    budget = options.prompt_tokens or (REMOTE_PROMPT_TOKENS if location.remote else LOCAL_PROMPT_TOKENS)
    settings = {
        "task_tokens": max(8, min(budget // 8, 1024)),
        **dict.fromkeys(("step_tokens", "min_step_tokens", "prompt_tokens"), max(8, budget)),
    }
    settings |= options.prompt_changes()
    recipe = {"kind": "generator", "model": location.name, "input": settings, "hardware": options.hardware}
    return check_recipe({**recipe, "revision": location.revision}, location.name)


def _require_named(template: object, options: Options, model: object) -> None:
    if template and not options.template:
        raise InputError(
            f"{model}: was trained on the prompts of {template}, and a model can't have code run. "
            f"If that function is yours, pass --template {template}."
        )


@cache
def _evidence_in(folder: Path) -> Judge:
    return _open_evidence(folder).judge


def _by_evidence(excerpt: Excerpt) -> Sequence[float] | None:
    return _evidence_in(Path(locate("evidence").name)).which_step(excerpt).scores


def open_remote(location: Location, options: Options, responder: Responder) -> Attributor:
    served = served_cutter(location.name, options.prompt_changes())
    cutter = served or Cutter(
        cast("PreTrainedTokenizerBase", RoughTokenizer()), _prompted_recipe(location, options).input
    )
    _require_named(cutter.settings.template, options, location.name)
    # An export of ours gets the prompts that it was trained on.
    judge = ChatJudge(responder, cutter, not served, None if served else options.suspicion or _by_evidence)
    return Attributor(
        f"{location.kind}:{location.name}", lambda: judge, cutter.settings, masking=options.masking
    )


def _open_served(location: Location, options: Options) -> Attributor:
    from whowhen.models.chat.endpoint import Endpoint, address_of
    from whowhen.models.chat.remote import Remote, RemoteResponder

    service, model = location.kind, location.name
    endpoint = None if options.ledger.offline else Endpoint(service, model, options.timeout)
    remote = Remote(service, address_of(service, model), model, options.max_tokens, options.sampling)
    replies = (options.cache or default_cache()) / "replies"
    responder = RemoteResponder(remote, replies, options.ledger, endpoint.complete if endpoint else None)
    opened = open_remote(location, options, responder)
    if endpoint:
        opened.concurrency, opened.stop = options.concurrency, endpoint.stop
    return opened


def _of_adapter(own: "Adapter | Generator") -> Attributor:
    return Attributor(own.recipe.kind, own.judge, own.cutter.settings, own, own.model, manifest=own.manifest)


def open_adapter(folder: Path, options: Options, states: "StateCache | None") -> Attributor:
    from whowhen.models.adapters.classifier import load_adapter
    from whowhen.models.adapters.generator import load_generator

    adapter: Adapter | Generator
    if read_manifest(folder).recipe.get("kind") == "generator":
        adapter = load_generator(folder, options.hardware, options.input_changes())
    else:
        # A classifier reads no prompt, but the model that explains its answers may.
        adapter = load_adapter(
            folder, states, options.hardware, replace(options, template=None).input_changes()
        )
    _require_named(adapter.recipe.input.template, options, folder)
    return _of_adapter(adapter)


def _open_merged(folder: Path, options: Options) -> Attributor:
    if options.fitting:
        raise InputError(f"{folder}: a merged export keeps the recipe that trained it. Leave out --recipe.")
    from whowhen.models.adapters.generator import load_merged

    merged = load_merged(folder, options.hardware, options.input_changes())
    _require_named(merged.recipe.input.template, options, folder)
    return _of_adapter(merged)


def _open_evidence(folder: Path) -> Attributor:
    from whowhen.models.signals.model import EvidenceJudge

    manifest = read_manifest(folder)
    model = manifest.evidence
    assert model
    return Attributor("evidence", lambda: EvidenceJudge(model), InputSettings(), manifest=manifest)


def open_model(location: Location, options: Options, states: "StateCache | None" = None) -> Attributor:
    if location.kind == "function":
        settings = InputSettings(show_answer=bool(options.show_answer))
        return Attributor(location.name, lambda: FunctionJudge(location.name), settings)
    if location.kind == "evidence":
        return _open_evidence(Path(location.name))
    if location.kind == "adapter":
        return open_adapter(Path(location.name), options, states)
    if location.kind == "merged":
        return _open_merged(Path(location.name), options)
    if location.kind == "chat":
        from whowhen.models.adapters.generator import load_chat
        from whowhen.models.chat.local import LocalResponder

        model, cutter = load_chat(_prompted_recipe(location, options))
        return Attributor(
            Path(location.name).name,
            lambda: ChatJudge(
                LocalResponder(model, cutter), cutter, False, options.suspicion or _by_evidence
            ),
            cutter.settings,
            weights=model,
        )
    if options.preview:
        return open_remote(location, options, PreviewResponder(location.name, options.preview))
    return _open_served(location, options)


logger = logging.getLogger(__name__)


def open_explainer(location: Location, options: Options) -> Callable[[Trajectory, Attribution], Attribution]:
    opened = open_model(location, options)
    if not isinstance(judge := opened.judge, ChatJudge):
        raise InputError(f"{location.name}: writes no text. Give --explain a generator or chat model.")

    def explain(log: Trajectory, answer: Attribution) -> Attribution:
        if answer.step is None:
            return answer
        (run,) = opened.shown([log])
        reply = judge.why(Excerpt.of(run.log, opened.settings.show_answer), answer.step)
        if not reply.reason and reply.cause != NO_REPLY:
            logger.warning("%s: %s gave no reason (%s).", log.id, opened.name, reply.cause or "empty reply")
        return with_tokens(replace(answer, reason=reply.reason or answer.reason), reply)

    return explain
