"""Runs in which no agent says anything: they broke off before any reply, or their file was misread."""

from collections.abc import Sequence

from whowhen.errors import InputError, listed
from whowhen.logs.run_fields import Remarks
from whowhen.records import Trajectory


def _is_silent(log: Trajectory) -> bool:
    """A label shows that someone has read the steps, so a labelled run is no misreading."""
    speaks = any(step.kind == "agent" and step.content.strip() for step in log.steps)
    return not (speaks or log.label or log.blamed)


def _refusal(log: Trajectory, place: str) -> InputError:
    if empty := [step.agent for step in log.steps if step.kind == "agent"]:
        cause = f"every step of {empty[0][:40]!r} is empty"
        cure = "Put each reply's text under `content`."
    else:
        speakers = dict.fromkeys(repr(step.speaker[:40]) for step in log.steps)
        cause = f"its only speakers are {listed(list(speakers))}"
        cure = "Add the replies to its messages. If one of these is an agent, pass --kind NAME=agent."
    return InputError(f"{place}: no agent says anything, because {cause}. {cure}")


def check_silent(logs: Sequence[Trajectory], places: Sequence[str], remarks: Remarks) -> InputError | None:
    """Return the refusal of a reading that has only such runs, unless errors explain them.

    Beside other runs they are kept, with a warning, so that failure rates count them.
    """
    silent = [(log, place) for log, place in zip(logs, places, strict=True) if _is_silent(log)]
    unexplained = [(log, place) for log, place in silent if not log.error]
    if unexplained and len(silent) == len(logs):
        return _refusal(*unexplained[0])
    for _, place in unexplained:
        remarks.notes.append(
            f"{place}: no agent says anything, and no error says why. It still counts as a run. "
            "If the file holds replies, they were not read."
        )
    return None
