import re

from support import ROOT

from whowhen.logs.formats.runs import FORMATS
from whowhen.records import CONVENTIONAL_NAMES


def table(page, heading):
    section = (ROOT / "docs" / page).read_text().partition(f"## {heading}\n")[2].partition("\n#")[0]
    return [line.split(" | ") for line in section.splitlines() if line.startswith("| ")][1:]


def test_every_format_has_one_row_that_says_what_it_was_tested_on():
    rows = table("formats.md", "Supported formats")
    assert sorted(name for row in rows for name in re.findall(r"`(.+?)`", row[0])) == sorted(FORMATS)
    assert all(len(row) == 5 and re.search(r"(?i)\d\.\d|public|made-up|modelled", row[4]) for row in rows)


def test_the_conventional_names_are_those_that_are_read():
    rows = table("logs.md", "Kinds of step")
    listed = {kind.strip("|` "): re.findall(r"`(.+?)`", names) for kind, names in rows}
    bare = {kind: tuple(name.lower().replace("_", "") for name in names) for kind, names in listed.items()}
    assert bare == CONVENTIONAL_NAMES
