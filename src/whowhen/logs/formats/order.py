"""Put a run's messages in the order in which they were said. Exports often list the newest first."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import pairwise
from typing import Any, TypeVar

from whowhen.logs.formats.values import loose, loose_key
from whowhen.logs.run_facts import START_KEYS, iso_time

Entry = TypeVar("Entry", bound=tuple[Any, ...])  # a message, and then its place

TIME_KEYS = (*START_KEYS, "ts", "datetime", "created", "sent_at")
_COUNTERS = ("step", "turn", "index", "messageid", "id")
_NO_DATE = datetime(2, 1, 1, tzinfo=UTC)


def _parsed(values: Sequence[Any], parse: Callable[[Any], Any]) -> list[Any]:
    """Return all the values as parsed, or none if one of them can't be."""
    try:
        return [parse(value) for value in values]
    except (TypeError, ValueError, OverflowError):
        return []


def _iso(value: Any) -> datetime:
    time = datetime.fromisoformat(iso_time(value) or "")
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def _serial(value: Any) -> datetime:
    """Read a spreadsheet's count of days, such as 46083.396. Any other number is a count or a duration."""
    days = float(str(value).replace(",", "."))
    if not 40_000 < days < 60_000:
        raise ValueError(value)
    return datetime(1899, 12, 30, tzinfo=UTC) + timedelta(days)


def _times(values: Sequence[Any]) -> list[datetime]:
    times = _parsed(values, _iso) or _parsed(values, _serial)
    if times or not all(":" in str(value) for value in values):
        return times
    from dateutil.parser import parse

    # As a spreadsheet writes them. Whether the day or the month comes first, a run takes the shorter time.
    readings = [
        _parsed(values, partial(parse, default=_NO_DATE, ignoretz=True, dayfirst=dayfirst))
        for dayfirst in (False, True)
    ]
    times = min(filter(None, readings), key=lambda own: max(own) - min(own), default=[])
    may_pass_midnight = (
        times and times[0].year == _NO_DATE.year and max(times) - min(times) > timedelta(hours=12)
    )
    return [] if may_pass_midnight else times


def _filled(values: Sequence[Any]) -> list[Any]:
    """Give a message without a time that of the one above it."""
    last, filled = next(filter(None, values), None), []
    for value in values:
        last = value or last
        filled.append(last)
    return filled


def _trend(values: Sequence[Any]) -> int:
    """Return how many more neighbours rise than fall."""
    rises = sum(earlier < later for earlier, later in pairwise(values))
    return rises - sum(earlier > later for earlier, later in pairwise(values))


def in_time_order(entries: Sequence[Entry], is_table: bool = False) -> list[Entry]:
    """Order messages by their `step` or their times.

    A list that mostly runs forward is left as it is, because clocks differ. A table's rows have no order of
    their own, so they are always sorted.
    """
    keys = {key for entry in [*entries[:1], *entries[-1:]] for key in loose(entry[0])}
    time_keys = [key for key in map(loose_key, TIME_KEYS) if key in keys]
    if not time_keys and "step" not in keys:
        return list(entries)
    rows = [loose(entry[0]) for entry in entries]
    counts = {key: _parsed([row.get(key) for row in rows], float) for key in _COUNTERS}
    if trend := _trend(counts["step"]):
        return list(entries if trend > 0 else reversed(entries))
    readings = (_times(_filled([row.get(key) for row in rows])) for key in time_keys)
    times = max(readings, key=lambda own: len(set(own)), default=[])  # a `date` may stand beside a `time`
    is_backward = _trend(times) < 0
    if len(set(times)) < 2 or not (is_backward or is_table):
        return list(entries)
    places = range(len(entries))
    ties = next(filter(None, counts.values()), [-place for place in places] if is_backward else places)
    return [entries[place] for place in sorted(places, key=lambda place: (times[place], ties[place]))]
