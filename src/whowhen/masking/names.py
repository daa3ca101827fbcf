"""Find the secrets that a name gives away, such as `password` or `API key`.

The less plainly a value is tied to the name, the more it must look like a secret itself:

- assigned, as in `password: sunshine`, a password may be any literal, and a key must look made;
- near the name, in the same sentence, a password must mix letters with digits or signs, and a key must look
  random.

The text comes from `places.unescaped`. Each name looks only a bounded way around itself.
"""

import re
from collections.abc import Iterator
from typing import Literal

from whowhen.masking.values import (
    is_code,
    is_ordinary,
    is_stand_in,
    looks_like_password,
    looks_made,
    looks_random,
)

Span = tuple[int, int]
# A "hint" is a word such as `key`, which more often means something else.
Kind = Literal["password", "code", "key", "hint"]

_REACH = 100  # characters between a name and a value that is near it
_STARTS = r"(?-i:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))"  # a word starts here, also within camelCase
_NAME = re.compile(
    r"(?=[abcghjklmopqrstvwx]|[^\x00-\x7f])(?:"  # only for speed
    r"(?P<password>pass[ _-]?(?:word|phrase)|passwd|passwort|kennwort|wachtwoord|contrase[ñn]a|mot[ _]de[ _]passe"
    r"|l[öo]senord|adgangskode|passord|salasana|has[łl]o|jelszó|[şs]ifre(?:si|m)?|kata sandi|mật khẩu|парол[ьяе]м?"
    r"|(?:require|store|key|ssh|db|master|root|admin|user|bind)(?:pass|pwd?)|masterauth|mnemonic"
    r"|(?:seed|recovery|secret)[ _-]?phrase|κωδικός|كلمة (?:المرور|السر)|סיסמה|पासवर्ड"
    rf"|{_STARTS}(?:pass|pwd?|pswd?|psk|senha|heslo|parola|mdp|clave)"
    r"|(?P<unspaced>密[码碼]|口令|パスワード|暗証番号|비밀번호|암호))"
    r"|(?P<code>passcode|(?:access|security|verification|recovery|backup|one-time|2fa|mfa|auth\w{0,9})[ _-]?code"
    rf"|{_STARTS}(?:pin(?:[ _-]?code)?|t?otp|cv[vc]))"
    r"|(?P<key>(?:api|app|access|account|secret|priv(?:ate)?|subscription|signing|encryption|master|auth|client"
    r"|licen[cs]e|consumer|shared|service|admin|deploy|functions?|session|hmac|ssh)[ _-]?key|(?-i:_KEY)"
    r"|secret|token|credential|authori[sz]ation|bearer|schl[üu]ssel|cl[ée] (?:d')?api|chave|ключ|токен"
    r"|(?-i:sessionid|SESSIONID|SESSID)|connect\.sid|密[钥鑰]|秘钥|令牌|トークン|キー|シークレット|토큰|API ?키"
    rf"|{_STARTS}(?:creds|jwt|(?-i:PAT)))"
    rf"|(?P<hint>{_STARTS}(?:key|auth|sig(?:nature)?|session|sid|salt|pepper|csrf|xsrf|hmac|cookie))"
    r")s?(?-i:(?![a-z])|(?<![\x00-\x7f]))",
    re.IGNORECASE,
)
_OF_SOMETHING_ELSE = re.compile(
    r"(?:page|next|continuation|pagination|cursor|sync|eos|bos|pad|unk|sep|cls|mask|stop|start|end|max|num|total"
    r"|input|output|prompt|completion|unexpected|idempotency|cache|primary|foreign|partition|sort|range|row|dedupe?"
    r"|routing|public|pub|publishable|host|trial|object|s3|issue|project|kms|boarding|gpg|lookup)[ _-]?$",
    re.IGNORECASE,
)
_NAME_REST = re.compile(r"(?:[_.-]?(?:[A-Z][a-z]+|[A-Z]+|\d+)|[_.-][a-z]+){0,4}+")
# What is said about a secret, as in `token_url` and `password policy`.
_ABOUT = re.compile(
    r"[ _.-]?(?:ids?|name|file|path|dir|ur[il]|endpoint|arn|ref|type|kind|count|usage|limit|len(?:gth)?|size|min|max"
    r"|polic|expir|ttl|version|field|label|prompt|hint|format|alg|method|mode|env|prefix|fingerprint|thumbprint"
    r"|changed|updated|created|required|enabled|manager|error|rate|strength)",
    re.IGNORECASE,
)
_SAME = re.compile(r"(?i)(?:[_.-]?(?:\d+|val(?:ue)?|str|plain|raw|base|data|old|new|confirm\w*|prod|dev|text))*")

