"""Who wrote each line of Aider's chat history.

Aider puts `#### ` before the person's lines and `> ` before its own, and writes the model's as they are.
A model writes headings and quotations too. They are told apart by what else Aider adds: two spaces at the
end of each of its entries, and a fixed number of empty lines before it.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

# What Aider prints first after a reply, in the versions that count tokens there.
_AFTER_REPLY = re.compile(
    r">\s*$|> (Tokens: |\^C|litellm\.|Model .* token limit|Applied edit|The LLM did not|Unexpected error)"
)


@dataclass
class Block:
    writer: str  # user, aider or model
    number: int  # of its first line
    lines: list[str]

    @property
    def text(self) -> str:
        return "\n".join(self.lines).strip()


def _is_marked(line: str, mark: str) -> bool:
    return line.startswith(f"{mark} ") or line == mark


def is_trimmed(lines: Sequence[str]) -> bool:
    """Whether an editor has removed the spaces at the ends of the lines."""
    return not any(line.endswith("  ") for line in lines)


class _Splitter:
    def __init__(self, lines: Sequence[str]) -> None:
        self.trimmed = is_trimmed(lines)
        self.counts_tokens = any(not gap and line.startswith("> Tokens: ") for gap, line in pairwise(lines))
        self.writer = ""
        self.gap = 0  # the empty lines before this one
        self.closed = True  # the line before them ended an entry
        self.quoted = False  # that line had Aider's mark

    def ends_entry(self, line: str) -> bool:
        return self.trimmed or line.endswith("  ")

    def writer_of(self, line: str) -> str:
        typed = _is_marked(line, "####") and self.ends_entry(line)
        if self.writer == "model":
            after_entry = self.quoted and self.closed
            if typed and self.gap >= (2 if self.counts_tokens and not after_entry else 1):
                return "user"
            printed = _is_marked(line, ">") and self.ends_entry(line) and self.gap
            return "aider" if printed and (not self.counts_tokens or _AFTER_REPLY.match(line)) else "model"
        if typed and self.closed:
            return "user"
        # Only the first line of a long entry has the mark.
        goes_on = self.writer == "aider" and not (self.closed and self.gap)
        return "aider" if goes_on or _is_marked(line, ">") else "model"


def blocks_in(lines: Sequence[str], first: int) -> list[Block]:
    """Split a session's lines, of which the first has the number `first`."""
    splitter, blocks = _Splitter(lines), list[Block]()
    for number, line in enumerate(lines, first):
        if not line:
            splitter.gap += 1
            continue
        writer = splitter.writer_of(line)
        if writer != splitter.writer or (writer == "user" and splitter.gap):
            blocks.append(Block(writer, number, []))
        mark = "####" if writer == "user" else ">"
        bare = line[len(mark) + 1 :] if _is_marked(line, mark) else line
        blocks[-1].lines += [*[""] * splitter.gap, line if writer == "model" else bare.rstrip()]
        splitter.writer, splitter.gap, splitter.closed = writer, 0, splitter.ends_entry(line)
        splitter.quoted = _is_marked(line, ">")
    return blocks
