"""Find the secrets that their place gives away: in an address, a command, a cookie or a table's column."""

import re
from collections.abc import Iterator

from whowhen.masking.names import Span, fits, kind_of, to_its_end, value_at
from whowhen.masking.values import is_code, is_stand_in, looks_made, looks_random

_ESCAPE = re.compile(
    r"\\++(?:[nrt\"']|u001b\[[\d;]{0,20}m|u00(?:22|27))?|\x1b\[[\d;]{0,20}m|&quot;|&#(?:34|39|x27);|%22"
)
_MEANINGS = {"n": "\n", "r": "\r", "t": "\t", '"': '"', "'": "'", ";": '"', "2": '"', "7": "'", "m": "\x00"}

_ARGUMENT = r"\x00*[\"'][^\"'\n]{0,100}[\"']"
_LATER = r"\b[^\n|;]{0,200}? "  # in the same command
# A password starts where each of these ends.
_BEFORE_PASSWORD = re.compile(
    rf"\b(?:(?:mysql\w{{0,8}}|mariadb[\w-]{{0,8}}|7z[az]?|(?:un)?rar){_LATER}-p(?=\S)"
    rf"|(?:sshpass|mongo(?:sh|dump|restore|export|import)?|(?:docker|podman|az|oc|cf|registry) login|cqlsh"
    rf"|cypher-shell){_LATER}-p ?"
    rf"|(?:sqlcmd|bcp|(?:un)?zip|mosquitto_[ps]ub|ipmitool){_LATER}-P ?|redis-cli{_LATER}-a "
    rf"|ldap\w{{3,8}}{_LATER}-w "
    rf"|openssl{_LATER}(?:-k |pass:)|ssh-keygen{_LATER}-[NP] |(?:smb|rpc)client{_LATER}-U ?[^\s%]{{1,60}}%"
    r"|(?:sqlplus|expdp|impdp) (?:-\w )?\w{1,30}/(?=[^\s@]{1,60}+(?:\s|$))"
    r"|htpasswd -\w{0,4}b\w{0,4} (?:\S{0,100}[./]\S{0,100} )?[\w-]{1,60} |rabbitmqctl (?:add_user"
    r"|change_password) \S{1,60} "
    r"|IDENTIFIED (?:WITH \w{1,40} )?BY |identified (?:with \w{1,40} )?by (?=\x00*')"
    r"|(?i:pragma (?:re)?key ?= ?|nickserv :?identify )|(?<=> )PASS |(?<=Command: )PASS "
    r"|ConvertTo-SecureString (?:-String )?|AUTH (?:default )?(?=\S{0,60}\d)"
    r"|echo (?:-n )?(?=\S{1,200} ?\| ?(?:sudo -S|[^\n|]{0,100}(?:password-stdin|passwd --stdin"
    r"|--with-token))))"
    rf"|(?:(?:[aA]uth|[lL]ogin|[aA]uthenticate|Credentials?|Authentication|\.basic)(?: ?= ?)?\({_ARGUMENT}"
    rf"|(?:getConnection|mysqli(?:_connect)?|PDO)\([^,\n]{{1,200}}, ?{_ARGUMENT}), ?(?=\x00*[\"'])"
)
# The password is the one group of each.
_AROUND_PASSWORD = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        r"://[^\s:/?#@\"'<>]{0,256}+:(?!\d{1,5}[/?#])([^\s/\"'<>]{1,512})@(?=[\w\[])",
        r"\b(?:curl|https?) [^\n]{0,400}?(?<= )(?:-[uUa] ?|--(?:proxy-)?user[ =]|--auth )"
        r"\x00*[\"']?[^\s:]{1,100}+:([^\s\x00\"']++)",
        r":([^\s:@]{1,100}+)@(?:tcp|unix)\(",  # Go's MySQL driver
        r"(?:sqlplus |expdp |impdp |oracle:thin:)\w{1,30}/([^\s@]{1,60}+)@",
        r"\w:([^\s\x00\"']{1,100}+)\x00*[\"']? ?\| ?(?:sudo )?(?:chpasswd|base64)",
        r"^[\w.*-]{1,100}+:(?:\d{4,5}|\*):[\w*-]{1,60}+:[\w.-]{1,60}+:([^\s\x00]++)",  # .pgpass
        r"\"([^\s\x00\"]{4,100}+)\x00*\"\.toCharArray",  # how Java passes a password
        r"pass(?:word)? = \x00*[\"'][^\"'\n]{0,100}[\"'], \x00*[\"']([^\s\x00\"']++)",  # after a user's name
        r"password[^\n]{0,10}\)\.(?:type|fill|send_keys|sendKeys)\(\x00*[\"']([^\s\x00\"'{]++)",
        r"^USER \S{1,60}\s(?:[^\n]{0,80}\n)?PASS ([^\s\x00]++)",
        r"(\$(?:2[abxy]|[156y]|apr1|argon2id?)\$[\w$./=,+]{20,}+)",  # a password's hash
    )
]
_AROUND_KEY = [
    re.compile(pattern)
    for pattern in (
        r"://([\w.~%+=-]{16,512}+)(?::(?:x-oauth-basic)?)?@(?=[\w\[])",
        r" (?:-u|--user) \x00*[\"']?([\w-]{16,512}+):(?!\w)",
        r"/(?:webhooks?|hooks?|IncomingWebhook)/(?:[\w-]{1,40}+/){0,3}([\w-]{20,}+)",
        r"(?:TRUE|FALSE)\t[^\t\n]{1,100}+\t(?:TRUE"
        r"|FALSE)\t\d{1,12}\t[^\t\n]{1,100}+\t([^\s\x00]++)",  # a cookie jar
        r"/(?:[\w-]{0,20}(?:reset|password|magic|verify|confirm|invit|token)[\w-]{0,20})/([\w.=-]{20,}+)",
        r"::add-mask::([^\s\x00\"']++)",
        r"(?:jwt\.(?:sign|verify|encode|decode)|createHmac)\([^\n]{0,200}?, ?\x00*[\"']([^\s\x00\"']++)",
        r"Basic ([A-Za-z0-9+/]{12,}+=*+)",
    )
]
_LOGIN = re.compile(
    r"(?i)\b(?:cred(?:ential)?s|log(?:ged|ging)? ?in|sign(?:ed)? ?in|user(?:name)?/pass"
    r"(?:word)?)\b[^\n/]{0,40}?"
    r"[ `\"'(][\w.@+-]{2,60}+[`\"']?(?: ?/ ?|:)(?!/)"
)
# What an agent types into a browser, with the field named before or after it.
_TYPED = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"password[^\n]{0,60}?(?:\n[^\n]{0,100}?){0,2}?\b(?:text|value|keys|typed?|fill|write)(?:\x00*[\"'])?"
        r" ?[:=( ] ?\x00*[\"']([^\s\x00\"']{4,100}+)\x00*[\"'](?!:)",
        r"password[^\n]{0,60}\n[^\n]{0,20}type \[\d{1,6}\] \[([^\s\]]{4,100}+)",
        r"(?:log|sign) ?in[^\n]{0,60}? (?:use|as|with) \S{2,60} (?:with|and) ([^\s\x00\"']{5,100}\w!?)",
        r"(?:typ|enter|input|fill|past)\w{0,3} \x00*[\"'`]?([^\s\x00\"'`]{4,100}+)\x00*[\"'`]? (?:in"
        r"|into|as|for|at) "
        r"[^\n.]{0,30}?password",
    )
]
_COOKIES = re.compile(
    r"(?i)(?:cookies?(?:\x00*[\"'])?\]?(?: ?[:=(,]| ) ?|curl [^\n]{0,200}? -b )([^\n]{1,8000})"
)
_COOKIE = re.compile(
    r"[\s\x00\"'{\[;,]*+([\w.$%-]{1,100}+)(?:=|\x00*[\"']: ?)\x00*[\"']?([^\s\x00\"';,}]*+)"
    r"(?:; ?(?i:secure|httponly))*"
)
_NO_COOKIE = re.compile(r"(?i)path|domain|expires|max-age|samesite|name|url|lang\w*|locale|theme|tz|timezone")
_ROW = re.compile(r"[^\n]+")
_INSERT = re.compile(r"(?i)\(([\w\s,`\"]{1,400}+)\)\s{0,20}values")
_SQL_ROW = re.compile(r"[\s,]{0,20}\(((?:'[^'\n]{0,400}'|\(\)|[^'()\n]){1,400}+)\)")
_SQL_CELL = re.compile(r"(?:'[^']*'|[^,'])+")


