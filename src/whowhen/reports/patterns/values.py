"""The value that each run has under a --by key, and the order of those values."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise
from typing import Literal

from whowhen.errors import InputError, listed
from whowhen.masking.messages import masked_values
from whowhen.records import Trajectory, name_key
from whowhen.runtime.files import WrittenFloat

DAY = "day"
_PRERELEASES = ("dev", "alpha", "beta", "pre", "rc")
_VERSION = re.compile(r"(?P<name>\D*?)v?(?P<numbers>[0-9]+(?:\.[0-9]+)*)(?P<rest>(?:\+|[-_.]?[a-z]).*)?")
_PRERELEASE = re.compile(rf"[-_.]?(?:{'|'.join(_PRERELEASES)})[-_.]?\d*")
_YEAR_FIRST = re.compile(r"20\d\d[-_/. ]?[wq]?\d[-_/.:tz\d ]*")
_DOTTED_DATE = re.compile(r"\d\d\.\d\d(\.\d\d)?|(\d\d?\.){1,2}20\d\d")
_HASH_OR_DATE = re.compile(r"(?=.*[a-f])[0-9a-f]{6,}|\d{4}20\d\d")

Order = Literal["all", "newest", "none"]  # which values have a certain place


@dataclass(frozen=True)
class Values:
    key: str
    of: dict[str, str]  # by run id, for the runs that have one
    totals: dict[str, int]  # the runs of each value, the newest last
    order: Order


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
    if isinstance(value, WrittenFloat):
        return value.text
    return str(value).lower() if isinstance(value, bool) else str(value).strip()


def _written(logs: Sequence[Trajectory], by: str) -> dict[str, str]:
    for key in (_key(by), re.sub(r"^meta(data)?\.", "", _key(by))):
        if written := {log.id: value for log in logs if (value := _stated(log, key))}:
            return written
    days = {log.id: start.date().isoformat() for log in logs if (start := _start(log))}
    if _key(by) in (DAY, "date") and days:
        return days
    keys = sorted({name for log in logs for name, own in log.meta.items() if own != ""})
    if days:
        keys.append(DAY)
    problem = "no run says when it started" if _key(by) == DAY else "no run has this key"
    cure = f"Pass one of: {listed(keys, 30)}." if keys else 'Give each run one, such as "release": "1.4".'
    raise InputError(f"--by {by}: {problem}. {cure}")


def _version(value: str) -> tuple[str, list[int], str] | None:
    """Split app-v1.10-rc1 into its name, its numbers and its prerelease. Return None for anything else."""
    if len(value) > 100 or not (match := _VERSION.fullmatch(value)) or _HASH_OR_DATE.fullmatch(value):
        return None
    numbers, rest = [int(number) for number in match["numbers"].split(".")], match["rest"] or ""
    if _PRERELEASE.fullmatch(rest):
        return match["name"], numbers, rest
    return None if rest and len(numbers) == 1 else (match["name"], numbers, "")


def _by_name(values: Iterable[str], key: str) -> list[str] | None:
    """Order versions, numbers and dates that begin with the year. Other names tell no order."""
    names = sorted(values, key=natural)
    texts = [name.casefold() for name in names]
    if re.search("commit|sha$|hash", key) and all(len(text) >= 6 and text.isalnum() for text in texts):
        return None  # a hash may happen to have no letter
    if all(_YEAR_FIRST.fullmatch(text) and not _HASH_OR_DATE.fullmatch(text) for text in texts):
        return names
    versions = [version for text in texts if (version := _version(text))]
    if len(versions) < len(names) or any(
        one[0] != other[0] or one == other for one, other in pairwise(versions)
    ):
        return None
    if all(map(_DOTTED_DATE.fullmatch, texts)) or re.search("(^|_)(date|day)", key):
        day_first = [numbers[::-1] for _, numbers, _ in versions]
        if day_first != sorted(day_first):
            return None
    return names


def _by_start(starts: dict[str, list[datetime]]) -> list[str] | None:
    """Order the values by when their runs started, unless they ran side by side or don't say."""
    if not all(starts.values()):
        return None
    times = {value: sorted(own) for value, own in starts.items()}
    middles = {value: (own[len(own) // 4], own[-1 - len(own) // 4]) for value, own in times.items()}
    names = sorted(middles, key=middles.__getitem__)
    return names if all(middles[one][1] < middles[other][0] for one, other in pairwise(names)) else None


def _in_order(starts: dict[str, list[datetime]], key: str) -> list[str] | None:
    """An old version that ran last may be a hotfix or a baseline, so names and times must agree."""
    if len(starts) < 2:
        return list(starts)
    by_name, by_start = _by_name(starts, key), _by_start(starts)
    if by_name and by_start and by_name[-1] != by_start[-1]:
        return None
    return by_start or by_name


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
    last = []
    if newest is not None:
        if _same(newest) not in names:
            known = listed(masked_values(by, sorted(starts, key=natural)), 30)
            raise InputError(f"--newest {newest}: no run has this {by}. Pass one of: {known}.")
        last = [names[_same(newest)]]
        del starts[last[0]]
    order: Order = "all"
    if (placed := _in_order(starts, _key(by))) is None:
        placed, order = sorted(starts, key=natural), "newest" if last else "none"
    return Values(by, of, {name: len(spellings[_same(name)]) for name in placed + last}, order)
