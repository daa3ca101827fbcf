"""A MODEL as a user asks for it: with its strategies and options, and what it would cost."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from whowhen import plugins
from whowhen.errors import InputError
from whowhen.models.adapters.attributor import Attributor, Options, open_model, open_remote
from whowhen.models.adapters.fused import Fused, fused_strategy
from whowhen.models.adapters.manifest import adapter_hash
from whowhen.models.adapters.model_names import Location, ModelName, locate
from whowhen.models.chat.completions import Sampling
from whowhen.models.chat.costliest import CostliestResponder
from whowhen.recipe.settings import Hardware, Recipe
from whowhen.recipe.yaml_files import load_hardware, load_recipe
from whowhen.records import Trajectory
from whowhen.runtime import ranks
from whowhen.runtime.progress import progress
from whowhen.strategies import USUAL_STRATEGIES, strategy_name

if TYPE_CHECKING:
    from whowhen.models.backbone.state_cache import StateCache

Plugin = str | plugins.Function


def load_strategy(strategy: Plugin) -> str:
    return (
        plugins.load(strategy)
        if callable(strategy) or plugins.is_plugin(strategy)
        else strategy_name(strategy)
    )


@dataclass(frozen=True)
class Asked:
    location: Location
    strategies: list[str]
    options: Options
    machine: Hardware = field(default_factory=Hardware)
    judge: Location | None = None  # whose ranking is fused with the model's scores
    ask_below: float | None = None


def ask(
    model: ModelName,
    strategies: Sequence[Plugin],
    options: Options,
    template: Plugin | None = None,
    hardware: str | None = None,
    recipe: str | None = None,
    judge: ModelName = None,
    ask_below: float | None = None,
) -> Asked:
    """Check all that was named, and import its plug-ins. Without `strategies`, the model's usual ones."""
    names, location = list(dict.fromkeys(map(load_strategy, strategies))), locate(model)
    machine = load_hardware(hardware) if hardware else Hardware()
    if recipe and location.kind in ("adapter", "evidence"):
        raise InputError(f"{location.name}: an adapter keeps the recipe that trained it. Leave out --recipe.")
    if (recipe or template) and location.kind == "function":
        raise InputError(
            f"{location.name}: gets the log itself, not a prompt. Leave out --recipe and --template."
        )
    fitting = load_recipe(recipe).input if recipe else None
    options = replace(
        options,
        hardware={**options.hardware, **machine.model_dump(exclude_unset=True)},
        fitting=fitting,
        template=plugins.load(template) if template else fitting.template if fitting else None,
    )
    # A method is written for a whole log, and a walk would call it again at every step.
    usual = ["all_at_once"] if location.kind == "function" else list(USUAL_STRATEGIES)
    if judge is None and ask_below is None:
        return Asked(location, names or usual, options, machine)
    _require_fusible(location, machine, judge, ask_below)
    (strategy,) = set(map(fused_strategy, names or ["ranked"]))
    return Asked(location, [strategy], options, machine, locate(judge), ask_below)


def _require_fusible(
    location: Location, machine: Hardware, judge: ModelName, ask_below: float | None
) -> None:
    if not judge:
        raise InputError("--ask-below says when to ask a judge. Name one with --judge, or leave it out.")
    if ask_below is not None and not 0 <= ask_below <= 1:
        raise InputError(f"--ask-below: {ask_below:g} is not a score. Pass a number from 0 to 1.")
    if location.remote:
        raise InputError(
            f"{location.name}: is remote, and --model names the local model whose scores are fused. "
            "Pass it as --judge alone."
        )
    if machine.deepspeed or ranks.count() > 1:
        raise InputError("--judge works in one process. Leave out the launcher and DeepSpeed.")


def open_asked(asked: Asked, states: "StateCache | None" = None) -> Attributor:
    if not asked.judge:
        return open_model(asked.location, asked.options, states)
    judge = open_model(asked.judge, asked.options)  # first, as a missing key is quicker to find
    return Fused.of(open_model(asked.location, asked.options, states), judge, asked.ask_below)


def kept_states(asked: Asked) -> "StateCache | None":
    """Those in --cache, for a model that has any."""
    if asked.location.kind != "adapter":
        return None
    from whowhen.models.backbone.state_cache import StateCache

    return StateCache(asked.options.cache)


def require_remote(asked: Asked, *others: Location | None) -> None:
    """Refuse options that none of a command's models could act on."""
    if any(location.remote for location in (asked.location, asked.judge, *others) if location):
        return
    if asked.options.preview:
        raise InputError(
            f"{asked.location.name}: runs locally, so nothing is sent. Leave out --print-prompts, or name a "
            "model as openai:NAME."
        )
    if asked.options.ledger.offline or asked.options.sampling != Sampling():
        raise InputError(
            f"{asked.location.name}: runs locally, and --batch, --replies, --temperature, --reasoning-effort "
            "and --samples are for remote models. Leave them out, or name a model as openai:NAME."
        )


def gather_requests(asked: Asked, logs: Sequence[Trajectory]) -> None:
    """Go as far as the replies at hand allow, so that the ledger holds the requests that come next."""
    answers = open_asked(asked, kept_states(asked)).attribute_all(logs, asked.strategies)
    for _ in progress("requests", answers, len(logs) * len(asked.strategies)):
        pass


def identity(location: Location) -> str:
    """What tells this model from another of the same name."""
    if location.kind == "function":
        return location.name
    if location.remote:
        return f"{location.kind}:{location.name}"
    if location.kind in ("adapter", "evidence"):
        return "evidence " * (location.kind == "evidence") + adapter_hash(Path(location.name))
    from whowhen.models.backbone.base_model import fingerprint

    return fingerprint(Recipe(kind="generator", model=location.name, revision=location.revision))


@dataclass(frozen=True)
class Cost:
    strategy: str
    requests: int
    prompt_tokens: int
    reply_tokens: int


def most_cost(asked: Asked, logs: Sequence[Trajectory]) -> list[Cost]:
    """Every search runs to its end, every reply is as long as it may be, and nothing is sent."""
    asked = replace(asked, location=asked.judge or asked.location)
    if not asked.location.remote:
        raise InputError(
            f"{asked.location.name}: runs locally, and --dry-run is for remote models. Leave it out."
        )
    costs = []
    for strategy in asked.strategies:
        responder = CostliestResponder()
        answers = open_remote(asked.location, asked.options, responder).attribute_all(logs, [strategy])
        tokens = sum(answer.tokens for answer in progress(strategy, answers, len(logs)))
        samples = asked.options.sampling.samples
        requests = responder.requests * samples
        costs.append(Cost(strategy, requests, tokens * samples, requests * asked.options.max_tokens))
    return costs
