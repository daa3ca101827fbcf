"""Logs that are text and not JSON. They are recognised by how they open."""

import re
from dataclasses import dataclass
from pathlib import Path

from whowhen.errors import InputError
from whowhen.logs.formats.producer import Text
from whowhen.logs.formats.runs import PRODUCERS
from whowhen.logs.run_fields import Remarks, Run

HEAD = 4096  # the characters or bytes by which a format is recognised

_TEXT_SUFFIXES = (".md", ".log", ".txt")
_SHAPES = {name: shape for name, shapes in PRODUCERS.items() for shape in shapes if isinstance(shape, Text)}
# A line such as `[INFO] started` opens with a bracket too.
_OPENS_AS_JSON = re.compile(r'[\s\ufeff]*(\Z|\{|"[\[{]|\[\s*(\Z|[\[\]{"]|[-\d.]+,))')


@dataclass(frozen=True)
class PlainText:
    """Stands in a file's list of JSON values, as its only one."""

    text: str


def _tidied(text: str) -> str:
    """With one kind of line end, and without the byte order mark that each appended file may bring."""
    # Among other line ends, a lone carriage return is a progress bar's.
    return text.replace("\r\n" if "\n" in text else "\r", "\n").replace("\ufeff", "")


def text_format(text: str) -> str | None:
    head = _tidied(text[:HEAD])
    return next((name for name, shape in _SHAPES.items() if shape.fits(head)), None)


def opens_as_json(text: str) -> bool:
    return bool(_OPENS_AS_JSON.match(text))


def is_text_log(path: Path) -> bool:
    """Whether a file in a folder is one. Any other text there, readable or not, is no log."""
    try:
        if path.suffix.lower() not in _TEXT_SUFFIXES or not path.is_file():
            return False
        with path.open(encoding="utf-8", errors="replace") as file:
            return bool(text_format(file.read(HEAD)))
    except OSError:
        return False


def text_runs(text: str, file: str, forced: str | None, remarks: Remarks) -> list[Run]:
    if forced and forced not in _SHAPES:
        raise InputError(f"{file}: this is text, and the format {forced} is JSON. Leave out --format.")
    if not (name := forced or text_format(text)):
        raise InputError(
            f"{file}: this is text of no known format. Only Aider's and ChatDev's text logs are read. "
            "Save any other run as JSON: a list of objects with `name` and `content`."
        )
    return _SHAPES[name].read(_tidied(text), file, remarks)
