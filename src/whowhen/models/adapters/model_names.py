"""What a MODEL argument names. It needs no torch, so a mistyped path is answered at once."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from whowhen import plugins
from whowhen.errors import InputError
from whowhen.models.backbone.hub import download, hub_name
from whowhen.runtime.bundled import RELEASED

DEFAULT_MODEL = "general"
MANIFEST_FILE = "whowhen.json"
ADAPTER_FILES = (MANIFEST_FILE, "adapter_config.json", "adapter_model.safetensors", "heads.safetensors")
# Where a merged export keeps our files. A server may take any safetensors file at the top for the model's.
MERGED_NOTES = "whowhen"

# The names that the Who&When authors' scripts take.
HUB_ALIASES = {
    "llama-8b": "meta-llama/Llama-3.1-8B-Instruct",
    "llama-70b": "meta-llama/Llama-3.1-70B-Instruct",
    "qwen-7b": "Qwen/Qwen2.5-7B-Instruct",
    "qwen-72b": "Qwen/Qwen2.5-72B-Instruct",
}
GPT_ALIASES = {"gpt-4o": "gpt-4o", "gpt4": "gpt-4", "gpt4o-mini": "gpt-4o-mini"}

ModelName = str | os.PathLike[str] | plugins.Function | None


@dataclass(frozen=True)
class Location:
    kind: Literal["adapter", "merged", "chat", "openai", "azure", "function", "evidence"]
    name: str
    revision: str | None = None  # of a chat model on the Hub

    @property
    def remote(self) -> bool:
        return self.kind in ("openai", "azure")


def _in_folder(folder: Path) -> Location | None:
    if (folder / MANIFEST_FILE).is_file():
        return Location("adapter", str(folder))
    if (folder / "config.json").is_file():
        merged = (folder / MERGED_NOTES / MANIFEST_FILE).is_file()
        return Location("merged" if merged else "chat", str(folder))
    return None


def _on_hub(repo: str, revision: str | None) -> Location:
    # Enough to tell the kinds apart, and all that an adapter needs.
    folder = download(repo, revision, [*ADAPTER_FILES, "config.json", f"{MERGED_NOTES}/{MANIFEST_FILE}"])
    if (found := _in_folder(folder)) is None:
        raise InputError(
            f"{repo}: has neither {MANIFEST_FILE} nor config.json on the Hub. Name an adapter that "
            "`whowhen publish` uploaded, or a chat model."
        )
    if found.kind == "merged":
        download(repo, folder.name, ["*.json", "*.safetensors", "chat_template.jinja"])
    return Location("chat", repo, revision) if found.kind == "chat" else found


def locate(model: ModelName) -> Location:
    """An adapter on the Hub is downloaded, and located in the cache. A user's method is imported."""
    if callable(model) or (plugins.is_plugin(model) and not Path(str(model)).exists()):
        return Location("function", plugins.load(model if callable(model) else str(model)))
    folder = RELEASED[DEFAULT_MODEL] if model is None else Path(model).expanduser()
    if found := _in_folder(folder):
        return found
    name = model.strip() if isinstance(model, str) else ""
    if name.lower() == "evidence":
        return Location("evidence", str(RELEASED[DEFAULT_MODEL]))
    if name.lower() in RELEASED:
        return Location("adapter", str(RELEASED[name.lower()]))
    if remote := re.fullmatch(r"(openai|azure): *(.+)", name, re.IGNORECASE):
        return Location("azure" if remote[1].lower() == "azure" else "openai", remote[2])
    if (alias := name.lower()) in GPT_ALIASES:
        azure = os.environ.get("AZURE_OPENAI_ENDPOINT")
        return Location("azure", alias) if azure else Location("openai", GPT_ALIASES[alias])
    if alias in HUB_ALIASES or name in HUB_ALIASES.values():
        return Location("chat", HUB_ALIASES.get(alias, name))
    if (named := hub_name(name)) and not folder.exists():
        # A slip in a local path must not fetch a stranger's model of that name.
        if named[1] is None and folder.parent.exists():
            raise InputError(
                f"{folder}: no such model in the folder {folder.parent}. Check the path, or write "
                f"{name}@main for the Hub's model of that name."
            )
        return _on_hub(*named)
    problem = f"has no {MANIFEST_FILE}, so it is not an adapter" if folder.exists() else "no such model"
    raise InputError(
        f"{folder}: {problem}. Pass general, evidence, classifier-cpu, a folder that `whowhen train` wrote, "
        "a chat model's folder, a Hub id, openai:NAME or py:MODULE:FUNCTION."
    )


def locate_adapter(adapter: str | os.PathLike[str]) -> Path:
    """The folder of an ADAPTER argument, which is a path or a Hub id."""
    location = locate(adapter)
    if location.kind != "adapter":
        raise InputError(
            f"{adapter}: a whole model, not an adapter. Pass a folder that `whowhen train` wrote, "
            "or an adapter's Hub id."
        )
    return Path(location.name)
