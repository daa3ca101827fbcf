"""Answer logs as `attribute`, `patterns` and `label` do, or say what that would cost."""

import logging
from collections.abc import Generator, Sequence
from dataclasses import dataclass

from whowhen.errors import InputError, listed
from whowhen.models.chat_models import RemoteModel
from whowhen.models.joined import FusedModel
from whowhen.models.model import AnswerStore, Model, answer_all
from whowhen.models.options import default_cache
from whowhen.recipe import hardware
from whowhen.records import Attribution, Trajectory
from whowhen.runtime import ranks
from whowhen.runtime.progress import progress

logger = logging.getLogger(__name__)


def failed_runs(logs: Sequence[Trajectory]) -> list[Trajectory]:
    if passed := [log.id for log in logs if log.succeeded]:
        logger.warning(
            "Skipped %d of %d runs that are marked successful (%s). Pass --id to attribute one all the same.",
            len(passed),
            len(logs),
            listed(passed),
        )
    return [log for log in logs if not log.succeeded]


def start(model: Model) -> None:
    machine = model.options.machine
    if machine.deepspeed or ranks.count() > 1:
        raise InputError("`attribute` is one process. Use --hardware qlora for a large model, or use `eval`.")
    hardware.start(machine)


def attribute(
    model: Model, logs: Sequence[Trajectory], strategies: Sequence[str]
) -> Generator[tuple[Trajectory, Attribution], None, None]:
    """Yield each log with its answer. Answers are kept in --cache, or else only until the last is given."""
    masking = model.options.masking
    if cache := model.options.cache:
        yield from answer_all(model, logs, strategies, AnswerStore(cache / "answers", masking=masking))
        return
    store = AnswerStore(
        default_cache() / "unfinished" if len(logs) > 1 else None, optional=True, masking=masking
    )
    yield from answer_all(model, logs, strategies, store)
    store.forget()


def gather_requests(model: Model, logs: Sequence[Trajectory], strategies: Sequence[str]) -> None:
    """Go as far as the replies at hand allow, so that the ledger holds the requests that come next."""
    for _ in progress("requests", answer_all(model, logs, strategies), len(logs) * len(strategies)):
        pass


@dataclass(frozen=True)
class Cost:
    strategy: str
    requests: int
    prompt_tokens: int
    reply_tokens: int


def most_cost(model: Model, logs: Sequence[Trajectory], strategies: Sequence[str]) -> list[Cost]:
    """Return the most that each strategy can cost, with the longest searches and replies. Send nothing."""
    paid = model.other if isinstance(model, FusedModel) else model
    if not isinstance(paid, RemoteModel):
        raise InputError(f"{paid.name}: runs locally, and --dry-run is for remote models. Leave it out.")
    costs, samples = [], paid.options.sampling.samples
    for strategy in strategies:
        dry, responder = paid.dry()
        answers = progress(strategy, answer_all(dry, logs, [strategy]), len(logs))
        tokens = sum(answer.tokens for _, answer in answers)
        requests = responder.requests * samples
        costs.append(Cost(strategy, requests, tokens * samples, requests * paid.options.max_tokens))
    return costs
