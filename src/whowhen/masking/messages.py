"""Warnings and errors, which may quote a log."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from whowhen.masking.runs import Masking

_CHOSEN = ContextVar[Masking | None]("masking", default=None)
_BEYOND = 1000  # characters after a cut that may show a secret before it


def mask_messages(masking: Masking) -> None:
    """Use the command's flags for its messages, until `default_masking` ends."""
    _CHOSEN.set(masking)


@contextmanager
def default_masking() -> Iterator[None]:
    before = _CHOSEN.set(None)
    try:
        yield
    finally:
        _CHOSEN.reset(before)


def masked(message: str) -> str:
    return (_CHOSEN.get() or Masking()).text(message)


def masked_values(key: str, values: Collection[str]) -> list[str]:
    """Return the values that runs have under `key`, for a message."""
    return list((_CHOSEN.get() or Masking()).values(key, values).values())


def masked_start(text: str, length: int = 40) -> str:
    """Return the start of a log's text, for a message. It is masked first, since half a key has no shape."""
    return masked(text[: length + _BEYOND])[:length]
