"""From what a user names as MODEL to a `Model`. No weights are loaded yet, so a slip is answered at once."""

import os
import re
from dataclasses import replace
from pathlib import Path

from whowhen import plugins
from whowhen.errors import InputError
from whowhen.models.backbone.hub import download, hub_name
from whowhen.models.chat.completions import Sampling
from whowhen.models.chat_models import ChatModel, LocalChatModel, RemoteModel
from whowhen.models.function import FunctionModel
from whowhen.models.joined import ExplainedModel, FusedModel
from whowhen.models.manifest import ADAPTER_FILES, CURE, MANIFEST_FILE, MERGED_NOTES, read_manifest
from whowhen.models.model import Model
from whowhen.models.options import Folder, ModelName, Options
from whowhen.models.step_model import StepModel, evidence_model
from whowhen.runtime import ranks
from whowhen.runtime.bundled import GENERAL

# The names that the Who&When authors' scripts take.
HUB_ALIASES = {
    "llama-8b": "meta-llama/Llama-3.1-8B-Instruct",
    "llama-70b": "meta-llama/Llama-3.1-70B-Instruct",
    "qwen-7b": "Qwen/Qwen2.5-7B-Instruct",
    "qwen-72b": "Qwen/Qwen2.5-72B-Instruct",
}
GPT_ALIASES = {"gpt-4o": "gpt-4o", "gpt4": "gpt-4", "gpt4o-mini": "gpt-4o-mini"}


def _is_model(folder: Path) -> bool:
    return (folder / MANIFEST_FILE).is_file() or (folder / "config.json").is_file()


def _download(repo: str, revision: str | None) -> Path | None:
    """Return the folder of an adapter or an export on the Hub, or None for any other chat model."""
    folder = download(repo, revision, [*ADAPTER_FILES, "config.json", f"{MERGED_NOTES}/{MANIFEST_FILE}"])
    if not _is_model(folder):
        raise InputError(
            f"{repo}: has neither {MANIFEST_FILE} nor config.json on the Hub. Name an adapter that "
            "`whowhen publish` uploaded, or a chat model."
        )
    if (folder / MANIFEST_FILE).is_file():
        return folder
    if (folder / MERGED_NOTES / MANIFEST_FILE).is_file():
        return download(repo, folder.name, ["*.json", "*.safetensors", "chat_template.jinja"])
    return None


def _find(model: Folder) -> Path | tuple[str, str | None]:
    """Return a local model's folder, or the Hub id and revision of a chat model that is fetched later."""
    folder, name = Path(model).expanduser(), model.strip() if isinstance(model, str) else ""
    if _is_model(folder):
        return folder
    if name.lower() == "general":
        return GENERAL
    if name.lower() in HUB_ALIASES or name in HUB_ALIASES.values():
        return HUB_ALIASES.get(name.lower(), name), None
    if (named := hub_name(name)) and not folder.exists():
        repo, revision = named
        # A slip in a local path must not fetch a stranger's model of that name.
        if revision is None and folder.parent.exists():
            raise InputError(
                f"{folder}: no such model in the folder {folder.parent}. Check the path, or write "
                f"{name}@main for the Hub's model of that name."
            )
        return _download(repo, revision) or named
    problem = f"has no {MANIFEST_FILE}, so it is not an adapter" if folder.exists() else "no such model"
    raise InputError(
        f"{folder}: {problem}. Pass general, evidence, a folder that `whowhen train` wrote, "
        "a chat model's folder, a Hub id, openai:NAME or py:MODULE:FUNCTION."
    )


def locate_adapter(adapter: Folder) -> Path:
    """Return the folder of an ADAPTER argument, which is a path, `general` or a Hub id."""
    found = _find(adapter)
    if not isinstance(found, Path) or not (found / MANIFEST_FILE).is_file():
        raise InputError(
            f"{adapter}: a whole model, not an adapter. Pass a folder that `whowhen train` wrote, "
            "or an adapter's Hub id."
        )
    return found


