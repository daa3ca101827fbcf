"""Reading and writing files, with failures turned into messages."""

import codecs
import gzip
import json
import re
import shutil
import sys
import uuid
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from whowhen.errors import InputError
from whowhen.runtime.write_faults import unwritable, writing

MAX_BYTES = 500_000_000
MAX_DEPTH = 200

_PARTIAL = ".*.????????.partial"
_REPAIR = "Repair the file or export it again."
_NEXT_VALUE = re.compile(r"[^\s\ufeff]")  # each appended file may bring its own byte order mark


class CutLine(InputError):
    """The last line is not whole JSON, and the lines before it are."""

    line = 0


class Unfinished(InputError):
    """The text is sound JSON as far as it goes, but ends within a value."""


@contextmanager
def _reading(name: Path | str) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError as error:
        raise InputError(f"{name}, byte {error.start}: not UTF-8 text. Save the file as UTF-8.") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{name}: not a whole gzip file ({error}). Compress or copy it again.") from None
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}. Check the path and its permissions.") from None


def read_text(path: Path) -> str:
    with _reading(path):
        return path.read_text(encoding="utf-8-sig")


def _unreadable(error: Exception, name: Path | str, first_line: int, cure: str, start: int = 0) -> InputError:
    """Make the message for a value that begins on `first_line`, at `start` in its text."""
    if not isinstance(error, json.JSONDecodeError):
        return InputError(
            f"{name}, from line {first_line}: JSON nested too deeply (over {MAX_DEPTH} levels), or with a "
            "number of thousands of digits. Write that value as a string."
        )
    line = first_line + error.doc.count("\n", start, error.pos)
    found = repr(rest[:20]) if (rest := error.doc[error.pos :].strip()) else "the end"
    within = f", in the value from line {first_line}" if start and line > first_line else ""
    return InputError(
        f"{name}, line {line}, column {error.colno}: broken JSON "
        f"({error.msg.removesuffix(' at')}, at {found}{within}). {cure}"
    )


class WrittenFloat(float):
    """A number whose text in the file says more than its value: the release 1.10 is not 1.1."""

    text: str


def _float(text: str) -> float:
    if not text.endswith("0") or text.endswith(".0"):
        return float(text)
    number = WrittenFloat(text)
    number.text = text
    return number


DECODER = json.JSONDecoder(parse_float=_float)


def _parse(text: str, path: Path, first_line: int = 1, cure: str = _REPAIR) -> Any:
    try:
        return json.loads(text)
    except (RecursionError, ValueError) as error:
        raise _unreadable(error, path, first_line, cure) from None


def too_deep(value: Any) -> bool:
    """Whether a value is nested so deeply that recursing through it is unsafe."""
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        if not (level := [item for item in level if isinstance(item, dict | list)]):
            return False
        level = [item for outer in level for item in (outer.values() if isinstance(outer, dict) else outer)]
    return True


def require_short(size: int, name: str) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{name}: over the limit of {MAX_BYTES // 10**6} MB of text. Split the file.")


def text_in(data: bytes | bytearray, name: str, may_be_cut: bool = True) -> str:
    """Decode UTF-8. With `may_be_cut`, half a character at the end is dropped."""
    require_short(len(data), name)
    with _reading(name):
        return codecs.getincrementaldecoder("utf-8-sig")().decode(data, final=not may_be_cut)


def limited_text(path: Path | None, name: str, may_be_cut: bool = True) -> str:
    """Read a file, a gzip file or (for None) standard input, and refuse one over the size limit."""
    with _reading(name):
        opener = gzip.open if path and path.suffix.lower() == ".gz" else open
        data = bytearray()
        require_short(path.stat().st_size if path else 0, name)
        with opener(path, "rb") if path else nullcontext(sys.stdin.buffer) as stream:
            if isinstance(stream, gzip.GzipFile) and path and path.is_file():
                require_short(stream.seek(MAX_BYTES + 1), name)  # unpacks without keeping anything
                stream.rewind()
            while len(data) <= MAX_BYTES and (chunk := stream.read(1 << 20)):
                data += chunk
    return text_in(data, name, may_be_cut)


def read_documents(path: Path) -> Iterator[tuple[int, Any]]:
    """Each JSON value in a file or a gzip file, with the line it starts on."""
    return values_in(limited_text(path, str(path)), str(path))


def values_in(text: str, name: str, line: int = 1) -> Iterator[tuple[int, Any]]:
    start, end = 0, 0
    while found := _NEXT_VALUE.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        try:
            value, end = DECODER.raw_decode(text, start)
            if too_deep(value):
                raise RecursionError
        except (RecursionError, ValueError) as error:
            refusal = _unreadable(error, name, line, _REPAIR, start)
            if isinstance(error, json.JSONDecodeError):
                if "\n" in text[:start].lstrip("\ufeff \t\r\n") and "\n" not in text[start:].rstrip():
                    refusal = CutLine(*refusal.args)
                    refusal.line = line
                elif not text[error.pos :].strip():
                    refusal = Unfinished(*refusal.args)
            raise refusal from None
        yield line, value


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


@contextmanager
def changing(path: Path) -> Iterator[None]:
    """Report any `OSError` in the block as a failure to write `path`."""
    try:
        yield
    except OSError as error:
        raise unwritable(path, error) from None


def write_bytes(path: Path, data: bytes) -> None:
    """Write all of it or none of it."""
    scratch = _scratch_name(path)
    with changing(path):
        try:
            scratch.write_bytes(data)
            scratch.replace(path)
        except BaseException:
            with suppress(OSError):
                scratch.unlink()
            raise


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
    with changing(folder):
        used = any(not p.match(_PARTIAL) for p in folder.iterdir()) if folder.is_dir() else folder.exists()
    if used:
        raise InputError(f"{folder}: already exists, and nothing is overwritten. Pass a new folder as --out.")


def make_folder(folder: Path) -> None:
    with changing(folder):
        folder.mkdir(parents=True, exist_ok=True)


@contextmanager
def filling(folder: Path) -> Iterator[None]:
    """Make a folder for libraries to write in. If they fail, remove it to free its space."""
    make_folder(folder)
    try:
        with writing(folder):
            yield
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise


@contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """A scratch folder that becomes `folder` once the work in it has succeeded."""
    require_unused(folder)
    target = folder.resolve()
    # One that exists may be the working directory or a mount point, so it is filled from within.
    existed = target.exists()
    scratch = _scratch_name(target / "new" if existed else target)
    try:
        with filling(scratch):
            yield scratch
            require_unused(folder)  # another process may have been quicker
            with changing(folder):
                if existed:
                    for entry in list(scratch.iterdir()):
                        entry.rename(target / entry.name)
                    scratch.rmdir()
                else:
                    scratch.rename(target)
    except InputError as error:
        error.args = (str(error).replace(str(scratch), str(folder)),)  # the scratch folder is gone
        raise


def check_format(path: Path, record: Any, known: int) -> None:
    """Refuse stored files that a later whowhen wrote, or that whowhen didn't write."""
    version = record.get("format_version") if isinstance(record, dict) else None
    if not isinstance(version, int):
        raise InputError(f"{path}: no format_version, so the file is damaged. Make the folder again.")
    if version > known:
        raise InputError(
            f"{path}: format version {version}, but this whowhen reads {known}. Upgrade whowhen."
        )
