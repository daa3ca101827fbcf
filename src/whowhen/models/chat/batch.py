"""The OpenAI Batch API's files: requests to write, and replies to read."""

import hashlib
import json
import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from whowhen.errors import InputError
from whowhen.models.chat.completions import (
    SERVER_ERROR,
    Completion,
    Request,
    read_completion,
    refusal_in,
    refused_parameters,
    says_too_long,
)
from whowhen.models.chat.prompts import TooLong
from whowhen.runtime.files import CutLine, make_folder, read_documents, write_bytes

logger = logging.getLogger(__name__)

MOST_REQUESTS = 50_000
MOST_BYTES = 200_000_000
SMALLEST_QUEUE = 90_000  # prompt tokens that OpenAI lets a new account have queued for some models


class Line(NamedTuple):
    text: bytes
    tokens: int  # an estimate for its prompt


def custom_id(request: Request) -> str:
    """Return a request's id. It hashes the prompt, so no old reply is taken for a log that has changed."""
    asked = hashlib.sha256(json.dumps([request.model, request.messages]).encode()).hexdigest()
    return f"whowhen-{asked[:32]}-{request.sample}"


def request_line(service: str, request: Request) -> bytes:
    # A reply doesn't show what its request lacked, so the id does.
    lacking = sorted(request.left_out & request.chosen.keys())
    row = {
        "custom_id": ".".join([custom_id(request), *lacking]),
        "method": "POST",
        "url": "/chat/completions" if service == "azure" else "/v1/chat/completions",
        "body": request.body(),
    }
    return f"{json.dumps(row)}\n".encode()


def require_new(path: Path) -> None:
    if path.exists():
        raise InputError(f"{path}: already exists, and nothing is overwritten. Pass a new file as --batch.")


def _parts(lines: Sequence[Line], path: Path, most_tokens: int | None) -> Iterator[list[bytes]]:
    part, size, tokens = list[bytes](), 0, 0
    for line in lines:
        if len(line.text) > MOST_BYTES:
            raise InputError(f"{path}: one request is over a batch's limit in bytes. Lower --prompt-tokens.")
        if most_tokens and line.tokens > most_tokens:
            raise InputError(
                f"{path}: one request is over --batch-tokens. Pass --prompt-tokens {most_tokens}."
            )
        too_many_tokens = most_tokens and tokens + line.tokens > most_tokens
        if len(part) == MOST_REQUESTS or size + len(line.text) > MOST_BYTES or too_many_tokens:
            yield part
            part, size, tokens = [], 0, 0
        part.append(line.text)
        size += len(line.text)
        tokens += line.tokens
    yield part


def write_requests(path: Path, by_model: Sequence[Sequence[Line]], most_tokens: int | None) -> list[Path]:
    """Write batch files within the limits, each for one model. Several files are numbered."""
    parts = [part for lines in by_model for part in _parts(lines, path, most_tokens)]
    paths = [path.with_stem(f"{path.stem}-{n + 1}") for n in range(len(parts))] if parts[1:] else [path]
    for own in paths:
        require_new(own)
    make_folder(path.parent)
    for own, part in zip(paths, parts, strict=True):
        write_bytes(own, b"".join(part))
    return paths


def _rows(path: Path) -> Iterator[dict[str, Any]]:
    try:
        for number, value in read_documents(path):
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


class Replies:
    """The rows of any number of output and error files."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._completions: dict[str, list[Completion]] = defaultdict(list)
        self._too_long: set[str] = set()
        self.refused: set[str] = set()  # parameters
        self.unused: Counter[str] = Counter()  # by prompt, whatever the sample
        self.error: str | None = None  # the first, in the server's words
        for path in paths:
            for row in _rows(path):
                key, *lacking = str(row["custom_id"]).strip().split(".")
                self.refused.update(lacking)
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
        if refusal := refusal_in(error):
            return refusal
        if says_too_long(status, error):
            raise TooLong
        self.error = self.error or error[:300]
        self.refused |= refused_parameters(error) if status in (200, 400, 422) else set()
        return Completion(cause=SERVER_ERROR if status == 200 else f"HTTP {status}", paid=False)

    def as_batched(self, request: Request) -> Request:
        """Leave out the defaults that reasoning models refuse, because a batch can't try again."""
        unsafe = {"max_tokens", "temperature"} - request.chosen.keys()
        return request.without(unsafe | self.refused)

    def get(self, request: Request) -> list[Completion]:
        """Return the replies to a request, the paid ones first, and of those the latest first."""
        key = custom_id(request)
        del self.unused[key.rpartition("-")[0]]
        given = sorted(self._completions.get(key, []), key=lambda own: own.paid)[::-1]
        if key in self._too_long and not any(own.paid for own in given):
            raise TooLong
        return given
