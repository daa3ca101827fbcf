"""A trace's task, the error that ended it, and its outcome."""

import re
from typing import Any

from whowhen.logs.formats.message_formats import Message, role_of
from whowhen.logs.formats.spans.payloads import asked_in, messages_in
from whowhen.logs.formats.spans.span import UNEXPLAINED
from whowhen.logs.formats.spans.tree import Node
from whowhen.logs.formats.values import decoded, loose
from whowhen.logs.outcomes import overall
from whowhen.logs.run_fields import stated_task

_VERDICT = re.compile(r"((task|is|answer)[ _-])?(success|succeeded|correct|passed|resolved|outcome)")


def request_in(messages: list[Message]) -> str:
    """In a conversation that goes on, the first request says what the latest is about."""
    asked, replied, latest = "", False, ""
    for message in messages:
        if role_of(message) == "user" and not message.results and (text := message.content.strip()):
            asked, latest = asked or text, text if replied else ""
        replied |= bool(asked) and role_of(message) == "assistant"
    return f"{asked}\n\n{latest}" if latest not in ("", asked) else asked


def task_of(inputs: list[Any], prompt: list[Message]) -> str:
    """From the inputs of the trace, its root, and the spans around the first prompt, outermost first.

    Only a request is taken from them, since they may also hold the correct answer.
    """
    shown = [message.content for message in prompt]
    for depth, value in enumerate(map(decoded, inputs)):
        stated = stated_task(value) or stated_task(loose(value).get("kwargs"))
        if stated and (depth < 2 or not shown):  # deeper down, it is one agent's assignment
            return stated
        text = asked_in(value)
        text = request_in(messages_in(value)) or (text.strip() if isinstance(text, str) else "")
        # An input that the model never saw may be an id or a setting.
        if text and (not shown or any(text == own or (" " in text and text in own) for own in shown)):
            return text
    return ""


def crash_of(last: Node, tree: list[Node]) -> str:
    """An error that nothing recovered from: around the last step, or of an agent that came after it."""
    later = [node for node in tree if node.span.kind == "agent" and node.start > last.start]
    errors = []
    for node in [*last.lineage(), *later]:
        if node.span.error and node.span.kind != "tool":
            errors.append(node.span.error)
        elif node.span.output and node is not last and not errors and not node.span.error:
            break
    error = next((own for own in errors if own != UNEXPLAINED), UNEXPLAINED if errors else "")
    return error.partition("Traceback (most recent call last)")[0].strip() or error


def evaluations_of(last: Node, nodes: list[Node]) -> list[tuple[str, Any]]:
    """Return the evaluations of the whole run, or of its last reply. Any other judges one step."""
    around = set(last.lineage())
    return [
        evaluation
        for node in nodes
        if node in around or (node.span.kind == "other" and node.start >= last.end)
        for evaluation in node.span.evaluations
    ]


def outcome_of(scores: list[tuple[str, Any]]) -> bool | None:
    """A number called correctness is on a scale that the trace doesn't state."""
    return overall(
        value
        for name, value in scores
        if _VERDICT.fullmatch(name.lower())
        or (name.lower() == "correctness" and isinstance(value, bool | str))
    )
