"""Have a model label failed runs, and find those on which a person's look is worth most.

With `--keep-labels` it diagnoses runs that have a label instead. It is shown nothing of that label, so a
diagnosis that arrives at the labelled step is reasoning that the log alone supports.
"""

import logging
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from whowhen.data.choosing import labelling_order
from whowhen.data.corpus import of_marked_tasks
from whowhen.errors import InputError, listed
from whowhen.logs.diagnoses import takes_diagnosis
from whowhen.logs.folders import is_labels
from whowhen.logs.read_options import ReadOptions
from whowhen.logs.teacher_labels import DiagnosisFile, TeacherFile
from whowhen.models.chat_models import ChatModel, RemoteModel
from whowhen.models.fusion import default_weights, fuse
from whowhen.models.load import load
from whowhen.models.model import Model
from whowhen.models.options import ModelName, Options
from whowhen.records import Attribution, Candidates, Trajectory, has_failed, label_of
from whowhen.runtime.jobs import locked
from whowhen.runtime.progress import progress
from whowhen.workflows.attribute import attribute, gather_requests

logger = logging.getLogger(__name__)

REVIEW = 10
_SAVE_SECONDS = 10
_UNSURE = 0.5


@dataclass(frozen=True)
class Doubt:
    """A model's label that a person should check. `step` is None if the teacher found nothing wrong."""

    id: str
    step: int | None
    probability: float | None  # the teacher's
    own_step: int | None  # our model's answer
    why: str


@dataclass(frozen=True, kw_only=True)
class Labelled:
    """A teacher's labels file. It serves wherever a path does."""

    path: Path
    labels: int  # runs that have this teacher's label or surviving diagnosis, from now or before
    dropped: tuple[str, ...] = ()  # with `keep_labels`, the ids of those whose diagnosis did not survive
    sound: tuple[str, ...] = ()  # the ids of those in which the teacher found nothing wrong
    missing: tuple[str, ...] = ()  # the ids of those that a rerun asks about
    review: tuple[Doubt, ...] = field(default=(), repr=False)  # the most doubtful first
    batch: tuple[Path, ...] = ()

    def __fspath__(self) -> str:
        return str(self.path)


def unaided(options: Options) -> Options:
    """Return a teacher's options for `--keep-labels`. The functions below check their `unaided`."""
    if options.show_answer:
        raise InputError("--keep-labels wants diagnoses that rest on the log alone. Leave out --show-answer.")
    if options.reasons is False:
        raise InputError("--keep-labels is for the teacher's reasoning. Leave out --no-reasons.")
    return replace(options, unaided=True, show_answer=False)


def reading_for(teacher: Model, out: Path, reading: ReadOptions) -> ReadOptions:
    """Have the reader pass over `out`, unless it may hold the very labels that are to be diagnosed."""
    return reading if teacher.options.unaided and is_labels(out) else replace(reading, second_labels=out)


def _failed(logs: Sequence[Trajectory]) -> list[Trajectory]:
    if not (failed := [log for log in logs if not log.succeeded]):
        raise InputError(
            f"All {len(logs)} runs are marked successful, so none needs a label. Add failed ones."
        )
    if len(failed) < len(logs):
        logger.info("Skipped %d of %d runs that are marked successful.", len(logs) - len(failed), len(logs))
    return failed


def _to_diagnose(logs: Sequence[Trajectory], file: TeacherFile) -> list[Trajectory]:
    """Return the runs whose label can gain a diagnosis or has one in the file, with that label taken off."""
    labelled = [log for log in logs if log.label]
    wanted = [log for log in labelled if log.id in file.ranked or takes_diagnosis(label_of(log))]
    blamed = sum(bool(log.blamed) for log in logs if not log.label)
    skipped = {
        "have no label": len(logs) - len(labelled) - blamed,
        # Where one agent does most of the work, nearly any diagnosis would pass that check.
        "name only an agent (plain `label` can give those a step)": blamed,
        "have a person's analysis or a diagnosis already": len(labelled) - len(wanted),
    }
    causes = "; ".join(f"{count} {cause}" for cause, count in skipped.items() if count)
    if not wanted:
        raise InputError(
            f"No run has a labelled step to diagnose: {causes}. Pass --labels, or leave out --keep-labels."
        )
    if causes:
        logger.info("Skipped %d of %d runs: %s.", len(logs) - len(wanted), len(logs), causes)
    return [replace(log, label=None, wrong_steps=()) for log in wanted]


def _work(teacher: Model, logs: Sequence[Trajectory], out: Path) -> tuple[TeacherFile, list[Trajectory]]:
    """Return the teacher's file, and the runs that should end up in it."""
    maker = f"model:{teacher.source}"
    if not teacher.options.unaided:
        return TeacherFile(out, maker, logs), _failed(logs)
    if not isinstance(teacher, ChatModel):
        raise InputError(f"{teacher.source}: writes no text. Give --keep-labels a chat model as --teacher.")
    file = DiagnosisFile(out, maker, logs)
    runs = _to_diagnose(logs, file)
    if teacher.manifest and (seen := of_marked_tasks(runs, teacher.manifest.task_marks)):
        raise InputError(
            f"{teacher.source}: was trained on the tasks of {len(seen)} of these runs, so it would not "
            "reach their labels unaided. Pass another --teacher."
        )
    return file, runs