_QUOTE = r"\x00*+[\"'`]"
_BLANK = r"[ \t\x00\xa0]{0,60}+"
_MARKUP = r"(?:</?(?:[a-z]{1,6}|string)(?: [^<>\n]{0,60})?>|\*\*|__)"
_LINK = re.compile(
    # What closes the name.
    rf"(?P<closed>{_QUOTE}\]?)?(?:{_MARKUP}|\[\d*\]|\)| \([^()\n]{{1,30}}\)(?=\W?\W?:)){{0,3}}{_BLANK}(?:"
    # The name is itself a value, with the secret beside it: `name: PASSWORD`, then `value: ...`.
    r"(?:[,;]|</\w+>)?\s{0,60}+(?:(?:type|id|class)=\S{1,40} ){0,3}[<\x00\"']*+"
    r"(?:(?:parameter)?value|content|default|text|secret-string|body)"
    rf"(?:{_QUOTE})? ?(?P<beside>[:=>]| )"
    r"|(?:: ?[&\w\[\]|.<>' ]{1,30}?|(?:as )?string|text|n?varchar\(\d+\)) ?(?P<typed>=)(?!=)"
    r"|(?P<sign>:=|=>|->|[?+]=|<-|:-|=(?!=)|:(?!:)|[：＝→]|%3[AD])"
    r"|(?P<tag>(?: [\w:]+=\S{1,30}?){0,3}>(?:<!\[CDATA\[)?|</(?:key|t[dh]|dt)>|\|(?!\|))"
    r"|(?P<argument>[,(]|===?|!==?|\|\||\?\?|or\b|\.(?:fill|send_keys|sendKeys|type|value ?=)\(?)"
    r"|(?P<verb>(?:(?:is|was|be|been|has|now|still|just|set|reset|changed|to|as|ist|lautet|es|est|é|è|это)\b ?){1,4}:?"
    r"|[是为為はは는은:：]{1,2}|[-–—](?= ))"
    r")?"
    # What opens the value.
    rf"(?:{_BLANK}{_MARKUP}){{0,3}}{_BLANK}"
    r"(?P<below>(?:[|>][+-]?)?\r?\n\s{0,60}+(?:```\w{0,10}\s{1,20}+|<(?:string|value|td|dd)>)?)?"
    r"(?:(?:new )?[\w.:]{1,30}\((?=\x00*[\"'])|[bru@L](?=\x00*[\"'])|\[(?=\x00*[\"']))?"
    r"(?:(?:bearer|basic|token|bot|api-?key|ssws|negotiate|ntlm) {1,4}(?=\S{8}))?",
    re.IGNORECASE,
)
_QUOTED = re.compile(
    r"(?P<quote>\x00*+(?:\"\"\"|[\"'`]))(?:(?i:bearer|basic|token|bot|api-?key) )?"
    r"(?P<value>[^\n]{0,4000}?)(?<!\x00)(?P=quote)|[“‘«「„] ?(?P<curly>[^\n”’»」“]{1,200}?) ?[”’»」“]"
)
# `&`, `;` and `,` belong to a value, unless another pair follows.
_BARE = re.compile(
    r"(?:[^\s\x00\"'`<&;,\\\u2018-\u201f\u3000-\u9fff\uac00-\ud7af\uff00-\uffef]|<(?![/!]|br)|(?<=\w)['\\](?=\w)"
    r"|[&;,](?![\w .-]{1,30}=|\w{1,20}:|amp;|[\s\x00\"'`&]|$)){1,4000}+"
)
_CALL = re.compile(r"[!&*@]?(?:[a-z_]{2}|[A-Z][a-z]{2}|[A-Z_]{3})[A-Za-z_.:]*(?:\d{1,3}[A-Za-z_.]*)?[(\[<]")
_CLAUSE_ENDS = re.compile(r"[ \t]*(?:$|[\r\n\x00\"'`;&,)}<|#(]|\*\*|[.!](?!\w)|[^\x00-\u2fff]|(?:and|then|but) )")
_PHRASE = re.compile(r"[a-z]{3,12}(?: [a-z]{3,12}){3,23}(?![\w ])")
_GROUPS = re.compile(r"[A-Za-z\d]{4}(?: [A-Za-z\d]{4}){3,7}(?!\w)|\d{3,4}(?: \d{3,4}){1,3}(?!\w)")
_OPTION = re.compile(r"(?:(?<![\w-])--?|\b(?:ENV|set|setx|setenv|login \S+) )[\w.-]*$")
_SENTENCE_ENDS = re.compile(r"[.?!;](?:\s|$)|。|(?<![:：\s])[ \t\r]*\n")
_WORD = re.compile(r"[^\s\x00\"'`<>()\[\]{},;|\u2018-\u201f\u3000-\u9fff\uac00-\ud7af\uff00-\uffef]++")
_NAMES_AN_ID = re.compile(
    r"(?i)(?:(?<![a-z])(?:id|uuid|sha\d*|md5|hash|checksum|digest|commit|fingerprint|request|trace|order|ticket|job"
    r"|build|version|file|user(?:name)?|account|for|in|on|of|at|by|from|host|server|named?|called)|(?-i:Id))\W{0,5}$"
)
_IS_THE = re.compile(
    r"([^\s\x00\"'`]{6,200}?)[\x00\"'`*]* (?:is|was|as) (?:the|my|our|your|its|a|an) (?:\w+ ){0,3}$", re.IGNORECASE
)


