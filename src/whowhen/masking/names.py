"""Find the secrets that a name gives away, such as `password` or `API key`.

The less plainly a value is tied to the name, the more it must look like a secret itself:

- assigned, as in `password: sunshine`, a password may be any literal, and a key must look made;
- near the name, in the same sentence or alone on the next line, a password must mix letters with digits or
  signs, and a key must look random.

The text comes from `places.unescaped`. Each name looks only a bounded way around itself.
"""

# ruff: noqa: RUF001 (other scripts' punctuation is meant)

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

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
# Each is searched for in lower case. A name of up to five letters must also start a word.
_NAMES: dict[Kind, str] = {
    "password": (
        "pass[ _-]?word|pass[ _-]?phrase|passwd|passwort|kennwort|wachtwoord|contrase[ñn]a|mot[ _]de[ _]passe"
        "|l[öo]senord|adgangskode|passord|salasana|has[łl]o|jelszó|şifre(?:si|m)?|kata sandi|mật khẩu"
        "|парол[ьяе]м?|κωδικός|كلمة (?:المرور|السر)|סיסמה|पासवर्ड|密[码碼]"
        "|口令|パスワード|暗証番号|비밀번호|암호"
        "|requirepass|storepass|keypass|sshpass|dbpass|dbpwd?|rootpw|bindpw|masterauth|mnemonic"
        "|seed[ _-]?phrase|recovery[ _-]?phrase|secret[ _-]?phrase|pass(?!code)|pwd?|pswd?|psk|senha|heslo"
        "|parola|mdp|clave"
    ),
    "code": (
        "passcode|pin(?:[ _-]?code)?|totp|otp|cv[vc]|access[ _-]?code|security[ _-]?code"
        "|verification[ _-]?code"
        "|recovery[ _-]?code|backup[ _-]?code|one-time code|2fa[ _-]?code|mfa[ _-]?code|验证码"
    ),
    "key": (
        "apikey|appkey|accesskey|secretkey|privkey|privatekey|authkey|secret|token|credential|creds|jwt|pat"
        "|authori[sz]ation|bearer|schl[üu]ssel|clé|chave|ключ|токен|sessionid|sessid|connect\\.sid"
        "|密[钥鑰]|秘钥|令牌|トークン|キー|シークレット|토큰|api ?키"
    ),
    "hint": "key|auth|signature|sig|session|sid|salt|pepper|csrf|xsrf|hmac|cookie",
}
_NAME = re.compile(f"(?:{'|'.join(_NAMES.values())})(?:s(?![a-z]))?")
_KINDS = {kind: re.compile(f"(?:{names})s?") for kind, names in _NAMES.items()}
_BEFORE_KEY = re.compile(
    r"(?:api|app|access|account|secret|priv(?:ate)?|subscription|signing|encryption|master|auth|client"
    r"|licen[cs]e"
    r"|consumer|shared|service|admin|deploy|functions?|session|hmac|ssh)[ _-]?\Z",
    re.IGNORECASE,
)
_OF_SOMETHING_ELSE = re.compile(
    r"(?:page|next|continuation|pagination|cursor|sync|eos|bos|pad|unk|sep|cls|mask|stop|start|end|max"
    r"|num|total"
    r"|input|output|prompt|completion|unexpected|idempotency|cache|primary|foreign|partition|sort|range"
    r"|row|dedupe?"
    r"|routing|public|pub|publishable|host|trial|object|s3|issue|project|kms|boarding|gpg|lookup)[ _-]?\Z",
    re.IGNORECASE,
)
_NAME_REST = re.compile(r"(?:[_.-]?(?:[A-Z][a-z]+|[A-Z]+|\d+)|[_.-][a-z]+){0,4}+")
# What is said about a secret, as in `token_url` and `password policy`.
_ABOUT = re.compile(
    r"[ _.-]?(?:ids?|name|file|path|dir|ur[il]|endpoint|arn|ref|type|kind|count|usage|limit|len(?:gth)?"
    r"|size|min|max"
    r"|polic|expir|ttl|version|field|label|prompt|hint|format|alg|method|mode|env|prefix|fingerprint"
    r"|thumbprint"
    r"|changed|updated|created|required|enabled|manager|error|rate|strength|hasher|validator)",
    re.IGNORECASE,
)
_ENDS_ABOUT = re.compile(r"(?i)(?:id|name|file|path|ur[il]|_at|arn|ref)$")
_SAME = re.compile(
    r"(?i)(?:[_.-]?(?:\d+|val(?:ue)?|str|plain|raw|base|data|old|new|confirm\w*|prod|dev|text))*"
)

