"""Chat models: one that runs here, prompted or fine-tuned, and one behind a server."""

import os
from abc import abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from whowhen import plugins
from whowhen.errors import InputError
from whowhen.masking.runs import MaskedRun, Masking
from whowhen.models.budget import Cutter
from whowhen.models.chat.dry_run import DryResponder
from whowhen.models.chat.judge import ChatJudge, Responder
from whowhen.models.chat.prompts import Messages, Suspicion, prompt_for
from whowhen.models.chat.questions import Question
from whowhen.models.chat.rough_tokens import RoughTokenizer
from whowhen.models.manifest import (
    MANIFEST_FILE,
    MERGED_NOTES,
    adapter_hash,
    file_hash,
    read_manifest,
    stored_recipe,
)
from whowhen.models.model import AnswerStore, Model
from whowhen.models.options import Options, default_cache
from whowhen.models.signals.table import plain_scores
from whowhen.models.step_model import evidence_scores
from whowhen.recipe.settings import InputSettings, Recipe, check_recipe
from whowhen.records import Attribution, Excerpt, Trajectory, has_failed
from whowhen.strategies import Reply, search

if TYPE_CHECKING:
    from torch import nn
    from transformers import PreTrainedTokenizerBase

    from whowhen.models.chat.endpoint import Endpoint

REMOTE_PROMPT_TOKENS = 100_000
LOCAL_PROMPT_TOKENS = 32_000