def value_at(text: str, start: int) -> tuple[Span, bool] | None:
    """Return the span of the value that starts here, and whether it is in quotes."""
    if quoted := _QUOTED.match(text, start):
        return quoted.span("value" if quoted["quote"] else "curly"), True
    while text.startswith(("\x00", '"', "'"), start):  # a log may have cut the closing quote off
        start += 1
    if not (bare := _BARE.match(text, start)):
        return None
    value = bare[0].removesuffix("**").removesuffix("]]>").rstrip(".:,;…")
    while value.endswith((")", "]", "}")) and not re.search(r"[(\[{]", value):
        value = value[:-1].rstrip(".")
    return (start, start + len(value)), False


def fits(kind: Kind, value: str, literal: bool) -> bool:
    """Whether a value that is assigned to such a name is a secret. A `literal` is plainly no code or prose."""
    if len(value) < 3 or is_stand_in(value):
        return False
    if kind == "hint":
        return looks_random(value)
    if kind == "code":
        return len(value) <= 40 and bool(re.fullmatch(r"[\d -]{3,}|[\w-]*\d[\w-]*", value))
    if kind == "key":
        if " " in value:
            return False
        wordy = literal and len(value) >= 12 and not is_code(value) and not is_ordinary(value)
        return wordy or looks_made(value) or looks_random(value) or (value.isdigit() and len(value) >= 12)
    if " " in value and re.search(r"(?i)pass(?:word|wort)|\b(?:is|must|not|the|to|of)\b|[:,] |[.:]$|^ ", value):
        return False  # a message about a password
    if literal:
        return not (is_ordinary(value) and value.lower() != "secret") and not re.fullmatch(
            r"[A-Z_]+_(?:PASS\w*|PWD?)", value
        )
    return looks_like_password(value) or looks_made(value) or (value.isdigit() and len(value) >= 4)


def _assigned(text: str, name: re.Match[str], end: int, kind: Kind) -> Span | None:
    link = _LINK.match(text, end)
    assert link  # all of it is optional
    start, before = link.end(), text[max(0, name.start() - 40) : name.start()]
    signed = link["sign"] or link["typed"] or link["beside"]
    if start == end and not name["unspaced"]:
        return None
    if kind in ("password", "code") and (signed or link["verb"]):
        phrase = re.search("(?i)phrase|mnemonic", name[0]) and _PHRASE.match(text, start)
        if words := phrase or _GROUPS.match(text, start):
            return words.span()
    if not (found := value_at(text, start)):
        return None
    span, quoted = found
    value = text[slice(*span)]
    if quoted and re.match(r" ?:", text[span[1] + 1 : span[1] + 3]) and not (signed and not link["below"]):
        return None  # the next key of an object
    if not quoted and (link["argument"] or _CALL.match(value) or text.startswith(":", span[1]) and link["below"]):
        return None
    if not quoted and re.match(r"[A-Za-z_]+=[^=]", value) and not link["sign"]:
        return None  # the next pair
    if link["below"] or link["argument"] == ",":
        listed = link["argument"] and not link["closed"]
        opened = link["below"] and not (signed or link["verb"] or link["tag"])
        return span if not listed and not opened and fits(kind, value, False) else None
    option = _OPTION.search(before) or re.fullmatch("(?i)requirepass|masterauth", name[0])
    if quoted:
        literal = not (link["closed"] and not (signed or link["argument"] or link["verb"] or link["tag"]))
        if kind == "key":
            literal = bool(signed) and name[0].lower() not in ("token", "tokens")
    elif kind == "key":
        literal = bool(signed) and name[0].isupper()
    elif is_code(value) and not (name[0].isupper() and link["sign"] == "=" and start == end + 1):
        literal = False
    else:
        stated = signed or link["tag"] or (link["verb"] and not re.search(r"(?i)\b(?:as|be)\b|^to|[-–—]", link["verb"]))
        ended = link["sign"] == "=" and start == end + 1 or _CLAUSE_ENDS.match(text, span[1])
        literal = bool(stated and ended or option and not value.startswith("-"))
    if kind == "hint" and not (signed or link["verb"] or link["tag"] or option):
        return None
    return span if fits(kind, value, literal) else None


