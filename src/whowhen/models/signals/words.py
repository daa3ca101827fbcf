"""Split a text into words and numbers, as bytes."""

import re
import string

Words = set[bytes]


def _keeping(kept: str, other_scripts: bool) -> bytes:
    """Return a table that lowers letters and blanks the rest. That is ten times as fast as a regex."""
    return bytes(
        ord(chr(code).lower()) if chr(code) in kept else code if other_scripts and code > 127 else 32
        for code in range(256)
    )


_LETTERS, _DIGITS = (
    _keeping(string.ascii_letters + string.digits, True),
    _keeping(string.digits + ".,", False),
)
_TYPOGRAPHY = re.compile(rb"\xe2\x80.|\xc2\xa0")
_THOUSANDS = re.compile(rb"\d{1,3}(,\d{3})+(\.\d+)?")
# Thai, Lao, Burmese, Khmer, kana and Chinese characters, which are written without spaces.
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]+")
_WIDE_PUNCTUATION = re.compile("[\u3000-\u3004\u3008-\u303f\uff01-\uff0f\uff1a-\uff20]")


def spaced(text: str) -> bytes:
    """Return the text's words in lower case, with nothing but spaces between them."""
    raw = text.encode(errors="replace")
    return (raw if text.isascii() else _TYPOGRAPHY.sub(b" ", raw)).translate(_LETTERS)


def _pairs(run: re.Match[str]) -> str:
    text = run[0]
    return f" {' '.join(text[start : start + 2] for start in range(max(1, len(text) - 1)))} "


def worded(text: str) -> bytes:
    """As `spaced`, but in a script without spaces each pair of neighbouring characters counts as a word."""
    if not text.isascii():
        text = _UNSPACED.sub(_pairs, _WIDE_PUNCTUATION.sub(" ", text))
    return spaced(text)


def numbers_of(text: str) -> Words:
    """Return the numbers, with 1,200.50 and 1200.5 as one. A lone digit is mostly a list's counter."""
    found = set()
    for run in set(text.encode(errors="replace").translate(_DIGITS).split()):
        if len(run := run.strip(b".,")) > 1:
            for part in (
                [run.replace(b",", b"")] if b"," in run and _THOUSANDS.fullmatch(run) else run.split(b",")
            ):
                found.add(part.rstrip(b"0").rstrip(b".") if part.count(b".") == 1 else part)
    return {number for number in found if len(number) > 1}
