"""Whether a run succeeded, by a conventional key or by the one that the user names."""

from collections.abc import Iterable, Mapping
from typing import Any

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
_VERDICTS = {
    **dict.fromkeys(("true", "yes", "1", "success", "succeeded", "pass", "passed"), True),
    **dict.fromkeys(("false", "no", "0", "failure", "failed", "fail"), False),
}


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


def stated_outcome(fields: Mapping[str, Any]) -> bool | None:
    return overall(fields.get(key) for key in OUTCOME_KEYS)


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
        f"`{key}` is {str(value)[:40]!r}. Name the value that means success, as in {key}=VALUE"
        if said is None
        else said
    )