_QUOTE = r"\x00*+[\"'`]"
_BLANK = r"[ \t\x00\xa0]{0,60}+"
_MARKUP = r"(?:</?(?:[a-z]{1,6}|string)(?: [^<>\n]{0,60})?>|\*\*|__)"
_LINK = re.compile(
    # What closes the name.
    rf"(?P<closed>{_QUOTE}\]?)?(?:{_MARKUP}|\[\d*\]| \[\w{{1,12}}(?:=\w{{1,12}})?\]|\)"
    rf"| \([^()\n]{{1,30}}\)(?=\W?\W?:)){{0,3}}{_BLANK}(?:"
    # The name is itself a value, with the secret beside it: `name: PASSWORD`, then `value: ...`.
    r"(?:[,;]|</\w+>)?\s{0,60}+(?:(?:type|id|class)=\S{1,40} ){0,3}[<\x00\"']*+"
    r"(?:(?:parameter)?value|content|default|text|secret-string|body)"
    rf"(?:{_QUOTE})? ?(?P<beside>[:=>]| )"
    r"|(?:: ?[&\w\[\]|.<>' ]{1,30}?|(?:as )?string|text|n?varchar\(\d+\)) ?"
    r"(?P<typed>(?<= )=(?!=)|=(?=\x00*[\"']\w))"
    r"|(?P<sign>:=|=>|->|[?+]=|<-|:-|=(?!=)|:(?!:)|[：＝→]|%3[AD])"
    r"|(?P<tag>(?: [\w:]+=\S{1,30}?){0,3}>(?:<!\[CDATA\[)?|</(?:key|t[dh]|dt)>|\|(?!\|))"
    r"|(?P<argument>[,(]|===?|!==?|\|\||\?\?|or\b|\.(?:fill|send_keys|sendKeys|type|value ?=)\(?)"
    r"|(?P<verb>(?:(?:is|was|should|be|been|has|now|still|just|set|reset|changed|to|as|ist|lautet|es"
    r"|est|é|è|это)\b ?){1,4}:?"
    r"|[是为為はは는은:：]{1,2}|[-–—](?= ))"
    r")?"
    # What opens the value.
    rf"(?:{_BLANK}{_MARKUP}){{0,3}}{_BLANK}"
    r"(?:(?:&|!!?)[a-z][\w-]{0,30} (?=\S))?"  # YAML's anchors and tags
    r"(?P<below>(?:[|>(\[\\][+-]?)?\r?\n\s{0,60}+(?:```\w{0,10}\s{1,20}+|<(?:string|value|td|dd)>)?)?"
    r"(?:(?:new |\[\])?[\w.:]{1,30}\((?=\x00*[\"'])|[bru@L](?=\x00*[\"'])|\[(?=\x00*[\"']))?"
    r"(?:(?:bearer|basic|token|bot|api-?key|ssws|negotiate|ntlm) {1,4}(?=\S{8}))?",
    re.IGNORECASE,
)
_QUOTED = re.compile(
    r"(?P<quote>\x00*+(?:\"\"\"|[\"'`]))(?:(?i:bearer|basic|token|bot|api-?key) )?"
    r"(?P<value>[^\n]{0,4000}?)(?<!\x00)(?P=quote)|[“‘«「„] ?(?P<curly>[^\n”’»」“]{1,200}?) ?[”’»」“]"
)
# `&`, `;` and `,` belong to a value, unless another pair follows. A long value is judged by its start.
_BARE = re.compile(
    r"(?:[^\s\x00\"'`<&;,\\\u2018-\u201f\u3000-\u9fff\uac00-\ud7af\uff00-\uffef]|<(?![/!]|br)"
    r"|(?<=\w)['\\](?=\w)"
    r"|[&;,](?![\w .-]{1,30}=|\w{1,20}:|amp;|[\s\x00\"'`&]|$)){1,128}+"
)
_CALL = re.compile(r"[!&*@]?(?:[a-z_]{2}|[A-Z][a-z]{2}|[A-Z_]{3})[A-Za-z_.:]*(?:\d{1,3}[A-Za-z_.]*)?[(\[<]")
_CLAUSE_ENDS = re.compile(
    r"[ \t]*(?:$|[\r\n\x00\"'`;&,)}<|#(]|\*\*|[.!](?!\w)|[^\x00-\u2fff]|(?:and|then|but|so|if|please"
    r"|thanks) )"
)
_WEAK_VERB = re.compile(r"(?i)\b(?:as|be)\b|^to|(?:set|changed|has|been) ?$|[-–—]")
_DESCRIBES = re.compile(r"[a-z]{2,9}(?:ed|ing|ble|ally|ive|ful|less|ion|ory|ary)")
# What may lie between a name and a value on a later line: the rest of the name's line, and then marks.
_NEXT_LINE = re.compile(r"[^\n]{0,60}+\n(?:[\s\x00>*-]|```\w{0,10}|\d{1,5}[:.|\t]){0,60}+`?")
_DEFAULT = re.compile(r"[^}]{0,150}?[\s\"'](?:default|value)[\x00\"' ]{0,20}[:=] {0,20}")
# Someone asks for it, and the next speaker's short reply ends with it.
_REPLY = re.compile(
    r"[^\n]{0,60}[?.]\s{1,4}[^\n]{1,30}?: (?:\w{2,5}, )?"
    r"(?P<told>(?i:it's|it is) )?(?P<value>\S{4,60}?)\.?(?:\n|$)"
)
_ALONE = re.compile(r"[\x00\"'`*,%} \t\r]{0,20}(?:\n|#|$)")
_PHRASE = re.compile(r"[a-z]{3,12}(?: [a-z]{3,12}){3,23}(?![\w ])")
_GROUPS = re.compile(r"[A-Za-z\d]{4}(?: [A-Za-z\d]{4}){3,7}(?!\w)|\d{3,4}(?: \d{3,4}){1,3}(?!\w)")
_OPTION = re.compile(r"(?:(?<![\w-])--?|\b(?:ENV|set|setx|setenv|login \S+) )[\w.-]*\Z")
_SENTENCE_ENDS = re.compile(r"[.?!;](?:\s|$)|。|(?<![:：\s])[ \t\r]*\n")
_WORD = re.compile(r"[^\s\x00\"'`<>()\[\]{},;|\u2018-\u201f\u3000-\u9fff\uac00-\ud7af\uff00-\uffef]++")
_NAMES_AN_ID = re.compile(
    r"(?i)(?:(?<![a-z])(?:id|uuid|sha\d*|md5|hash|checksum|digest|commit|fingerprint|request|trace"
    r"|order|ticket|job"
    r"|build|version|file|user(?:name)?|account|for|in|on|of|at|by|from|host|server|named?|called)"
    r"|(?-i:Id))\W{0,5}$"
)
_IS_THE = re.compile(
    r"([^\s\x00\"'`]{6,200}?)[\x00\"'`*]* (?:is|was|as) (?:the|my|our|your|its|a|an) (?:\w+ ){0,3}$",
    re.IGNORECASE,
)


