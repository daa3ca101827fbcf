"""A generator's examples: the questions that a label answers, and the answers as it should write them.

A diagnosis is asked for with only the lines that its label can fill. So a label without a fix teaches
nothing about fixes, and one that names only an agent still teaches that.
"""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from whowhen.errors import InputError
from whowhen.models.budget import Cutter
from whowhen.models.chat.prompts import Prompt, TooLong, prompt_for, shown_steps
from whowhen.models.chat.questions import AGENT, ANALYSIS, FAULT, FIX, STEP, Question, diagnosis_keys
from whowhen.models.chat.templates import markup
from whowhen.recipe.settings import QUESTIONS, InputSettings, QuestionKind, Recipe
from whowhen.records import FAULTS, Excerpt, Trajectory, digest, label_of
from whowhen.strategies import midpoint, segments_towards

logger = logging.getLogger(__name__)

Row = dict[str, Any]  # an example as a prepared folder holds it
Answered = tuple[Question, str]

# Why a label teaches less than a whole answer. Manifests and summaries store the keys.
_LACKS = {
    "only_an_agent": "name only an agent, so they teach only that",
    "step_not_shown": "name a step outside input.likeliest_steps, so they give no example of the whole log",
    "reason_not_visible": "have a reason that the log alone doesn't show, so it is left out",
    "no_reason": "have no analysis or reason to teach",
    "no_fault": "have no kind of fault to teach",
    "no_fix": "have no fix to teach",
}


def _one_line(text: str | None) -> str:
    return " ".join((text or "").split())


def reason_of(log: Trajectory) -> str:
    """Return the label's reason, unless it rests on what the log doesn't show: that teaches inventing."""
    return _one_line(log.label.reason) if log.label and log.label.visible is not False else ""


def analysis_of(log: Trajectory) -> str:
    return _one_line(log.label.analysis if log.label else None) or reason_of(log)


def _fix_of(log: Trajectory) -> str:
    return _one_line(label_of(log).fix) if analysis_of(log) else ""


def _answered(log: Trajectory, question: Question, option: int, cutter: Cutter) -> Answered:
    answer, reason = question.answer(option, cutter), reason_of(log)
    if reason and question.needs_reason(option):
        answer += f"\nReason: {cutter.opening(reason, cutter.settings.reason_tokens)}"
    return question, answer


def _diagnosis(log: Trajectory, question: Question, cutter: Cutter) -> Answered:
    settings, lines = cutter.settings, {AGENT: cutter.name(log.blamed or "")}
    if label := log.label:
        lines = {
            ANALYSIS: cutter.opening(analysis_of(log), settings.analysis_tokens),
            STEP: str(label.step),
            AGENT: cutter.name(log.steps[label.step].agent),
            FAULT: label.fault if label.fault and label.fault in FAULTS else "",
            FIX: cutter.opening(_fix_of(log), settings.fix_tokens),
        }
    keys = tuple(key for key in question.keys if lines.get(key))
    return replace(question, keys=keys), "\n".join(f"{key}: {lines[key]}" for key in keys)


def _is_drawn(log: Trajectory, share: float, purpose: str) -> bool:
    """Choose about `share` of all logs, and the same ones each time. A digest has 16 hexadecimal digits."""
    return int(digest(f"{purpose} {log.id}"), 16) < share * 16**16


def _is_shown(log: Trajectory, question: Question, settings: InputSettings) -> bool:
    """Whether the prompt holds the labelled step. No model could find one that it doesn't."""
    return not log.label or log.label.step in shown_steps(question, settings)


def _of_whole_log(log: Trajectory, whole: Excerpt, recipe: Recipe, cutter: Cutter) -> list[Answered]:
    question = Question.of("which_step", whole, cutter.settings)
    if not log.label:
        return [_diagnosis(log, replace(question, keys=(AGENT,)), cutter)]
    if not _is_shown(log, question, cutter.settings):
        return []
    if not question.keys:
        return [_answered(log, question, log.label.step, cutter)]
    asked, answer = _diagnosis(log, question, cutter)
    examples = [(asked, answer)]
    if asked.keys != (STEP, AGENT) and _is_drawn(log, recipe.sft.plain_share, "plain"):
        examples.append(_diagnosis(log, replace(question, keys=(STEP, AGENT)), cutter))
    return examples


