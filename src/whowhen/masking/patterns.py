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

Span = tuple[int, int]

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
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
    r"(?:(?:(?!-----).)*+-----END [A-Z0-9 ]{1,50}-----"
    r"|(?:(?:\s|\\++[rn])*+[A-Za-z0-9+/=]{16,}+)*+)",  # a log may have cut its end off
    re.DOTALL,
)
_BASE64 = re.compile(r"[A-Za-z0-9+/]{16}")
_URL_PASSWORD = re.compile(r"://[^\s:/?#@\"'<>]{0,256}+:([^\s/?#\"'<>]{1,512})@(?=[\w\[])")
_CURL_PASSWORD = re.compile(r"\bcurl [^\n]{0,200}?(?<= )(?:-u|--user) [\"']?[^\s:]{1,100}+:([^\s\"']++)")
_QUOTE = r"\\{0,7}[\"'`]"  # escaped once for each JSON string that it lies in
_CREDENTIALS = re.compile(
    rf"(?:(?P<header>authorization(?:{_QUOTE})?\]? ?[:=] ?(?:{_QUOTE})?(?:bearer|basic|token))|bearer)"
    r" {1,4}(?P<value>[\w.~+/=-]{8,}+)",
    re.IGNORECASE | re.ASCII,
)
_ASSIGNMENT = re.compile(
    r"(?:(?P<password>pass(?:word|wd|phrase)|[_;]pwd|_pass)"
    r"|(?:api|access|secret|private|subscription|signing|encryption|master|auth)[ _-]?key|secret|token"
    r"|authorization|(?-i:_KEY))"
    rf"(?P<sign>(?:{_QUOTE})?\]?[ \t]{{0,8}}(?::=|=>|=(?!=)|:)[ \t]{{0,8}}| )(?P<quote>{_QUOTE})?"
    # Only looked at, since a value that is no secret may hold the next name.
    r"(?=(?P<value>(?(quote)(?(password)[^\"'`\\\n]|[^\s\"'`\\])|[^\s\"'`\\,;&<>(){}\[\]]){4,128}+))",
    re.IGNORECASE,
)
_VALUE_REST = re.compile(r"[^\s\"'`\\,;&<>(){}\[\]]*+")
_OPTION = re.compile(r"(?<![\w-])--(?:\w[\w-]*)?$")
_NO_CREDENTIAL = re.compile(
    r"(?:page|next|continuation|pagination|cursor|sync|eos|bos|pad|unk|idempotency|cache|primary|foreign"
    r"|partition|sort|public|trial|object|s3)[ _-]?$",
    re.IGNORECASE,
)
_STAND_IN = re.compile(
    r"^(?:[$%<{\[~]|\.{0,2}/\w+/|\w+://|(?:none|null|true|false|string|password|required)$)|^[\W_]*$"
    r"|your|placeholder|redacted|xxxx|\*\*\*|\.\.\.|…",
    re.IGNORECASE,
)
_CODE = re.compile(r"[A-Za-z_]+\d{0,2}(?:[._][A-Za-z_]+\d{0,2})+")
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


def looks_made(value: str) -> bool:
    """Whether it could be a key, rather than a word, a number or a name in a program."""
    if len(value) < 8 or _CODE.fullmatch(value) or not any(map(str.isalpha, value)):
        return False
    return any(map(str.isdigit, value)) or (len(value) >= 20 and value.isalpha() and not value.islower())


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
    yield from (match.span() for match in _PRIVATE_KEY.finditer(text) if _BASE64.search(match[0]))


def _assigned(text: str) -> Iterator[Span]:
    end = 0
    for match in _ASSIGNMENT.finditer(text):
        start, value = match.start("value"), match["value"]
        before = text[max(0, match.start() - 32) : match.start()]
        if start < end or _STAND_IN.search(value) or _NO_CREDENTIAL.search(before):
            continue
        if match["sign"] == " " and not _OPTION.search(before):
            continue
        if not match["quote"]:
            if text.startswith(("(", "["), match.end("value")):
                continue
            value = value.rstrip(".:")
        # A password may be a plain word, so it counts wherever it is clearly a literal.
        literal = match["quote"] or match[0].isupper() or match["sign"] == " " or value.isdigit()
        if looks_made(value) or (match["password"] and (literal or re.fullmatch(r"[^\W_]+\d\W?", value))):
            end = start + len(value)
            end = _end_of(_VALUE_REST, text, end) if len(match["value"]) == 128 else end
            yield start, end


def secrets_in(text: str) -> Iterator[Span]:
    """Find the secrets in a text. They come in no order, and may overlap."""
    yield from _by_shape(text)
    yield from _assigned(text)
    for pattern in (_URL_PASSWORD, _CURL_PASSWORD):
        yield from (match.span(1) for match in pattern.finditer(text) if not _STAND_IN.search(match[1]))
    for match in _CREDENTIALS.finditer(text):
        value = match["value"].rstrip(".")
        if (looks_made(value) or (match["header"] and not _CODE.fullmatch(value))) and not _STAND_IN.search(
            value
        ):
            yield match.start("value"), match.start("value") + len(value)


def own_credentials() -> set[str]:
    """The keys in this process's environment. Not a word such as "ollama", which stands in for a key."""
    values = (value.strip() for name, value in os.environ.items() if _CREDENTIAL_VARIABLE.search(name))
    return {value for value in values if looks_made(value) or len(value) >= 20}


def emails_in(text: str) -> Iterator[Span]:
    return (match.span() for match in _EMAIL.finditer(text))


def phones_in(text: str) -> Iterator[Span]:
    return (match.span() for match in _PHONE.finditer(text) if not _DECIMAL.fullmatch(match[0]))
