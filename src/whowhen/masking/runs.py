"""A run with placeholders for what must not be passed on."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from whowhen.errors import InputError, listed
from whowhen.masking.names import Span, kind_of
from whowhen.masking.patterns import emails_in, own_credentials, phones_in, secrets_in
from whowhen.masking.values import is_distinctive, looks_made
from whowhen.records import Attribution, Label, Step, Trajectory

logger = logging.getLogger(__name__)

Wanted = bool | str | re.Pattern[str] | Iterable[str | re.Pattern[str]]
_Text = TypeVar("_Text", str, str | None)

_NOUNS = {
    "SECRET": ("secret", "secrets"),
    "EMAIL": ("email address", "email addresses"),
    "PHONE": ("phone number", "phone numbers"),
    "MASKED": ("match of your patterns", "matches of your patterns"),
}
_HEAD = 6  # characters by which a known secret is looked up
_TELLING = 8  # letters of a secret that give it away
_LONGEST_REPEAT = 256
_PLACEHOLDER = re.compile(rf"(\[(?:{'|'.join(_NOUNS)})_\d+\])")
_PIECE = re.compile(rf"{_PLACEHOLDER.pattern}|[\w-]{{4,}}")


def _pattern(wanted: str | re.Pattern[str]) -> re.Pattern[str]:
    if isinstance(wanted, re.Pattern):
        return wanted
    if not isinstance(wanted, str) or not wanted.startswith("re:") or wanted == "re:":
        raise InputError(f"--mask {wanted}: unknown. Pass emails, phones, or re: and a regular expression.")
    try:
        return re.compile(wanted.removeprefix("re:"))
    except (re.error, OverflowError) as error:
        raise InputError(f"--mask {wanted}: not a regular expression ({error}). Correct it.") from None


@dataclass(frozen=True)
class Masking:
    """What to mask."""

    secrets: bool = True
    emails: bool = False
    phones: bool = False
    patterns: tuple[re.Pattern[str], ...] = ()
    # A command may pass over its runs several times, and warns of each once.
    _told: set[object] = field(default_factory=set, init=False, compare=False, repr=False)

    @classmethod
    def of(cls, wanted: Wanted | None, off: bool = False) -> "Masking":
        """Secrets and whatever is named, or nothing for False."""
        if off and wanted:
            raise InputError("--no-mask turns all masking off, and --mask asks for more. Keep one.")
        if wanted is None or isinstance(wanted, bool):
            return cls(secrets=not off and wanted is not False)
        given = [wanted] if isinstance(wanted, str | re.Pattern) else list(wanted)
        names = [own.strip().lower().removesuffix("s") if isinstance(own, str) else "" for own in given]
        rest = [
            own for own, name in zip(given, names, strict=True) if name not in ("secret", "email", "phone")
        ]
        return cls(True, "email" in names, "phone" in names, tuple(map(_pattern, rest)))

    def record(self) -> list[str] | bool | None:
        """Return these settings as a job stores them: None for the default, and False for no masking."""
        if not self.secrets:
            return False
        more = [name for name, masked in (("emails", self.emails), ("phones", self.phones)) if masked]
        return more + [repr(own) for own in self.patterns] or None

    def apply(self, logs: Sequence[Trajectory], where: str) -> list["MaskedRun"]:
        """Mask each run by itself, and warn with the count. `where` is what the runs go into."""
        runs = [MaskedRun(log, self) for log in logs]
        new = {(where, run.log.id, hash(run.log.steps)): run for run in runs if run.counts}
        if untold := [run for key, run in new.items() if key not in self._told]:
            self._told.update(new)
            counts = sum((run.counts for run in untold), Counter[str]())
            found = ", ".join(
                f"{counts[kind]} {one if counts[kind] == 1 else several}"
                for kind, (one, several) in _NOUNS.items()
                if counts[kind]
            )
            ids = listed([run.log.id for run in untold])
            logger.warning("Masked %s in %s, from %s. --no-mask leaves them in.", found, where, ids)
        return runs

    def text(self, text: str) -> str:
        """Mask a text that belongs to no run."""
        return MaskedRun(Trajectory(id="", task_id="", task=text, steps=()), self).log.task

    def values(self, key: str, values: Collection[str]) -> dict[str, str]:
        """Map the values that runs have under `key` to masked ones. Different secrets stay different."""
        meta = {f"{number} {key}": value for number, value in enumerate(values)}
        run = MaskedRun(Trajectory(id="", task_id="", task="", steps=(), meta=meta), self)
        return {value: run.value(key, value) for value in values}

    def quotes(self, log: Trajectory, answer: Attribution) -> Attribution:
        """Mask what an answer quotes, for a file. Its agent stays, since that is compared with labels."""
        texts = (answer.reason, answer.analysis, answer.fix, answer.cause, answer.judge_cause)
        if not (any(texts) or answer.evidence):
            return answer
        return replace(MaskedRun(log, self).answer(answer), agent=answer.agent)


def _stated(key: str, value: str) -> list[Span]:
    """Find the secrets in a value, with its key as their name."""
    if kind_of(key) == "password" and value:
        return [(0, len(value))]
    opening = f'{key}="'
    statement = opening + re.sub(r'["\\\n]', "_", value) + '"'
    spans = [(start - len(opening), end - len(opening)) for start, end in secrets_in(statement)]
    return [(max(start, 0), min(end, len(value))) for start, end in spans if end > 0]


class MaskedRun:
    """`log` is the masked run, under its own id.

    Placeholders are numbered as the run first shows their values. So they depend on no other run, and,
    unlike a hash, let nobody test a guess.
    """

    def __init__(self, log: Trajectory, masking: Masking) -> None:
        self.counts = Counter[str]()  # of distinct values
        self.log = self.original = log
        self._masking = masking
        self._placeholders: dict[tuple[str, str], str] = {}
        self._written: dict[str, tuple[str, str]] = {}  # each value's kind and placeholder
        if not masking.secrets:
            return
        self._credentials = own_credentials()
        texts = [log.task, log.error or "", log.instructions or "", log.correct_answer or ""]
        texts += [text for step in log.steps for text in (step.agent, step.note, step.content)]
        self._found = {text: list(secrets_in(text)) for text in set(texts)}
        # A value that only its name gave away is as secret where it stands alone.
        values = {text[start:end] for text, spans in self._found.items() for start, end in spans}
        for key, own in log.meta.items():
            values.update(str(own)[start:end] for start, end in _stated(key, str(own)))
        self._known = {value for value in values if len(value) <= _LONGEST_REPEAT and is_distinctive(value)}
        self._lengths = defaultdict[str, set[int]](set)
        for value in self._known:
            self._lengths[value[:_HEAD]].add(len(value))
        self.log = self._masked(log)

    def _repeats(self, text: str) -> Iterator[Span]:
        for value in self._credentials:
            if value in text:
                yield from (match.span() for match in re.finditer(re.escape(value), text))
        for start in range(len(text) if self._known else 0):
            for length in self._lengths.get(text[start : start + _HEAD], ()):
                value, end = text[start : start + length], start + length
                if value not in self._known or end > len(text):
                    continue
                # A word or a number may also be part of a longer one.
                inside = text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()
                if not inside or looks_made(value) or text.endswith("\\n", 0, start):
                    yield start, end

    def _spans(self, text: str, stated: Iterable[Span]) -> list[tuple[int, int, str]]:
        """Return the spans to mask, in order. Overlapping ones are joined, so no part of either is left."""
        masking, found = self._masking, self._found.get(text)
        kinds: dict[str, Iterable[Span]] = {
            "SECRET": [*(secrets_in(text) if found is None else found), *self._repeats(text), *stated],
            "EMAIL": emails_in(text) if masking.emails else (),
            "PHONE": phones_in(text) if masking.phones else (),
            "MASKED": (match.span() for own in masking.patterns for match in own.finditer(text) if match[0]),
        }
        spans = [(start, end, kind) for kind, own in kinds.items() for start, end in own]
        merged: list[tuple[int, int, str]] = []
        for start, end, kind in sorted(spans, key=lambda span: (span[0], -span[1])):
            if merged and start < merged[-1][1]:
                merged[-1] = (merged[-1][0], max(end, merged[-1][1]), merged[-1][2])
            else:
                merged.append((start, end, kind))
        return merged

    def _placeholder(self, kind: str, written: str) -> str:
        value = written
        if kind == "EMAIL":
            value = value.casefold().replace("%40", "@")
        elif kind == "PHONE":
            value = re.sub(r"\D", "", value)
            value = value.removeprefix("1") if len(value) == 11 else value
        if (kind, value) not in self._placeholders:
            self.counts[kind] += 1
            self._placeholders[kind, value] = f"[{kind}_{self.counts[kind]}]"
        self._written[written.lower()] = kind, self._placeholders[kind, value]
        return self._placeholders[kind, value]

    def text(self, text: _Text, stated: Iterable[Span] = ()) -> _Text:
        """`stated` are spans that are known to be secret."""
        if not (text and self._masking.secrets):
            return text
        parts, done = [], 0
        for start, end, kind in self._spans(text, stated):
            parts += [text[done:start], self._placeholder(kind, text[start:end])]
            done = end
        return "".join(parts) + text[done:]

    def value(self, key: str, value: str) -> str:
        return self.text(value, _stated(key, value))

    def _step(self, step: Step) -> Step:
        agent, note, content, tool = self.text(step.agent), step.note, step.content, step.tool
        return replace(
            step, agent=agent, note=self.text(note), content=self.text(content), tool=self.text(tool)
        )

    def _label(self, label: Label) -> Label:
        return replace(
            label,
            agent=self.text(label.agent),
            reason=self._quoting(label.reason),
            analysis=self._quoting(label.analysis),
            fix=self._quoting(label.fix),
        )

    def _masked(self, log: Trajectory) -> Trajectory:
        # What every prompt holds comes first, so that its numbers depend on nothing else.
        return replace(
            log,
            task=self.text(log.task),
            steps=tuple(map(self._step, log.steps)),
            parts=(),
            error=self.text(log.error),
            instructions=self.text(log.instructions),
            correct_answer=self.text(log.correct_answer),
            label=log.label and self._label(log.label),
            blamed=self.text(log.blamed),
            meta={
                key: self.value(key, own) if isinstance(own, str) else own for key, own in log.meta.items()
            },
        )

    def _quoting(self, text: _Text) -> _Text:
        """Mask a text about the run. It may quote only a piece of a secret, which no pattern would match."""
        if not (text and self._masking.secrets):
            return text
        parts = _PLACEHOLDER.split(text)  # a remote model's reason has some already
        parts[::2] = map(self.text, parts[::2])
        return _PIECE.sub(self._piece, "".join(parts))

    def _piece(self, match: re.Match[str]) -> str:
        piece = match[0].lower()
        for value, (kind, placeholder) in self._written.items():
            if piece not in value:
                continue
            if not piece.isalpha():
                return placeholder
            # A word of an address, such as "customer", may also be a word of the sentence.
            if kind == "SECRET" and (len(piece) >= _TELLING or piece in re.findall(r"[^\W\d_]+", value)):
                return placeholder
        return match[0]

    def answer(self, answer: Attribution) -> Attribution:
        """An answer about the original run, masked."""
        return replace(
            answer,
            agent=self.text(answer.agent),
            reason=self._quoting(answer.reason),
            analysis=self._quoting(answer.analysis),
            fix=self._quoting(answer.fix),
            cause=self._quoting(answer.cause),
            judge_cause=self._quoting(answer.judge_cause),
            evidence=answer.evidence
            and tuple(replace(own, text=self._quoting(own.text)) for own in answer.evidence),
        )

    def restored(self, answer: Attribution) -> Attribution:
        """An answer about the masked run, with its agent's real name."""
        pairs = zip(self.log.steps, self.original.steps, strict=True)
        real = next((own.agent for shown, own in pairs if shown.agent == answer.agent), answer.agent)
        return replace(answer, agent=real)
