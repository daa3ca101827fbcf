"""Tell what a value looks like: a made-up key, a password, an ordinary word, code or a stand-in."""

import re
from itertools import pairwise

_STAND_IN = re.compile(
    r"^(?:\$(?:[{(]|env:|(?-i:[A-Z_][A-Z_\d]*|[a-z][A-Za-z_]*\d?|\d)(?:$|[./\[:]|->))|[#%@]?\{[{\w. ]+[}:\[(]"
    r"|%(?:\(\w+\)s|\w+%|s$)|\{\{|<%|<[\w .-]+(?:>|$)|\[[\w .-]+(?:\]|$)|__\w+__$|\\[a-z]+\{"
    r"|(?:~|\.{0,2})/(?-i:[a-z_.-]+|[A-Z][a-z]+)/|\.{1,2}/|[a-z]:\\|[\w+]{2,12}://|(?:arn|vault|env"
    r"|file|ssm):)"
    r"|^[\W_]*$|^\$[\d.,]+$|^(.)\1+$|(?<![a-z])(?:your|(?:goes)?[_ -]here$)|placeholder|redacted|x{5}"
    r"|\*\*\*|••|\.\.\.|…"
    r"|^(?:none|null|nil|true|false|string|password|required|undefined|todo|tbd|n/a)$"
    r"|^(?:replace|insert|enter|change)[_ -](?:me|with|this|the)(?![a-z])"
    r"|\.(?:pem|key|crt|pub|json|ya?ml|txt|env|py|js|ts|md|html?|pdf|png|jpe?g|csv|p12|jks)$",
    re.IGNORECASE,
)
# A name in a program, such as `self.config.key2`, `DB_PASSWORD` or `newPassword`.
_CODE = re.compile(
    r"_*[A-Za-z]+\d{0,2}(?:(?:[._]+|->|::|\?\.)[A-Za-z]+\d{0,2})+!?|_+[a-z]+"
    r"|[a-z]+(?:[A-Z][a-z]+)*(?:Pass(?:word|wd)?|Pwd?|Key|Token|Secret|Value|Input|Hash)\d?"
)
# What sentences and programs say of a password, where the password itself could stand.
_ORDINARY = re.compile(
    r"""(?:requir|expir|chang|updat|sav|stor|hash|encrypt|mask|redact|accept|reject|deni|fail|provid|need|us
    |rotat|generat|enabl|disabl|omitt|remov|verifi|configur|protect|lock|enter|specifi|unchang|undefin)ed
    |missing|pending|nothing|(?:un)?available|mandatory|necessary|sensitive|description|authentication
    |pass(?:word|wd|phrase|code)?s?\d?|pwd?|keys?|tokens?|values?|vars?|data|text|inputs?|user(?:name)?|e?mail
    |str|bytes|bool(?:ean)?|int(?:eger)?|char|varchar|any|object|number|optional|secretstr|securestring|self
    |(?:in)?(?:correct|valid|secure)|wrong|right|empty|blank|(?:un|re)?set|weak|strong(?:er)?|short|long(?:er)?
    |hidden|(?:un)?known|shown|given|sent|kept|lost|forgotten|stolen|written|broken|chosen|safe|good|fine|okay
    |same|different|identical|unique|random|private|public|present|absent|ready|complex|simple|secret|default
    |this|that|these|those|what|which|when|where|while|with|without|from|into|here|there|then|than|they|them
    |also|still|never|always|just|only|again|below|above|please|must|should|will|would|have|does|been|some
    |something|each|every|both|either|other|another|more|less|most|very|such|like|about|after|before
    |error|failure|mismatch|match(?:es)?|field|file|prompt|policy|manager|hash|length|change|update|expire
    |enter|type|return|await|async|lambda|function|import|class|print|else|success|important|auto|ask|yes""",
    re.IGNORECASE | re.VERBOSE,
)
_DATE = re.compile(r"\d{4}-\d\d-\d\d.*|\d\d?[:/]\d\d?[:/]\d+|v?\d+(?:\.\d+)+\S*")
_WORDS_AND_NUMBERS = re.compile(
    r"(?:(?:[a-z]+|[A-Z][a-z]+|[A-Z]+)\d{0,4}|\d{1,8}[a-zA-Z]{0,2})(?:[-_./:=]+|$)"
)
# They also name a program or a role, which the rest of a log should keep.
_DEFAULTS = re.compile(r"postgres(?:ql)?|mysql|mongo(?:db)?|rabbitmq|admin\w*|example|secret|oracle|ubuntu")


def is_stand_in(value: str) -> bool:
    """Whether it only says where a secret is or would be, as `${TOKEN}`, `<key>` and a path do."""
    return bool(_STAND_IN.search(value))


def is_code(value: str) -> bool:
    return bool(_CODE.fullmatch(value))


def is_ordinary(word: str) -> bool:
    return word.isalpha() and (len(word) < 4 or bool(_ORDINARY.fullmatch(word)))


def _changes(value: str) -> int:
    """Count the places where a digit, a small letter and a capital meet. Words have few."""
    kinds = [
        "0" if own.isdigit() else "a" if own.islower() else "A" if own.isupper() else "" for own in value
    ]
    return sum(bool(a and b) and a != b and a + b != "Aa" for a, b in pairwise(kinds))


def looks_made(value: str) -> bool:
    """Whether it could be a key, rather than a word, a number or a name in a program."""
    if len(value) < 8 or is_code(value) or _DATE.fullmatch(value) or not any(map(str.isalpha, value)):
        return False
    return any(map(str.isdigit, value)) or (len(value) >= 16 and 8 * _changes(value) >= len(value))


def looks_random(value: str) -> bool:
    """Whether a machine seems to have drawn it. Ids and hashes look so too."""
    return len(value) >= 16 and value.isascii() and _changes(_WORDS_AND_NUMBERS.sub("", value[:128])) >= 4


def looks_like_password(value: str) -> bool:
    """Whether it mixes letters with digits or signs as passwords do, and words, dates and code don't."""
    if len(value) < 6 or _DATE.fullmatch(value) or not any(map(str.isalpha, value)):
        return False
    if re.fullmatch(
        r"(?i)(?:sha|aes|rsa|utf|base|argon|pbkdf|oauth|python|[hr]s)-?\d+\w{0,2}|\d+-?[a-z]+", value
    ):
        return False
    if is_code(value):
        return bool(re.fullmatch(r"[A-Z][a-z]+(?:[._][A-Za-z]+\d*)*\d!?", value))
    return bool(re.search(r"\d|\w[!#$%&*@^+~]+\w", value))


def is_distinctive(secret: str) -> bool:
    """Whether the same text elsewhere in a run is likely to be that secret again."""
    return len(secret) >= 6 and not is_ordinary(secret) and not _DEFAULTS.fullmatch(secret.lower())
