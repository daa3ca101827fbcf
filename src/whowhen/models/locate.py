"""What a MODEL argument names. It needs no torch, so a mistyped path is answered at once."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from whowhen.bundled import RELEASED_ADAPTER
from whowhen.errors import InputError

MANIFEST_FILE = "whowhen.json"

# The names that the Who&When authors' scripts take.
HUB_ALIASES = {
    "llama-8b": "meta-llama/Llama-3.1-8B-Instruct",
    "llama-70b": "meta-llama/Llama-3.1-70B-Instruct",
    "qwen-7b": "Qwen/Qwen2.5-7B-Instruct",
    "qwen-72b": "Qwen/Qwen2.5-72B-Instruct",
}
GPT_ALIASES = {"gpt-4o": "gpt-4o", "gpt4": "gpt-4", "gpt4o-mini": "gpt-4o-mini"}


@dataclass(frozen=True)
class Location:
    kind: Literal["adapter", "chat", "openai", "azure"]
    name: str

    @property
    def remote(self) -> bool:
        return self.kind in ("openai", "azure")


def locate(model: str | Path | None) -> Location:
    folder = RELEASED_ADAPTER if model is None else Path(model).expanduser()
    if (folder / MANIFEST_FILE).is_file():
        return Location("adapter", str(folder))
    if (folder / "config.json").is_file():
        return Location("chat", str(folder))
    name = model.strip() if isinstance(model, str) else ""
    if remote := re.fullmatch(r"(openai|azure): *(.+)", name, re.IGNORECASE):
        return Location("azure" if remote[1].lower() == "azure" else "openai", remote[2])
    if (alias := name.lower()) in GPT_ALIASES:
        azure = os.environ.get("AZURE_OPENAI_ENDPOINT")
        return Location("azure", alias) if azure else Location("openai", GPT_ALIASES[alias])
    if alias in HUB_ALIASES:
        return Location("chat", HUB_ALIASES[alias])
    if re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name) and not folder.parent.exists():
        return Location("chat", name)
    problem = f"has no {MANIFEST_FILE}, so it is not an adapter" if folder.exists() else "no such model"
    raise InputError(
        f"{folder}: {problem}. Pass a folder that `whowhen train` wrote, a chat model's Hub id or folder, "
        "or openai:NAME."
    )
