"""What every kind of model offers, and the one loop by which any command gets its answers."""

import json
import logging
from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from whowhen import plugins
from whowhen.errors import InputError
from whowhen.masking.runs import Masking
from whowhen.models.manifest import Manifest
from whowhen.models.options import Options, Plugin
from whowhen.recipe.settings import InputSettings
from whowhen.records import Attribution, Evidence, Excerpt, Trajectory, digest, has_failed
from whowhen.runtime.files import make_folder, read_json, write_json
from whowhen.strategies import USUAL_STRATEGIES, load_strategy

logger = logging.getLogger(__name__)
_ANSWER = TypeAdapter(Attribution)


def require_one_log(log: object) -> None:
    if not isinstance(log, Trajectory):
        raise TypeError(f"log should be one Trajectory from whowhen.read_logs, not a {type(log).__name__}")


class Model(ABC):
    """What `load_model` returns. Use each one from one thread at a time.

    Making one is quick. `open` then loads any weights, and `answer_all` calls that when it has a log.
    """

    manifest: Manifest | None = None  # of a model that whowhen trained
    usual_strategies: Sequence[str] = USUAL_STRATEGIES  # of `eval`
    default_strategy = "all_at_once"  # of `attribute` and `patterns`
    concurrency = 1  # how many logs it answers at a time
    # True for a model with local weights. A remote one has its own cache of replies, nothing shows that a
    # user's function is unchanged, and a head alone takes less time than a file.
    answers_are_worth_keeping = False
    functions: Sequence[plugins.Function] = ()  # those that the user passed to `load`

    def __init__(self, name: str, options: Options) -> None:
        self.name = name  # of its rows in a table
        self.source = name  # what a labels file calls it: a local model by its folder, never by its path
        self.options = options
        self.settings = InputSettings(show_answer=bool(options.show_answer))  # final once it is open

    def attribute(self, log: Trajectory, strategy: Plugin | None = None) -> Attribution:
        """Name the agent and the step that made this run fail."""
        require_one_log(log)
        ((_, answer),) = answer_all(self, [log], self.one_strategy(strategy))
        return answer

    def one_strategy(self, asked: Plugin | None) -> list[str]:
        """As `strategies`, for a command that answers each log once."""
        return self.strategies([asked or self.default_strategy])

    def strategies(self, asked: Sequence[Plugin] = ()) -> list[str]:
        """Check the strategies that a user asked for, and return their names, or else the usual ones."""
        plugins.require_distinct(self.functions, asked)
        return list(dict.fromkeys(map(load_strategy, asked))) or list(self.usual_strategies)

    @abstractmethod
    def answer(self, log: Trajectory, strategy: str, store: "AnswerStore") -> Attribution:
        """Answer one log. A model that is made of others asks them through `store`."""

    @abstractmethod
    def identity(self) -> dict[str, Any]:
        """Return all that decides this open model's answers, apart from the log and the strategy."""

    def open(self, states: Path | None = None) -> None:
        """Load what is slow to load, once. `states` is a folder for hidden states if there is no cache."""
        return

    def answering(self, logs: Sequence[Trajectory]) -> AbstractContextManager[object]:
        """Return the context within which `answer` is called for these logs."""
        return nullcontext()

    def stop(self) -> None:
        """Give up the requests that are in flight."""
        return

    def parts(self) -> list["Model"]:
        """Return the models that this one asks, which is just itself unless it joins several."""
        return [self]

    def ablations(self) -> dict[str, "Model"]:
        """Return this open model with some part left out, by the name of its row in a table."""
        return {}

    def evidence(self, log: Trajectory, step: int) -> tuple[Evidence, ...] | None:
        """Return what speaks for any step of a whole log, or None if this model gives no evidence."""
        return None


class AnswerStore:
    """Keeps answers as they come, so that a killed command goes on. Without a folder it keeps nothing."""

    def __init__(
        self, folder: Path | None = None, optional: bool = False, masking: Masking | None = None
    ) -> None:
        self.folder = folder
        self.masking = masking  # an answer that quotes what this hides is not kept
        self.optional = optional  # the user named no folder, so one that can't be written is no error
        self._identities: dict[Model, dict[str, Any]] = {}
        self._used: set[str] = set()  # keys
        self._writable = True

    def _key(self, model: Model, log: Trajectory, strategy: str) -> str:
        if model not in self._identities:
            self._identities[model] = model.identity()
        shown = [asdict(Excerpt.of(log, show_answer=True)), has_failed(log)]
        asked = [version("whowhen"), self._identities[model], strategy, plugins.fingerprints([strategy])]
        return digest(json.dumps([asked, shown]))

    def answer(self, model: Model, log: Trajectory, strategy: str) -> Attribution:
        if self.folder is None or not self._writable or not model.answers_are_worth_keeping:
            return model.answer(log, strategy, self)
        key = self._key(model, log, strategy)
        self._used.add(key)
        path = self.folder / f"{key}.json"
        with suppress(InputError, ValidationError):
            return replace(_ANSWER.validate_python(read_json(path)), id=log.id)
        answer = model.answer(log, strategy, self)
        if self.masking and self.masking.quotes(log, answer) != answer:
            return answer  # a masked copy would not do, because a later command may ask for the real text
        try:
            make_folder(path.parent)
            write_json(path, asdict(answer))
        except InputError as error:
            if not self.optional:
                raise
            logger.warning("%s Until then, a killed command starts again.", error)
            self._writable = False
        return answer

    def forget(self) -> None:
        """Remove the answers that were given from here, and no other command's."""
        if self.folder is None or not self._used:
            return
        with suppress(OSError):
            for path in list(self.folder.iterdir()):
                # A killed command may have left a half-written .KEY.json.*.partial too.
                if path.name.removeprefix(".").partition(".")[0] in self._used:
                    path.unlink(missing_ok=True)


def _unanswerable(log: Trajectory, strategy: str) -> Attribution:
    """The run broke off before any reply, so a model could only blame the request."""
    return Attribution(
        id=log.id,
        strategy=strategy,
        agent=None,
        step=None,
        failed=has_failed(log),
        cause="no agent took a turn",
    )


def answer_all(
    model: Model, logs: Sequence[Trajectory], strategies: Sequence[str], store: AnswerStore | None = None
) -> Generator[tuple[Trajectory, Attribution], None, None]:
    """Yield each log with its answer under each strategy, in order. No answer depends on another log."""
    kept = store or AnswerStore()
    for function in model.functions:
        plugins.load(function)  # another of the same name may have been loaded since
    model.open()

    def answers_to(log: Trajectory) -> list[Attribution]:
        if log.steps and not any(step.kind == "agent" for step in log.steps):
            return [_unanswerable(log, strategy) for strategy in strategies]
        return [kept.answer(model, log, strategy) for strategy in strategies]

    left = len(logs)
    with model.answering(logs), ThreadPoolExecutor(model.concurrency) as pool:
        each = pool.map if model.concurrency > 1 else map
        try:
            for log, answers in zip(logs, each(answers_to, logs), strict=True):
                left -= 1
                for answer in answers:
                    yield log, answer
        except BaseException:
            if left:
                model.stop()  # or leaving the pool would wait for every request in flight
            raise
