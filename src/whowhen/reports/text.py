"""Logs and attributions as plain text for a terminal."""

import textwrap
from collections import Counter
from collections.abc import Iterable, Sequence

from whowhen.records import (
    ERROR_MARK,
    Attribution,
    Step,
    Trajectory,
    conventional_kind,
    has_failed,
    name_key,
    same_agent,
)
from whowhen.reports.markup import markdown, percent, printable


def excerpt(text: str, length: int) -> str:
    line = " ".join(text.split())
    return printable(line if len(line) <= length else f"{line[: length - 3]}...")


def _title(log: Trajectory) -> str:
    synthetic = ", synthetic" if log.synthetic else ""
    return f"{excerpt(log.id, 200)} ({len(log.steps)} steps{synthetic})"


def _label(log: Trajectory) -> list[str]:
    if log.label is None:
        return []
    reason = f": {excerpt(log.label.reason, 300)}" if log.label.reason else ""
    maker = f" (model-labelled, by {excerpt(by.removeprefix('model:'), 80)})" if (by := log.label.by) else ""
    lines = [f"  Label{maker}: step {log.label.step}, {excerpt(log.label.agent, 80)}{reason}"]
    if log.label.diagnosed_by and log.label.analysis:
        teacher = excerpt(log.label.diagnosed_by.removeprefix("model:"), 80)
        lines.append(f"  Analysis (written by a model, {teacher}): {excerpt(log.label.analysis, 600)}")
    if not same_agent(log.label.agent, speaker := log.steps[log.label.step].agent):
        lines.append(f"  But that step is by {excerpt(speaker, 80)}. Steps count from 0.")
    return lines


def _error(log: Trajectory, length: int) -> list[str]:
    return [f"  Error: {excerpt(log.error, length)}"] if log.error else []


def unevident_kind(step: Step) -> str:
    """Return the step's kind and failure, unless its speaker, note or text shows them already."""
    evident = "tool" if step.note.partition(" ")[0] == "tool" else name_key(step.agent)
    plain = step.kind == evident or step.kind == "agent" == conventional_kind(step.agent)
    words = [] if plain else [step.kind]
    if step.failed and ERROR_MARK not in step.content:
        words.append("failed")
    return ", ".join(words)


def log_text(log: Trajectory) -> str:
    lines = [_title(log), f"  Task: {excerpt(log.task, 1000)}"]
    if log.instructions:
        lines.append(f"  Instructions: {excerpt(log.instructions, 200)}")
    if log.started:
        lines.append(f"  Started: {excerpt(log.started, 80)}")
    if log.succeeded is not None:
        lines.append(f"  Outcome: {'succeeded' if log.succeeded else 'failed'}")
    lines += _error(log, 1000) + _label(log)
    for number, step in enumerate(log.steps):
        kind = f" [{own}]" if (own := unevident_kind(step)) else ""
        lines.append(f"  Step {number}, {excerpt(step.speaker, 80)}{kind}:")
        lines.append(textwrap.indent(printable(step.content.strip()), "      "))
    return "\n".join(lines) + "\n"


def doubts(answer: Attribution) -> list[str]:
    """Return what a reader must know before believing the answer's step."""
    sentences = []
    if answer.step is None:
        return []
    if answer.uncertain and answer.scores:
        sentences.append("Uncertain: this step is more likely wrong than right, so it is only a best guess.")
    elif answer.uncertain:
        sentences.append("Uncertain: this model gives no score, so nothing shows how sure it is.")
    if answer.failed is None:
        sentences.append("The log doesn't say whether the run failed. This answer holds only if it did.")
    elif not answer.failed:
        sentences.append("The run is marked successful, so it may have no mistake.")
    return sentences


def _trust(log: Trajectory, answer: Attribution) -> list[str]:
    if answer.coverage and answer.suspects:
        if len(answer.suspects) == len(log.steps) > 1:
            return ["  The model can't rule out any step. More labelled runs would narrow the suspects down."]
        steps = ", ".join(map(str, answer.suspects))  # all of them, or the promise would not hold
        return [
            f"  Read {len(answer.suspects)} of {len(log.steps)} steps: {steps}. "
            f"In {answer.coverage:.0%} of runs like this one, the decisive step is among those listed."
        ]
    if answer.unfamiliar and not _is_sound(answer):
        return ["  The model has not seen this agent system. `whowhen train specialist` can learn it."]
    return []


