"""Attribute logs. A local model's answers are kept as they come, so that a killed command goes on."""

import json
import logging
import shutil
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import asdict, replace
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from whowhen import plugins
from whowhen.errors import InputError, listed
from whowhen.models.adapters.attributor import Attributor, default_cache, open_explainer
from whowhen.models.adapters.model_names import Location
from whowhen.models.signals.successes import beside_successes
from whowhen.recipe import hardware
from whowhen.records import Attribution, Excerpt, Trajectory, digest
from whowhen.runtime import ranks
from whowhen.runtime.files import make_folder, read_json, write_json
from whowhen.workflows.models import Asked, identity, kept_states, open_asked

logger = logging.getLogger(__name__)

_ANSWER = TypeAdapter(Attribution)


def failed_runs(logs: Sequence[Trajectory]) -> list[Trajectory]:
    """Each with what the successful ones did."""
    if passed := [log.id for log in logs if log.succeeded]:
        logger.warning(
            "Skipped %d of %d runs that are marked successful (%s). Pass --id to attribute one all the same.",
            *(len(passed), len(logs), listed(passed)),
        )
    return beside_successes([log for log in logs if not log.succeeded], logs)


def start(asked: Asked) -> None:
    if asked.machine.deepspeed or ranks.count() > 1:
        raise InputError("`attribute` is one process. Use --hardware qlora for a large model, or use `eval`.")
    hardware.start(asked.machine)


def _has_weights(location: Location) -> bool:
    """Only these answers are worth keeping.

    A remote model has its own cache of replies, nothing shows that a user's method is unchanged, and the
    signals take less time than a file.
    """
    return not location.remote and location.kind not in ("function", "evidence")


class _Kept:
    """One model's answers, by what each log showed it. Without --cache, they go when the last is given."""

    def __init__(
        self,
        asked: Asked,
        location: Location,
        logs: Sequence[Trajectory],
        identify: Callable[[Location], str],
    ) -> None:
        options, self.folder = asked.options, None
        self.required = bool(options.cache)
        if _has_weights(location) and (options.cache or len(logs) > 1):
            sources = plugins.fingerprints([options.template, *asked.strategies])
            settings = (options.input_changes(), dict(options.hardware), asked.strategies, sources)
            key = digest(repr((version("whowhen"), identify(location), settings)))
            # The ids keep two commands on other logs from removing each other's answers.
            own = Path("unfinished", digest(repr((key, [log.id for log in logs]))))
            self.folder = options.cache / "answers" / key if options.cache else default_cache() / own

    def get(self, log: Trajectory, given: object, work: Callable[[], Attribution]) -> Attribution:
        if self.folder is None:
            return work()
        shown = asdict(Excerpt.of(log, show_answer=True))
        shown["successes"] = [repr(sorted(own or ())) for own in (shown["successes"] or {}).values()]
        path = self.folder / f"{digest(json.dumps([shown, repr(given)]))}.json"
        try:
            return replace(_ANSWER.validate_python(read_json(path)), id=log.id)
        except (InputError, ValidationError):
            answer = work()
        try:
            make_folder(self.folder)
            write_json(path, asdict(answer))
        except InputError as error:
            if self.required:
                raise
            logger.warning("%s Until then, a killed command starts again.", error)
            self.folder = None
        return answer

    def finish(self) -> None:
        if self.folder and not self.required:
            shutil.rmtree(self.folder, ignore_errors=True)


def _answers(
    asked: Asked, model: Attributor, logs: Sequence[Trajectory], kept: _Kept
) -> Generator[Attribution, None, None]:
    if asked.judge or not _has_weights(asked.location):  # a request that failed must be tried again
        yield from model.attribute_all(logs, asked.strategies)
        return

    def answer(log: Trajectory) -> Attribution:
        (own,) = model.attribute_all([log], asked.strategies)
        return own

    for log in logs:
        yield kept.get(log, None, partial(answer, log))


def attribute(
    asked: Asked, batches: Iterable[Sequence[Trajectory]], explainer: Location | None = None
) -> Generator[tuple[Trajectory, Attribution], None, None]:
    """One answer a log, in order, under the one strategy that was asked for. Models are opened once."""
    model, explain, identify = None, None, cache(identity)
    for logs in batches:
        explain = explain or (open_explainer(explainer, asked.options) if explainer else None)
        kept = _Kept(asked, asked.location, logs, identify)
        reasons = _Kept(asked, explainer, logs, identify) if explainer else None
        model = model or open_asked(asked, kept_states(asked))
        with closing(_answers(asked, model, logs, kept)) as answers:
            for log, answer in zip(logs, answers, strict=True):
                if explain and reasons:
                    answer = reasons.get(log, answer, partial(explain, log, answer))
                yield log, answer
        for own in filter(None, (kept, reasons)):
            own.finish()
