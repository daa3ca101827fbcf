"""The OpenAI Batch API's files: requests to write, and replies to read."""

import hashlib
import json
import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from whowhen.errors import InputError
from whowhen.models.chat.completions import (
    CUT_OFF,
    SERVER_ERROR,
    Completion,
    Request,
    read_completion,
    refused_parameters,
    says_too_long,
)
from whowhen.models.chat.prompts import TooLong
from whowhen.runtime.files import CutLine, make_folder, read_documents, write_bytes

logger = logging.getLogger(__name__)

MOST_REQUESTS = 50_000
MOST_BYTES = 200_000_000


def custom_id(request: Request) -> str:
    """Return a request's id. It hashes the prompt, so no old reply is taken for a log that has changed."""
    asked = hashlib.sha256(json.dumps([request.model, request.messages]).encode()).hexdigest()
    return f"whowhen-{asked[:32]}-{request.sample}"


def request_line(service: str, request: Request, refused: set[str]) -> bytes:
    # A batch can't try again, so it leaves out what reasoning models refuse.
    unsafe = {"max_tokens", "temperature"} - request.chosen.keys()
    row = {
        "custom_id": custom_id(request),
        "method": "POST",
        "url": "/chat/completions" if service == "azure" else "/v1/chat/completions",
        "body": request.body(refused | unsafe),
    }
    return f"{json.dumps(row)}\n".encode()


def require_new(path: Path) -> None:
    if path.exists():
        raise InputError(f"{path}: already exists, and nothing is overwritten. Pass a new file as --batch.")


def _parts(lines: Sequence[bytes], path: Path) -> Iterator[list[bytes]]:
    part, size = list[bytes](), 0
    for line in lines:
        if len(line) > MOST_BYTES:
            raise InputError(f"{path}: one request is over a batch's limit in bytes. Lower --prompt-tokens.")
        if len(part) == MOST_REQUESTS or size + len(line) > MOST_BYTES:
            yield part
            part, size = [], 0
        part.append(line)
        size += len(line)
    yield part


def write_requests(path: Path, by_model: Sequence[Sequence[bytes]]) -> list[Path]:
    """Write batch files within the size limits, each for one model. Several files are numbered."""
    parts = [part for lines in by_model for part in _parts(lines, path)]
    paths = [path.with_stem(f"{path.stem}-{n + 1}") for n in range(len(parts))] if parts[1:] else [path]
    for own in paths:
        require_new(own)
    make_folder(path.parent)
    for own, part in zip(paths, parts, strict=True):
        write_bytes(own, b"".join(part))
    return paths


def _rows(path: Path) -> Iterator[dict[str, Any]]:
    try:
        for number, value in read_documents(path, str(path)):
            for row in value if isinstance(value, list) else [value]:
                if not isinstance(row, dict) or "custom_id" not in row:
                    raise InputError(f"{path}, line {number}: has no `custom_id`. Pass a batch's output.")
                if not row.keys() & {"response", "error"}:
                    raise InputError(
                        f"{path}, line {number}: has no `response`, so it is not a reply. Pass the batch's "
                        "output, not its requests."
                    )
                yield row
    except CutLine as cut:
        logger.warning("%s, line %d: is cut short, so that reply is missing.", path, cut.line)


def _merit(completion: Completion) -> tuple[bool, bool]:
    return completion.paid, completion.cause != CUT_OFF


class Replies:
    """The rows of any number of output and error files. Of two for one request, the better counts."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._completions: dict[str, list[Completion]] = defaultdict(list)
        self._too_long: set[str] = set()
        self.refused: set[str] = set()  # parameters
        self.unused: Counter[str] = Counter()  # by prompt, whatever the sample
        self.error: str | None = None  # the first, in the server's words
        for path in paths:
            for row in _rows(path):
                key = str(row["custom_id"]).strip()
                self.unused[key.rpartition("-")[0]] += 1
                try:
                    self._completions[key].append(self._read(row))
                except TooLong:
                    self._too_long.add(key)

    def _read(self, row: dict[str, Any]) -> Completion:
        response = row["response"] if isinstance(row.get("response"), dict) else {}
        stated = str(response.get("status_code")).strip()
        status = int(stated) if stated.isdecimal() and len(stated) == 3 else 200
        if status == 200 and not row.get("error"):
            return read_completion(response.get("body"))
        error = json.dumps(row.get("error") or response.get("body"))
        if says_too_long(status, error):
            raise TooLong
        if '"content_filter"' in error:
            return Completion(cause="refused")
        self.error = self.error or error[:300]
        self.refused |= refused_parameters(error) if status in (200, 400, 422) else set()
        return Completion(cause=SERVER_ERROR if status == 200 else f"HTTP {status}", paid=False)

    def get(self, request: Request) -> Completion | None:
        key = custom_id(request)
        del self.unused[key.rpartition("-")[0]]
        best = max(reversed(self._completions.get(key, [])), key=_merit, default=None)
        if key in self._too_long and not (best and best.paid):
            raise TooLong
        return best