def judge_note(answer: Attribution) -> str | None:
    if answer.judge_cause:
        return f"This is our own model's answer, without the judge: {answer.judge_cause}."
    if answer.judge_step not in (None, answer.step):
        return f"The judge chose step {answer.judge_step}, and the reason and the fix are about that one."
    return None


def _is_sound(answer: Attribution) -> bool:
    return answer.failed is False and answer.candidates == ()


def _diagnosis(log: Trajectory, answer: Attribution) -> list[str]:
    """Return what a chat model said of the run. It comes first, because it is what a reader can act on."""
    lines = []
    if _is_sound(answer):
        lines.append("  The judge found that this run succeeded, so no step is blamed.")
    elif answer.failed and has_failed(log) is None:
        lines.append("  The log doesn't say whether the run failed. The judge found that it did.")
    if answer.reason:
        lines.append(f"  Reason (written by a model): {excerpt(answer.reason, 1500)}")
    if answer.fix:
        lines.append(f"  Fix (written by a model): {excerpt(answer.fix, 600)}")
    if answer.fault:
        lines.append(f"  Fault: {excerpt(answer.fault, 80)}")
    if note := judge_note(answer):
        lines.append(f"  {excerpt(note, 300)}")
    return lines


def attribution_text(log: Trajectory, answer: Attribution) -> str:
    def named(step: int) -> str:
        score = f" (score {answer.scores[step]:.2f})" if answer.scores else ""
        return f"step {step}, {excerpt(log.steps[step].agent, 80)}{score}"

    lines = [_title(log), f"  Task: {excerpt(log.task, 200)}", *_error(log, 200), *_diagnosis(log, answer)]
    lines += [f"  {sentence}" for sentence in doubts(answer)]
    if answer.step is not None:
        lines += [
            f"  {'Best guess' if answer.uncertain else 'Suspect'}: {named(answer.step)}",
            f"      {excerpt(log.steps[answer.step].content, 400)}",
        ]
        if answer.source not in (None, str(answer.step)):
            lines.append(f"  Source: {excerpt(str(answer.source), 200)}")
        if answer.agent and not same_agent(answer.agent, log.steps[answer.step].agent):
            lines.append(f"  The model blames {excerpt(answer.agent, 80)}, who did not take that step.")
    elif not _is_sound(answer):
        lines.append(f"  No answer from {answer.strategy}: {excerpt(str(answer.cause), 300)}.")
    if answer.evidence:
        lines.append("  Evidence:")
        lines += [f"    {excerpt(own.text, 300)}" for own in answer.evidence]
    if others := [step for step in answer.suspects or () if step != answer.step][:3]:
        lines.append(f"  Next: {'; '.join(map(named, others))}")
    if answer.shortened and answer.tokens:
        lines.append("  The model was shown a shortened log.")
    return "\n".join(lines + _trust(log, answer) + _label(log)) + "\n"


def blame_counts(agents: Iterable[str | None]) -> list[tuple[str, int]]:
    """Commonest first. Spellings of one name count together, under the first that was seen."""
    spellings: dict[str, str] = {}
    names = (spellings.setdefault(name_key(agent), agent) for agent in agents if agent)
    return Counter(names).most_common()


def blame_summary(answers: Sequence[Attribution]) -> str:
    """Which agents a model blames most, as a table."""
    counts = blame_counts(answer.agent for answer in answers)
    if sound := sum(map(_is_sound, answers)):
        counts.append(("(found to have succeeded)", sound))
    if unanswered := len(answers) - sum(count for _, count in counts):
        counts.append(("(no answer)", unanswered))
    rows = [[excerpt(name, 60), str(count), f"{percent(count / len(answers))}%"] for name, count in counts]
    runs = "1 run" if len(answers) == 1 else f"{len(answers)} runs"
    return f"Agents that the model blames, in {runs}:\n\n{markdown(['Agent'], ['Runs', 'Share'], rows)}\n"