def _prompted_recipe(model: str, revision: str | None, options: Options, default_budget: int) -> Recipe:
    """Return the recipe of a prompted model, which gets each step whole while the prompt has room."""
    budget = max(8, options.prompt_tokens or default_budget)
    settings = {
        "task_tokens": max(8, min(budget // 8, 1024)),
        "step_tokens": budget,
        "min_step_tokens": budget,
        "prompt_tokens": budget,
        "analysis_tokens": 0,  # it is asked as in the paper, unless a generator's recipe is given
    }
    recipe = {
        "kind": "generator",
        "model": model,
        "revision": revision,
        "input": settings | options.input_changes(),
        "hardware": options.hardware,
    }
    return check_recipe(recipe, model)


def _trained_recipe(folder: Path, options: Options, source: object) -> Recipe:
    recipe = stored_recipe(folder, read_manifest(folder), options.hardware, options.input_changes())
    if (template := recipe.input.template) and not options.template:
        raise InputError(
            f"{source}: was trained on the prompts of {template}, and a model can't have code run. "
            f"If that function is yours, pass --template {template}."
        )
    return recipe


@lru_cache(maxsize=1)  # `build_prompt` is called once for each log
def _cutter_of(base: str, revision: str | None, settings: InputSettings) -> Cutter:
    from whowhen.models.generator import chat_cutter

    return chat_cutter(Recipe(kind="generator", model=base, revision=revision, input=settings))


def _generator_notes(name: str) -> Path | None:
    """Return the folder with the manifest, if `name` is the folder of a generator's adapter or export."""
    for folder in (Path(name), Path(name, MERGED_NOTES)):
        # Path.is_file would raise for a name that is too long for a file.
        if os.path.isfile(folder / MANIFEST_FILE):  # noqa: PTH113
            return folder if read_manifest(folder).recipe.get("kind") == "generator" else None
    return None


class ChatModel(Model):
    masking = Masking(secrets=False)

    @abstractmethod
    def judge(self) -> ChatJudge: ...

    @abstractmethod
    def cutter(self) -> Cutter:
        """Return what fits logs into its prompts. This loads no weights, and calls no server."""

    def prompt(self, log: Trajectory) -> Messages:
        """Return the messages that ask it about a whole log, as under `all_at_once`."""
        if not log.steps:
            raise InputError(f"{log.id}: the log has no steps. Give it at least one.")
        cutter = self.cutter()
        excerpt = Excerpt.of(MaskedRun(log, self.masking).log, cutter.settings.show_answer)
        return prompt_for(Question.of("which_step", excerpt, cutter.settings), cutter).messages

    def _suspicion(self) -> Suspicion:
        """Return the scores by which a long log is shortened. `evidence` was trained on public labels."""
        return plain_scores if self.options.unaided else evidence_scores

    def _search(self, log: Trajectory, judge: ChatJudge, strategy: str) -> Attribution:
        run = MaskedRun(log, self.masking)  # whole, so that no cut can halve a key
        # A prompt learns nothing of the outcome but whether the run is known to have failed.
        judge = replace(judge, asks_outcome=not has_failed(log))
        answer = run.restored(search(run.log, judge, strategy, self.settings.show_answer))
        # What a generator writes on a line that it never learnt is noise.
        untaught = self.manifest.untaught if self.manifest else ()
        return replace(
            answer,
            fault=None if "fault" in untaught else answer.fault,
            fix=None if "fix" in untaught else answer.fix,
        )

    def answer(self, log: Trajectory, strategy: str, store: AnswerStore) -> Attribution:
        return self._search(log, self.judge(), strategy)

    def rank(self, log: Trajectory, scores: Sequence[float] | None) -> Attribution:
        """Answer under `ranked`. A log that is too long is shortened where another model's scores are low."""
        judge = self.judge()
        if judge.suspicion and scores:
            judge = replace(judge, suspicion=lambda _: scores)
        return self._search(log, judge, "ranked")

    def why(self, log: Trajectory, step: int) -> Reply:
        """Say what is wrong in a step that another model chose."""
        excerpt = Excerpt.of(MaskedRun(log, self.masking).log, self.settings.show_answer)
        return self.judge().why(excerpt, step)

    def _prompt_identity(self) -> dict[str, Any]:
        identity: dict[str, Any] = {
            "input": self.settings.model_dump(),
            "plugins": plugins.fingerprints([self.settings.template]),
        }
        if self.options.unaided:
            identity["unaided"] = True
        return identity


class LocalChatModel(ChatModel):
    """A chat model as it comes, a generator's adapter, or a generator that `export` merged."""

    answers_are_worth_keeping = True

    def __init__(
        self, source: str, options: Options, revision: str | None = None, prompted: bool = False
    ) -> None:
        """With `prompted`, even an export is asked as any other chat model is."""
        super().__init__(Path(source).name, options)
        self.source = Path(source).resolve().name if Path(source).exists() else source
        self._adapter = Path(source) if Path(source, MANIFEST_FILE).is_file() else None
        self._loaded: tuple[nn.Module, Cutter] | None = None
        notes = self._adapter or Path(source, MERGED_NOTES)
        if prompted or not (notes / MANIFEST_FILE).is_file():
            self.recipe = _prompted_recipe(source, revision, options, LOCAL_PROMPT_TOKENS)
            return
        if options.recipe_input:
            raise InputError(f"{source}: keeps the recipe that trained it. Leave out --recipe.")
        self.name, self.manifest = "generator", read_manifest(notes)
        self.recipe = _trained_recipe(notes, options, source)
        if not self._adapter:
            self.recipe = self.recipe.model_copy(update={"model": source, "revision": None})

    def open(self, states: Path | None = None) -> None:
        if self._loaded:
            return
        from whowhen.models.generator import load_chat, load_generator

        if self._adapter:
            generator = load_generator(self._adapter, self.options.hardware, self.options.input_changes())
            self._loaded = generator.model.eval(), generator.cutter
        else:
            self._loaded = load_chat(self.recipe)
        self.settings = self._loaded[1].settings

    def cutter(self) -> Cutter:
        return _cutter_of(self.recipe.model, self.recipe.revision, self.recipe.input)

    def judge(self) -> ChatJudge:
        from whowhen.models.chat.local import LocalResponder

        assert self._loaded
        weights, cutter = self._loaded
        # A generator keeps to the prompts that it was trained on.
        suspicion = None if self.manifest else self._suspicion()
        return ChatJudge(LocalResponder(weights, cutter), cutter, suspicion=suspicion)

    def answering(self, logs: Sequence[Trajectory]) -> AbstractContextManager[object]:
        from whowhen.models.backbone.zero3 import in_step

        assert self._loaded
        return in_step(self._loaded[0])

    def identity(self) -> dict[str, Any]:
        from whowhen.models.backbone.base_model import fingerprint, load_config
        from whowhen.models.backbone.room import require_weights_fit

        if not self._adapter:  # whose fingerprint downloads its weights
            require_weights_fit(self.recipe, load_config(self.recipe))
        return {
            "model": adapter_hash(self._adapter) if self._adapter else fingerprint(self.recipe),
            "hardware": self.options.machine.model_dump(include={"dtype", "quantization"}),
            **self._prompt_identity(),
        }


class RemoteModel(ChatModel):
    def __init__(self, service: str, model: str, options: Options) -> None:
        super().__init__(f"{service}:{model}", options)
        self.service, self.source, self.masking = service, model, options.masking
        # A generator that is served under its folder's name gets the prompts that it was trained on.
        self._notes, self._training_hash = _generator_notes(model), ""
        if self._notes:
            self.manifest = read_manifest(self._notes)
            # The name may later be another training's, or another dtype's, and old replies would be wrong.
            self._training_hash = file_hash(
                Path(model), MANIFEST_FILE, f"{MERGED_NOTES}/{MANIFEST_FILE}", "config.json"
            )
        else:
            self.default_strategy = "ranked"  # the one that asks for a fix, a probability and a verdict
        self._cutter: Cutter | None = None
        self._endpoint: Endpoint | None = None
        self.responder: Responder | None = DryResponder(model, options.preview) if options.preview else None

    def cutter(self) -> Cutter:
        if not self._notes:
            recipe = _prompted_recipe(self.source, None, self.options, REMOTE_PROMPT_TOKENS)
            return Cutter(cast("PreTrainedTokenizerBase", RoughTokenizer()), recipe.input)
        recipe = _trained_recipe(self._notes, self.options, self.source)
        if self._notes == Path(self.source):  # an adapter, whose tokenizer is its base's
            return _cutter_of(recipe.model, recipe.revision, recipe.input)
        from transformers import PreTrainedTokenizerFast  # AutoTokenizer imports torch

        from whowhen.models.backbone.load_faults import reading_model

        with reading_model(self.source, "its tokenizer", "Export it again."):
            return Cutter(PreTrainedTokenizerFast.from_pretrained(self.source), recipe.input)

    def _connect(self) -> Responder:
        from whowhen.models.chat.endpoint import Endpoint, address_of
        from whowhen.models.chat.remote import Remote, RemoteResponder

        options, send = self.options, None
        if not options.ledger.offline:
            self._endpoint = Endpoint(self.service, self.source, options.timeout)
            self.concurrency, send = options.concurrency, self._endpoint.complete
        address = address_of(self.service, self.source)
        remote = Remote(self.service, address, self.source, options.max_tokens, options.sampling)
        cache = (options.cache or default_cache()) / "replies" / self._training_hash
        return RemoteResponder(remote, cache, options.ledger, send)

    def open(self, states: Path | None = None) -> None:
        self.responder = self.responder or self._connect()
        self._cutter = self._cutter or self.cutter()
        self.settings = self._cutter.settings

    def judge(self) -> ChatJudge:
        assert self.responder and self._cutter
        if self.manifest:
            return ChatJudge(self.responder, self._cutter, ledger=self.options.ledger)
        return ChatJudge(
            self.responder,
            self._cutter,
            writes_rankings=True,
            suspicion=self._suspicion(),
            ledger=self.options.ledger,
        )

    def answering(self, logs: Sequence[Trajectory]) -> AbstractContextManager[object]:
        self.masking.apply(logs, "the prompts")  # to say once what is masked, before anything is sent
        if self._endpoint:
            self._endpoint.resume()  # an earlier call may have ended with Ctrl-C or an error
        return nullcontext()

    def stop(self) -> None:
        if self._endpoint:
            self._endpoint.stop()

    def identity(self) -> dict[str, Any]:
        return {
            "model": f"{self.name} {self._training_hash}".rstrip(),
            "sampling": asdict(self.options.sampling),
            "masking": self.masking.record(),
            **self._prompt_identity(),
        }

    def dry(self) -> tuple["RemoteModel", DryResponder]:
        """Return a copy that sends nothing, and the responder that counts its requests."""
        twin = RemoteModel(self.service, self.source, self.options)
        responder = twin.responder = DryResponder(self.source)
        return twin, responder