def _telling(kind: Kind, word: str) -> bool:
    if is_stand_in(word) or re.search(r"://|\w@[\w-]+\.[a-z]|^#\d|^-|^/", word):
        return False
    if kind == "code":
        return word.isdigit() and 4 <= len(word) <= 8
    return looks_random(word) or (kind == "password" and looks_like_password(word))


def _near(text: str, name: re.Match[str], end: int, kind: Kind) -> Span | None:
    """Look through the name's sentence, as in "the token for staging is X" or "use X as the password"."""
    earlier = max(0, name.start() - 250)
    if text.endswith(" ", 0, name.start()):
        article = text.rfind(" ", earlier, max(earlier, name.start() - 45)) + 1
        for word in _WORD.finditer(text, max(earlier, article), name.start()):
            if (said := _IS_THE.match(text, word.start(), name.start())) and _telling(kind, said[1]):
                return said.span(1)
    ending = _SENTENCE_ENDS.search(text, end, end + _REACH)
    limit = ending.start() if ending else end + _REACH
    if not re.match(r"[ *`]|[^\x00-\x7f]", text[end : end + 1]):
        return None  # the name is part of code or data, where only an assignment counts
    for word in _WORD.finditer(text, end, limit):
        between = text[end : word.start()]
        if re.search(r"[={}\[\]]|[\"'],", between) or not (found := value_at(text, word.start())):
            break
        span, value = found[0], text[slice(*found[0])]
        told = re.search(r"(?:\b(?:is|was|to|now|ist|lautet|es|est)|[:：是为])\s{0,4}[\x00\"'`*“]*$", between)
        if _NAMES_AN_ID.search(between) or "=" in value.rstrip("=") or _CALL.match(value):
            continue
        if _telling(kind, value) and (told or (kind != "code" and looks_random(value))):
            return span
        if kind == "password" and told and between.endswith(('"', "'", "`")):
            quoted = value_at(text, word.start() - 1)
            if quoted and quoted[1] and fits(kind, text[slice(*quoted[0])], True):
                return quoted[0]
    return None


def _kind(text: str, name: re.Match[str]) -> tuple[Kind, int] | None:
    """Return the kind of secret that a name announces, and where the whole name ends."""
    before = text[max(0, name.start() - 16) : name.start()]
    rest = _NAME_REST.match(text, name.end())
    assert rest  # it may be empty
    if _OF_SOMETHING_ELSE.search(before) or (_ABOUT.match(text, name.end()) and not name["unspaced"]):
        return None
    if re.search(r"(?i)(?:id|name|file|path|ur[il]|_at|arn|ref)$", rest[0]):
        return None
    if name["unspaced"]:
        return "password", name.end()
    if name["hint"] or not (_SAME.fullmatch(rest[0]) or rest[0].isupper()):
        return "hint", rest.end()
    if name["code"]:
        return "code", rest.end()
    # Alone, `pass` is more often a verb or a test's result.
    if name["key"] or (name[0].lower() == "pass" and not re.search(r"[\w.-]$|[\"']$", before)):
        plain_pass = not name["key"] and re.match(r" ?[:=]", text[name.end() : name.end() + 2])
        return ("password" if plain_pass and name[0] != "PASS" else "key" if name["key"] else "hint"), rest.end()
    return "password", rest.end()


def kind_of(heading: str) -> Kind | None:
    """Return the kind of secret that a column with this heading holds."""
    for name in _NAME.finditer(heading):
        if (found := _kind(heading, name)) and found[1] == len(heading):
            return found[0]
    return None


def named_secrets(text: str) -> Iterator[Span]:
    done = 0
    for name in _NAME.finditer(text):
        if name.start() < done or not (found := _kind(text, name)):
            continue
        kind, end = found
        span = _assigned(text, name, end, kind)
        if not span and (kind != "hint" or name[0].lower() in ("key", "cookie")):
            span = _near(text, name, end, kind)
        if span:
            done = span[1]
            yield span