class Name(NamedTuple):
    kind: Kind
    word: str  # the telling part, as it is written
    start: int
    end: int  # of the whole name, which may go on, as `PASSWORD_OLD` does


def value_at(text: str, start: int) -> tuple[Span, bool] | None:
    """Return the span of the value that starts here, and whether it is in quotes."""
    opening = start
    while text.endswith("\x00", 0, opening):  # a quote closes only with as many escapes as it opened with
        opening -= 1
    if quoted := _QUOTED.match(text, opening):
        return quoted.span("value" if quoted["quote"] else "curly"), True
    while text.startswith(("\x00", '"', "'"), start):  # a log may have cut the closing quote off
        start += 1
    if not (bare := _BARE.match(text, start)):
        return None
    value = bare[0].removesuffix("**").removesuffix("]]>").rstrip(".:,;?…")
    while value.endswith((")", "]", "}")) and not re.search(r"[(\[{]", value):
        value = value[:-1].rstrip(".")
    return (start, start + len(value)), False


def to_its_end(text: str, span: Span) -> Span:
    """Extend the span of a secret that is longer than what `value_at` looks at."""
    start, end = span
    while end - start > 120 and (more := _BARE.match(text, end)):
        end = more.end()
    return start, max(span[1], start + len(text[start:end].rstrip(".,;)")))


