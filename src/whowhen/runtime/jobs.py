"""An output folder belongs to one job, so that the same command resumes there and no other can."""

import fcntl
import logging
import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from whowhen.errors import InputError
from whowhen.runtime import ranks
from whowhen.runtime.files import (
    changing,
    check_format,
    filling,
    read_json,
    remove_partial,
    require_unused,
    write_json,
)
from whowhen.runtime.write_faults import writing

logger = logging.getLogger(__name__)

RUN_FILE = "run.json"
RUN_FORMAT = 3
ESTIMATE = "estimate"  # a folder of cross-validated results, inside an adapter's
UNFINISHED = "unfinished"  # a folder of all that is needed only to resume

Job = dict[str, Any]

_unlocked: list[Path] = []  # claimed now without a lock; a job may claim a folder within its own


def require_own_or_unused(out: Path) -> None:
    with changing(out):
        if not (out / RUN_FILE).exists():
            require_unused(out)


def _difference(stored: Any, job: Any, keys: tuple[str, ...] = ()) -> str | None:
    """Return the first key whose values differ."""
    if not isinstance(stored, dict) or not isinstance(job, dict):
        return None if stored == job else ".".join(keys)
    found = (_difference(stored.get(key), job.get(key), (*keys, key)) for key in job | stored)
    return next(filter(None, found), None)


def _busy(out: Path) -> InputError:
    return InputError(f"{out}: another process is working here. Wait for it, or end it.")


def _lock(out: Path, file: IO[str], held: ExitStack) -> None:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise _busy(out) from None
    except OSError as error:  # Some cluster file systems have no locks.
        if not _unlocked:
            logger.warning(
                "%s: can't be locked (%s), so a second process here would not be noticed. Start only one.",
                out,
                error.strerror,
            )
        _unlocked.append(out)
        held.callback(_unlocked.remove, out)


@contextmanager
def locked(out: Path) -> Iterator[None]:
    """Keep other processes from a file. Each write replaces that file, so the lock is on one beside it."""
    with ExitStack() as held:
        with changing(out):
            target = out.resolve()
            target.parent.mkdir(parents=True, exist_ok=True)
            path = target.with_name(f".{target.name}.lock")
            file = held.enter_context(path.open("a"))
            _lock(out, file, held)
            if not os.fstat(file.fileno()).st_nlink:  # its holder has just removed it
                raise _busy(out)
        held.callback(path.unlink, missing_ok=True)
        yield


def _require_same(out: Path, job: Job, unknown: Collection[str] = ()) -> None:
    stored = read_json(path := out / RUN_FILE)
    check_format(path, stored, RUN_FORMAT)
    if stored["format_version"] < RUN_FORMAT:
        raise InputError(
            f"{out}: an earlier release wrote it, so nothing resumes here, and nothing is overwritten. "
            "What it holds can still be used. Pass a new folder as --out."
        )
    if key := _difference(stored, job | {name: stored.get(name) for name in ("format_version", *unknown)}):
        cause = (
            "the logs or labels have changed"
            if key in ("data", "details", "successes", "examples")
            else "differs from this command's"
        )
        raise InputError(
            f"{path}, key {key}: {cause}, and nothing is overwritten. Pass a new folder as --out."
        )


def require_claimable(out: Path, job: Job, unknown: Collection[str]) -> None:
    """Refuse what `claimed` would, and change nothing. The job's `unknown` keys are not compared."""
    require_own_or_unused(out)
    with changing(out):
        if not (out / RUN_FILE).exists():
            TemporaryFile(dir=next(filter(Path.exists, (out, *out.absolute().parents)))).close()
            return
    _require_same(out, job, unknown)


def _claim(out: Path, job: Job, held: ExitStack) -> None:
    require_own_or_unused(out)
    if not (path := out / RUN_FILE).exists():
        with nullcontext() if out.exists() else filling(out):
            write_json(path, {"format_version": RUN_FORMAT, **job})
    _require_same(out, job)
    with changing(out):
        # NFS locks only a file that is open for writing, but a finished job may be read-only.
        _lock(out, held.enter_context(path.open("r+" if os.access(path, os.W_OK) else "r")), held)
        remove_partial(out)


def _give_up(out: Path, existed: bool) -> None:
    """Undo the claim on a folder that holds no work, or it would refuse the corrected command."""
    with suppress(OSError):  # The error that ended the job is the one to tell.
        if all(path == out / RUN_FILE or path.is_dir() for path in out.rglob("*")):
            (out / RUN_FILE).unlink()
            for folder in list(out.iterdir()) if existed else [out]:
                shutil.rmtree(folder)


@contextmanager
def claimed(out: Path, job: Job) -> Iterator[None]:
    """Start `job` in `out`, or make sure that the one there is this one."""
    with changing(out):
        existed = out.exists()
    with ExitStack() as held:
        ranks.on_first(lambda: _claim(out, job, held))
        if not all(ranks.gather((out / RUN_FILE).exists())):
            raise InputError(f"{out}: not every rank sees this folder. Put --out on a shared file system.")
        try:
            with writing(out):
                yield
        except InputError:
            if not ranks.index():
                _give_up(out, existed)
            raise


def remove_unfinished(out: Path) -> None:
    ranks.on_first(lambda: shutil.rmtree(out / UNFINISHED, ignore_errors=True))
