"""The value that each run has under a --by key, and the order of those values."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import accumulate

from whowhen.errors import InputError, listed
from whowhen.records import Trajectory, name_key

DAY = "day"
_PRERELEASES = ("dev", "alpha", "beta", "pre", "rc")


@dataclass(frozen=True)
class Values:
    key: str
    of: dict[str, str]  # by run id, for the runs that have one
    totals: dict[str, int]  # the runs of each value, the newest last


def natural(text: str) -> tuple[list[tuple[int, int, str]], str]:
    """A key under which 1.9 comes before v1.10-rc1, and that before 1.10."""
    pieces = re.findall(r"[0-9]+|[^\W\d_]+", re.sub(r"^v(?=\d)", "", text.casefold()))
    ranks = [
        (2, len(number := piece.lstrip("0")), number)
        if piece.isdigit()
        else (0, _PRERELEASES.index(piece), "")
        if place and piece in _PRERELEASES
        else (3, 0, piece)
        for place, piece in enumerate(pieces)
    ]
    return [*ranks, (1, 0, "")], text


def commonest(spellings: Iterable[str]) -> str:
    counts = Counter(spellings)
    return min(counts, key=lambda spelling: (-counts[spelling], spelling))


def _start(log: Trajectory) -> datetime | None:
    """Return the run's start in UTC. A time without a zone is taken as UTC."""
    try:
        time = datetime.fromisoformat(log.started or "")
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return None


def _key(name: str) -> str:
    return re.sub(r"[ -]", "_", name_key(name))


def _same(value: str) -> str:
    """2, 2.0, "2" and "v2" are one value, but the releases "1.1" and "1.10" are two."""
    return re.sub(r"^(-?\d+)\.0$", r"\1", re.sub(r"^v(?=\d)", "", name_key(value)))


def _stated(log: Trajectory, key: str) -> str:
    value = next((own for name, own in log.meta.items() if _key(name) == key and own is not None), "")
    return str(value).lower() if isinstance(value, bool) else str(value).strip()


def _written(logs: Sequence[Trajectory], by: str) -> dict[str, str]:
    for key in (_key(by), re.sub(r"^meta(data)?\.", "", _key(by))):
        if written := {log.id: value for log in logs if (value := _stated(log, key))}:
            return written
    days = {log.id: start.date().isoformat() for log in logs if (start := _start(log))}
    if _key(by) == DAY and days:
        return days
    keys = sorted({name for log in logs for name, own in log.meta.items() if own != ""})
    if days:
        keys.append(DAY)
    problem = "no run says when it started" if _key(by) == DAY else "no run has this key"
    cure = f"Pass one of: {listed(keys, 30)}." if keys else 'Give each run one, such as "release": "1.4".'
    raise InputError(f"--by {by}: {problem}. {cure}")


def _in_order(starts: dict[str, list[datetime]]) -> list[str]:
    """Order the values by name, unless their runs' start times clearly give another order."""
    names, times = sorted(starts, key=natural), {value: sorted(own) for value, own in starts.items()}
    if not all(times.values()):
        return names
    quartiles = [
        (times[name][len(times[name]) // 4], times[name][-1 - len(times[name]) // 4]) for name in names
    ]
    begun = accumulate((lower for lower, _ in quartiles), max)
    if any(upper < latest for (_, upper), latest in zip(quartiles[1:], begun, strict=False)):
        return sorted(names, key=lambda name: times[name][len(times[name]) // 2])
    return names


def values_of(logs: Sequence[Trajectory], by: str, newest: str | None = None) -> Values:
    """`by` is a key of `meta`, or else "day". `newest` names the value that goes last."""
    written, spellings = _written(logs, by), defaultdict[str, list[str]](list)
    for value in written.values():
        spellings[_same(value)].append(value)
    names = {same: commonest(own) for same, own in spellings.items()}
    of = {run: names[_same(value)] for run, value in written.items()}
    starts: dict[str, list[datetime]] = {name: [] for name in names.values()}
    for log in logs:
        if log.id in of and (start := _start(log)):
            starts[of[log.id]].append(start)
    order = _in_order(starts)
    if newest is not None:
        if _same(newest) not in names:
            raise InputError(f"--newest {newest}: no run has this {by}. Pass one of: {listed(order, 30)}.")
        order.sort(key=lambda name: name == names[_same(newest)])
    return Values(by, of, {name: len(spellings[_same(name)]) for name in order})
