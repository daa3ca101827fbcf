"""Turn a MODEL argument into an adapter folder. It needs no torch, so a typo is answered at once."""

from pathlib import Path

from whowhen.bundled import RELEASED_ADAPTER
from whowhen.errors import InputError

MANIFEST_FILE = "whowhen.json"


def locate(model: str | Path | None) -> Path:
    folder = RELEASED_ADAPTER if model is None else Path(model).expanduser()
    if not (folder / MANIFEST_FILE).is_file():
        problem = f"has no {MANIFEST_FILE}, so it is not an adapter" if folder.exists() else "no such model"
        raise InputError(
            f"{folder}: {problem}. Pass a folder that `whowhen train` wrote, or leave out the model."
        )
    return folder