def unescaped(text: str) -> str:
    """Undo the escapes of JSON, HTML and terminals. Zero bytes fill the gaps, so that nothing moves."""

    def meaning(escape: re.Match[str]) -> str:
        plain = _MEANINGS.get(escape[0][-1])
        return plain.rjust(len(escape[0]), "\x00") if plain else escape[0]

    return _ESCAPE.sub(meaning, text)


def _passwords(text: str) -> Iterator[Span]:
    for match in _BEFORE_PASSWORD.finditer(text):
        if found := value_at(text, match.end()):
            value = text[slice(*found[0])]
            if not value.startswith("-") and fits("password", value, literal=True):
                yield to_its_end(text, found[0])
    for match in _LOGIN.finditer(text):
        if found := value_at(text, match.end()):
            value = text[slice(*found[0])]
            literal = match[0].lower().startswith("cred") and bool(
                re.search(r"(?: are|:) \S+ ?[:/] ?$", match[0])
            )
            if "/" not in value and not value.isdigit() and fits("password", value, literal):
                yield to_its_end(text, found[0])
    for pattern in _TYPED:
        yield from (match.span(1) for match in pattern.finditer(text) if fits("password", match[1], False))
    for pattern in _AROUND_PASSWORD:
        yield from (match.span(1) for match in pattern.finditer(text) if not is_stand_in(match[1]))


