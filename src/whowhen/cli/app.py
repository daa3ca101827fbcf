"""The `whowhen` command."""

import atexit
import gc
import io
import logging
import os
import sys
from collections.abc import Callable
from importlib.metadata import version
from typing import Annotated

import typer

from whowhen.cli import (
    data_sets,
    experiments,
    injecting,
    logs,
    paper_scripts,
    patterns,
    publishing,
    results,
    teaching,
)
from whowhen.cli.command import Command, with_flag_groups
from whowhen.errors import InputError
from whowhen.masking.messages import default_masking, masked
from whowhen.reports.markup import printable
from whowhen.runtime import ranks
from whowhen.runtime.gpu import out_of_memory
from whowhen.runtime.output import checked_output
from whowhen.runtime.write_faults import writing

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def _add(name: str, command: Callable[..., None], hidden: bool = False) -> None:
    app.command(name, cls=Command, hidden=hidden)(with_flag_groups(command))


_add("run", experiments.run)
_add("prepare", experiments.prepare)
_add("train", experiments.train)
_add("eval", results.evaluate)
_add("score", results.score)
_add("fuse", results.fuse)
_add("report", results.report)
_add("attribute", logs.attribute)
_add("patterns", patterns.patterns)
_add("label", teaching.label)
_add("show", logs.show)
_add("datasets", data_sets.datasets)
_add("inject", injecting.inject)
_add("publish", publishing.publish)
_add("export", publishing.export)
# Reached through the launchers in eval/.
_add("paper-inference", paper_scripts.inference, hidden=True)
_add("paper-evaluate", paper_scripts.evaluate, hidden=True)


def _print_version(asked: bool) -> None:
    if asked:
        print(version("whowhen"))
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Find which agent failed a multi-agent run, and at which step."""


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "" if record.levelno <= logging.INFO else f"{record.levelname.lower()}: "
        print(prefix + printable(masked(record.getMessage())), file=sys.stderr)


def _off_standard_output(record: logging.LogRecord) -> bool:
    """Keep DeepSpeed's log off standard output. accelerate imports it wherever it is installed."""
    if ranks.launched():
        _Messages().emit(record)
    return False


@default_masking()
def main(*command: str) -> None:
    """Run the command line. A launcher in train/ or eval/ passes the command that it stands for."""
    # Importing torch and transformers makes many lasting objects, and sweeping them takes over a second.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_DATASETS_DISABLE_PROGRESS_BARS", "1")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")  # or each retry of a download is a message
    logger = logging.getLogger("whowhen")
    logger.handlers, logger.propagate = [_Messages()], False
    logging.getLogger("DeepSpeed").addFilter(_off_standard_output)
    # Every rank has the same results and warnings, but an error may be one rank's alone.
    logger.setLevel(logging.ERROR if ranks.index() else logging.INFO)
    if ranks.index():
        sys.stdout = io.StringIO()
    try:
        # Libraries also write where we don't ask them to.
        with writing("A temporary file or a cache in the home folder"), checked_output(), out_of_memory():
            app([*command, *sys.argv[1:]], prog_name="whowhen")
    except InputError as error:
        logger.error("%s", error)
        sys.exit(2)
    except SystemExit as stop:
        if not stop.code:
            ranks.leave()
        raise
