"""Logs and attributions as plain text for a terminal."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Sequence

from whowhen.strategies import COVERAGE
from whowhen.trajectory import Attribution, Trajectory, same_agent

# Control codes, and the marks that reorder text.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n"))


def _excerpt(text: str, length: int) -> str:
    line = " ".join(text.split())
    return printable(line if len(line) <= length else f"{line[: length - 3]}...")


def _title(log: Trajectory) -> str:
    return f"{_excerpt(log.id, 200)} ({len(log.steps)} steps{', synthetic' * log.synthetic})"


def _label(log: Trajectory) -> list[str]:
    if log.label is None:
        return []
    reason = f": {_excerpt(log.label.reason, 300)}" if log.label.reason else ""
    lines = [f"  Label: step {log.label.step}, {_excerpt(log.label.agent, 80)}{reason}"]
    if not same_agent(log.label.agent, speaker := log.steps[log.label.step].agent):
        lines.append(f"  But that step is by {_excerpt(speaker, 80)}. Steps count from 0.")
    return lines


def log_text(log: Trajectory) -> str:
    lines = [_title(log), f"  Task: {_excerpt(log.task, 1000)}", *_label(log)]
    for number, step in enumerate(log.steps):
        lines.append(f"  Step {number}, {_excerpt(step.speaker, 80)}:")
        lines.append(textwrap.indent(printable(step.content.strip()), "      "))
    return "\n".join(lines) + "\n"


def _trust(log: Trajectory, answer: Attribution) -> list[str]:
    if answer.unfamiliar:
        return [
            "  This log is unlike those that the model was trained on, so the suspects' guarantee is off.",
            "  Mark about 20 of your runs on the --html page, then run `whowhen train specialist`.",
        ]
    # Only a classifier knows whether a log is familiar, and it calibrates only this strategy.
    if answer.unfamiliar is None or answer.strategy != "all_at_once" or not answer.suspects:
        return []
    steps, count = _excerpt(", ".join(map(str, answer.suspects)), 100), len(answer.suspects)
    return [
        f"  To meet the decisive step {COVERAGE:.0%} of the time, read {count} of {len(log.steps)}: {steps}"
    ]


def attribution_text(log: Trajectory, answer: Attribution) -> str:
    def named(step: int) -> str:
        score = f" (score {answer.scores[step]:.2f})" if answer.scores else ""
        return f"step {step}, {_excerpt(log.steps[step].agent, 80)}{score}"

    lines = [_title(log), f"  Task: {_excerpt(log.task, 200)}"]
    if answer.step is None:
        lines.append(f"  No answer from {answer.strategy}: {_excerpt(str(answer.cause), 300)}.")
    else:
        lines += [
            f"  Suspect: {named(answer.step)}",
            f"      {_excerpt(log.steps[answer.step].content, 400)}",
        ]
        if answer.agent and not same_agent(answer.agent, log.steps[answer.step].agent):
            lines.append(f"  The model blames {_excerpt(answer.agent, 80)}, who did not take that step.")
    if answer.reason:
        lines.append(f"  Reason (written by a model): {_excerpt(answer.reason, 600)}")
    if others := [step for step in answer.suspects or () if step != answer.step][:3]:
        lines.append(f"  Next: {'; '.join(map(named, others))}")
    if answer.shortened and answer.tokens:
        lines.append("  The model was shown a shortened log.")
    return "\n".join(lines + _trust(log, answer) + _label(log)) + "\n"


def blame_counts(agents: Iterable[str | None]) -> list[tuple[str, int]]:
    """Commonest first. Spellings of one name count together, under the first that was seen."""
    spellings: dict[str, str] = {}
    names = (spellings.setdefault(agent.strip().casefold(), agent) for agent in agents if agent)
    return Counter(names).most_common()


def blame_summary(answers: Sequence[Attribution]) -> str:
    """Which agents a model blames most, as a table."""
    from whowhen.report.tables import markdown, percent  # tables imports this module

    counts = blame_counts(answer.agent for answer in answers)
    if unanswered := len(answers) - sum(count for _, count in counts):
        counts.append(("(no answer)", unanswered))
    rows = [[_excerpt(name, 60), str(count), f"{percent(count / len(answers))}%"] for name, count in counts]
    runs = f"{len(answers)} run{'s' * (len(answers) != 1)}"
    return f"Agents that the model blames, in {runs}:\n\n{markdown(['Agent'], ['Runs', 'Share'], rows)}\n"