def fits(kind: Kind, value: str, literal: bool) -> bool:
    """Whether a value that is assigned to such a name is a secret."""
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
    if " " in value and re.search(
        r"(?i)pass(?:word|wort)|\b(?:is|must|not|the|to|of)\b|[:,] |[.:]$|^ ", value
    ):
        return False  # a message about a password
    if literal:
        return not (is_ordinary(value) and value.lower() != "secret") and not re.fullmatch(
            r"[A-Z_]+_(?:PASS\w*|PWD?)", value
        )
    return looks_like_password(value) or looks_made(value) or (value.isdigit() and len(value) >= 4)


def _is_literal(text: str, name: Name, link: re.Match[str], span: Span, quoted: bool) -> bool:
    """Whether the value is plainly data, and no name in a program or word of a sentence."""
    value, before = text[slice(*span)], text[max(0, name.start - 40) : name.start]
    signed = bool(link["sign"] or link["typed"] or link["beside"])
    if name.word.lower() == "authorization":
        return signed
    if name.kind == "key":  # a token is also a piece of text
        return signed and (name.word.lower() not in ("token", "tokens") if quoted else name.word.isupper())
    if quoted:
        return not link["closed"] or signed or bool(link["argument"] or link["verb"] or link["tag"])
    unspaced = link[0] == "="  # as a shell or an address has it
    if is_code(value):
        return unspaced and name.word.isupper()
    if _OPTION.search(before) or name.word.lower() in ("requirepass", "masterauth"):
        return not value.startswith("-")
    if link["verb"]:
        describes = _DESCRIBES.fullmatch(value) and not before.lower().endswith("my ")
        if describes or _WEAK_VERB.search(link["verb"]):
            return False
    elif not (signed or link["tag"]):
        return False
    return unspaced or bool(_CLAUSE_ENDS.match(text, span[1]))


def _is_no_value(text: str, link: re.Match[str], span: Span, quoted: bool) -> bool:
    """Whether what follows the name is the next key, the next item of a list, or a call."""
    value, after = text[slice(*span)], text[span[1] : span[1] + 3]
    if link["argument"] == "," and not link["closed"]:
        return True
    if link["below"] and not any(link.group("sign", "typed", "beside", "verb", "tag")):
        return True
    if quoted:
        return bool(re.match(r". ?:", after) and (link["below"] or not link["sign"]))
    if link["argument"] or _CALL.match(value) or (link["below"] and after.startswith(":")):
        return True
    return bool((link["below"] or not link["sign"]) and re.match(r"[A-Za-z_]+=[^=]", value))


def _assigned(text: str, name: Name) -> Span | None:
    link = _LINK.match(text, name.end)
    assert link  # all of it is optional
    stated = any(link.group("sign", "typed", "beside", "verb"))
    if not link[0] and name.word.isascii():
        return None
    if name.kind == "hint" and not (stated or link["tag"] or text.endswith("-", 0, name.start)):
        return None
    if name.kind in ("password", "code") and stated:
        phrase = re.search("(?i)phrase|mnemonic", name.word) and _PHRASE.match(text, link.end())
        if words := phrase or _GROUPS.match(text, link.end()):
            return words.span()
    found = value_at(text, link.end())
    if not found or _is_no_value(text, link, *found):
        return None
    listed = link["argument"] == "," and not text.endswith("--", 0, name.start)  # unless it is an option's
    literal = not link["below"] and not listed and _is_literal(text, name, link, *found)
    if name.word.lower() == "auth" and link["sign"]:  # a password, or how to sign in
        return found[0] if fits("password", text[slice(*found[0])], False) else None
    return found[0] if fits(name.kind, text[slice(*found[0])], literal) else None


def _telling(kind: Kind, word: str) -> bool:
    if is_stand_in(word) or re.search(r"://|\w@[\w-]+\.[a-z]|^#\d|^-|^/", word):
        return False
    if kind == "code":
        return bool(re.fullmatch(r"\d{4,8}|(?=.*\d)(?=.*[A-Za-z])\w{4,6}(?:-\w{4,6})+", word))
    return looks_random(word) or (kind == "password" and looks_like_password(word))


