"""One message, as each framework writes it."""

from collections.abc import Callable
from typing import NamedTuple

from whowhen.logs.formats.message_formats import (
    autogen,
    chats,
    inspect_messages,
    langchain_messages,
    openai_responses,
    pydantic_ai,
    sharegpt,
    smolagents_messages,
)
from whowhen.logs.formats.message_formats.autogen import agentchat
from whowhen.logs.formats.message_formats.chats import chat, plain
from whowhen.logs.formats.message_formats.langchain_messages import langchain
from whowhen.logs.formats.message_formats.message import (
    CALL_KEYS,
    RECEIVER_KEYS,
    RESULT_KEYS,
    SPEAKER_KEYS,
    TEXT_KEYS,
    Call,
    Message,
    Result,
    role_of,
)
from whowhen.logs.formats.message_formats.openai_responses import responses
from whowhen.logs.formats.values import Fields

__all__ = [
    "CALL_KEYS",
    "MESSAGE_FORMATS",
    "RECEIVER_KEYS",
    "RESULT_KEYS",
    "SPEAKER_KEYS",
    "TEXT_KEYS",
    "Call",
    "Message",
    "Result",
    "agentchat",
    "chat",
    "format_of",
    "langchain",
    "plain",
    "responses",
    "role_of",
]


class MessageFormat(NamedTuple):
    fits: Callable[[Fields], bool]
    read: Callable[[Fields], Message]


_CHAT, _PLAIN = MessageFormat(chats.fits, chat), MessageFormat(chats.fits, plain)

# Each message is read by the first format that fits it.
MESSAGE_FORMATS = {
    "agentchat": MessageFormat(autogen.fits, agentchat),
    "langchain": MessageFormat(langchain_messages.fits, langchain),
    "responses": MessageFormat(openai_responses.fits, responses),
    "pydantic-ai": MessageFormat(pydantic_ai.fits, pydantic_ai.pydantic_ai),
    "sharegpt": MessageFormat(sharegpt.fits, sharegpt.sharegpt),
    "inspect-messages": MessageFormat(inspect_messages.fits, inspect_messages.message_of),
    "smolagents-messages": MessageFormat(smolagents_messages.fits, smolagents_messages.smolagents),
    **dict.fromkeys(("openai", "anthropic", "ag2", "gemini", "bedrock", "vercel"), _CHAT),
    **dict.fromkeys(("plain", "who-and-when"), _PLAIN),
}


def format_of(fields: Fields) -> MessageFormat | None:
    return next((known for known in MESSAGE_FORMATS.values() if known.fits(fields)), None)
