"""Join the traces that continue one conversation.

Many programs write a trace for each turn of the user, or for each model call. A trace continues an earlier
one if its prompt repeats that trace's dialogue, up to the reply that it ended with. A session's id alone
joins nothing, because independent tries often share one. Each trace is continued at most once, so a second
try from the same point is a run of its own.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

from whowhen.logs.episodes import Dialogue, Episode, History, Said
from whowhen.logs.formats.spans.system_prompts import instructions_of
from whowhen.logs.run_fields import Found
from whowhen.records import Part, Step

_MOST_RIVALS = 200  # the latest traces with the same reply that are compared, so that the time stays linear
_LONG_HISTORY = 4  # turns


@dataclass(eq=False)
class _Trace:
    found: Found
    episode: Episode
    ends: tuple[Dialogue, ...]
    earlier: "_Trace | None" = None  # the trace that it continues
    later: "_Trace | None" = None
    repeated: int = 0  # how many of its first steps only repeat the earlier traces


def _same_turn(given: Said, made: Said, in_session: bool) -> bool:
    if given.by_user != made.by_user:
        return False
    # A program may add documents to the latest request, and store the request without them.
    added_to = in_session and given.by_user and given.keys[0] in made.keys[0]
    return added_to or not set(given.keys).isdisjoint(made.keys)


def _continues(history: Dialogue, end: Dialogue, in_session: bool) -> bool:
    if history.call_id and end.call_id and history.call_id != end.call_id:
        return False
    given, made = len(history.turns), len(end.turns)
    # A program may keep only the latest turns.
    is_window = (in_session and min(given, made) > 1) or _LONG_HISTORY <= given <= made
    pairs = zip(reversed(history.turns), reversed(end.turns), strict=False)
    return (given == made or is_window) and all(_same_turn(*pair, in_session) for pair in pairs)


def _fit(trace: _Trace, history: History, other: _Trace) -> tuple[bool, ...] | None:
    """Return the signs that `trace` comes next after `other`, strongest first, or None if it can't."""
    own, theirs = trace.episode.session, other.episode.session
    if other.later or (own and theirs and own != theirs):
        return None
    in_session = bool(own and theirs)
    if not any(_continues(history.dialogue, end, in_session) for end in other.ends):
        return None
    log, earlier = trace.found.log, other.found.log
    return (
        any(_continues(history.dialogue, end, False) for end in other.ends),
        in_session,
        log.meta == earlier.meta,
        log.instructions == earlier.instructions,
        trace.found.origin.path == other.found.origin.path,
    )


def _link(trace: _Trace, history: History, rivals: list[_Trace]) -> None:
    """Link the trace to the rival that fits best. Equal rivals leave it alone, unless they read the same."""
    fits = {other: fit for other in rivals if (fit := _fit(trace, history, other))}
    top = max(fits.values(), default=None)
    best = [other for other, fit in fits.items() if fit == top]
    if best and all(other.found.log.steps == best[-1].found.log.steps for other in best):
        earlier = best[-1]
        earlier.later = trace
        trace.earlier, trace.repeated = earlier, history.repeated
        trace.ends = trace.ends or earlier.ends  # after a call that failed, its retry goes on from there


def _link_all(traces: list[_Trace], same_rules: bool) -> None:
    """Link each trace to an earlier one. With `same_rules`, only to one with the same instructions."""
    # By a last reply and a session. Each trace is also listed under the session None, which stands for any.
    by_reply: dict[tuple[str, str | None], list[_Trace]] = defaultdict(list)
    for trace in traces:
        session, rules = trace.episode.session, trace.found.log.instructions
        for history in trace.episode.histories:
            groups = ("", session) if session else (None,)
            rivals = [
                other
                for group in groups
                for reply in history.dialogue.turns[-1].keys
                for other in by_reply[reply, group][-_MOST_RIVALS:]
                if not same_rules or other.found.log.instructions == rules
            ]
            if not trace.earlier:
                _link(trace, history, rivals)
        if not trace.later:
            for reply in {key for end in trace.ends for key in end.turns[-1].keys}:
                by_reply[reply, None].append(trace)
                by_reply[reply, session].append(trace)


def _text(step: Step) -> tuple[str, str]:
    return step.kind, "".join(step.content.split())


def _parts(chain: list[_Trace], steps: list[Step]) -> Iterator[Part]:
    """Add each trace's new steps to `steps`, and say where its own steps are among them."""
    numbers: dict[tuple[str, str], int | None] = {}  # None for a text that several steps have
    unanswered: set[tuple[str, str]] = set()  # the requests and results since the last reply
    for trace in chain:
        log, skipped = trace.found.log, trace.repeated
        texts = [_text(step) for step in log.steps]
        while skipped < len(texts) and texts[skipped] in unanswered:
            skipped += 1
        counts = Counter(texts[:skipped])
        places = [numbers.get(text) if counts[text] == 1 else None for text in texts[:skipped]]
        for step, text in zip(log.steps[skipped:], texts[skipped:], strict=True):
            places.append(len(steps))
            numbers[text] = None if text in numbers else len(steps)
            steps.append(step)
            if step.kind != "agent":
                unanswered.add(text)
            elif trace.episode.ends:
                unanswered.clear()
        yield Part(log, tuple(places), len(steps))


def _outcome(chain: list[_Trace]) -> bool | None:
    """A turn that was judged wrong fails the run. An error that the conversation went on from does not."""
    for trace in chain:
        log = trace.found.log
        if log.succeeded is False and (not log.error or trace.episode.verdict is False):
            return False
    return chain[-1].found.log.succeeded


def _whole(chain: list[_Trace]) -> Found:
    """The run keeps its first trace's id, task and start, so these stay the same as it grows."""
    first = chain[0]
    steps: list[Step] = []
    parts = tuple(_parts(chain, steps))
    instructions = first.found.log.instructions
    if (instructions or "") == instructions_of(first.episode.prompts):  # else the file states its own
        instructions = instructions_of(pair for trace in chain for pair in trace.episode.prompts)
    log = replace(
        first.found.log,
        steps=tuple(steps),
        instructions=instructions or None,
        succeeded=_outcome(chain),
        error=chain[-1].found.log.error,
        meta={key: value for trace in reversed(chain) for key, value in trace.found.log.meta.items()},
        parts=parts,
    )
    return Found(log, first.found.origin, origins=[trace.found.origin for trace in chain])


def joined_conversations(sources: Sequence[Sequence[Found]]) -> list[list[Found]]:
    """Return each source's logs. A conversation stands in the place of its first trace."""
    traces = [
        _Trace(found, episode, episode.ends)
        for source in sources
        for found in source
        if (episode := found.origin.episode)
    ]
    if not any(trace.episode.histories for trace in traces):
        return [list(source) for source in sources]

    def order(trace: _Trace) -> tuple[Decimal, int, str]:
        histories = trace.episode.histories
        return trace.episode.start, histories[0].repeated if histories else 0, trace.found.log.id

    traces.sort(key=order)
    # A side call, such as one that writes the conversation's title, repeats the dialogue under other
    # instructions. Traces with the same instructions are linked first, so it can't displace the next turn.
    for same_rules in (True, False):
        _link_all(traces, same_rules)
    wholes: dict[int, Found | None] = {}  # what replaces a trace: its conversation, or None for a later one
    for trace in traces:
        if trace.earlier:
            wholes[id(trace.found)] = None
        elif trace.later:
            chain = [trace]
            while later := chain[-1].later:
                chain.append(later)
            wholes[id(trace.found)] = _whole(chain)
    return [[own for found in source if (own := wholes.get(id(found), found))] for source in sources]
