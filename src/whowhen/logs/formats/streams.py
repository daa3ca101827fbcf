"""A file that a program kept appending to: which of its lines make one run."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

from whowhen.logs.formats.message_formats import format_of, pydantic_ai
from whowhen.logs.formats.order import in_time_order
from whowhen.logs.formats.producer import Placed
from whowhen.logs.formats.values import Fields, loose, loose_key, word
from whowhen.logs.outcomes import stated_outcome
from whowhen.logs.run_fields import LOG_KEYS, Remarks, Run, says_which_run

_GROUP_KEYS = ("runid", "conversationid", "sessionid", "threadid")
_ABOUT_RUN = set(map(loose_key, LOG_KEYS)) - {"id"}
_OF_A_TOOL = {"tool", "toolname", "toolcallid", "tooluseid", "callid", "function", "functionname"}


def _is_about_tool(fields: Fields) -> bool:
    kinds = " ".join(word(fields, key) for key in ("type", "event", "kind", "role")).lower()
    return bool(fields.keys() & _OF_A_TOOL) or any(
        name in kinds for name in ("tool", "function", "observation")
    )


def about_run(entries: Sequence[Placed]) -> tuple[Fields, list[Placed]]:
    """The keys of a first and a last line that describe the run, and the other lines."""
    wrapper: Fields = {}
    rest = list(entries)
    for end in (0, -1):
        fields = loose(rest[end][0])
        if format_of(fields) or _is_about_tool(fields):
            continue
        if fields.keys() & _ABOUT_RUN or stated_outcome(fields) is not None or (end and fields.get("error")):
            wrapper |= rest.pop(end)[0]
    return wrapper, rest


def separated(entries: Sequence[Placed]) -> list[tuple[str, list[Placed]]]:
    """Messages of several runs in one stream: told apart by a run's id, or by `step` starting again."""
    fields = [loose(value) for value, _ in entries]
    said = [bool(format_of(own)) for own in fields]
    messages = [own for own, is_message in zip(fields, said, strict=True) if is_message]
    runs: dict[str, list[Placed]] = defaultdict(list)
    # Pydantic AI gives each turn of one conversation a `run_id` of its own.
    keys = _GROUP_KEYS[1:] if any(map(pydantic_ai.fits, messages)) else _GROUP_KEYS
    for key in keys:
        names = [word(own, key) for own in messages]
        if all(names) and len(set(names)) < len(names):
            name, known = names[0], set(names)
            for own, entry in zip(fields, entries, strict=True):
                name = word(own, key) if word(own, key) in known else name
                runs[name].append(entry)
            return [(name, in_time_order(own)) for name, own in runs.items()]
    entries = in_time_order(entries)
    if not all(word(own, "step") for own in messages):
        return [("", entries)]
    return _by_step(entries)


def _by_step(entries: Sequence[Placed]) -> list[tuple[str, list[Placed]]]:
    steps = [word(fields, "step") if format_of(fields := loose(value)) else "" for value, _ in entries]
    parts: list[list[Placed]] = [[]]
    first = previous = next(filter(None, steps), "")
    for step, entry in zip(steps, entries, strict=True):
        number = step or previous
        if first in ("0", "1") and number == first != previous:
            parts.append([])
        parts[-1].append(entry)
        previous = number
    return [("", part) for part in parts]


def without_snapshots(runs: list[Run], file: str, remarks: Remarks) -> list[Run]:
    """Drop each run that the next one continues, as when a program saves after every turn."""

    def grows(run: Run, later: Run) -> bool:
        prefix = len(run.steps) < len(later.steps) and later.steps[: len(run.steps)] == run.steps
        return prefix and not says_which_run(run.wrapper)

    kept = [run for run, later in pairwise(runs) if not grows(run, later)] + runs[-1:]
    if len(kept) < len(runs):
        remarks.notes.append(f"{file}: passed over {len(runs) - len(kept)} earlier states of the same run.")
    return kept
