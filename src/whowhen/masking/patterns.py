"""Where a text holds a secret, an email address or a phone number.

Each pattern is bounded, or consumes what it has scanned, so that the time stays linear in the text.
Nothing is judged by its entropy alone: ids, hashes and order numbers are evidence.
"""

import logging
import os
import re
import warnings
from collections.abc import Iterator
from functools import cache
from importlib import import_module

from whowhen.masking.names import Span, named_secrets
from whowhen.masking.places import placed_secrets, unescaped
from whowhen.masking.values import looks_made

# Of detect-secrets. Its other detectors match ids and addresses, or take quadratic time.
_DETECTORS = {
    "aws": "AWSKeyDetector",
    "azure_storage_key": "AzureStorageKeyDetector",
    "discord": "DiscordBotTokenDetector",
    "github_token": "GitHubTokenDetector",
    "gitlab_token": "GitLabTokenDetector",
    "mailchimp": "MailchimpDetector",
    "pypi_token": "PypiTokenDetector",
    "sendgrid": "SendGridDetector",
    "slack": "SlackDetector",
    "square_oauth": "SquareOAuthDetector",
    "stripe": "StripeDetector",
}
# No letter or digit comes before, unless it ends an escape: JSON's \n, a URL's %20 or a terminal's colour.
_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{2})|(?<=[\[;][0-9]m)|(?<=[\[;][0-9]{2}m))"
_AT_START = re.compile(_START)
_WORD = re.compile(r"[\w+/=.:-]{20,}+", re.ASCII)
_REST = re.compile(r"[\w-]*+", re.ASCII)
# What detect-secrets lacks: mostly the services that agents call.
_PREFIXED = re.compile(
    rf"{_START}(?:(?:sk|xai|pplx|tvly|nvapi|xapp|xox[a-z])-(?P<free>[\w-]{{20,}}+)"
    r"|(?:hf|gsk|r8|npm|whsec|[sr]k_test)_[A-Za-z0-9]{24,}+"
    r"|(?:github_pat_|lsv2_(?:pt|sk)_|pcsk_|AIza|ya29\.|GOCSPX-)[\w-]{28,}+"
    r"|(?:bot)?[0-9]{8,10}:AA[\w-]{33,}+"
    r"|eyJ[\w-]{8,}+(?P<signed>\.[\w-]{8,}+(?:\.[\w-]++)*+)?)",
    re.ASCII,
)
# A log may have cut off either end of a private key, and put a number or a mark before each line.
_KEY_LINE = r"(?:[^A-Za-z\n]{0,24}?|[^\n]{0,80}?[ \t:])[A-Za-z0-9+/=]{%s}+(?![^\s\x00\"',.…\[])"
_PRIVATE_KEY = re.compile(
    r"(?:-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----|Private-Lines: \d+)"
    r"(?:(?:(?!-----).){0,20000}+-----END [A-Z0-9 ]{1,50}-----"
    r"|(?:[\s\x00]*+(?:[^\n]{0,12}?(?:Proc-Type|DEK-Info|Version|Comment): [^\n]{1,80}+|\d+\W{0,3}\n))*+"
    r"(?:[\s\x00\"',+]*+" + _KEY_LINE % "16," + r")*+"
    r"(?:[\x00\r]*+\n[^A-Za-z\n]{0,24}?[A-Za-z0-9+/=]{1,15}+(?=\.\.\.|…|\Z))?)",
    re.DOTALL,
)
_KEY_END = re.compile(r"-----END [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----")
_BASE64 = re.compile(r"[A-Za-z0-9+/]{16}")
_CREDENTIAL_VARIABLE = re.compile(r"(?:KEY|TOKEN|SECRET|PASSWORD|PASSWD|_PASS|_PAT)S?(?:_\d+)?$", re.I)

_EMAIL = re.compile(
    r"(?:(?<![\w.+\\-])|(?<=\\[nrt]))[\w.+-]{1,64}+(?:@|%40)(?:[^\W_][\w-]{0,62}+\.){1,8}[^\W\d_]{2,24}"
)
_PHONE = re.compile(
    r"(?:(?<![\w.+#-])|(?<=\\[nrt]))"
    r"(?:\+[1-9](?:[ .()-]{0,2}\d){7,14}|(?:1[ .-])?(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[.-]\d{4}"
    r"|\(\d{3}\) ?\d{3} \d{4}|0\d{2,4}[ -]\d{3,4}[ -]?\d{3,4})(?!\w|[.-]\d)"
)
_DECIMAL = re.compile(r"\+\d+\.\d+")


@cache
def _kept_patterns() -> list[re.Pattern[str]]:
    """Only the detectors' patterns are read. The detectors, which can verify a key online, never run."""
    shown = warnings.showwarning
    modules = {name: import_module(f"detect_secrets.plugins.{name}") for name in _DETECTORS}
    if warnings.showwarning is not shown:  # the import would silence the warnings of the user's program
        logging.captureWarnings(False)
    return [own for name, module in modules.items() for own in getattr(module, _DETECTORS[name]).denylist]


def _end_of(rest: re.Pattern[str], text: str, start: int) -> int:
    return match.end() if (match := rest.match(text, start)) else start


def _by_shape(text: str) -> Iterator[Span]:
    for word in _WORD.finditer(text):
        for match in _PREFIXED.finditer(text, *word.span()):
            # "sk-" also starts the names of articles, and "eyJ" any JSON in base64.
            if re.search(r"[^\W_]{12}|[0-9a-f]{4}-[0-9a-f]{4}", match["free"] or match[0]) and (
                match["signed"] or not match[0].startswith("eyJ")
            ):
                yield match.span()
        for pattern in _kept_patterns():
            end = word.start()
            for match in pattern.finditer(text, *word.span()):
                if match.start() >= end and _AT_START.match(text, match.start()):
                    end = _end_of(_REST, text, match.end())  # keys have grown longer than some patterns
                    yield match.start(), end


def _private_keys(text: str) -> Iterator[Span]:
    yield from (match.span() for match in _PRIVATE_KEY.finditer(text) if _BASE64.search(match[0]))
    done = 0
    for end in _KEY_END.finditer(text):
        # The line of the mark, and the short last line of the key, need not look like base64.
        lines, start = text[done : end.start()].split("\n"), end.start()
        first = None
        for back, line in enumerate(reversed(lines)):
            start -= len(line)
            if found := re.search(r"(?<![A-Za-z0-9+/])[A-Za-z0-9+/=]{16,}+\W*+$", line):
                first = start + found.start()
            elif back > 1:
                break
            start -= 1
        if first is not None:
            yield first, end.end()
        done = end.end()


def secrets_in(text: str) -> Iterator[Span]:
    """Find the secrets in a text. They come in no order, and may overlap."""
    yield from _by_shape(text)
    plain = unescaped(text)
    yield from _private_keys(plain)
    yield from named_secrets(plain)
    yield from placed_secrets(plain)


def own_credentials() -> set[str]:
    """The keys in this process's environment. Not a word such as "ollama", which stands in for a key."""
    values = (value.strip() for name, value in os.environ.items() if _CREDENTIAL_VARIABLE.search(name))
    return {value for value in values if looks_made(value) or len(value) >= 20}


def emails_in(text: str) -> Iterator[Span]:
    return (match.span() for match in _EMAIL.finditer(text))


def phones_in(text: str) -> Iterator[Span]:
    return (match.span() for match in _PHONE.finditer(text) if not _DECIMAL.fullmatch(match[0]))