def _near(text: str, name: Name) -> Span | None:
    """Look through the name's sentence, as in "the token for staging is X" or "use X as the password"."""
    kind, end = name.kind, name.end
    earlier = max(0, name.start - 250)
    if text.endswith(" ", 0, name.start):
        article = text.rfind(" ", earlier, max(earlier, name.start - 45)) + 1
        for word in _WORD.finditer(text, max(earlier, article), name.start):
            if (said := _IS_THE.match(text, word.start(), name.start)) and _telling(kind, said[1]):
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
        told = re.search(
            r"(?:\b(?:is|was|to|now|try|use|ist|lautet|es|est)|[:：是为])\s{0,4}[\x00\"'`*“]*$", between
        )
        if (
            len(value) < 4
            or _NAMES_AN_ID.search(between[-20:])
            or "=" in value.rstrip("=")
            or _CALL.match(value)
        ):
            continue
        if _telling(kind, value) and (told or (kind != "code" and looks_random(value))):
            return span
        if kind == "password" and told and between.endswith(('"', "'", "`")):
            quoted = value_at(text, word.start() - 1)
            if quoted and quoted[1] and fits(kind, text[slice(*quoted[0])], True):
                return quoted[0]
    return None


def _further_down(text: str, name: Name) -> Span | None:
    """Look for a value that stands alone on the next line, as under a heading or in a reply."""
    if reply := _REPLY.match(text, name.end):
        told = reply["told"] and not _DESCRIBES.fullmatch(reply["value"])
        if _telling(name.kind, reply["value"]) or (told and fits(name.kind, reply["value"], True)):
            return reply.span("value")
    gaps = [_NEXT_LINE.match(text, name.end), _DEFAULT.match(text, name.end)]
    for found in (value_at(text, own.end()) for own in gaps if own):
        if found and _ALONE.match(text, found[0][1]):
            value = text[slice(*found[0])]
            if not re.search(r"[=:(,]", value.rstrip("=")) and _telling(name.kind, value):
                return found[0]
    return None


def _starts_word(text: str, at: int) -> bool:
    """Whether a word starts or ends here, also within camelCase."""
    a, b = text[max(0, at - 1) : at], text[at : at + 1]
    return not (a.isalpha() and b.isalpha()) or (a.islower() and b.isupper()) or max(a, b) > "\u2fff"


def _is_password(word: str, before: str, after: str) -> bool:
    """Whether `pass` means that here. Alone, it is more often a verb or a test's result."""
    if re.search(r"[\w.-]\Z", before) or re.match(r"[=\x00\"']", after):
        return True
    return word != "PASS" and bool(
        re.match(r" ?[:=]", after) and re.search(r"(?i)user|login|(?:^|\n)\s*$", before)
    )


def _name(text: str, start: int, end: int) -> Name | None:
    """Return the name that has this telling word, unless it names something else, as `token_url` does."""
    word, before = text[start:end], text[max(0, start - 60) : start]
    may_be_joined = len(word) > 5 or word in ("token", "TOKEN", "KEY", "Key", "Token")
    if not _starts_word(text, end) or not (may_be_joined or _starts_word(text, start)):
        return None
    rest = _NAME_REST.match(text, end)
    assert rest  # it may be empty
    if word.lower().endswith(("key", "keys", "token", "tokens", "pass")) and _OF_SOMETHING_ELSE.search(
        before
    ):
        return None
    if _ABOUT.match(text, end) or _ENDS_ABOUT.search(rest[0]):
        return None
    if word in ("pat", "Pat", "sessionId", "SessionId", "sessionID"):
        return None
    kind = next(kind for kind, names in _KINDS.items() if names.fullmatch(word.lower()))
    if word.lower() in ("key", "keys") and (_BEFORE_KEY.search(before) or text.endswith("_KEY", 0, end)):
        kind = "key"
    if word.lower() == "pass" and not _is_password(word, before, text[end : end + 2]):
        kind = "hint"
    if not (_SAME.fullmatch(rest[0]) or rest[0].isupper()):
        kind = "hint"
    return Name(kind, word, start, rest.end())


def _names(text: str) -> Iterator[Name]:
    lowered = text.replace("İ", "I").lower()  # the only letter that would become two
    return filter(None, (_name(text, *match.span()) for match in _NAME.finditer(lowered)))


def kind_of(heading: str) -> Kind | None:
    """Return the kind of secret that a column with this heading holds."""
    kinds = [name.kind for name in _names(heading) if name.end == len(heading) and name.kind != "hint"]
    return kinds[0] if kinds else None


def named_secrets(text: str) -> Iterator[Span]:
    done = 0
    for name in _names(text):
        if name.start < done:
            continue
        span = _assigned(text, name)
        if not span and (name.kind != "hint" or name.word.lower() in ("key", "cookie")):
            span = _near(text, name)
        if not span and name.kind != "hint":
            span = _further_down(text, name)
        if span:
            span = to_its_end(text, span)
            done = span[1]
            yield span
