"""What a person asked, within the text that a program sends in their name."""

import re

# By name, because people put tags of their own around what they ask.
_CONTEXT_TAGS = (
    "system-reminder",
    r"ide_\w+",
    r"local-command-\w+",
    "user-prompt-submit-hook",
    "session_context",
    "loaded_context",
    "environment_context",
    "user_instructions",
    "permissions instructions",
    "recommended_plugins",
    "skill",
    "hook_context",
    "in-app-browser-context",
    "codex_internal_context",
    "goal_context",
    "turn_aborted",
)
_CONTEXT = re.compile(
    rf"\s*(?:<({'|'.join(_CONTEXT_TAGS)})(?: [^<>\n]*)?>|# AGENTS\.md instructions.*\n\s*<(INSTRUCTIONS)>)"
)
# What stands before and after the task in the agents' own templates.
_TEMPLATES = (
    ("\nTask Description:\n", "\nCurrent terminal state:"),
    ("\nInstruction:\n", "\nYour response must be a JSON object"),
    ("<pr_description>\nConsider the following PR description:", "</pr_description>"),
    ("<pr_description>", "</pr_description>"),
    ("<issue_description>", "</issue_description>"),
    ("\nISSUE:\n", "\nINSTRUCTIONS:"),
    ("Please solve this issue:", "\nYou can execute bash commands"),
)
# Where programs put the user's standing rules: Codex's two forms, Gemini CLI's and Claude Code's.
_RULES = (
    ("<user_instructions>", "</user_instructions>"),
    ("<INSTRUCTIONS>", "</INSTRUCTIONS>"),
    ("--- Context from: ", "--- End of Context from: "),
    ("\n# claudeMd\n", "</system-reminder>"),
)
_EDITOR_REQUEST = re.compile(r"^## My request(?: for Codex)?:", re.MULTILINE)


def between(text: str, opening: str, closing: str) -> str:
    inner, closed, _ = text.partition(opening)[2].partition(closing)
    return inner.strip() if closed else ""


def tagged(text: str, tag: str) -> str:
    return between(text, f"<{tag}>", f"</{tag}>")


def _all_between(text: str, opening: str, closing: str) -> list[str]:
    parts = (part.partition(closing) for part in text.split(opening)[1:])
    return [inner.strip() for inner, closed, _ in parts if closed]


def context_of(text: str) -> str:
    """Return the blocks of context that a program or an editor put before what was typed."""
    start = 0
    while match := _CONTEXT.match(text, start):
        closing = f"</{match[1] or match[2]}>"
        if (end := text.find(closing, match.end())) < 0:
            break
        start = end + len(closing)
    return text[:start]


def rules_in(context: str) -> list[str]:
    """Return what a block of context quotes of files such as AGENTS.md."""
    return next(filter(None, (_all_between(context, *ends) for ends in _RULES)), [])


def typed(text: str) -> str:
    text = text.removeprefix(context_of(text)).strip()
    return _EDITOR_REQUEST.split(text, 1)[-1].strip() if text.startswith("# ") else text


def templated(request: str) -> str:
    """The task within a known template, which can be longer than all that a model is shown of a task."""
    plain = request.replace("\r\n", "\n")
    return next(filter(None, (between(plain, *ends) for ends in _TEMPLATES)), "")
