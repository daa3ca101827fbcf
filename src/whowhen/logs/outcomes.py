"""Whether a run succeeded, by a conventional key or by the one that the user names."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from whowhen.masking.messages import masked_start

OUTCOME_KEYS = (
    "succeeded",
    "success",
    "is_success",
    "is_correct",
    "correct",
    "passed",
    "resolved",
    "outcome",
    "reward",
)
# With TRUE and FALSE as spreadsheets write them in other languages.
_YES = "true yes y 1 wahr vrai verdadero verdadeiro vero waar истина ja oui sí 是"
_NO = "false no n 0 falsch faux falso onwaar ложь nein non 否"
_WON = "success successful succeeded pass passed correct resolved solved 成功"
_LOST = "failure failed fail unsuccessful incorrect wrong unresolved unsolved 失败 失敗"
_GRADES = dict.fromkeys(_WON.split(), True) | dict.fromkeys(_LOST.split(), False)
_FLAGS = dict.fromkeys(_YES.split(), True) | dict.fromkeys(_NO.split(), False)
_VERDICTS = _GRADES | _FLAGS | {"ok": True, "error": False, "timeout": False}

# These match keys without their separators, so is_correct and isCorrect are one key.
_SUBJECT = r"(is|was|has|task|run|episode|answer|final|overall|eval|evaluation|(all)?tests?)*"
_SUCCESS_KEY = re.compile(
    rf"{_SUBJECT}(success|successful|succeeded|correct|pass|passed|resolved|solved|win|won|outcome|reward)"
)
_FAILURE_KEY = re.compile(rf"{_SUBJECT}(failed|failure|incorrect)")
_GRADE_KEY = re.compile(rf"{_SUBJECT}(result|grade|verdict)")  # may hold the task's answer, such as "yes"
_HOLDER_KEY = re.compile(
    rf"{_SUBJECT}(meta|metadata|info|eval|evaluation|metrics|scores|report|result|outcome)"
)
# A status may only say that the run ended, and a score has no known scale.
_DOUBTFUL_KEY = re.compile(rf"{_SUBJECT}(status|ok|score)")


def _word(value: Any) -> str:
    """Return a value as text in which 1, 1.0 and "1.00" are equal."""
    text = str(value).strip().casefold()
    whole, point, fraction = text.partition(".")
    return whole if point and whole.lstrip("-").isdigit() and not fraction.strip("0") else text


def verdict(value: Any) -> bool | None:
    return _VERDICTS.get(_word(value)) if isinstance(value, str | int | float) else None


def overall(checks: Iterable[Any]) -> bool | None:
    """A partial reward says nothing, and one failed check outweighs any that passed."""
    said = set(map(verdict, checks))
    return False if False in said else True if True in said else None


def _bare(key: str) -> str:
    return re.sub(r"[\s_?-]", "", key.casefold())


def _said(key: str, value: Any) -> bool | None:
    """Return what one key and its value say about the run."""
    name = _bare(key)
    if not isinstance(value, str | int | float) or ("test" in name and _word(value).isdigit()):  # a count
        return None
    if _SUCCESS_KEY.fullmatch(name):
        return verdict(value)
    if name == "utility" and _word(value) in _FLAGS and not _word(value).isdigit():  # a number is a payoff
        return _FLAGS[_word(value)]
    if _FAILURE_KEY.fullmatch(name) and _word(value) in _FLAGS:
        return not _FLAGS[_word(value)]
    return _GRADES.get(_word(value)) if _GRADE_KEY.fullmatch(name) else None


def _inner(fields: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yield the keys and values under `metadata`, `eval` and their like, at any depth."""
    for key, value in fields.items():
        if isinstance(value, Mapping) and _HOLDER_KEY.fullmatch(_bare(key)):
            yield from value.items()
            yield from _inner(value)


def stated_outcome(fields: Mapping[str, Any]) -> bool | None:
    return overall(_said(key, value) for key, value in fields.items())


def inner_outcome(fields: Mapping[str, Any]) -> bool | None:
    return overall(_said(key, value) for key, value in _inner(fields))


def has_failed_status(fields: Mapping[str, Any]) -> bool:
    """A status can't show that a run succeeded, but a word such as `failed` shows that it didn't."""
    return any(
        _bare(key).endswith("status")
        and isinstance(value, str)
        and value.isalpha()
        and verdict(value) is False
        for key, value in fields.items()
        if _DOUBTFUL_KEY.fullmatch(_bare(key))
    )


def may_be_outcome(key: str) -> bool:
    kinds = (_SUCCESS_KEY, _FAILURE_KEY, _GRADE_KEY, _DOUBTFUL_KEY)
    return any(kind.fullmatch(_bare(key)) for kind in kinds)


def unread_outcome(fields: Mapping[str, Any]) -> str | None:
    """Return a key that may hold the outcome of a run that states none."""
    for key, value in fields.items():
        is_likely = _SUCCESS_KEY.fullmatch(_bare(key)) or _DOUBTFUL_KEY.fullmatch(_bare(key))
        if is_likely and isinstance(value, str | int | float) and _word(value):
            return key
    return None


def _at(value: Any, key: str) -> Any:
    """Look up a dotted key in any letter case. A key's own name may hold dots too."""
    items = (
        enumerate(value) if isinstance(value, list) else value.items() if isinstance(value, Mapping) else ()
    )
    for name, item in items:
        own = "_".join(str(name).casefold().split())
        if key == own and item is not None:
            return item
        if key.startswith(f"{own}.") and (found := _at(item, key[len(own) + 1 :])) is not None:
            return found
    return None


def named_outcome(flag: str, *holders: Any) -> bool | str:
    """By `KEY` or `KEY=VALUE` in the first of these that has the key. Text says why there is none."""
    key, _, wanted = map(str.strip, flag.partition("="))
    values = (_at(holder, "_".join(key.casefold().split())) for holder in holders)
    if (value := next((own for own in values if own is not None), None)) is None:
        return f"it has no `{key}`"
    if isinstance(value, dict | list):
        return f"`{key}` holds several values. Name one of them, as in {key}.NAME"
    if wanted:
        return _word(value) == _word(wanted)
    said = verdict(value)
    return (
        f"`{key}` is {masked_start(str(value))!r}. Name the value that means success, as in {key}=VALUE"
        if said is None
        else said
    )