def _of_searches(log: Trajectory, whole: Excerpt, recipe: Recipe, cutter: Cutter) -> list[Answered]:
    """Return a draw of the questions that a walk and a binary search would ask."""
    if not log.label or not _is_drawn(log, recipe.sft.search_share, "search"):
        return []
    decisive = log.label.step

    def drawn(excerpts: list[Excerpt], count: int) -> list[Excerpt]:
        seed = recipe.protocol.seeds[0]
        return sorted(excerpts, key=lambda own: digest(f"{seed} {log.id} {own.start} {own.end}"))[:count]

    def example(kind: QuestionKind, excerpt: Excerpt, yes: bool) -> Answered:
        return _answered(log, Question.of(kind, excerpt, cutter.settings), 0 if yes else 1, cutter)

    examples = [example("is_error", whole.segment(0, decisive), True)]
    # One no, to balance the yes. Nobody has said whether the steps after the decisive one are sound.
    for prefix in drawn([whole.segment(0, step) for step in range(decisive)], 1):
        examples.append(example("is_error", prefix, False))
    for segment in drawn(segments_towards(whole, decisive), recipe.sft.halves_per_log):
        examples.append(example("which_half", segment, decisive <= midpoint(segment.start, segment.end)))
    return examples


def _with_thought(log: Trajectory, answer: str, cutter: Cutter) -> str:
    if not (most := cutter.settings.thinking_tokens):
        return answer
    # Before the decisive step, a label's reasoning would tell of unseen steps.
    marks, is_sound = markup(cutter), answer == "Answer: No"
    thought = "" if is_sound else cutter.opening(analysis_of(log).replace(marks.end, ""), most)
    return f"{marks.start}\n{thought.rstrip()}{marks.closing}{answer}"


def training_prompt(log: Trajectory, question: Question, cutter: Cutter) -> Prompt:
    """Return the prompt of a question about this log, and refuse a log that doesn't fit."""
    try:
        return prompt_for(question, cutter)
    except TooLong as error:
        raise InputError(f"{log.id}: {error}. Raise input.prompt_tokens.") from None


def chat_rows(
    log: Trajectory, recipe: Recipe, cutter: Cutter, kinds: Sequence[QuestionKind] = QUESTIONS
) -> list[Row]:
    """Return a generator's examples of one log. Any that show the whole log come first."""
    whole, rows = Excerpt.of(log, recipe.input.show_answer), []
    examples = _of_whole_log(log, whole, recipe, cutter) + _of_searches(log, whole, recipe, cutter)
    for question, answer in examples:
        if question.kind not in kinds:
            continue
        prompt = training_prompt(log, question, cutter)
        rows.append(
            {
                "question": question.kind,
                "prompt": prompt.messages,
                "completion": [{"role": "assistant", "content": _with_thought(log, answer, cutter)}],
                # With this, other trainers end the prompt where we do under a template such as Qwen3's.
                "chat_template_kwargs": {"enable_thinking": bool(cutter.settings.thinking_tokens)},
                "first_step": question.excerpt.start,
                "last_step": question.excerpt.end,
                "prompt_tokens": len(prompt.ids),
                "squeezed": prompt.squeezed,
                "characters_cut": prompt.characters_cut,
            }
        )
    return rows


def _warn_of_cuts(texts: Sequence[str], setting: str, cutter: Cutter) -> None:
    most = getattr(cutter.settings, setting)
    lengths = [len(cutter.encode(cutter.inert(text))) for text in texts if text]
    if most and (cut := sum(length > most for length in lengths)):
        logger.warning(
            "%d of %d texts are cut to input.%s (%d). The longest has %d tokens.",
            cut,
            len(lengths),
            setting,
            most,
            max(lengths),
        )


def label_counts(logs: Sequence[Trajectory], settings: InputSettings) -> dict[str, int]:
    """Count the labels that teach less than a whole answer, under the keys of `_LACKS`."""
    labelled, keys = [log for log in logs if log.label], diagnosis_keys(settings)
    counts = Counter(only_an_agent=len(logs) - len(labelled))
    for log in labelled:
        label, whole = label_of(log), Question.of("which_step", Excerpt.of(log), settings)
        counts["step_not_shown"] += not _is_shown(log, whole, settings)
        if (settings.ask_reason or settings.thinking_tokens) and not analysis_of(log):
            counts["reason_not_visible" if _one_line(label.reason) else "no_reason"] += 1
        counts["no_fault"] += FAULT in keys and label.fault not in FAULTS
        counts["no_fix"] += FIX in keys and not _fix_of(log)
    return {key: counts[key] for key in _LACKS if counts[key]}


def warn_of_unused(logs: Sequence[Trajectory], cutter: Cutter) -> None:
    """Say how many labels teach less than a whole answer, and how many texts are cut."""
    settings, labelled = cutter.settings, [log for log in logs if log.label]
    for key, count in label_counts(logs, settings).items():
        logger.warning("%d of %d labels %s.", count, len(logs), _LACKS[key])
    analyses = list(map(analysis_of, labelled))
    _warn_of_cuts(analyses, "thinking_tokens", cutter)
    keys = diagnosis_keys(settings)
    if ANALYSIS in keys:
        _warn_of_cuts(analyses, "analysis_tokens", cutter)
    if FIX in keys:
        _warn_of_cuts(list(map(_fix_of, labelled)), "fix_tokens", cutter)
    if settings.ask_reason:
        _warn_of_cuts(list(map(reason_of, labelled)), "reason_tokens", cutter)
