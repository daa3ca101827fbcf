"""What a coding agent's call does: edit a file, or only look around.

Searching, reading and running the tests are how such an agent finds a bug, so their errors and empty results
are no mishaps. Its mistake is nearly always in an edit.
"""

import re
from collections.abc import Sequence

_REACH = 4000  # characters of a call; a file's new text may be far longer
_LOOKING_TOOLS = re.compile(
    r"(?i)grep\w*|glob\w*|ls|read|view|(read|view|open|find|search)_?(many_?)?(files?|dir)\w*"
    r"|list_?(dir|files)\w*|(code(base)?|file)_?search|search_?code|(run_?)?(tests?|pytest|lint(er)?)"
)
_EDITING_TOOLS = re.compile(
    r"(?i)(multi|notebook)?edit|write|replace|patch|apply_?(patch|diff)|\w*str_replace\w*|\w*editor"
    r"|(edit|write|create|update|replace)_?(to_?|in_?)?file"
)
_SHELLS = re.compile(r"(?i)\w*(bash|shell|terminal)\w*|sh|(run|exec(ute)?)_?(command|cmd)|exec")
_FENCED = re.compile(r"(?s)```\w*(?:bash|shell)\w*\n(.*?)(?:```|\Z)")
_ARGUMENT = re.compile(
    r"""(?s)\b(?:command|cmd)["']?\s*[:=]\s*\[?(?:["'](?:bash|sh|-l?c)["'], *)*["']?(.*)"""
)
_VIEWING = re.compile(r"""\bcommand["']?\s*[:=]\s*["']view""")
_FILE = r"[\w./~-]{0,200}\.[A-Za-z]\w{0,9}"
_PATH = re.compile(rf"""(?i)(?:\b\w{{0,9}}(?:path|file|name)["']?\s*[:=]\s*["']?|File: )({_FILE})""")
_REDIRECTED = re.compile(rf"""(?:(?<![-=>\d])>>? ?|\btee (?:-a )?)["']?({_FILE})""")
_IN_PLACE = re.compile(
    r"\b(?:sed|perl) (?:-\w+ )*-\w*i|\bapply_patch\b|\bgit apply\b|\bpatch -p|\.write(?:lines|_text)?\("
)
# The names that agents give to files that only try something out.
_SCRATCH = re.compile(r"(?i)repro|debug|scratch|verify|demo|(^|/)(tmp|temp)\b|^(\./)?(check|test)_|\.log$")
_LOOKING = re.compile(
    r"(?:\w+=\S* )*(?:\S*/)?(?:cd|pwd|ls|tree|cat|nl|head|tail|less|wc|grep|rg|find|sed -n|awk|diff|echo"
    r"|which|sort|export|mkdir|touch|git (?:status|diff|log|show|grep|blame)|python[\d.]*|node|pytest|test"
    r"|tox|ruff|mypy|flake8|pylint|eslint|tsc|jest|make|runtests\.py"
    r"|(?:npm|yarn|pnpm|cargo|go|mvn|gradle|dotnet) (?:run )?(?:test|lint|build|check|vet))\b"
)


def _command(text: str, tools: Sequence[str]) -> str | None:
    """Return the shell command in a step, or None if it runs none."""
    if any(_SHELLS.fullmatch(tool) for tool in tools) and (given := _ARGUMENT.search(text)):
        return given[1][:_REACH].replace("\\n", "\n")
    fenced = _FENCED.search(text) if "```" in text else None
    return fenced[1][:_REACH] if fenced else None


def _edits_of_command(command: str) -> list[str]:
    # What follows the first line of a here-document is a file's text, not commands.
    line = command.strip().partition("\n")[0] if "<<" in command else command
    written = [name for name in _REDIRECTED.findall(line) if not _SCRATCH.search(name)]
    # A script that is written and run at once is a means, and edits only if its own code does.
    if files := [name for name in written if not re.search(rf"(python3?|node) {re.escape(name)}", command)]:
        return files
    if _IN_PLACE.search(command):
        files = re.findall(rf"(?<![\w./~-])[\w.~-]{{0,200}}/{_FILE}", command)
        return [name for name in files if not _SCRATCH.search(name)][-1:] or ["a file"]
    return []


def edited_files(text: str, tools: Sequence[str]) -> list[str]:
    """Return the files that a step changes. A script that only tries something out doesn't count."""
    if command := _command(text, tools):
        return _edits_of_command(command)
    if not any(_EDITING_TOOLS.fullmatch(tool) for tool in tools) or _VIEWING.search(text):
        return []
    return [name for name in _PATH.findall(text)[:1] or ["a file"] if not _SCRATCH.search(name)]


def only_looks(text: str, tools: Sequence[str]) -> bool:
    """Whether a step that edits no file only searches, reads or runs something to see what it does."""
    if command := _command(text, tools):
        commands = command.strip().partition("\n")[0] if "<<" in command else command
        # The first quote is dropped with all that follows it, since it may hold any characters.
        parts = re.split(r"&&|;|\n", re.split(r"[\"']", commands)[0])
        return all(_LOOKING.match(part.strip()) for part in parts if part.strip()) and bool(parts[0])
    return bool(tools) and all(
        _LOOKING_TOOLS.fullmatch(own) or _EDITING_TOOLS.fullmatch(own) for own in tools
    )
