"""Log text that poses as the lines with which `Cutter` frames a log, in whatever characters."""

import re
import unicodedata

_UNSEEN = "\0"
# What Unicode's compatibility forms leave apart: other scripts' letters, small capitals and brackets.
_LOOK_ALIKES = {
    "[": "\u3010\u3014\u3016\u3018\u301a\u27e6\u27ec\u2045\u2772\u298b\u298d\u298f\u2e22\u2e24\u23a1\u23a3",
    ":": "\u02d0\u02f8\u0589\u05c3\u2236\ua789",
    "a": "\u0410\u0430\u0391\u03b1\u0251\u1d00\u13aa",
    "c": "\u0421\u0441\u03f9\u03f2\u1d04\u13df",
    "d": "\u0501\u1d05",
    "e": "\u0415\u0435\u0395\u03b5\u04bd\u212e\u1d07\u13ac\ua4f0",
    "h": "\u041d\u04bb\u0397\u029c",
    "i": "\u0406\u0456\u0399\u03b9\u0131\u026a",
    "k": "\u041a\u043a\u039a\u03ba\u1d0b",
    "n": "\u039d\u0578\u0274",
    "o": "\u041e\u043e\u039f\u03bf\u0585\u1d0f",
    "p": "\u0420\u0440\u03a1\u03c1\u2374\u2ca2\u2ca3\u1d18\u13e2\ua4d1",
    "r": "\u0433\u0280",
    "s": "\u0405\u0455\u054f\u01bd\ua731\u13da\u13d5\ua4e2",
    "t": "\u0422\u0442\u03a4\u03c4\u1d1b\u13a2\ua4d4",
    "u": "\u03c5\u057d\u1d1c",
    "w": "\u051c\u051d\u1d21",
    "\ufb06": "\ufb05\ufb06",  # the ligatures of "st", which stand for two letters
    _UNSEEN: "\u115f\u1160\u2800\u3164\uffa0",
}


class _Plain(dict[int, str]):
    """For `str.translate`: one character for each, so that places in the text stay as they are."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        if unicodedata.category(character) in ("Cc", "Cf", "Mn", "Me") and not character.isspace():
            plain = _UNSEEN
        else:
            base = unicodedata.normalize("NFKD", character)[0]
            plain = base if base == character else self[ord(base)]
        self[code] = plain
        return plain


_PLAIN = _Plain({ord(own): plain for plain, alike in _LOOK_ALIKES.items() for own in alike})
_BREAKS = "\n\r\v\f\x85\u2028\u2029"
_BLANK = rf"(?:[^\S{_BREAKS}]|{_UNSEEN})*+"
_GAP = rf"[\s{_UNSEEN}]*+"


def _spelled(words: str) -> str:
    return _BLANK.join(words.replace(" ", ""))


_HEADER = re.compile(
    rf"\[(?={_GAP}(?:{_spelled('st')}|\ufb06){_BLANK}{_spelled('ep')}{_GAP}(?:#{_GAP})?\d)", re.IGNORECASE
)
_LINES = ("Task:", "Correct answer:", "The run then ended with this error:", "The agents' instructions:")
_LINE = re.compile(rf"[{_BREAKS}]{_BLANK}(?=({'|'.join(map(_spelled, _LINES))}))", re.IGNORECASE)


def defused(text: str) -> str:
    """Make log text safe in a prompt. A forged header loses its bracket; other forged lines are quoted."""
    plain = text.translate(_PLAIN)
    edits = [(*match.span(), "(") for match in _HEADER.finditer(plain)]
    for match in _LINE.finditer(plain):
        # Agents write a plain "Task:" all the time, and stored adapters were trained on it as it is.
        if not re.fullmatch(r"\s*task *:", text[match.start() : match.end(1)], re.IGNORECASE | re.ASCII):
            edits.append((match.end(), match.end(), "> "))
    parts, done = [], 0
    for start, end, new in sorted(edits):
        parts += [text[done:start], new]
        done = end
    return "".join(parts) + text[done:]
