"""Put answers on their spans, in the tracer that the runs came from."""

import logging
from collections.abc import Iterable, Sequence

from whowhen.errors import InputError
from whowhen.logs.tracers import names_tracer, open_tracer
from whowhen.logs.tracers.tracer import Note
from whowhen.models.fusion import NOT_ASKED
from whowhen.models.model import Model
from whowhen.records import Attribution, Trajectory
from whowhen.reports.markup import printable
from whowhen.reports.text import attribution_text
from whowhen.strategies import NOTHING_WRONG

logger = logging.getLogger(__name__)


def _note(log: Trajectory, answer: Attribution, step: int, model: Model) -> Note:
    score = round(float(answer.scores[step]), 4) if answer.scores else None
    names = [own.name if own.name == "evidence" else own.source for own in model.parts()]
    details = {
        "step": step,
        "agent": answer.agent,
        "score": score,
        "uncertain": answer.uncertain,
        "fault": answer.fault,
        "reason": answer.reason,
        "fix": answer.fix,
        "judge_step": answer.judge_step,
        "model": " + ".join(names),
    }
    # Half a character in one reply would make the server refuse every answer that is sent with it.
    details = {key: printable(own) if isinstance(own, str) else own for key, own in details.items()}
    label = answer.fault or ("best_guess" if answer.uncertain else "suspect")
    stopgap = answer.judge_cause not in (None, NOT_ASKED, NOTHING_WRONG)
    return Note(step, label, score, attribution_text(log, answer).strip(), details, stopgap)


class WriteBack:
    """Gathers answers, and writes them once all are printed, so that an outage costs none."""

    def __init__(self, sources: Sequence[str]) -> None:
        if len(sources) != 1 or not names_tracer(sources[0]):
            raise InputError(
                "--write-back: needs one tracer as the only source. Pass phoenix:PROJECT or langfuse:."
            )
        self.tracer = open_tracer(sources[0])
        self._notes: dict[str, tuple[Trajectory, Note | None]] = {}

    def withdraw(self, logs: Iterable[Trajectory]) -> None:
        """Take back any earlier answer about these runs, which did not fail."""
        self._notes |= {log.id: (log, None) for log in logs}

    def add(self, log: Trajectory, answer: Attribution, model: Model) -> None:
        """The log and the answer are masked. Where a model merely gave no answer, the earlier one stays."""
        if answer.failed is False or (answer.step is None and answer.candidates == ()):
            self.withdraw([log])
        elif answer.step is not None:
            self._notes[log.id] = log, _note(log, answer, answer.step, model)

    def finish(self) -> None:
        written, removed = self.tracer.write(list(self._notes.values()))
        logger.info("Answers written to %s: %d. Outdated ones removed: %d.", self.tracer, written, removed)
