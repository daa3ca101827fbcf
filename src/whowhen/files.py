"""Reading and writing files, with failures turned into messages."""

import json
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from whowhen.errors import InputError

_PARTIAL = ".*.????????.partial"


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path}, byte {error.start}: not UTF-8 text. Save the file as UTF-8.") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path and its permissions.") from None


def _parse(
    text: str, path: Path, first_line: int = 1, cure: str = "Repair the file or export it again."
) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        if error.msg == "Extra data":
            cure = "For several objects, put one on each line of a .jsonl file."
        place = f"line {first_line + error.lineno - 1}, column {error.colno}"
        found = repr(rest[:20]) if (rest := text[error.pos :].strip()) else "the end"
        raise InputError(
            f"{path}, {place}: broken JSON ({error.msg.removesuffix(' at')}, at {found}). {cure}"
        ) from None
    except (RecursionError, ValueError):
        raise InputError(
            f"{path}, from line {first_line}: JSON nested too deeply, or with a number of thousands "
            "of digits. Write that value as a string."
        ) from None


def read_json(path: Path) -> Any:
    return _parse(read_text(path), path)


def read_jsonl(path: Path) -> Iterator[tuple[int, Any]]:
    """Each value with its line number."""
    # Not splitlines(): JSON strings may hold U+2028 and its kin unescaped.
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if line.strip():
            yield number, _parse(line, path, number, "Put one whole JSON object on each line.")


def _scratch_name(path: Path) -> Path:
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")


def write_bytes(path: Path, data: bytes) -> None:
    """Write all of it or none of it."""
    scratch = _scratch_name(path)
    scratch.write_bytes(data)
    scratch.replace(path)


def write_json(path: Path, value: Any) -> None:
    write_bytes(path, (json.dumps(value, indent=2) + "\n").encode())


def write_jsonl(path: Path, rows: Iterable[Any]) -> None:
    write_bytes(path, "".join(json.dumps(row) + "\n" for row in rows).encode())


def remove_partial(folder: Path) -> None:
    """Clear away the files that a killed process was writing."""
    for path in folder.rglob(_PARTIAL):
        if path.is_file():
            path.unlink()


def require_unused(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(not p.match(_PARTIAL) for p in folder.iterdir())):
        raise InputError(f"{folder}: already exists, and nothing is overwritten. Pass a new folder as --out.")


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"{error.filename}: can't make this folder ({error.strerror}). Choose another place."
        ) from None


@contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """A scratch folder that becomes `folder` once the work in it has succeeded."""
    require_unused(folder)
    target = folder.resolve()
    scratch = _scratch_name(target)
    make_folder(scratch)
    try:
        yield scratch
    except BaseException:
        shutil.rmtree(scratch)
        raise
    if target.exists() and not any(target.iterdir()):
        # It may be the working directory or a mount point, so it is filled and not replaced.
        for entry in scratch.iterdir():
            shutil.move(entry, target)
        scratch.rmdir()
    else:
        scratch.rename(target)


def check_format(path: Path, record: Any, known: int) -> None:
    """Refuse stored files that a later whowhen wrote, or that whowhen didn't write."""
    version = record.get("format_version") if isinstance(record, dict) else None
    if not isinstance(version, int):
        raise InputError(f"{path}: no format_version, so the file is damaged. Make the folder again.")
    if version > known:
        raise InputError(
            f"{path}: format version {version}, but this whowhen reads {known}. Upgrade whowhen."
        )
