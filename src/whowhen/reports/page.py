"""Logs and attributions as one offline HTML page, on which a person can also label the logs."""

import base64
import hashlib
import os
import re
import tempfile
from collections.abc import Sequence
from graphlib import TopologicalSorter
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined

from whowhen.errors import InputError
from whowhen.masking.runs import Masking
from whowhen.models.model import Model
from whowhen.records import Attribution, Trajectory
from whowhen.reports.page_data import page_data
from whowhen.reports.patterns import Report
from whowhen.runtime.files import write_bytes

_SIGNATURE = b"<!doctype html>\n<!-- A whowhen page, which whowhen may replace. -->\n"
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./([\w.]+)";\n', re.MULTILINE)


def _unwritable(path: Path, error: OSError) -> InputError:
    return InputError(
        f"{path}: can't write the page ({error.strerror}). Give --html a file in a folder that exists "
        "and that you can write to."
    )


def _is_page(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_SIGNATURE)) == _SIGNATURE


def check_page_path(path: Path) -> None:
    """Refuse a place where the page can't go, or where it would replace anything but an earlier page."""
    try:
        if path.is_dir():
            raise InputError(f"{path}: a folder. Give --html a file, such as {path / 'runs.html'}.")
        if os.path.lexists(path) and not _is_page(path):
            raise InputError(f"{path}: already exists, and is not a whowhen page. Give --html another name.")
        # Named like the scratch file of `write_bytes`, so that too long a name fails here too.
        tempfile.NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}.", suffix=".partial").close()
    except OSError as error:
        raise _unwritable(path, error) from None


def _asset(name: str) -> str:
    return files(__package__).joinpath("assets").joinpath(name).read_text("utf-8")


def _hash(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def _script() -> str:
    """The modules as one, each after those that it imports. A single file has no others to load."""
    sources: dict[str, str] = {}
    waiting = ["main.js"]
    while waiting:
        if (name := waiting.pop()) not in sources:
            sources[name] = _asset(name)
            waiting += _IMPORT.findall(sources[name])
    order = TopologicalSorter({name: _IMPORT.findall(text) for name, text in sources.items()}).static_order()
    return "\n".join(_IMPORT.sub("", sources[name]) for name in order)


def _render(data: dict[str, Any]) -> str:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    environment.filters["hash"] = _hash
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    answers = [run["answer"] for run in data["runs"] if run["answer"]]
    return environment.from_string(_asset("page.html.jinja")).render(
        data=data,
        attributed=bool(answers),
        scored=any(answer["scores"] for answer in answers),
        style=_asset("page.css"),
        script=_script(),
    )


def write_page(
    path: Path,
    logs: Sequence[Trajectory],
    answers: Sequence[Attribution | None] | None,
    masking: Masking | None = None,
    *,
    report: Report | None = None,
    model: Model | None = None,
) -> None:
    """`answers` has one entry a log, or is None when no model was asked.

    `report` is about these logs, and already masked. Without it, the logs are grouped here.
    `model` gave the answers, and is asked for the evidence against their other suspects.
    """
    check_page_path(path)
    data = page_data(logs, answers or [None] * len(logs), masking or Masking(), report, model)
    try:
        write_bytes(path, _SIGNATURE + _render(data).encode())
    except OSError as error:
        raise _unwritable(path, error) from None