def _to_ask(failed: Sequence[Trajectory], file: TeacherFile, budget: int | None) -> list[Trajectory]:
    left = [log for log in failed if log.id not in file.ranked]
    if budget is None:
        return left
    room = max(0, budget - (len(failed) - len(left)))
    if room >= len(left):
        return left
    logger.info(
        "The budget of %d leaves out %d of %d failed runs. It counts the %d that the teacher has done.",
        budget,
        len(left) - room,
        len(failed),
        len(failed) - len(left),
    )
    # The labelled runs keep their places in the order, so a rerun chooses the same runs.
    return [log for log in labelling_order(failed) if log.id not in file.ranked][:room]


def unlabelled(
    teacher: Model, logs: Sequence[Trajectory], out: Path, budget: int | None = None
) -> list[Trajectory]:
    """Return the runs that `label` would ask about."""
    file, runs = _work(teacher, logs, out)
    return _to_ask(runs, file, budget)


def _teach(teacher: Model, logs: Sequence[Trajectory], file: TeacherFile) -> None:
    saved, causes, done = time.monotonic(), {}, len(file.ranked)
    try:
        with closing(attribute(teacher, logs, ["ranked"])) as answers:
            for log, answer in progress("labels", answers, len(logs)):
                if answer.candidates is None:
                    causes[log.id] = str(answer.cause)
                else:
                    file.add(log, teacher.options.masking.quotes(log, answer))
                if time.monotonic() > saved + _SAVE_SECONDS:
                    file.save()
                    saved = time.monotonic()
    finally:
        file.save()
    teacher.options.ledger.settle(strict=not file.ranked, done=done)
    if causes and not file.ranked:
        raise InputError(
            f"{teacher.source}: labelled no run ({listed(sorted(set(causes.values())))}). "
            "Remove the cause, or try another --teacher."
        )
    if causes:
        why = listed(sorted(set(causes.values())))
        logger.warning("%d runs got no label (%s): %s.", len(causes), listed(list(causes)), why)


def _doubt(log: Trajectory, ranked: Candidates, own: Attribution) -> tuple[float, Doubt]:
    """Return the chance that the label is right, as the two models together see it, and the doubt."""
    if not ranked:
        # Finding nothing wrong is a mistake if the run is known to have failed. Otherwise it is no surprise.
        chance = 0.0 if has_failed(log) else 1.0
        return chance, Doubt(log.id, None, None, own.step, "the teacher found nothing wrong")
    (step, share), *_ = ranked
    theirs = Attribution(id=log.id, strategy="ranked", agent=None, step=step, candidates=ranked)
    scores = fuse(log, own, theirs, default_weights(own)).scores or ()
    causes = []
    if share <= _UNSURE:
        causes.append("the teacher is unsure")
    if own.step != step:
        causes.append("our model disagrees")
    return scores[step], Doubt(log.id, step, share, own.step, ", and ".join(causes))


def _review(own: Model, logs: Sequence[Trajectory], file: TeacherFile, most: int) -> list[Doubt]:
    open_logs = [
        log
        for log in logs
        if log.id in file.ranked and log.id not in file.by_people and (not log.label or log.label.by)
    ]
    if not most or not open_logs:
        return []
    answers = progress("review", attribute(own, open_logs, ["ranked"]), len(open_logs))
    doubts = sorted((_doubt(log, file.ranked[log.id], answer) for log, answer in answers), key=lambda d: d[0])
    return [doubt for _, doubt in doubts if doubt.why][:most]


def label(
    teacher: Model,
    logs: Sequence[Trajectory],
    out: Path,
    model: ModelName = None,
    review: int = REVIEW,
    budget: int | None = None,
) -> Labelled:
    """Add the teacher's labels to `out`. `model` is our own, which only chooses the runs to review."""
    options = teacher.options
    own = load(
        model or "evidence", Options(options.show_answer, cache=options.cache, hardware=options.hardware)
    )
    if isinstance(own, RemoteModel):
        raise InputError(f"{own.source}: is remote, and --model names a local one. Pass it as --teacher.")
    batch, doubts = [], []
    with locked(out):
        file, failed = _work(teacher, logs, out)
        left, before = _to_ask(failed, file, budget), len(file.ranked)
        if options.ledger.batch:
            gather_requests(teacher, left, ["ranked"])
            batch = options.ledger.settle(done=before)
        else:
            if left:
                _teach(teacher, left, file)
            logger.info(
                "%s: added %d rows, and now has %d.", out, len(file.ranked) - before, len(file.ranked)
            )
            doubts = [] if options.unaided else _review(own, failed, file, review)
    dropped = [log.id for log in failed if log.id in file.ranked and not file.gives(log)]
    return Labelled(
        path=out,
        labels=sum(map(file.gives, failed)),
        dropped=tuple(dropped) if options.unaided else (),
        sound=() if options.unaided else tuple(dropped),
        missing=tuple(log.id for log in left if log.id not in file.ranked),
        review=tuple(doubts),
        batch=tuple(batch),
    )
