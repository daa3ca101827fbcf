"""The system prompts of a trace's model calls, as one run's instructions."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from whowhen.logs.formats.message_formats import Message, chat, role_of
from whowhen.logs.formats.values import decoded, items, loose, pick
from whowhen.logs.system_prompts import joined_instructions

# In turn: Anthropic, Bedrock and Vercel; the Responses API; Gemini; then frameworks' own.
_KEYS = ("system", "instructions", "systeminstruction", "systeminstructions", "systemprompt")
_AROUND = ("kwargs", "config", "request")
_STAMP = re.compile(r"\d{4}-\d\d-\d\d|\d\d?:\d\d(:\d\d(\.\d+)?)?|\d{9,}")
_WITH_DIGIT = re.compile(r"\b[^\W\d]*+\d[\w-]*")
_SENTENCE_END = re.compile(r"\n|(?<=[.!?])\s")
_ALIKE = 0.7  # the share of a prompt's words that an earlier one has, if it is a version of that one
_MOST_PROMPTS, _MOST_CHANGES = 10, 2  # for one agent


def system_text(value: Any) -> str:
    """Read a system prompt that is a text, a message, or a list of texts or parts."""
    inner = decoded(value)
    if "role" in (fields := loose(inner)):
        inner = pick(fields, "content", "parts")
    parts = items(loose(inner).get("parts")) or items(inner) or [inner]
    parts = [{"text": part} if isinstance(part, str) else part for part in parts if part]
    if not all(loose(part).keys() & {"text", "content"} for part in parts):
        return value.strip() if isinstance(value, str) else ""
    texts = [{"type": "text", "text": pick(loose(part), "text", "content")} for part in parts]
    return chat({"role": "system", "content": texts}).content.strip()


def system_in(request: Any) -> str:
    """Find the system prompt that a request holds beside its messages."""
    fields = loose(decoded(request))
    if text := system_text(pick(fields, *_KEYS)):
        return text
    inner = (fields[key] for key in _AROUND if isinstance(fields.get(key), dict))
    return next(filter(None, map(system_in, inner)), "")


def system_of_call(stated: str, prompt: list[Message]) -> str:
    """Join what was stated beside a prompt with its system messages, which may repeat it."""
    said = "\n\n".join(message.content.strip() for message in prompt if role_of(message) == "system").strip()
    if not said or stated in said:
        return said or stated
    return stated if said in stated else f"{stated}\n\n{said}"


def _sentences(prompt: str) -> dict[str, str]:
    """Each sentence, by its words without the numbers and ids that change from call to call."""
    sentences = filter(None, map(str.strip, _SENTENCE_END.split(prompt)))
    return {_WITH_DIGIT.sub("0", sentence): sentence for sentence in sentences}


def _versions(prompts: Iterable[str]) -> Iterator[str]:
    """One agent's prompts. A prompt that is much like an earlier one gives only its new sentences."""
    seen: set[str] = set()
    wholes: list[set[str]] = []  # the words of each prompt that was given whole
    changes = left_out = 0
    for prompt in prompts:
        new = {key: sentence for key, sentence in _sentences(prompt).items() if key not in seen}
        if not new:
            continue
        seen.update(new)
        words = set(_WITH_DIGIT.sub("0", prompt).split())
        is_version = any(len(words & earlier) >= _ALIKE * len(words) for earlier in wholes)
        if is_version and changes < _MOST_CHANGES:
            changes += 1
            yield "\n".join(["[A later call's prompt also says:]", *new.values()])
        elif not is_version and len(wholes) < _MOST_PROMPTS:
            yield f"[A later call's prompt:]\n{prompt}" if wholes else prompt
            wholes.append(words)
        else:
            left_out += 1
    if left_out:
        yield f"[Later versions that are left out: {left_out}]"


def instructions_of(prompts: Iterable[tuple[str, str]]) -> str:
    """Make the instructions from each call's agent and system prompt, in order."""
    by_agent: dict[str, list[str]] = defaultdict(list)
    for agent, prompt in dict.fromkeys(prompts):
        by_agent[agent].append(prompt)
    shared: dict[str, str] = {}  # agents whose prompts differ only in a time stamp have one prompt
    texts = {agent: "\n\n".join(_versions(own)) for agent, own in by_agent.items()}
    return joined_instructions(
        (agent, shared.setdefault(_STAMP.sub("", text), text)) for agent, text in texts.items()
    )