def _cookies(text: str) -> Iterator[Span]:
    for line in _COOKIES.finditer(text):
        start = line.start(1)
        while cookie := _COOKIE.match(text, start, line.end()):
            name, value, start = cookie[1], cookie[2], cookie.end()
            signs_in = len(value) >= 6 and re.search("(?i)sess|sid|auth|token", name) and not is_code(value)
            if (signs_in or looks_made(value)) and not _NO_COOKIE.fullmatch(name) and not is_stand_in(value):
                yield cookie.span(2)


def _cells(pattern: re.Pattern[str], text: str, start: int, end: int) -> list[Span]:
    """Return the span of each cell of a row, without its padding and quotes."""
    spans = []
    for cell in pattern.finditer(text, start, end):
        value = cell[0].strip(" \t\r\x00\"'`*|,;")
        first = cell.start() + cell[0].find(value)
        spans.append((first, first + len(value)))
    return spans


def _secret_cells(text: str, headings: list[Span], cells: list[Span]) -> Iterator[Span]:
    for heading, cell in zip(headings, cells, strict=False):
        kind = kind_of(text[slice(*heading)])
        if kind and fits(kind, text[slice(*cell)], literal=kind == "password"):
            yield cell


_CELLS = {sign: re.compile(rf"[^{sign}]*+[{sign}]|[^{sign}]++") for sign in "|\t,;"}
_HEADINGS = re.compile(
    r"(?im)^(?=[^\n]{0,300}?(?:pass|pwd|secret|token|key|pin))[\w \t\r\x00\"'`*|,;.-]{5,400}+$"
)


def _tables(text: str) -> Iterator[Span]:
    """Find the cells under a telling heading, in Markdown, CSV or a database's output."""
    done = 0
    for line in _HEADINGS.finditer(text):
        sign = next((sign for sign in _CELLS if sign in line[0]), None)
        if line.start() < done or not sign:
            continue
        headings = _cells(_CELLS[sign], text, *line.span())
        titles = [text[slice(*own)] for own in headings]
        if not any(map(kind_of, titles)) or any(own.count(" ") > 2 or own.isdigit() for own in titles):
            continue
        if sign in ",;" and (f"{sign} " in line[0] or line[0].rstrip().endswith(sign)):
            continue  # a list in prose or code
        for row in _ROW.finditer(text, line.end()):
            if re.search(r"\w", row[0]):
                if row[0].count(sign) != line[0].count(sign):
                    break
                yield from _secret_cells(text, headings, _cells(_CELLS[sign], text, *row.span()))
            done = row.end()


def _inserted(text: str) -> Iterator[Span]:
    for insert in _INSERT.finditer(text):
        headings, start = _cells(_SQL_CELL, text, *insert.span(1)), insert.end()
        while row := _SQL_ROW.match(text, start):
            quoted = [
                cell if text.startswith("'", cell[1]) else (0, 0)
                for cell in _cells(_SQL_CELL, text, *row.span(1))
            ]
            yield from _secret_cells(text, headings, quoted)
            start = row.end()


def placed_secrets(text: str) -> Iterator[Span]:
    yield from _passwords(text)
    for pattern in _AROUND_KEY:
        yield from (match.span(1) for match in pattern.finditer(text) if looks_random(match[1]))
    yield from _cookies(text)
    yield from _tables(text)
    yield from _inserted(text)
