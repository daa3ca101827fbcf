"""Check the committed tables against what `score` and `report` make of the predictions. It loads no model.

Each result folder's table.md is scored again. In docs/results.md, each `whowhen report` command must be
followed by its overview. With --write, both are rewritten. Tables whose data is not at hand are left out.
"""

import argparse
import contextlib
import io
import re
import shlex
import shutil
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import whowhen
from whowhen.cli.app import app
from whowhen.evaluation.figures import read_metrics
from whowhen.logs.who_and_when import SUBSETS
from whowhen.workflows.results import write_result

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs" / "results.md"
TABLES = r"(?:(?:\|.*\n)+\n)*"
QUOTING = re.compile(rb'"(reason|analysis|fix|evidence)":')
REPORT = re.compile(rf"```sh\n(whowhen report [^`]*)```\n\n({TABLES})")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--only", default="", help="keep to the folders and reports whose names hold this")
parser.add_argument("--write", action="store_true", help="rewrite the tables instead of checking them")
parser.add_argument(
    "--add", nargs=2, metavar=("FOLDER", "NAME"), help="copy a result to eval/results/NAME, then --write"
)


@cache
def at_hand(data: str) -> bool:
    try:
        return bool(whowhen.read_logs(data))
    except whowhen.InputError as error:
        print(error, file=sys.stderr)
        return False


def add(source: Path, folder: Path) -> None:
    """Replace `folder` with the files of a result, without its folds."""
    read_metrics(source)  # refuses what is no result, before anything is deleted
    files = {path.name: path.read_bytes() for path in source.iterdir() if path.is_file()}
    if any(QUOTING.search(files[name]) for name in files if name.endswith(".jsonl")):
        sys.exit(f"{source}: its predictions have explanations or evidence, which can quote the data.")
    if folder.exists():
        shutil.rmtree(folder)
    folder.mkdir()
    for name, content in files.items():
        (folder / name).write_bytes(content)


def stale_folders(only: str, write: bool) -> Iterator[str]:
    for folder in sorted(path.parent for path in Path().glob("*/metrics.json") if only in path.parent.name):
        metrics = read_metrics(folder)
        subsets = {row.subset.partition("/")[0] for row in metrics.rows}
        data = sorted({"who-and-when" if subset in SUBSETS else subset for subset in subsets})
        if not all(map(at_hand, data)):
            print(f"{folder}: left out")
            continue
        result = whowhen.score(folder, data)
        if write:
            write_result(folder, metrics.model_copy(update={"rows": list(result.rows)}))
        if result.table != (folder / "table.md").read_text("utf-8"):
            yield f"{folder}/table.md"
        print(f"{folder}: done")


def overview(words: list[str]) -> str:
    """Run a `whowhen report` command, whose last word is its folder, and return its overview's tables."""
    with TemporaryDirectory() as scratch, contextlib.redirect_stdout(io.StringIO()) as printed:
        app([*words[1:-1], f"{scratch}/report"], standalone_mode=False)
    return re.findall(rf"## Overview\n\n({TABLES})", printed.getvalue())[0]


def stale_reports(only: str, write: bool) -> Iterator[str]:
    page = PAGE.read_text("utf-8")
    for found in REPORT.finditer(page):
        words = shlex.split(found[1].replace("\\\n", ""))
        name = words[-1]
        if only not in name:
            continue
        if not all(at_hand(words[place + 1]) for place, word in enumerate(words) if word == "--data"):
            print(f"{name}: left out")
            continue
        tables = overview(words)
        if write:
            page = page.replace(found[0], f"```sh\n{found[1]}```\n\n{tables}")
            PAGE.write_text(page, "utf-8")
        elif tables != found[2]:
            yield f"{PAGE.name}, the table of {name}"
        print(f"{name}: done")


def main(arguments: argparse.Namespace) -> None:
    results = ROOT / "eval" / "results"
    if arguments.add:
        add(Path(arguments.add[0]), results / arguments.add[1])
    only, write = arguments.only, bool(arguments.write or arguments.add)
    with contextlib.chdir(results):
        stale = [*stale_folders(only, write), *stale_reports(only, write)]
    if stale:
        sys.exit(f"These don't follow from the predictions: {'; '.join(stale)}. Rebuild them with --write.")


if __name__ == "__main__":
    main(parser.parse_args())