def _remote(name: str, options: Options) -> RemoteModel | None:
    if named := re.fullmatch(r"(openai|azure): *(.+)", name, re.IGNORECASE):
        return RemoteModel(named[1].lower(), named[2], options)
    if (alias := name.lower()) not in GPT_ALIASES:
        return None
    if os.environ.get("AZURE_OPENAI_ENDPOINT"):
        return RemoteModel("azure", alias, options)
    return RemoteModel("openai", GPT_ALIASES[alias], options)


def model_in(folder: Path, options: Options) -> Model:
    """Return the model in an adapter's folder, or in a chat model's."""
    manifest = read_manifest(folder) if (folder / MANIFEST_FILE).is_file() else None
    if manifest is None or manifest.recipe.get("kind") == "generator":
        return LocalChatModel(str(folder), options)
    if manifest.first_head:
        from whowhen.models.first_classifier import FirstClassifier

        return FirstClassifier(options, folder, manifest)
    if "model" not in manifest.heads:
        raise InputError(f"{folder / MANIFEST_FILE}, key heads: has no classifier's head. {CURE}")
    return StepModel("classifier", manifest.heads["model"], options, folder, manifest)


def _one(model: ModelName, options: Options) -> Model:
    if callable(model):
        return FunctionModel(plugins.load(model), options)
    if isinstance(model, str) and not _is_model(Path(model).expanduser()):
        if plugins.is_plugin(model):
            return FunctionModel(plugins.load(model), options)
        if model.strip().lower() == "evidence":
            return evidence_model(options)
        if remote := _remote(model.strip(), options):
            return remote
    found = GENERAL if model is None else _find(model)
    if isinstance(found, Path):
        return model_in(found, options)
    repo, revision = found
    return LocalChatModel(repo, options, revision)


def _with_judge(own: Model, options: Options) -> FusedModel:
    if not options.judge:
        raise InputError("--ask-below says when to ask a judge. Name one with --judge, or leave it out.")
    if options.ask_below is not None and not 0 <= options.ask_below <= 1:
        raise InputError(f"--ask-below: {options.ask_below:g} is not a score. Pass a number from 0 to 1.")
    if isinstance(own, RemoteModel):
        raise InputError(
            f"{own.source}: is remote, and --model names the local model whose scores are fused. "
            "Pass it as --judge alone."
        )
    if options.machine.deepspeed or ranks.count() > 1:
        raise InputError("--judge works in one process. Leave out the launcher and DeepSpeed.")
    return FusedModel(own, _one(options.judge, options))


def _require_options_used(model: Model, options: Options) -> None:
    """Refuse options that no part of the model could act on."""
    own, *_ = parts = model.parts()
    if options.recipe_input and isinstance(own, StepModel):
        raise InputError(f"{own.folder}: an adapter keeps the recipe that trained it. Leave out --recipe.")
    if (options.recipe_input or options.template) and isinstance(own, FunctionModel):
        raise InputError(f"{own.name}: gets the log itself, not a prompt. Leave out --recipe and --template.")
    if any(isinstance(part, RemoteModel) for part in parts):
        return
    if options.preview:
        raise InputError(
            f"{own.name}: runs locally, so nothing is sent. Leave out --print-prompts, or name a "
            "model as openai:NAME."
        )
    if options.ledger.offline or options.sampling != Sampling():
        raise InputError(
            f"{own.name}: runs locally, and --batch, --replies, --temperature, --reasoning-effort "
            "and --samples are for remote models. Leave them out, or name a model as openai:NAME."
        )


def load(name: ModelName, options: Options | None = None) -> Model:
    """Return the model that `name` and the options ask for. A model on the Hub is downloaded."""
    options = options or Options()
    functions = [given for given in (name, options.template, options.judge) if callable(given)]
    plugins.require_distinct(functions)
    if options.template:
        options = replace(options, template=plugins.load(options.template))
    elif options.recipe_input:
        options = replace(options, template=options.recipe_input.template)
    model = _one(name, options)
    if options.judge is not None or options.ask_below is not None:
        model = _with_judge(model, options)
    if options.explain:
        explainer = _one(options.explain, options)
        if not isinstance(explainer, ChatModel):
            raise InputError(f"{options.explain}: writes no text. Give --explain a generator or chat model.")
        model = ExplainedModel(model, explainer)
    _require_options_used(model, options)
    model.functions = functions
    return model
